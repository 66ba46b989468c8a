"""Brings back an earlier version of a file, as a new change."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dsh_memsync.errors import NotFoundError, UsageError
from dsh_memsync.store.dates import local_now, parse_date
from dsh_memsync.store.scope import Scope, scope_of
from dsh_memsync.store.trash import keep_copies
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.editing import editing
from dsh_memsync.sync.folding import read_files
from dsh_memsync.sync.history import time_of
from dsh_memsync.sync.objects import Commit, holds


@dataclass(frozen=True)
class Version:
    commit: str
    path: str
    oid: str


@dataclass(frozen=True)
class Restored:
    version: Version
    changed: bool
    trash: str | None
    """Where the text that it replaced is, if no commit had that."""


def restore(clone: Clone, places: Sequence[str], at: str | None) -> Restored:
    """`places` are one file's: a note's are in `notes/` and in the archive."""
    folder, history = clone.folder, clone.history
    if any(scope_of(path, clone.config) not in (Scope.MEMORY, Scope.OTHER) for path in places):
        raise UsageError(f"{places[0]} does not sync, so it cannot be restored.")
    with editing(folder, "restore", is_new_text=False) as edit:
        found = read_files(folder, places)
        version = _version_at(clone, places, at) if at else _previous(clone, places, found)
        current = version.path if version.path in found else next(iter(found), version.path)
        committed = history.files(clone.head, current).get(current)
        data, trash = history.read([version.oid])[version.oid], None
        if (
            current in found
            and found[current] != data
            and not holds(committed.oid if committed else None, found[current])
        ):
            trash = keep_copies(folder, {current: found[current]}, local_now())
        edit.write(current, data)
        if current != version.path:
            edit.move(current, version.path)
    return Restored(version, found.get(version.path) != data, trash)


def _newest_first(clone: Clone, places: Sequence[str]) -> Iterator[Commit]:
    return reversed(clone.history.commits(None, clone.head, paths=places) if clone.head else [])


def _previous(clone: Clone, places: Sequence[str], found: dict[str, bytes]) -> Version:
    for commit in _newest_first(clone, places):
        for change in commit.changes:
            new = change.new
            if new and new.is_file and change.path in places and not holds(new.oid, found.get(change.path)):
                return Version(commit.oid, change.path, new.oid)
    raise NotFoundError(f"{places[0]} has no earlier version. Run `dsh-memsync history` for the changes.")


def _version_at(clone: Clone, places: Sequence[str], at: str) -> Version:
    # git reads a few digits as the start of a commit's id, and so do we.
    commit = clone.history.named(at)
    if commit is None:
        end = _end_of(at)
        commit = next((commit.oid for commit in _newest_first(clone, places) if time_of(commit) <= end), None)
    files = clone.history.files(commit, *places)
    for path in places:
        if commit and path in files and files[path].is_file:
            return Version(commit, path, files[path].oid)
    name = posixpath.basename(places[0])
    raise NotFoundError(f"There was no {name} at {at}. Run `dsh-memsync history NOTE` for its versions.")


def _end_of(typed: str) -> datetime:
    """In this device's zone, as `history` shows it. A day or a minute means the end of it."""
    moment = parse_date(typed, is_local=True)
    if moment is None:
        raise UsageError(
            f"--at {typed} is no commit and no clear date. Give an id from `dsh-memsync history`, or a date "
            "with the year first, such as 2026-10-25 or '2026-10-25 14:30'."
        )
    colons = typed.partition("+")[0].count(":")
    return moment + timedelta(seconds=(24 * 3600 - 1, 59, 0)[min(colons, 2)])
