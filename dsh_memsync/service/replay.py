"""What the files would be had some changes never been made. Pure.

History is followed forward with those changes left out. Each merge is made again, so that a conflict which
only they caused is gone too. Reverting from the tip would leave its block, and bring back lines that the
other side had deleted.
"""

import functools
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dsh_memsync.formats import header
from dsh_memsync.formats.encoding import decode, encode_like
from dsh_memsync.formats.paths import is_prose
from dsh_memsync.formats.stamps import unstamped_text
from dsh_memsync.merge import Files, Names, Sides, locate_versions, merge_files
from dsh_memsync.merge.likeness import facts_in
from dsh_memsync.merge.moves import is_same_text
from dsh_memsync.repo.objects import Change

IsDrop = Callable[[str, bytes], bool]
RESTORED_ARM = "undo"
"""In a conflict block, it names the text from before the undone change."""
Ids = Mapping[str, str]
"""One file's blob at each of its places. It has one place, or none, unless a name was used again."""


@dataclass(frozen=True)
class Step:
    """A commit. Its changes are against its first parent, and the `kept` ones come first."""

    oid: str
    parents: tuple[str, ...]
    device: str
    kept: Sequence[Change] = ()
    undone: Sequence[Change] = ()
    has_own_edits: bool = False
    """For a merge: a person may have written in it."""


@dataclass(frozen=True, eq=False)
class _Merge:
    """A merge that is made later, so that all the blobs that matter can be read at once."""

    base: "_Version"
    ours: "_Version"
    theirs: "_Version"
    sides: Sides
    takes_back: bool


_Version = Ids | _Merge


@dataclass(frozen=True)
class _Track:
    """One file at one commit. What leads from `base` to `actual` is still to be applied to `wanted`."""

    actual: Ids
    base: _Version
    wanted: _Version
    device: str = ""


_NO_FILE = _Track({}, {}, {})


_Tracks = dict[str, _Track]


@dataclass(frozen=True)
class Difference:
    """One file at the tip: as it is, and as it would be without the undone changes."""

    actual: Files
    wanted: Files
    stays_deleted: Sequence[str] = ()
    """It would have gone back to an earlier version, had a change that stays not deleted it."""


