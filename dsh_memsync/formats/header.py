"""The header of a note, topic or drop: YAML between `---` lines, or TOML between `+++` lines.

Parsing keeps every character, and an edit changes only the value of its own key.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from dsh_memsync.errors import UsageError
from dsh_memsync.formats.fields import Field, TomlField
from dsh_memsync.formats.lines import LINE, append_lines, bom_of, newline_of, split_lines

# The form that the tools write is read by a shorter way.
_SIMPLE_HEADER = re.compile(r"---\n((?:[a-z_]++:(?: [^\r\n]*+)?\n)++)---\n")
_SIMPLE_FIELD = re.compile(r"(([a-z_]+):.*\n)")
_CLOSINGS = {"---": ("---", "..."), "+++": ("+++",)}
_OUR_KEYS = frozenset(("id", "title", "tags", "created", "updated", "name", "description", "type", "topic"))
_ANCHOR = re.compile(r"(?<![^\s\[{,])&([^\s,\[\]{}]+)")
Fields = tuple[Field, ...]


@dataclass(frozen=True)
class Document:
    """In a `key`, a dot leads into a mapping: `metadata.modified`."""

    opening: str
    """A BOM, blank lines and the first `---`; with no header, the BOM alone."""
    fields: Fields
    closing: str
    body: str

    @property
    def has_header(self) -> bool:
        return bool(self.closing)

    @property
    def is_toml(self) -> bool:
        return self.closing.startswith("+++")

    @property
    def keyed(self) -> Fields:
        """The fields that have a key, also of a header that is one `{…}` mapping."""
        fields = self.fields[0].children if self._is_in_braces else self.fields
        return tuple(field for field in fields if field.key)

    @property
    def _is_in_braces(self) -> bool:
        return len(self.fields) == 1 and not self.fields[0].key and bool(self.fields[0].children)

    def render(self) -> str:
        top = self.opening + "".join(field.raw for field in self.fields) + self.closing
        is_open = self.closing and self.body and not self.closing.endswith(("\n", "\r"))
        return top + (newline_of(top) if is_open else "") + self.body

    def field(self, key: str) -> Field | None:
        return _find(self.fields[0].children if self._is_in_braces else self.fields, key)

    def value(self, key: str) -> str:
        field = self.field(key)
        return field.value if field else ""

    def items(self, key: str) -> tuple[str, ...]:
        field = self.field(key)
        return field.items if field else ()

    def with_value(self, key: str, value: str) -> "Document":
        """Sets one key, on one line whatever `value` holds, and adds a header if there is none."""
        return self._changed(key, lambda field: field.with_value(value))

    def with_date(self, key: str, date: str) -> "Document":
        return self._changed(key, lambda field: field.with_date(date))

    def with_items(self, key: str, items: Sequence[str]) -> "Document":
        """Where the key has no value yet, they are a list, except in a header of the plugins' form."""
        is_ours = bool(self.field("id") and self.field("created"))
        return self._changed(key, lambda field: field.with_items(items, prefers_text=is_ours))

    def with_fields(self, fields: Iterable[Field]) -> "Document":
        """With what the fields of another header say. A value that it has already is not written again."""
        document = self
        for given in fields:
            old = document.field(given.key)
            if given.key and not (old and old.data == given.data and {*given.remarks} <= {*old.remarks}):
                document = document._changed(given.key, _taking(given, is_new=old is None), given.name)
        return document

    def without(self, key: str) -> "Document":
        """Comments on lines of their own stay."""
        return self._changed(key, lambda _: None) if self.field(key) else self

    def _changed(self, key: str, change: Callable[[Field], Field | None], name: str = "") -> "Document":
        newline = newline_of(self.opening + self.body)
        if not self.has_header:
            framed = Document(f"{self.opening}---{newline}", (), f"---{newline}", newline + self.body)
            return framed._changed(key, change, name)
        _require_unshared(self.fields, self.field(key))
        kind = TomlField if self.is_toml else Field
        if self._is_in_braces:
            inner = _with(self.fields[0].children, key, change, kind.new(name or key, newline))
            return replace(self, fields=(self.fields[0].with_children(inner),))
        indent = next((field.indent for field in self.fields if field.key), "")
        return replace(self, fields=_with(self.fields, key, change, kind.new(name or key, newline, indent)))

    def with_body(self, body: str) -> "Document":
        """With `body`, which has LF line ends and no last one, in the file's own line ends."""
        newline = newline_of(self.opening + self.body)
        has_gap = self.has_header and not "".join(split_lines(self.body[:200])[:1]).strip()
        return replace(self, body=append_lines("", [""] * has_gap + body.split("\n"), newline))

    def as_body(self) -> "Document":
        """The same text, read as if it had no header."""
        text = self.render()
        return Document(bom := bom_of(text), (), "", text[len(bom) :])


