"""The keys and tables of a TOML header."""

import contextlib
import itertools
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from dsh_memsync.formats.fields import (
    MOST_CHARACTERS,
    QUOTED,
    Data,
    Field,
    Fields,
    Reading,
    key_in,
    quote,
    unquote,
)
from dsh_memsync.formats.lines import one_line, split_lines

_TOML_NAME = rf"(?:[\w-]+|{QUOTED})"
_TOML_KEY = re.compile(rf"([ \t]*)({_TOML_NAME}(?:[ \t]*\.[ \t]*{_TOML_NAME})*+)[ \t]*=")
_TOML_TABLE = re.compile(r"([ \t]*)\[\[?([^\[\]\r\n]+)\]\]?(?=[ \t]*(?:[#\r\n]|$))")
# An escape is a token too, or each `\"` of an unclosed string would start a search to the end.
_TOML_TOKEN = re.compile(
    r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\]|\\.)*+"'''
    r"|'[^']*+'|\\[^\r\n]|(?:(?<![ \t])[ \t]++)?#[^\r\n]*|[\[\]{},]",
    re.S,
)


@dataclass(frozen=True)
class TomlField(Field):
    """A `key = value`, a `[table]` with all that is in it, or all the tables of a `[[list]]`."""

    @classmethod
    def split(cls, lines: Sequence[str]) -> Fields:
        inside = _lines_inside("".join(lines))
        keys: list[str | None] = [None] * len(lines)
        is_in_table, in_list = False, ""
        for at in (at for at in range(len(lines)) if at not in inside):
            if table := _TOML_TABLE.match(lines[at]):
                is_in_table, key = True, key_in(table)
                if not (in_list and f"{key}.".startswith(f"{in_list}.")):
                    keys[at], in_list = key, key if "[[" in table[0] else ""
            elif not is_in_table and (named := _TOML_KEY.match(lines[at])):
                keys[at] = key_in(named)
        return cls._grouped(lines, keys)

    @classmethod
    def new(cls, name: str, newline: str = "\n", indent: str = "") -> Self:
        written = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else quote(name)
        return cls(name.casefold(), f'{indent}{written} = ""{newline}')

    @property
    def is_table(self) -> bool:
        return bool(self.key and _TOML_TABLE.match(self.raw))

    @property
    def _lead(self) -> str:
        return named[0] if self.key and (named := _TOML_KEY.match(self.raw)) else ""

    @property
    def name(self) -> str:
        return self.key if self.is_table else super().name

    def _read(self) -> Reading:
        if not self.is_table:
            return _read_toml(self.raw[len(self._lead) :]) if self.key else Reading("", "", lines=0)
        lines = split_lines(self.raw)
        data: Data = {child.name: child.data for child in self.split(lines[1:]) if child.key}
        if self.raw.lstrip().startswith("[["):
            data = _list_in(_as_text(_parse_toml(self.raw) or {})) or [self.raw]
        comments = {line: token[0] for token, line, _ in _tokens(self.raw) if _is_comment(token)}
        return Reading(data, self.raw, comments, len(lines))

    @property
    def is_valid(self) -> bool:
        return _parse_toml(self.raw) is not None

    def with_value(self, value: str) -> Self:
        return self._rewritten(quote(one_line(value)))

    def with_date(self, date: str) -> Self:
        is_bare = self._reading.source[:1].isdigit()
        return self._rewritten(date) if is_bare else self.with_value(date)

    def with_items(
        self, items: Sequence[str], *, prefers_text: bool = False, like: Field | None = None
    ) -> Self:
        """The plugins write no TOML, so a key with no value gets a list."""
        return super().with_items(items, like=like)

    def indented(self, old: str, new: str) -> Self:
        """An indent means nothing in TOML."""
        return self

    def _rewritten(self, inline: str, below: Sequence[str] = (), kept: Iterable[int] = ()) -> Self:
        if self.is_table:
            return self.new(self.name, self._newline)._rewritten(inline).with_remarks(self.remarks)
        return super()._rewritten(inline, below, kept)

    def _as_pair(self) -> str:
        return f"{self._lead.strip()} {self._reading.source}"

    def _inline(self, data: Data) -> str:
        if isinstance(data, dict):
            return f"{{{', '.join(f'{quote(key)} = {self._inline(one)}' for key, one in data.items())}}}"
        return quote(data) if isinstance(data, str) else f"[{', '.join(map(self._inline, data))}]"


def _tokens(text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Each string, comment, bracket and comma, with the number of its line and of the brackets around it."""
    line = depth = at = 0
    for token in _TOML_TOKEN.finditer(text):
        line, at = line + _line_ends(text[at : token.start()]), token.start()
        if token[0] in ("]", "}"):
            depth -= 1
        yield token, line, depth
        if token[0] in ("[", "{"):
            depth += 1


def _line_ends(text: str) -> int:
    return len(re.findall(r"\r\n?|\n", text))


def _lines_inside(text: str) -> set[int]:
    """The numbers of the lines that start inside a string or an array."""
    inside, last = set[int](), 0
    for token, line, depth in _tokens(text):
        first = last if depth > 0 or token[0] in ("]", "}") else line
        last = line + _line_ends(token[0])
        inside.update(range(first + 1, last + 1))
    return inside


def _is_comment(token: re.Match[str]) -> bool:
    return token[0].lstrip().startswith("#")


def _read_toml(text: str) -> Reading:
    """`text` is all that follows the key's equals sign."""
    comments, cuts, bare = {}, [], list(text)
    for token, line, depth in _tokens(text):
        if _is_comment(token):
            comments[line] = token[0]
            bare[token.start() : token.end()] = " " * len(token[0])
        elif (token[0], depth) in (("{", 0), (",", 1), ("}", 0)):
            cuts.append(token.start())
    value = "".join(bare)
    count, source = max(len(split_lines(value.rstrip())), 1), value.strip()
    comments = {at: comment for at, comment in comments.items() if at < count}
    parsed = (_parse_toml(f"k = {source}") or {}).get("k", unquote(source))
    spans = itertools.pairwise(cuts) if isinstance(parsed, dict) else ()
    pairs = [pair for start, end in spans if (pair := value[start + 1 : end].strip())]
    data = _as_text(parsed) if isinstance(parsed, str | list | dict) else source
    return Reading(data, source, comments, count, pairs)


def _parse_toml(text: str) -> dict[str, Any] | None:
    if len(text) <= MOST_CHARACTERS:
        with contextlib.suppress(ValueError, RecursionError):
            return tomllib.loads(text)
    return None


def _as_text(value: object) -> Data:
    if isinstance(value, dict):
        return {key: _as_text(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _list_in(data: Data) -> Data:
    """The list that a `[[dotted.name]]` leads to."""
    return _list_in(next(iter(data.values()), "")) if isinstance(data, dict) else data