class Replay:
    """Follows the files that the undone changes touched through `steps`."""

    def __init__(
        self, steps: Sequence[Step], names: Names, file_of: Callable[[str], str], is_drop: IsDrop
    ) -> None:
        """`steps` have parents first, and at most one parent outside. `file_of` gives a path's file."""
        self._steps, self._names, self._file_of = steps, names, file_of
        self._take_back = functools.partial(take_back, is_drop=is_drop)
        self._order = {step.oid: at for at, step in enumerate(steps)}
        self._files = {file_of(change.path) for step in steps for change in step.undone}
        self._merges: list[_Merge] = []

    def differences(
        self,
        start: Ids,
        read: Callable[[Iterable[str]], Mapping[str, bytes]],
        progress: Callable[[str], None],
    ) -> list[Difference]:
        """`start` is the tree of the parent outside."""
        tracks = self._follow(start)
        ends = [(track.actual, self._settled(track), track.wanted) for _, track in sorted(tracks.items())]
        ends = [end for end in ends if end[0] != end[1]]
        inputs = (version for merge in self._merges for version in (merge.base, merge.ours, merge.theirs))
        versions = [*inputs, *(version for end in ends for version in end)]
        stored = read(oid for one in versions if not isinstance(one, _Merge) for oid in one.values())
        made: dict[_Merge, Files] = {}

        def files(version: _Version) -> Files:
            return (
                made[version] if isinstance(version, _Merge) else {p: stored[o] for p, o in version.items()}
            )

        for number, merge in enumerate(self._merges):
            progress(f"Merging: {number} of {len(self._merges)}")
            rule = self._take_back if merge.takes_back else _merge_again
            made[merge] = rule(
                files(merge.base), files(merge.ours), files(merge.theirs), merge.sides, self._names
            )
        return [
            Difference(files(actual), files(wanted), () if actual or files(wanted) else list(files(earlier)))
            for actual, wanted, earlier in ends
        ]

    def _follow(self, start: Ids) -> _Tracks:
        places: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for path, oid in start.items():
            if (file := self._file_of(path)) in self._files:
                places[file][path] = oid
        outside = {file: _Track(ids, ids, ids) for file, ids in places.items()}
        # Each commit's parents, and then for a merge the bases.
        needs = {
            s.oid: (*s.parents, *(self._merge_base(s.parents[0], p) for p in s.parents[1:]))
            for s in self._steps
        }
        uses = Counter(oid for needed in needs.values() for oid in needed)
        states: dict[str, _Tracks] = {}

        def take(oid: str | None) -> _Tracks:
            if oid is None or oid not in states:
                return dict(outside) if oid else {}
            uses[oid] -= 1
            return dict(states[oid]) if uses[oid] else states.pop(oid)

        tracks: _Tracks = {}
        for step in self._steps:
            tracks, *rest = [take(oid) for oid in needs[step.oid]] or [{}]
            if rest:
                self._join(step, tracks, rest[: len(rest) // 2], rest[len(rest) // 2 :])
            else:
                self._advance(step, tracks)
            states[step.oid] = tracks
        return tracks

    def _merge_base(self, one: str, other: str) -> str | None:
        """Goes down from both, newest first, until they meet."""
        reached = defaultdict(int, {one: 1})
        reached[other] |= 2
        waiting = sorted((-self._order.get(oid, -1), oid) for oid in reached)
        while waiting:
            at, oid = heapq.heappop(waiting)
            if reached[oid] == 3:
                return oid
            for parent in self._steps[-at].parents if oid in self._order else ():
                if parent not in reached:
                    heapq.heappush(waiting, (-self._order.get(parent, -1), parent))
                reached[parent] |= reached[oid]
        return None

    def _after(self, tracks: _Tracks, changes: Iterable[Change]) -> dict[str, Ids]:
        changed: dict[str, dict[str, str]] = {}
        for change in changes:
            if (file := self._file_of(change.path)) in self._files:
                ids = changed.setdefault(file, dict(tracks.get(file, _NO_FILE).actual))
                ids.pop(change.path, None)
                ids |= {change.path: change.new.oid} if change.new else {}
        return dict(changed)

    def _advance(self, step: Step, tracks: _Tracks) -> None:
        for file, actual in self._after(tracks, step.kept).items():
            tracks[file] = replace(tracks.get(file, _NO_FILE), actual=actual, device=step.device)
        for file, actual in self._after(tracks, step.undone).items():
            track = tracks.get(file, _NO_FILE)
            tracks[file] = _Track(actual, actual, self._settled(track), track.device)

    def _join(self, step: Step, tracks: _Tracks, others: list[_Tracks], bases: list[_Tracks]) -> None:
        results = self._after(tracks, (*step.kept, *step.undone))
        undone = {self._file_of(change.path) for change in step.undone}
        for file in self._files:
            track = tracks.get(file, _NO_FILE)
            actual = results.get(file, track.actual)
            for other, shared in zip(others, bases, strict=True):
                base, ours = shared.get(file, _NO_FILE), other.get(file, _NO_FILE)
                if ours is base or track is base:
                    track = track if ours is base else ours
                elif file in undone or any(one.base != one.wanted for one in (base, ours, track)):
                    track = self._joined(
                        step, base, ours, track, actual, step.has_own_edits and file not in undone
                    )
                else:
                    track = _Track(actual, actual, actual, step.device)
            if file in undone:
                track = _Track(actual, actual, self._settled(track), track.device)
            tracks[file] = track if track.actual == actual else replace(track, actual=actual)

    def _joined(
        self, step: Step, base: _Track, ours: _Track, theirs: _Track, actual: Ids, keeps_edits: bool
    ) -> _Track:
        """With `keeps_edits`, whatever `actual` has beyond a merge by the rules is a change that stays."""
        sides = Sides(ours.device or step.device, theirs.device or "remote")
        wanted = self._merged(self._settled(base), self._settled(ours), self._settled(theirs), sides)
        by_rules = self._merged(base.actual, ours.actual, theirs.actual, sides) if keeps_edits else actual
        return _Track(actual, by_rules, wanted, ours.device or theirs.device)

    def _settled(self, track: _Track) -> _Version:
        sides = Sides(RESTORED_ARM, track.device or "later")
        return self._merged(track.base, track.wanted, track.actual, sides, takes_back=True)

    def _merged(
        self, base: _Version, ours: _Version, theirs: _Version, sides: Sides, *, takes_back: bool = False
    ) -> _Version:
        if base in (ours, theirs) or ours == theirs:
            return theirs if ours == base else ours
        self._merges.append(_Merge(base, ours, theirs, sides, takes_back))
        return self._merges[-1]


def _merge_again(base: Files, ours: Files, theirs: Files, sides: Sides, names: Names) -> Files:
    return merge_files(base, ours, theirs, lambda _: sides, names)


def take_back(
    made: Files, earlier: Files, present: Files, sides: Sides, names: Names, is_drop: IsDrop
) -> Files:
    """`present`, without the change that led from `earlier` to `made`. What came after it stays."""
    result: dict[str, bytes] = {}
    for name in dict.fromkeys(map(names.identity, (*made, *earlier, *present))):
        for _, (old, before, now) in locate_versions(names.places(name), made, earlier, present):
            if old and now and not before:
                result.update(_added_since(now[0], old[1], now[1], sides))
            elif old and before and not now:
                # Whoever deleted what a rewrite had left never saw the text that it replaced.
                if not is_same_text(before[1], old[1]) and not is_drop(*before):
                    result.update([before])
            else:
                if old and before and now and now[0] != old[0]:
                    before = now[0], before[1]
                base, ours, theirs = (dict([one] if one else []) for one in (old, before, now))
                result |= merge_files(base, ours, theirs, lambda _: sides, names)
    return result


def _added_since(path: str, made: bytes, present: bytes, sides: Sides) -> Iterator[tuple[str, bytes]]:
    """What is left of a file whose creation is undone: the lines that others wrote, under its header."""
    text = decode(made)
    if present == made:
        return
    if text is None or decode(present) is None or not is_prose(path):
        yield path, present
        return
    document = header.parse(text)
    gap = document.body[: len(document.body) - len(document.body.lstrip("\r\n"))]
    empty = encode_like(made, replace(document, body=gap).render())
    left = merge_files({path: made}, {path: empty}, {path: present}, lambda _: sides)[path]
    before, after = (facts_in(unstamped_text(decode(data) or "").encode()) for data in (empty, left))
    if after - before:
        yield path, left
