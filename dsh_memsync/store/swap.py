"""Replaces a file that another program may be writing, and keeps whatever that program wrote.

Checking a file and then replacing it leaves a gap, and a program that already has it open writes into
the old copy. So the old copy is kept for a moment and read again. It is kept as a hard link in
`.memsync/`, which outlives a kill; where there are no hard links (Termux, FAT), as an open file.

This cannot help a program that read the file before the swap and saves all of it afterwards.
"""

import errno
import os
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from dsh_memsync.durable import flush, write_unflushed
from dsh_memsync.store.folder import Folder

GRACE_SECONDS = 2.0
_MOST_OPEN = 100


@dataclass(frozen=True)
class LateWrite:
    path: str
    seen: bytes
    """What the file held when it was replaced."""
    written: bytes


@dataclass
class _OpenCopy:
    path: str
    seen: bytes
    file: BinaryIO
    since: float


class Swapper:
    """Use it under the write lock."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._root = folder.root
        self._scratch = folder.scratch
        self._kept = folder.state / "replaced"
        self._open: list[_OpenCopy] = []

    @property
    def holds_open_files(self) -> bool:
        """If so, the process must look for late writes again before it exits."""
        return bool(self._open)

    @property
    def is_watching(self) -> bool:
        return bool(self._open) or any(self._kept.glob("*.seen"))

    def write(self, path: str, data: bytes, seen: bytes | None) -> None:
        """Puts `data` at `path`, where `seen` was just read. The file keeps its permissions."""
        if data != seen:
            staged = self._scratch
            mode = None if seen is None else stat.S_IMODE((self._root / path).stat().st_mode)
            staged.unlink(missing_ok=True)
            write_unflushed(staged, data, mode)
            flush([staged])
            self.put(path, staged, seen)

    def put(self, path: str, staged: Path | str, seen: bytes | None) -> None:
        """Moves `staged`, a flushed file, to `path`, where `seen` was just read."""
        if seen is None:
            _move_without_replacing(staged, f"{self._root}{os.sep}{path}")
            return
        target, old = self._root / path, self._record(path, seen)
        if not _link(target, old) and sys.platform != "win32":
            # Windows refuses to replace an open file, ours or anyone's, so no write can be late there.
            self._open.append(_OpenCopy(path, seen, target.open("rb", buffering=0), time.monotonic()))
        os.replace(staged, target)
        if len(self._open) > _MOST_OPEN:
            self._reread(self._open[0], close=True)

    def move(self, path: str, to: str) -> None:
        """`to` was just seen to be free. A program that has the file open goes on writing to it there."""
        (self._root / to).parent.mkdir(parents=True, exist_ok=True)
        os.rename(self._root / path, self._root / to)

    def remove(self, path: str, seen: bytes) -> None:
        os.replace(self._root / path, self._record(path, seen))
        self._folder.remove_emptied(path)

    def _record(self, path: str, seen: bytes) -> Path:
        self._kept.mkdir(exist_ok=True)
        record = self._kept / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.seen"
        write_unflushed(record, os.fsencode(path) + b"\0" + seen, 0o600)
        return record.with_suffix(".old")

    def _reread(self, copy: _OpenCopy, *, close: bool) -> None:
        copy.file.seek(0)
        written = copy.file.read()
        if written not in (copy.seen, b""):
            write_unflushed(self._record(copy.path, copy.seen), written, 0o600)
            copy.seen = written
        if close:
            copy.file.close()
            self._open.remove(copy)

    def close(self) -> None:
        """Reads the open copies a last time. The next cycle takes in what was written to them."""
        for copy in list(self._open):
            self._reread(copy, close=True)

    def late_writes(self) -> Iterator[LateWrite]:
        """A write counts as handled when the next one is asked for, so a kill repeats it at worst."""
        for copy in list(self._open):
            self._reread(copy, close=time.monotonic() - copy.since > GRACE_SECONDS)
        for record in sorted(self._kept.glob("*.seen")):
            old = record.with_suffix(".old")
            age = abs(time.time_ns() - int(record.name.partition("-")[0])) / 1e9
            name, whole, seen = record.read_bytes().partition(b"\0")
            path = os.fsdecode(name)
            replaced = bool(whole) and old.exists() and not _same_file(old, self._root / path)
            # An empty copy has been truncated by a program that is about to write it.
            if replaced and (written := old.read_bytes()) not in (seen, b""):
                yield LateWrite(path, seen, written)
                write_unflushed(record, name + b"\0" + written, 0o600)
            elif not replaced or age > GRACE_SECONDS:
                old.unlink(missing_ok=True)
                record.unlink()


def _link(source: Path | str, link: Path | str) -> bool:
    """False where hard links do not exist."""
    try:
        os.link(source, link)
    except (FileExistsError, FileNotFoundError):
        raise
    except (AttributeError, OSError):
        return False
    return True


def _move_without_replacing(staged: Path | str, target: str) -> None:
    if not os.path.isdir(parent := os.path.dirname(target)):
        os.makedirs(parent, exist_ok=True)
    if _link(staged, target):
        os.unlink(staged)
    elif os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
    else:
        os.replace(staged, target)


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
