"""The files that both this device and the remote changed since the commit that they share."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.history import device_of
from dsh_memsync.sync.merge import Sides, identity, merge_files, twins
from dsh_memsync.sync.objects import PLAIN, Blob, Change, Entry

Tree = Mapping[str, Entry | None]
"""What differs from the shared commit. None is a deletion."""

_COMMITS_SEARCHED_FOR_A_NAME = 500


@dataclass(frozen=True)
class Versions:
    """One file, wherever each of the three has it."""

    base: dict[str, Blob]
    ours: dict[str, Blob]
    theirs: dict[str, Blob]


def contents(files: Mapping[str, Blob]) -> dict[str, bytes]:
    return {path: blob.data for path, blob in files.items()}


class Overlap:
    def __init__(self, clone: Clone, base: str | None, remote: str, ours: Sequence[Change]) -> None:
        """`ours` holds every change that will be asked about, so that one process reads all their files."""
        history = clone.history
        self._clone, self._span = clone, (base, remote)
        changes = history.diff(base, remote)
        self.theirs: Tree = {change.path: change.new for change in changes}
        self._names = {identity(change.path) for change in ours} & set(map(identity, self.theirs))
        self._base: Tree = {change.path: change.old for change in changes if self.has(change.path)}
        if any(len(twins(name)) > 1 for name in self._names):
            notes = history.files(base, "notes")
            self._base = {path: entry for path, entry in notes.items() if self.has(path)} | dict(self._base)
        entries = [*self._base.values(), *(c.new for c in (*changes, *ours) if self.has(c.path))]
        self._data = history.read(entry.oid for entry in entries if entry and entry.is_file)

    def has(self, path: str) -> bool:
        return identity(path) in self._names

    def names_among(self, paths: Iterable[str]) -> list[str]:
        return sorted(set(map(identity, paths)) & self._names)

    def versions(self, name: str, ours: Tree) -> Versions:
        return Versions(self._files(name, {}), self._files(name, ours), self._files(name, self.theirs))

    def _files(self, name: str, changed: Tree) -> dict[str, Blob]:
        entries = {path: changed.get(path, self._base.get(path)) for path in twins(name)}
        return {path: Blob(e.mode, self._data[e.oid]) for path, e in entries.items() if e and e.is_file}

    def merged(self, name: str, ours: Tree) -> dict[str, Blob]:
        found = self.versions(name, ours)
        files = merge_files(contents(found.base), contents(found.ours), contents(found.theirs), self._sides)
        before, mine, other = (
            next((blob.mode for blob in side.values()), None)
            for side in (found.base, found.ours, found.theirs)
        )
        mode = (mine if other in (before, None) else other) or other or PLAIN
        return {path: Blob(mode, data) for path, data in files.items()}

    def _sides(self, path: str) -> Sides:
        return Sides(self._clone.config.device, self._last_editors.get(path, "remote"))

    @functools.cached_property
    def _last_editors(self) -> dict[str, str]:
        commits = self._clone.history.commits(*self._span, most=_COMMITS_SEARCHED_FOR_A_NAME)
        return {change.path: device_of(commit) for commit in commits for change in commit.changes}
