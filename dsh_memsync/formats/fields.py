"""One key of a header, in YAML or TOML: what its lines say, and the same lines with another value.

Each key is read by itself, so a line that is not valid spoils no other. The plugins write values unquoted,
so what YAML rejects is read as it stands. Every value is text: `3.10` is not a number, nor `no` a boolean.
"""

import contextlib
import functools
import itertools
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

from dsh_memsync.formats.lines import newline_of, one_line, split_lines

Data: TypeAlias = "str | list[Data] | dict[str, Data]"

_TEXT_KEYS = ("title", "name", "description", "tags")
"""In these, an unquoted `#` is text."""
_NAME_KEYS = ("id", "source", "origin", "topic", "related", "supersedes", "superseded_by")
"""These hold names of files, such as `bug #12`, so a comment needs a space after its `#`."""
# The parsers are slow, and a longer or deeper value is read as text.
_MOST_CHARACTERS, _MOST_LEVELS = 20_000, 20
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'"""
_YAML_KEY = re.compile(
    rf"""( *)(?:([A-Za-z_][\w-]*)[ \t]*：|({_QUOTED})[ \t]*:|([A-Za-z_][\w-]*)[ \t]*:(?!//)"""
    r"""|((?:[^\s:#<\[\]{}-]|-(?=[^\s-]))(?:[^:\r\n]|:(?=\S))*+):)"""
)
_TOML_NAME = rf"(?:[\w-]+|{_QUOTED})"
_TOML_KEY = re.compile(rf"([ \t]*)({_TOML_NAME}(?:[ \t]*\.[ \t]*{_TOML_NAME})*+)[ \t]*=")
_TOML_TABLE = re.compile(r"([ \t]*)\[\[?([^\[\]\r\n]+)\]\]?(?=[ \t]*(?:[#\r\n]|$))")
_TOML_TOKEN = re.compile(
    r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\]|\\.)*+"|'[^']*+'|[ \t]*#[^\r\n]*|[\[\]{},]''',
    re.S,
)
# The commonest forms need no parser.
_PLAIN = re.compile(r"""[ \t]*+(?:"([^"\\\r\n]*+)"|([^"'\[{|>&*!#\s][^#\r\n]*+)?)\s*+""")
_PLAIN_FLOW = re.compile(r"""[ \t]*\[([^\[\]{}"':\r\n]*+)\]([ \t]+#[^\r\n]*)?\s*+""")
_PLAIN_BLOCK = re.compile(r"""[ \t]*\r?\n(?: *- (?:"[^"\\\r\n]*+"|\w[^:#\r\n]*+)\r?\n)++""")
_ITEM_LINE = re.compile(r"[ \t]*-(?:[ \t]+|(?=[\r\n]))")
_COMMENT = re.compile(r"(?:(?<![ \t])[ \t]+|^)#[^\r\n]*", re.M)
_SEPARATOR = re.compile("[,，、;；]")
_LIST_ITEM = re.compile(rf"""\s*+({_QUOTED}|[^,，、;；]*+)\s*+(?:[,，、;；]|$)""")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NOT_TEXT_TO_YAML = re.compile(
    r"(?i:y|n|yes|no|on|off|true|false|null|\d[\d_]*(?:[.:][\d_]*)*(?:e[-+]?\d+)?|0[xob][\da-f_]+"
    r"|\d{4}-\d\d?-\d\d?(?:[t ].*)?)|.*(?:: | #|:$).*"
    r"""|[-?:,\[\]{}#&*!|>'"%@`~=<+.].*"""
)


@dataclass(frozen=True)
class _Reading:
    data: Data
    source: str
    """The value as it is written, without a comment after it."""
    comments: Mapping[int, str] = field(default_factory=dict)
    """By the number of their line."""
    lines: int = 1
    """How many lines the value takes. Blank lines, comments and stray text may follow."""
    pairs: Sequence[str] = ()
    """The parts of a `{…}` mapping as they are written."""


