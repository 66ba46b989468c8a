"""Takes the header at the top of given content into a note's own. What fits no header stays as text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from dsh_memsync.formats.dates import parse_date
from dsh_memsync.formats.fields import Field, Fields, by_key, in_order, indent_of
from dsh_memsync.formats.header import OUR_KEYS, Document, require_unshared
from dsh_memsync.formats.lines import split_lines
from dsh_memsync.formats.stamps import is_stamp

OWN_KEYS = ("id", "created")
"""A note that exists takes these from no content."""
_LINE_END = re.compile(r"\r\n?|\n")
_TOP_HEADING = re.compile(r"\s*+# [^\r\n]*+\s*+")


class Mode(Enum):
    ADD = auto()
    """Only keys that have no value yet are taken."""
    SET = auto()
    """Each given key is set, at any depth, and the others stay."""
    WHOLE = auto()
    """The given header is the note's own, edited: what it lacks goes."""


def mode_for(note: Document, given: Document, *, is_read: bool) -> Mode:
    """For content that replaces a note's text.

    A header is whole if its sender has read the note, and it leaves out no more keys than it keeps unchanged.
    """
    own, sent = ({field.key: field.data for field in one.keyed} for one in (note, given))
    missing = own.keys() - sent.keys()
    unchanged = [key for key in sent if own.get(key) == sent[key]]
    is_whole = len(missing) <= (len(unchanged) if sent else 1) and missing.isdisjoint(OWN_KEYS)
    return Mode.WHOLE if is_read and is_whole and note.has_header and given.has_header else Mode.SET


def with_header(
    note: Document, given: Document, mode: Mode, fixed: Collection[str] = OWN_KEYS
) -> tuple[Document, str]:
    """`note` with the header of `given`, and the lines of that which it does not take. `fixed` keys stay."""
    taker = _Taker(note, mode, fixed)
    entries, left = taker.take(note.entries, _in_line_ends(given.entries, note.newline))
    if entries != note.entries and not any(field.key for field in entries):  # comments alone are no header
        left[:0] = [field.raw for field in entries]
        entries = ()
    outside = [remark for field in given.fields if given.is_in_braces for remark in field.remarks]
    left += [f"{remark}\n" for remark in outside if remark not in note.header_text]
    return note.with_entries(entries), _LINE_END.sub("\n", "".join(left)).strip("\n")


def with_left(body: str, left: str) -> str:
    """`body` after the lines that no header took. A heading that opens it stays on top."""
    if not left:
        return body
    at = heading.end() if (heading := _TOP_HEADING.match(body)) else 0
    parts = (body[:at], left, body[at:])
    return "\n\n".join(part.strip("\r\n") for part in parts if part.strip())


def for_new_note(given: Document, refused: Iterable[str] = ()) -> Document:
    """`given`, with only the keys that a new note's header takes or replaces. The rest is in its body."""
    own = (field for field in given.keyed if field.key in (*OWN_KEYS, "updated"))
    fixed = [*refused, *(field.key for field in own if not _is_bookkeeping(field))]
    note, left = with_header(Document("", (), "", ""), given, Mode.SET, fixed)
    return replace(note, body=with_left(given.body, left))


@dataclass(frozen=True)
class _Taker:
    note: Document
    mode: Mode
    fixed: Collection[str]

    def take(self, own: Fields, given: Fields) -> tuple[Fields, list[str]]:
        """The fields of a mapping that has taken `given`, and the given lines that are left."""
        before, left = by_key(own), []
        after = {} if self.mode is Mode.WHOLE else dict(before)
        repeated = _repeated(given) - _repeated(own)
        for (key, later), field in by_key(given).items():
            old = before.get((key, later))
            if field == old:
                after[key, later] = field
            elif key in repeated and (later or key not in OUR_KEYS):
                left.append(field.raw)
            else:
                tidy = replace(field, raw=field.raw.removesuffix(field.stray))
                new, is_taken = self._one(old, tidy, indent_of(own))
                if new:
                    after[key, later] = new
                left.append(field.stray if is_taken else field.raw)
        return in_order(after.values()), left

    def _one(self, old: Field | None, given: Field, indent: str) -> tuple[Field | None, bool]:
        """The field that the header is to have, and whether that holds all that `given` says."""
        if not given.key:
            return self._comments(old, given), True
        if old and old.data == given.data and self.mode is not Mode.WHOLE:
            new = old.with_remarks(given.remarks)
        elif old and old.children and given.children and self.mode is not Mode.WHOLE:
            children, left = replace(self, fixed=()).take(old.children, given.children)
            require_unshared(self.note.fields, old)
            new = old.with_children(children).with_remarks(given.remarks)
            if any(left):
                return new, False
        elif given.key in self.fixed or (self.mode is Mode.ADD and old and old.value):
            if not _adds_nothing(given, old) or (given.remarks and not old):
                return old, False
            return old and old.with_remarks(given.remarks), True
        else:
            if old and old.data != given.data:
                require_unshared(self.note.fields, old)
            new = self._restyled(old, given, indent)
        return (new, True) if _words(given.raw) <= _words(new.raw) else (old, False)

    def _comments(self, old: Field | None, given: Field) -> Field | None:
        """For those above the first key."""
        if self.mode is Mode.WHOLE:
            return self.note.syntax("", given.raw)
        known = set(split_lines(self.note.header_text))
        new = "".join(line for line in split_lines(given.raw) if line.strip() and line not in known)
        return self.note.syntax("", (old.raw if old else "") + new) if new else old

    def _restyled(self, old: Field | None, given: Field, indent: str) -> Field:
        """A field is copied as it is written where that fits. Otherwise its value is."""
        place = old or self.note.syntax.new(given.name, self.note.newline, indent)
        is_alike = type(place) is type(given) and place.indent == given.indent and given.is_valid
        if is_alike and (old is None or type(old.data) is type(given.data)):
            return given if self.mode is Mode.WHOLE else given.with_remarks(place.remarks)
        if isinstance(place.data, list) and isinstance(given.data, str) and given.items:
            return place.with_items(given.items).with_remarks(given.remarks)
        return place.taking(given)


def _adds_nothing(given: Field, old: Field | None) -> bool:
    """Whether a value that is not taken can be left out of the text too."""
    if _is_bookkeeping(given):
        return True
    return old is not None and given.is_flat and set(given.items) <= set(old.items)


def _is_bookkeeping(field: Field) -> bool:
    """Whether it is only an id or a date, of which every note has its own."""
    if field.key == "id":
        return isinstance(field.data, str) and len(field.value.split()) <= 1
    if field.key == "created":
        return not field.value or bool(parse_date(field.value))
    return is_stamp(field)


def _repeated(fields: Fields) -> set[str]:
    return {key for key, count in Counter(field.key for field in fields).items() if count > 1}


def _in_line_ends(fields: Fields, newline: str) -> Fields:
    return tuple(replace(field, raw=_LINE_END.sub(newline, field.raw)) for field in fields)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
