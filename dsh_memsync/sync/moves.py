"""Follows a file through the moves that commits have made, and says which moves keep it syncing."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dsh_memsync.formats.paths import archived_path
from dsh_memsync.merge import identity, twins
from dsh_memsync.merge.moves import find_moves
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.history import History, Logged
from dsh_memsync.repo.objects import Change, Commit
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.layout import Scope, is_message, scope_of
from dsh_memsync.store.vault import IN_ANY_MEMORY

_MOST_HOPS = 10


def can_be_followed(clone: Clone, path: str) -> bool:
    """False for a drop: filing moves it, and text that is added to a filed drop must be filed again."""
    return not is_message(clone.folder, path) and scope_of(path, clone.config) in (Scope.MEMORY, Scope.OTHER)


def moves_in(history: History, steps: Iterable[Sequence[Change]]) -> list[dict[str, str]]:
    """For each list of changes, where its files went, also to or from the archive. One process for all."""
    sides = []
    for changes in steps:
        old = {c.path: c.old.oid for c in changes if c.old and c.old.is_file and not c.new}
        new = {c.path: c.new.oid for c in changes if c.new and c.new.is_file and not c.old}
        arrived = {identity(path): path for path in new}
        moves = {path: arrived[identity(path)] for path in old if identity(path) in arrived}
        for path, to in moves.items():
            del old[path], new[to]
        sides.append((moves, old, new) if old and new else (moves, {}, {}))
    stored = history.read(oid for _, old, new in sides for oid in (*old.values(), *new.values()))
    return [
        moves | find_moves(*({path: stored[oid] for path, oid in side.items()} for side in rest))
        for moves, *rest in sides
    ]


def committed_moves(clone: Clone, changes: Sequence[Change], names: Collection[str]) -> dict[str, str]:
    """The moves to another name among `changes`, of the files whose `identity` is one of `names`."""
    files = [change for change in changes if can_be_followed(clone, change.path)]
    if not any(change.new is None and identity(change.path) in names for change in files):
        return {}
    [moves] = moves_in(clone.history, [files])
    return {
        path: to for path, to in moves.items() if identity(path) in names and identity(path) != identity(to)
    }


def still_synced(clone: Clone, moves: Mapping[str, str], versions: Mapping[str, str]) -> set[str]:
    """Of new files that this device's `include` does not cover, those that sync all the same.

    `moves` lead to some of them from tracked files, and `versions` has the blob's id of others. Each is told
    by what the remote has had, so that nothing is published which a person has kept here.
    """
    found = {to for path, to in moves.items() if path == archived_path(to)}
    history = clone.history
    if not ((moves or versions) and (base := history.merge_base(clone.head, clone.fetched))):
        return found
    published, had = history.files(base), history.versions(None, base, {*moves.values(), *versions})

    def place_of(path: str) -> tuple[str, str]:
        return posixpath.dirname(path), posixpath.splitext(path)[1]

    def is_only_tracked(path: str) -> bool:
        return scope_of(path, clone.config) is Scope.OTHER

    names = {path for path, _ in had}
    places = {place_of(p) for p in published if is_only_tracked(p) and not IN_ANY_MEMORY.fullmatch(p)}
    for path, to in moves.items():
        is_renamed = path in published and place_of(path) == place_of(to)
        if is_renamed or (
            (to in names or place_of(to) in places) and (path in published or is_only_tracked(path))
        ):
            found.add(to)
    return found | {path for path, oid in versions.items() if (path, oid) in had}


def trail(clone: Clone | None, path: str) -> Iterator[str]:
    """`path`, and each place that commits have since moved its file to, all with their twins."""
    for _ in range(_MOST_HOPS):
        yield from dict.fromkeys((path, *twins(path)))
        last = clone.history.commits(None, clone.head, 1, twins(path)) if clone and clone.head else []
        if not (clone and last and last[0].parents):
            return
        changes = clone.history.diff(last[0].parents[0], last[0].oid)
        if not (moves := committed_moves(clone, changes, [identity(path)])):
            return
        path = next(iter(moves.values()))


def whereabouts(folder: Folder, clone: Clone | None, path: str) -> str | None:
    """Where the file that was at `path` is now, if it was moved or archived and is still in the folder."""
    return next((place for place in trail(clone, path) if place != path and folder.exists(place)), None)


@dataclass(frozen=True)
class _Move:
    """Both ends are an `identity`, so archiving is no move."""

    commit: str
    source: str
    target: str


def _moves_of(clone: Clone, log: Sequence[Commit], path: str) -> list[_Move]:
    """The moves to or from `path` that the commits of `log` made, in their order."""
    places = twins(path)
    commits = [
        commit
        for commit in (clone.history.with_changes(log) if log else ())
        if any(change.path in places and not (change.old and change.new) for change in commit.changes)
    ]
    return [
        _Move(commit.oid, identity(old), identity(new))
        for commit, moves in zip(commits, moves_in(clone.history, (c.changes for c in commits)), strict=True)
        for old, new in moves.items()
        if (old in places) != (new in places) and can_be_followed(clone, old) and can_be_followed(clone, new)
    ]


def last_name(clone: Clone | None, path: str) -> str:
    """The `identity` that the last file at `path` has now, or had when it was deleted.

    Unlike `trail`, it takes only what a single commit did for a move, so `Past` leads back to `path`.
    """
    name = identity(path)
    if clone and clone.head:
        log = clone.history.log(None, clone.head, 1, twins(name))
        while moves := [move for move in _moves_of(clone, log, name) if move.source == name]:
            name = moves[0].target
            log = clone.history.log(moves[0].commit, clone.head, paths=twins(name))
    return name


class Past:
    """The commits up to `tip` that changed `places`: a file's twins, a folder's path, or none for all.

    A file is followed back through its moves. With `most`, older commits than so many may be left out.
    """

    def __init__(self, clone: Clone, tip: str | None, places: Sequence[str], most: int = -1) -> None:
        history = self._history = clone.history
        self.log = history.log(None, tip, most, places) if tip else []
        """Parents first."""
        is_file = places and not places[0].endswith("/")
        moves = list(_moves_back(clone, self.log, places[0], most)) if is_file else []
        names = [places, *(twins(move.source) for move in moves)]
        self.places = tuple(dict.fromkeys(place for name in names for place in name))
        """All that it has had, the present ones first."""
        self._places: dict[str, tuple[str, ...]] = {}
        if tip and moves:
            log, ends = history.log(None, tip, paths=self.places), [move.commit for move in moves]
            for name, came, left in zip(names, [*ends, None], [None, *ends], strict=True):
                for oid in _between(log, came, left):
                    self._places[oid] = (*self._places.get(oid, ()), *name)
            self.log = [
                logged
                for logged, commit in zip(log, history.with_changes(log), strict=True)
                if len(commit.parents) > 1 or any(c.path in self.places_in(commit) for c in commit.changes)
            ]

    def places_in(self, commit: Commit) -> Sequence[str]:
        """The file's places in a commit that changed any of `places`. A move has both ends, the new first."""
        return self._places.get(commit.oid, self.places)

    def places_at(self, commit: str) -> Sequence[str]:
        """`places_in`, for any commit."""
        last = self._history.log(None, commit, 1, self.places) if self._places else []
        return self.places_in(last[0]) if last else self.places


def _moves_back(clone: Clone, log: Sequence[Logged], path: str, most: int) -> Iterator[_Move]:
    """The moves that brought a file to `path`, newest first. `log` is that of `path`."""
    while (moves := _moves_of(clone, log, path)) and moves[-1].target == identity(path):
        yield moves[-1]
        path = moves[-1].source
        log = clone.history.log(None, f"{moves[-1].commit}^", most, twins(path))


def _between(log: Sequence[Logged], first: str | None, last: str | None) -> set[str]:
    """The commits that are neither before `first` nor after `last`, so also those of a side branch."""
    earlier, later = {first}, {last}
    for commit in reversed(log):
        if commit.oid in earlier:
            earlier.update(commit.parents)
    for commit in log:
        if not later.isdisjoint(commit.parents):
            later.add(commit.oid)
    return {commit.oid for commit in log} - (earlier - {first}) - (later - {last})