@dataclass(frozen=True)
class Field:
    """A key's line and the lines under it, in YAML. Lines before any key have the key ""."""

    key: str
    """In lower case."""
    raw: str

    @classmethod
    def split(cls, lines: Sequence[str]) -> tuple["Field", ...]:
        """The fields of a mapping, whose keys are indented like its first."""
        first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
        if first.lstrip().startswith("{"):
            return (cls("", "".join(lines)),)
        indent = first[: len(first) - len(first.lstrip(" "))]
        found = (_YAML_KEY.match(line) for line in lines)
        return cls._grouped(
            lines, [_name(named) if named and named[1] == indent else None for named in found]
        )

    @classmethod
    def _grouped(cls, lines: Sequence[str], keys: Sequence[str | None]) -> tuple["Field", ...]:
        starts = [at for at, key in enumerate(keys) if key is not None or not at]
        ends = [*starts[1:], len(lines)]
        return tuple(cls(keys[a] or "", "".join(lines[a:b])) for a, b in zip(starts, ends, strict=False))

    @classmethod
    def new(cls, name: str, newline: str = "\n", indent: str = "") -> Self:
        return cls(name.casefold(), f"{indent}{_scalar(name)}:{newline}")

    # Reading

    @property
    def _lead(self) -> str:
        """The key as it is written, with its colon."""
        return named[0] if self.key and (named := _YAML_KEY.match(self.raw)) else ""

    @property
    def name(self) -> str:
        """The key in its own letter case."""
        return _unquote(self._lead.rstrip(":：=").strip())

    @property
    def indent(self) -> str:
        return self.raw[: len(self.raw) - len(self.raw.lstrip(" \t"))]

    @functools.cached_property
    def _reading(self) -> _Reading:
        return _read_yaml(self.key, self.raw[len(self._lead) :], len(self.indent))

    @property
    def data(self) -> Data:
        return self._reading.data

    @property
    def value(self) -> str:
        reading = self._reading
        return reading.data.strip() if isinstance(reading.data, str) else one_line(reading.source)

    @property
    def items(self) -> tuple[str, ...]:
        """A list's, or those of a text such as `a, b` or `#a #b`."""
        if not isinstance(self.data, str):
            return _cleaned(self.texts)
        return () if self._reading.source in ("null", "~") else split_items(self.data)

    @property
    def texts(self) -> Iterator[str]:
        """Every value in it, at any depth."""
        return _leaves(self.data)

    @property
    def remarks(self) -> list[str]:
        """Its comments, and any stray lines under it."""
        reading = self._reading
        found = (*reading.comments.values(), *split_lines(self.raw)[reading.lines :])
        return [remark.strip() for remark in found if remark.strip()]

    @property
    def children(self) -> tuple["Field", ...]:
        """The fields of a mapping. Empty for any other value."""
        if pairs := self._reading.pairs:
            return tuple(child for pair in pairs for child in self.split(split_lines(pair + self._newline)))
        return self.split(split_lines(self.raw)[1:]) if isinstance(self.data, dict) and self.data else ()

    @property
    def _newline(self) -> str:
        return newline_of(self.raw)

    # Writing

    def with_value(self, value: str) -> Self:
        value, mark = one_line(value), self._reading.source[:1]
        if mark == "'" and not _UNPRINTABLE.search(value):
            return self._rewritten("'{}'".format(value.replace("'", "''")))
        has_comment = 0 in self._reading.comments and self.key in (*_TEXT_KEYS, *_NAME_KEYS)
        return self._rewritten(quote(value) if mark == '"' or has_comment else _scalar(value))

    def with_date(self, date: str) -> Self:
        """Without quotes, unless the earlier value had them."""
        return self.with_value(date) if self._reading.source[:1] in ("'", '"') else self._rewritten(date)

    def with_items(self, items: Sequence[str], *, prefers_text: bool = False) -> Self:
        """A list stays a list of its kind, and a text a text. `prefers_text` is for a key with no value."""
        source = self._reading.source
        if tuple(items) == self.items and (items or isinstance(self.data, list)):
            return self
        if isinstance(self.data, list) and not source.startswith("[") and items:
            return self._with_item_lines(items)
        is_text = isinstance(self.data, str) and (bool(self.items) or prefers_text)
        if is_text and source.startswith("#") and all(re.fullmatch(r"[\w/-]+", item) for item in items):
            return self._rewritten(" ".join(f"#{item}" for item in items))
        if is_text and split_items(joined := ", ".join(items)) == tuple(items):
            return self.with_value(joined)
        return self._rewritten(self._inline(list(items)))

    def _with_item_lines(self, items: Sequence[str]) -> Self:
        """An item that stays keeps its line, and so its comment."""
        reading, lines = self._reading, split_lines(self.raw)
        numbers = [at for at in range(1, reading.lines) if _ITEM_LINE.match(lines[at])]
        dash = lines[numbers[0]].partition("-")[0] + "- " if numbers else f"{self.indent}  - "
        said = {at: Field.new("tags")._below(lines[at]).items for at in numbers}
        kept = {said[at][0]: at for at in numbers if len(said[at]) == 1 and said[at][0] in items}
        new = [lines[kept[item]] if item in kept else dash + _scalar(item) + self._newline for item in items]
        return self._rewritten("", new, kept.values())

    def _below(self, line: str) -> Self:
        return replace(self, raw=self.raw + line)

    def _rewritten(self, inline: str, below: Sequence[str] = (), kept: Iterable[int] = ()) -> Self:
        """With another value, and with each comment. Those on the lines `kept` are in `below`."""
        reading, newline = self._reading, self._newline
        first = f"{re.sub('：$', ':', self._lead)} {inline}" if self._lead else inline
        first = first.rstrip() + reading.comments.get(0, "") + newline
        moved = (reading.comments[at].strip() for at in sorted(reading.comments.keys() - {0, *kept}))
        rest = [f"{self.indent}{comment}{newline}" for comment in moved]
        return replace(self, raw="".join([first, *below, *rest, *split_lines(self.raw)[reading.lines :]]))

    def with_remarks(self, remarks: Iterable[str]) -> Self:
        """With those that it lacks, on lines of their own."""
        missing = (remark for remark in remarks if remark not in self.remarks)
        return self._below("".join(self.indent + remark + self._newline for remark in missing))

    def with_children(self, children: Sequence["Field"]) -> Self:
        """For a field that has `children`, or an empty one."""
        if self._reading.pairs:
            remarks = [remark for child in children for remark in child.remarks]
            pairs = ", ".join(child._as_pair() for child in children if child.key)
            return self._rewritten(f"{{{pairs}}}").with_remarks(remarks)
        return replace(self, raw=split_lines(self.raw)[0] + "".join(child.raw for child in children))

    def _as_pair(self) -> str:
        source = self._reading.source
        fits = source.startswith(("[", "{", '"', "'")) or not re.search(r"[,\[\]{}#\r\n]", source)
        return f"{self._lead.strip()} {source if fits else self._inline(self.data)}"

    def _inline(self, data: Data) -> str:
        if isinstance(data, str):
            return quote(data) if re.search(r"[,，、;；\[\]{}:?\n]", data) else _scalar(data) or '""'
        if isinstance(data, list):
            return f"[{', '.join(map(self._inline, data))}]"
        return f"{{{', '.join(f'{self._inline(key)}: {self._inline(one)}' for key, one in data.items())}}}"

    def taking(self, other: "Field") -> Self:
        """With the value and the remarks of `other`, in its own style."""
        if isinstance(other.data, list) and all(isinstance(item, str) for item in other.data):
            taken = self.with_items(list(other.texts))
        elif isinstance(other.data, str) and "\n" not in other.value:
            is_bare = re.fullmatch(
                r"true|false|-?\d+(?:\.\d+)?|\d{4}-\d\d-\d\d[T\d:.Z+-]*", other._reading.source
            )
            is_typed = is_bare and self.key not in _TEXT_KEYS
            taken = self._rewritten(other.value) if is_typed else self.with_value(other.value)
        else:
            taken = self._rewritten(self._inline(other.data))
        return taken.with_remarks(remark if remark[0] == "#" else f"# {remark}" for remark in other.remarks)

    @property
    def is_valid(self) -> bool:
        """Whether a strict parser reads in it what we read."""
        strict = _parse_yaml(self.raw)
        return strict is not None and isinstance(strict.data, dict) and [*strict.data.values()] == [self.data]


