"""Reads a file for the index, at once or ahead of its turn."""

import functools
import hashlib
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dsh_memsync.search.entries import Entry, Kind, read_entries
from dsh_memsync.search.tokens import terms
from dsh_memsync.store import inbox
from dsh_memsync.store.dates import format_date
from dsh_memsync.store.folder import Folder, is_settled, version_in

_MOST_BYTES_AHEAD = 2_000_000


class Found:
    def __init__(self, entry: Entry, body: str) -> None:
        self.entry = entry
        self._body = body
        self.digest = hashlib.sha256(repr((entry, body)).encode()).digest()

    @functools.cached_property
    def texts(self) -> tuple[str, ...]:
        """The terms of its title, tags and body. Most entries of a changed notebook never need them."""
        entry = self.entry
        if entry.kind is Kind.ARCHIVED:
            return ()
        fields = ("" if entry.kind is Kind.LINE else entry.title, " ".join(entry.tags), self._body)
        return tuple(" ".join(terms(field)) for field in fields)


@dataclass(frozen=True)
class Reading:
    version: str | None
    """None when the file is gone, and empty when it must be read again next time."""
    found: Sequence[Found] = ()


def read_file(folder: Folder, path: str) -> Reading:
    """A file that cannot be read counts as gone. `status` names it."""
    now = time.time()
    try:
        file = os.lstat(f"{folder.root}/{path}")
        data = b"" if inbox.is_transcript_in(folder, path) else folder.read_bytes(path)
    except OSError:
        return Reading(None)
    found = read_entries(path, data or b"", format_date(datetime.fromtimestamp(file.st_mtime, UTC)))
    return Reading(version_in(file) if is_settled(file, now) else "", [Found(*pair) for pair in found])


def read_ahead(folder: Folder, paths: Iterable[str]) -> dict[str, Reading]:
    """As many as fit in a little memory, with their terms worked out."""
    ready, room = {}, _MOST_BYTES_AHEAD
    for path in paths:
        ready[path] = reading = read_file(folder, path)
        room -= sum(len(text) for one in reading.found for text in one.texts)
        if room < 0:
            break
    return ready


def read_now(folder: Folder, path: str, earlier: Reading | None) -> Reading:
    """`earlier`, if the file has not changed since."""
    try:
        if earlier and earlier.version == version_in(os.lstat(f"{folder.root}/{path}")):
            return earlier
    except OSError:
        return Reading(None)
    return read_file(folder, path)