def parse(text: str) -> Document:
    """Any text parses. Two `---` rules around prose are not a header."""
    if simple := _SIMPLE_HEADER.match(text):
        fields = [Field(key, line) for line, key in _SIMPLE_FIELD.findall(simple[1])]
        return Document("---\n", tuple(fields), "---\n", text[simple.end() :])
    return _parse_any(text)


def _parse_any(text: str) -> Document:
    bom = bom_of(text)
    lines = LINE.finditer(text, len(bom))
    first = next((line for line in lines if line[0].strip()), None)
    if first and (closings := _CLOSINGS.get(first[0].strip())):
        last = next((line for line in lines if line[0].rstrip() in closings), None)
        kind = TomlField if "+++" in closings else Field
        if last and _is_header(fields := kind.split(split_lines(text[first.end() : last.start()]))):
            return Document(text[: first.end()], fields, last[0], text[last.end() :])
    return Document(bom, (), "", text[len(bom) :])


def _is_header(fields: Fields) -> bool:
    """One of our keys makes it one. Otherwise it must start at once, and hold only keys and comments."""
    if any(field.key in _OUR_KEYS for field in fields) or not any(field.raw.strip() for field in fields):
        return True
    if not any(field.key or field.children for field in fields):
        return False
    is_paragraph = not fields[0].key and not split_lines(fields[0].raw)[0].strip()
    has_prose = any(not remark.startswith("#") for field in fields for remark in field.remarks)
    return isinstance(fields[0], TomlField) or not (has_prose or (is_paragraph and fields[0].raw.strip()))


def _find(fields: Fields, key: str) -> Field | None:
    """The last one wins when a key is repeated, as in the plugins."""
    for field in reversed(fields):
        if field.key == key:
            return field
    outer, dot, inner = key.partition(".")
    return _find(above.children, inner) if dot and (above := _find(fields, outer)) else None


def _with(fields: Fields, key: str, change: Callable[[Field], Field | None], empty: Field) -> Fields:
    """`fields` with that key's changed. If there is none, `empty` is changed and added."""
    if (found := _find(fields, key)) is None:
        return in_order((*fields, *filter(None, [change(empty)])))
    outer, _, inner = key.partition(".")
    old = found if found.key == key else _find(fields, outer) or found
    new = change(old) if old is found else old.with_children(_with(old.children, inner, change, empty))
    if new is None and (comments := [line for line in split_lines(old.raw) if line.lstrip()[:1] == "#"]):
        new = type(old)("", "".join(comments))
    return in_order(filter(None, (new if field is old else field for field in fields)))


def in_order(fields: Iterable[Field]) -> Fields:
    """TOML's tables come last, since a key under one belongs to it."""
    return tuple(sorted(fields, key=lambda field: isinstance(field, TomlField) and field.is_table))


def _taking(given: Field, *, is_new: bool) -> Callable[[Field], Field]:
    """A field is copied as it is written where that fits. Otherwise its value is."""

    def change(old: Field) -> Field:
        is_alike = type(old) is type(given) and old.indent == given.indent and given.is_valid
        if is_alike and (is_new or type(old.data) is type(given.data)):
            lines = (line.rstrip("\r\n") for line in split_lines(given.raw))
            return replace(given, raw=append_lines("", lines, newline_of(old.raw))).with_remarks(old.remarks)
        return (
            old.with_items(given.items) if isinstance(old.data, list) and given.items else old.taking(given)
        )

    return change


def _require_unshared(fields: Fields, changed: Field | None) -> None:
    """A YAML value that other keys repeat by an alias cannot change alone."""
    for anchor in _ANCHOR.findall(changed.raw) if changed else ():
        if changed and any(f"*{anchor}" in field.texts for field in fields):
            raise UsageError(
                f"`{changed.name}` in the header is repeated elsewhere as `*{anchor}`, so nothing was "
                "changed. Edit the file by hand."
            )