@dataclass(frozen=True)
class TomlField(Field):
    """A `key = value`, or a `[table]` with all that is in it."""

    @classmethod
    def split(cls, lines: Sequence[str]) -> tuple[Field, ...]:
        text, inside, depth, at = "".join(lines), set[int](), 0, 0
        number = 0
        for token in _TOML_TOKEN.finditer(text):  # finds the lines that start inside a string or an array
            for part, is_inside in ((text[at : token.start()], depth > 0), (token[0], True)):
                ends = len(re.findall(r"\r\n?|\n", part))
                inside.update(range(number + 1, number + ends + 1) if is_inside else ())
                number += ends
            depth, at = depth + (token[0] in "[{") - (token[0] in "]}"), token.end()
        keys: list[str | None] = []
        is_in_table = False
        for number, line in enumerate(lines):
            table = None if number in inside else _TOML_TABLE.match(line)
            is_in_table = is_in_table or bool(table)
            named = table or (None if is_in_table or number in inside else _TOML_KEY.match(line))
            keys.append(_name(named) if named else None)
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

    @functools.cached_property
    def _reading(self) -> _Reading:
        if self.is_table:
            lines = split_lines(self.raw)
            values = {child.name: child.data for child in self.split(lines[1:]) if child.key}
            return _Reading(values, self.raw, lines=len(lines))
        return _read_toml(self.raw[len(self._lead) :]) if self.key else _Reading("", "", lines=0)

    def with_value(self, value: str) -> Self:
        return self._rewritten(quote(one_line(value)))

    def with_date(self, date: str) -> Self:
        is_bare = self._reading.source[:1].isdigit()
        return self._rewritten(date) if is_bare else self.with_value(date)

    def with_items(self, items: Sequence[str], *, prefers_text: bool = False) -> Self:
        if tuple(items) == self.items and (items or isinstance(self.data, list)):
            return self
        if isinstance(self.data, str) and self.items and split_items(", ".join(items)) == tuple(items):
            return self.with_value(", ".join(items))
        return self._rewritten(self._inline(list(items)))

    def _as_pair(self) -> str:
        return f"{self._lead.strip()} {self._reading.source}"

    def _inline(self, data: Data) -> str:
        if isinstance(data, dict):
            return f"{{{', '.join(f'{quote(key)} = {self._inline(one)}' for key, one in data.items())}}}"
        return quote(data) if isinstance(data, str) else super()._inline(data)

    @property
    def is_valid(self) -> bool:
        return _parse_toml(self.raw) is not None


