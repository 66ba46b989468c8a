"""Clears the git locks that our own killed cycle left.

A git lock names no owner. So before a call that takes locks we note which, and delete the note when
the call ends by itself. A note that is still there names the only locks that can be ours.
"""

import contextlib
import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dsh_memsync.durable import write_unflushed
from dsh_memsync.store.state import read_record

log = logging.getLogger(__name__)

_FAT_CLOCK_STEP = 2
# People hold this lock for as long as a commit message is open, so a later one is not ours.
_INDEX_LOCK_WINDOW = 60
# git outlives a kill that hit only us, and then removes its own lock.
_ORPHAN_PATIENCE = 0.5


@dataclass(frozen=True)
class _Intent:
    locks: list[str]
    started: float


def note_locks(state: Path, locks: Sequence[Path]) -> Path:
    note = state / "git-locks.json"
    write_unflushed(note, json.dumps(vars(_Intent([str(lock) for lock in locks], time.time()))).encode())
    return note


def clear_own_locks(state: Path) -> None:
    """Call it under the sync lock."""
    note = state / "git-locks.json"
    intent = read_record(note, _Intent)
    if intent is None:
        return
    for lock in map(Path, intent.locks):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            found = lock.stat()
            age = found.st_mtime - intent.started
            if age < -_FAT_CLOCK_STEP or (lock.name == "index.lock" and age > _INDEX_LOCK_WINDOW):
                continue
            time.sleep(_ORPHAN_PATIENCE)
            if lock.stat().st_mtime_ns == found.st_mtime_ns:
                lock.unlink()
                log.warning("Removed %s, which an interrupted sync had left.", lock)
    note.unlink()
