"""Merges whole texts: notes and other Markdown, and the notebook."""

import functools
import re
from collections import Counter
from collections.abc import Callable

from dsh_memsync.store import header
from dsh_memsync.store.conflicts import marker_of
from dsh_memsync.store.notebook import parse_line
from dsh_memsync.sync.merge.headers import merge_fields
from dsh_memsync.sync.merge.lines import Sides, merge_lines, merge_without_blocks, two_versions


def merge_markdown(base: str | None, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    """`base` is None when both sides created the file."""
    merge = functools.partial(_merge_documents, sides=functools.cache(sides))
    return _in_any_spelling(merge, base, ours, theirs)


def merge_notebook(base: str | None, ours: str, theirs: str) -> str:
    return _in_any_spelling(_merge_notebook_lines, base, ours, theirs)


def _in_any_spelling(merge: Callable[[str, str, str], str], base: str | None, ours: str, theirs: str) -> str:
    """An editor that changes line ends, the BOM or the final newline has changed no line."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    merged = merge(_plain(base or ""), _plain(ours), _plain(theirs))
    spellings = zip(_spelling(base or ""), _spelling(ours), _spelling(theirs), strict=True)
    bom, newline = (mine if base and other == before else other for before, mine, other in spellings)
    return bom + merged.replace("\n", newline)


def _spelling(text: str) -> tuple[str, str]:
    return header.bom_of(text), header.newline_of(text)


def _plain(text: str) -> str:
    text = re.sub("\r\n?", "\n", text.removeprefix(header.BOM))
    return text if text.endswith("\n") or not text else text + "\n"


def _merge_documents(base: str, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    before, mine, other = (header.parse(text) for text in (base, ours, theirs))
    fields, disputed = merge_fields(before.fields, mine.fields, other.fields)
    body = merge_lines(before.body, mine.body, other.body, sides)
    if disputed:
        blocks = "".join(_header_block(our.raw, their.raw, sides) for our, their in disputed)
        body = "\n" + blocks + body.removeprefix("\n")
    if not fields and not (mine.has_header and other.has_header):
        return body
    frame = other if other.has_header else mine
    return header.Document(frame.opening, tuple(fields), frame.closing, body).render()


def _header_block(ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    has_stray_marker = any(map(marker_of, header.split_lines(ours + theirs)))
    return ours if has_stray_marker else two_versions(ours, theirs, sides())


def _merge_notebook_lines(base: str, ours: str, theirs: str) -> str:
    """A line's time is its place, wherever it stands. Lines typed without one merge as in any text."""
    before, mine, other = (
        Counter(map(parse_line, header.split_lines(text))) for text in (base, ours, theirs)
    )
    room = (mine & other & before) + ((mine - before) | (other - before))
    timed, order = [], ("", False)
    for text in header.split_lines(merge_without_blocks(base, ours, theirs)):
        line = parse_line(text)
        room[line] -= 1
        if not line.time or room[line] >= 0:
            # A line typed by hand stays after the one that it followed.
            order = (line.time, not other[line]) if line.time else order
            timed.append((order, text))
    return "".join(text for _, text in sorted(timed, key=lambda pair: pair[0]))