def split_items(text: str) -> tuple[str, ...]:
    """The items of a list that is typed as text."""
    parts = map(str.strip, _LIST_ITEM.findall(text))
    return _cleaned(
        item
        for part in parts
        for item in ([_unquote(part)] if part[:1] in "'\"" else re.split(r"\s#(?=[^\W\d])", part))
    )


def join_items(items: Iterable[str]) -> str:
    """A list as the plugins write it."""
    return ", ".join(dict.fromkeys(filter(None, map(one_line, items))))


def quote(value: str) -> str:
    """As a string of YAML, TOML and JSON."""
    return _UNPRINTABLE.sub(lambda char: f"\\u{ord(char[0]):04x}", json.dumps(value, ensure_ascii=False))


def _scalar(value: str) -> str:
    return quote(value) if _NOT_TEXT_TO_YAML.fullmatch(value) or _UNPRINTABLE.search(value) else value


def _unquote(value: str) -> str:
    """Only a value that is one whole quoted string is unquoted: `"a" or "b"` stays as it is."""
    return value[1:-1] if re.fullmatch(_QUOTED, value) else value


def _name(named: re.Match[str]) -> str:
    return _unquote(next(filter(None, named.groups()[1:])).strip()).casefold()


def _cleaned(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (item.strip().lstrip("#").strip() for item in items))))


def _leaves(data: Data) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    else:
        for part in data.values() if isinstance(data, dict) else data:
            yield from _leaves(part)


