"""The "last changed" stamps in a header, which edits renew and which say nothing else."""

import re
from collections.abc import Iterator
from datetime import datetime

from dsh_memsync.formats import header
from dsh_memsync.formats.dates import MONTHS, format_date, parse_date, spelled_like
from dsh_memsync.formats.fields import Field, Fields

STAMP_KEY = re.compile(
    r"(?:last|date)?[ _-]?(?:updated|modified|edited)(?:[ _-]?(?:at|on|date|time))?"
    r"|last[ _-]?(?:mod|update)|(?:modification|update|mod)[ _-]?(?:date|time)"
    r"|(?:最后)?(?:修改|更新)(?:时间|日期)"
)
_DATE_WORD = re.compile(
    rf"(?i)(?:{'|'.join(MONTHS)}|mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}}|st|nd|rd|th|at|[ap]m|[tz]|[a-z]{{1,2}}[sdm]?t|utc"
    r"|[年月日时分秒点上下午晚早凌晨中星期周一二三四五六天]+"
)
_MONTH_IN_ANY_LANGUAGE = re.compile(r"(?<=\d)\.? [^\W\d]+\.? (?=\d)")
_COMPACT = re.compile(r"^(\d{8})(\d{4}|\d{6})$")
_SHORT_YEAR = re.compile(r"(?i)^(\d\d?[ -][a-z]+[ -]|[a-z]+ \d\d?,? )(\d\d)\b")


def is_stamp(field: Field) -> bool:
    """Whether it says when the note was last changed, and no more. A list or a sentence says more."""
    if not STAMP_KEY.fullmatch(field.key):
        return False
    is_a_link = field.value.startswith("[[") and len(field.items) == 1
    if not isinstance(field.data, str) and not is_a_link:
        return False
    is_one_word = field.value.isascii() and len(field.value.split()) == 1
    words = re.findall(r"[^\W\d]+", _MONTH_IN_ANY_LANGUAGE.sub(" ", field.value, 1))
    return is_one_word or all(map(_DATE_WORD.fullmatch, words))


def time_of(stamp: Field) -> datetime | None:
    """For telling the later of two. It also reads `[[2025-03-04]]`, `202503041200` and `4 Mar 25`."""
    text = _COMPACT.sub(r"\1T\2", stamp.value.strip("[]"))
    return parse_date(_SHORT_YEAR.sub(r"\g<1>20\2", text))


def dated_fields(note: header.Document) -> Iterator[tuple[str, Field]]:
    """The fields that may hold a date, each with its whole key. Claude Code's are under `metadata`."""
    for field in note.keyed:
        yield field.key, field
        if field.key == "metadata":
            yield from ((f"metadata.{child.key}", child) for child in field.children)


def restamped(note: header.Document, now: datetime) -> header.Document:
    """With `now` in each stamp whose spelling we can write. Only a note in the plugins' form gains one."""
    fields = {key: field for key, field in dated_fields(note) if STAMP_KEY.fullmatch(field.key)}
    if not fields and note.has_plugins_form:
        return note.with_date("updated", format_date(now))
    for key, field in fields.items():
        is_unset = key == "updated" and field.data == ""
        if date := format_date(now) if is_unset else spelled_like(field.value, now):
            note = note.with_date(key, date)
    return note


def without_stamps(note: header.Document) -> header.Document:
    """For comparing two versions of a note."""
    return note.with_entries(_unstamped(note.entries))


def _unstamped(fields: Fields) -> Fields:
    return tuple(
        field.with_children(_unstamped(field.children))
        if field.key == "metadata" and field.children
        else field
        for field in fields
        if not is_stamp(field)
    )


def unstamped_text(text: str) -> str:
    return without_stamps(header.parse(text)).render()
