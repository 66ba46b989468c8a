"""Merges files that both sides changed, created, deleted, moved or archived."""

import functools
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from dsh_memsync.formats import header
from dsh_memsync.formats.conflicts import marker_of
from dsh_memsync.formats.encoding import decode, encode_like
from dsh_memsync.formats.lines import BOM, bom_of, newline_of, split_lines
from dsh_memsync.formats.notebook import parse_line
from dsh_memsync.formats.paths import (
    ARCHIVE,
    NOTEBOOK,
    archived_path,
    can_be_archived,
    is_prose,
    restored_path,
)
from dsh_memsync.merge.headers import merge_headers
from dsh_memsync.merge.lines import Sides, merge_lines, merge_without_blocks, two_versions

Files = Mapping[str, bytes]
_Located = tuple[str, bytes]
_BESIDE = re.compile(r".*\.conflict-[0-9a-f]{8}(?:\.[^./]*)?", re.DOTALL)
_MOST_STEM_BYTES = 200


def identity(path: str) -> str:
    """The path that stands for a file: a note is the same one in its own place and in `notes/archive/`."""
    live = restored_path(path) if path.startswith(ARCHIVE) else path
    return live if can_be_archived(live) and archived_path(live) == path else path


def twins(path: str) -> tuple[str, ...]:
    """Every place where the file at `path` can be, the archive last."""
    live = identity(path)
    return (live, archived_path(live)) if can_be_archived(live) else (live,)


class Names:
    """Which paths are one file: a note's twins, and the two ends of each of `moves`."""

    def __init__(self, moves: Iterable[tuple[str, str]] = ()) -> None:
        self._places: dict[str, tuple[str, ...]] = {}
        for old, new in moves:
            places = tuple(dict.fromkeys((*self.places(old), *self.places(new))))
            self._places |= dict.fromkeys(places, places)

    def places(self, path: str) -> tuple[str, ...]:
        return self._places.get(path) or twins(path)

    def identity(self, path: str) -> str:
        return self._places[path][0] if path in self._places else identity(path)


UNMOVED = Names()


def merge_files(
    base: Files, ours: Files, theirs: Files, sides: Callable[[str], Sides], names: Names = UNMOVED
) -> dict[str, bytes]:
    """Merges three versions of a set of files. In each, and in the result, an absent path is no file."""
    merged: dict[str, bytes] = {}
    for name in dict.fromkeys(map(names.identity, (*base, *ours, *theirs))):
        for _, (old, mine, other) in locate_versions(names.places(name), base, ours, theirs):
            merged |= _merge_file(old, mine, other, sides)
    return merged


def locate_versions(places: tuple[str, ...], *versions: Files) -> Iterator[tuple[str, list[_Located | None]]]:
    """The file's name, and where and what it is in each version.

    `places` are one file, unless some version has a file in two of them: then each is its own.
    """
    are_two = any(sum(place in files for place in places) > 1 for files in versions)
    for group in [(place,) for place in places] if are_two else [places]:
        yield group[0], [next(((at, files[at]) for at in group if at in files), None) for files in versions]


def _merge_file(
    base: _Located | None, ours: _Located | None, theirs: _Located | None, sides: Callable[[str], Sides]
) -> dict[str, bytes]:
    if base in (ours, theirs) or ours == theirs:
        result = theirs if ours == base else ours
        return dict([result] if result else [])
    if ours is None or theirs is None:
        return dict(side for side in (ours, theirs) if side)
    # Whoever moved the file decides where it is. If both created it, the archive wins.
    path = max(ours[0], theirs[0], key=lambda at: (base is None or at != base[0], len(at)))
    old, mine, other = base[1] if base else None, ours[1], theirs[1]
    if old in (mine, other) or mine == other:
        return {path: other if mine == old else mine}
    old_text, our_text, their_text = None if old is None else decode(old), decode(mine), decode(other)
    if our_text is None or their_text is None or not is_prose(path):
        return {path: other, beside(path, mine): mine}
    merged = merge_text(path, old_text, our_text, their_text, lambda: sides(theirs[0]))
    return {path: encode_like(mine if old and other[:2] == old[:2] else other, merged)}


def beside(path: str, data: bytes) -> str:
    """The name for a version that cannot be merged. It comes from the content, so every device picks it."""
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name)
    while len(stem.encode(errors="replace")) > _MOST_STEM_BYTES:
        stem = stem[:-1]
    return posixpath.join(folder, f"{stem}.conflict-{hashlib.sha256(data).hexdigest()[:8]}{suffix}")


def is_beside(path: str) -> bool:
    return bool(_BESIDE.fullmatch(path))


def merge_text(path: str, base: str | None, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    """Merges line by line a file that is known to be prose, whatever its name."""
    return (
        merge_notebook(base, ours, theirs) if path == NOTEBOOK else merge_markdown(base, ours, theirs, sides)
    )


def merge_markdown(base: str | None, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    """Merges the headers by key and the bodies by line. `base` is None if both sides created the file."""
    merge = functools.partial(_merge_documents, sides=functools.cache(sides))
    return _in_any_spelling(merge, base, ours, theirs)


def merge_notebook(base: str | None, ours: str, theirs: str) -> str:
    return _in_any_spelling(_merge_notebook_lines, base, ours, theirs)


def _in_any_spelling(merge: Callable[[str, str, str], str], base: str | None, ours: str, theirs: str) -> str:
    """Runs `merge` on plain text, so that other line ends, a BOM or a final newline change no line."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if ours == base else ours
    merged = merge(_plain(base or ""), _plain(ours), _plain(theirs))
    spellings = zip(_spelling(base or ""), _spelling(ours), _spelling(theirs), strict=True)
    bom, newline = (mine if base and other == before else other for before, mine, other in spellings)
    return bom + merged.replace("\n", newline)


def _spelling(text: str) -> tuple[str, str]:
    return bom_of(text), newline_of(text)


def _plain(text: str) -> str:
    text = re.sub("\r\n?", "\n", text.removeprefix(BOM))
    return text if text.endswith("\n") or not text else text + "\n"


def _merge_documents(base: str, ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    before, mine, other = (header.parse(text) for text in (base, ours, theirs))
    merged, disputed = merge_headers(before, mine, other)
    body = merge_lines(before.body, mine.body, other.body, sides)
    if disputed:
        blocks = "".join(_header_block(our, their, sides) for our, their in disputed)
        body = "\n" + blocks + body.removeprefix("\n")
    return replace(merged, body=body).render()


def _header_block(ours: str, theirs: str, sides: Callable[[], Sides]) -> str:
    has_stray_marker = any(map(marker_of, split_lines(ours + theirs)))
    return ours if has_stray_marker else two_versions(ours, theirs, sides())


def _merge_notebook_lines(base: str, ours: str, theirs: str) -> str:
    """Keeps each timed line once, in the order of time. Lines typed without one merge as in any text."""
    before, mine, other = (Counter(map(parse_line, split_lines(text))) for text in (base, ours, theirs))
    room = (mine & other & before) + ((mine - before) | (other - before))
    timed, order = [], ("", False)
    for text in split_lines(merge_without_blocks(base, ours, theirs)):
        line = parse_line(text)
        room[line] -= 1
        if not line.time or room[line] >= 0:
            # A line typed by hand stays after the one that it followed.
            order = (line.time, not other[line]) if line.time else order
            timed.append((order, text))
    return "".join(text for _, text in sorted(timed, key=lambda pair: pair[0]))