def _read_yaml(key: str, text: str, indent: int) -> _Reading:
    """`text` is all that follows the key's colon."""
    if plain := _PLAIN.fullmatch(text):
        return _Reading(plain[1] if plain[1] is not None else text.strip(), text.strip())
    lines = split_lines(text)
    inline = lines[0].strip()
    if key not in _TEXT_KEYS[:-1] and (flow := _PLAIN_FLOW.fullmatch(text)):
        items = filter(None, map(str.strip, _SEPARATOR.split(flow[1])))
        return _Reading([*items], f"[{flow[1]}]", {0: flow[2]} if flow[2] else {})
    if _PLAIN_BLOCK.fullmatch(text):
        return _Reading([_unquote(line.strip()[2:]) for line in lines[1:]], text.strip(), {}, len(lines))
    if not key:
        return _parse_yaml(text) or _Reading("", "", lines=0)
    own = _own_lines(lines, indent)
    # `tags: # to do` is a comment only above a list.
    is_comment = inline.startswith("#") and len(own) > 1
    is_yaml = (
        is_comment or not inline or inline[0] in "\"'" or re.fullmatch(r"[|>][\d+-]*(?:\s+#.*)?", inline)
    )
    if (
        key in (*_TEXT_KEYS, *_NAME_KEYS)
        and not is_yaml
        and not (key in ("tags", "related") and inline[0] in "[&")
    ):
        return _as_it_stands(key, own)
    for some in (lines, own):
        value = "".join(some)
        value = re.sub(r"(?m)^([ \t]*-[ \t]+)#(?=\w)", r"\1", value) if key == "tags" else value
        reading = _parse_yaml(f"{' ' * indent}k:{'' if value[0].isspace() else ' '}{value}", key="k")
        if reading:
            return reading
    return _as_it_stands(key, own)


def _own_lines(lines: Sequence[str], indent: int) -> Sequence[str]:
    """The first line, and those that go on with its value: up to the last that is indented or an item."""
    count = 1
    for number, line in enumerate(lines[1:], 2):
        if line.strip() and not line.lstrip().startswith("#"):
            if line[indent : indent + 1] not in " \t-]}":
                break
            count = number
    return lines[:count]


def _as_it_stands(key: str, lines: Sequence[str]) -> _Reading:
    first, comments = lines[0].rstrip(), {}
    start = (
        r"(?<=\])[ \t]+#[ \t]" if key in _TEXT_KEYS else r"(?<![ \t])[ \t]+#" + r"[ \t]" * (key in _NAME_KEYS)
    )
    if (key not in _TEXT_KEYS or first.lstrip().startswith("[")) and (comment := re.search(start, first)):
        first, comments = first[: comment.start()], {0: first[comment.start() :]}
    comments |= {at: line.rstrip() for at, line in enumerate(lines) if at and line.lstrip().startswith("#")}
    below = [line.strip() for at, line in enumerate(lines) if at and at not in comments and line.strip()]
    source = " ".join([first.strip(), *below]).strip()
    if below and not first.strip() and all(line.startswith("-") for line in below):
        return _Reading([_unquote(line[1:].strip()) for line in below], source, comments, len(lines))
    if key in ("tags", "related") and source.startswith("[") and source.endswith("]"):
        return _Reading(
            [item.strip("[]") for item in split_items(source[1:-1])], source, comments, len(lines)
        )
    return _Reading(_unquote(source), source, comments, len(lines))


