"""The lines of `notebook.md`: `ISO time | tag | content`."""

from dataclasses import dataclass

from dsh_memsync.store.dates import normal_date

NO_TAG = "-"


@dataclass(frozen=True)
class Line:
    time: str
    """In our spelling, which sorts as text. Empty for a line typed by hand without one."""
    tag: str
    content: str


def parse_line(text: str) -> Line:
    """Any line is a note: one that lacks the format is all content."""
    parts = [part.strip() for part in text.split("|", 2)]
    if len(parts) == 3 and (time := normal_date(parts[0])):
        return Line(time, parts[1] or NO_TAG, parts[2])
    return Line("", NO_TAG, text.strip())