@functools.lru_cache(256)
def _parse_yaml(text: str, key: str = "") -> _Reading | None:
    """The document, or the value of its one `key`. None if it is not valid."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    found: list[Any] = []
    depth = 0
    try:
        for event in YAML(typ="base", pure=True).parse(text) if len(text) <= _MOST_CHARACTERS else ():
            depth += isinstance(event, events.CollectionStartEvent) - isinstance(
                event, events.CollectionEndEvent
            )
            if depth > _MOST_LEVELS:
                return None
            found += [event] * isinstance(event, events.NodeEvent | events.CollectionEndEvent)
    except (YAMLError, ValueError, OverflowError, AssertionError):
        return None
    found = found[2:-1] if key else found
    if not found:
        return None
    rest = iter(found)
    top = _node(next(rest), rest)
    if next(rest, None):
        return None
    end = max(node.end for node in top.all() if not node.is_block)
    start = text.index(":") + 1 if key else 0
    scalars = [node for node in top.all() if isinstance(node.data, str)]
    count = len(split_lines(text[: max(len(text[:end].rstrip()), start)]))
    comments = _comments(text, count, [(node.start, node.end) for node in scalars])
    pairs = zip(top.parts[::2], top.parts[1::2], strict=False) if isinstance(top.data, dict) else ()
    written = [text[name.start : value.end] for name, value in pairs if not top.is_block]
    return _Reading(top.data, text[top.start : end].strip(), comments, count, written)


@dataclass(frozen=True)
class _Node:
    data: Data
    start: int
    end: int
    is_block: bool = False
    """Whether it is a list or mapping without brackets, whose `end` is past the comments that follow it."""
    parts: Sequence["_Node"] = ()

    def all(self) -> Iterator["_Node"]:
        yield self
        for part in self.parts:
            yield from part.all()


def _node(event: Any, rest: Iterator[Any]) -> _Node:
    """Built from the parser's events, so that no tag is acted on and no alias is expanded."""
    from ruamel.yaml import events

    start = event.start_mark.index
    if not isinstance(event, events.CollectionStartEvent):
        text = event.value if isinstance(event, events.ScalarEvent) else f"*{event.anchor}"
        # JSON escapes an emoji as two surrogates, and a lone one could never be written back.
        return _Node(
            text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), start, event.end_mark.index
        )
    parts = []
    while not isinstance(last := next(rest), events.CollectionEndEvent):
        parts.append(_node(last, rest))
    values = [part.data for part in parts]
    is_list = isinstance(event, events.SequenceStartEvent)
    data: Data = values if is_list else dict(zip(map(str, values[::2]), values[1::2], strict=True))
    return _Node(data, start, last.end_mark.index, not event.flow_style, parts)


def _comments(text: str, lines: int, scalars: Iterable[tuple[int, int]]) -> dict[int, str]:
    """Those in the first `lines` of YAML, given where its scalars are."""
    masked = list(text)
    for start, end in scalars:
        if text[start : start + 1] in ("|", ">"):  # a comment may follow the mark of a block
            start += len(split_lines(text[start:])[0])
        masked[start:end] = text[start:end].replace("#", "_")
    pairs = zip(split_lines(text)[:lines], split_lines("".join(masked)), strict=False)
    return {
        at: line[m.start() : m.end()] for at, (line, mask) in enumerate(pairs) if (m := _COMMENT.search(mask))
    }


def _read_toml(text: str) -> _Reading:
    """`text` is all that follows the key's equals sign."""
    comments, cuts, depth, bare = {}, [], 0, list(text)
    for token in _TOML_TOKEN.finditer(text) if len(text) <= _MOST_CHARACTERS else ():
        if token[0].lstrip().startswith("#"):
            comments[len(re.findall(r"\r\n?|\n", text[: token.start()]))] = token[0]
            bare[token.start() : token.end()] = " " * len(token[0])
        depth -= token[0] in "]}"
        cuts += [token.start()] * (token[0] in "{,}" and depth == (token[0] == ","))
        depth += token[0] in "[{"
    value = "".join(bare)
    count, source = max(len(split_lines(value.rstrip())), 1), value.strip()
    comments = {at: comment for at, comment in comments.items() if at < count}
    parsed = (_parse_toml(f"k = {source}") or {}).get("k", _unquote(source))
    spans = itertools.pairwise(cuts) if isinstance(parsed, dict) else ()
    pairs = [pair for start, end in spans if (pair := value[start + 1 : end].strip())]
    data = _as_text(parsed) if isinstance(parsed, str | list | dict) else source
    return _Reading(data, source, comments, count, pairs)


def _parse_toml(text: str) -> dict[str, Any] | None:
    if len(text) <= _MOST_CHARACTERS:
        with contextlib.suppress(ValueError, RecursionError):
            return tomllib.loads(text)
    return None


def _as_text(value: object) -> Data:
    if isinstance(value, dict):
        return {key: _as_text(one) for key, one in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list) else str(value)
