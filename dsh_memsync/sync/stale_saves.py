"""An editor that saves a buffer from before a pull or a tool's write keeps its own lines, and those."""

import itertools
import time
from collections.abc import Collection, Sequence

from dsh_memsync.errors import name_some
from dsh_memsync.spelling import count
from dsh_memsync.store.dates import local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.notes import decode
from dsh_memsync.store.swap import Swapper
from dsh_memsync.store.trash import keep_copies
from dsh_memsync.store.versions import KEPT_SECONDS, Origin, Version
from dsh_memsync.store.writes import is_wiped
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.editing import uncommitted
from dsh_memsync.sync.merge import Sides, merge_text
from dsh_memsync.sync.merge.likeness import Facts, facts_in, nearest
from dsh_memsync.sync.moves import whereabouts
from dsh_memsync.sync.repairs import report_repair

_MOST_EDITED = 0.25
"""Of a moved file's lines, for a save under its old name to count as an edit of it."""


def _merged(path: str, base: bytes, ours: bytes, theirs: bytes, sides: Sides) -> bytes:
    """`ours`, if any of the three is not text."""
    old, mine, other = map(decode, (base, ours, theirs))
    if old is None or mine is None or other is None:
        return ours
    return merge_text(path, old, mine, other, lambda: sides).encode()


def with_unseen_lines(path: str, versions: Sequence[bytes], saved: bytes, sides: Sides) -> bytes:
    """`saved`, with what the last of `versions` gained after the one that it was made from. Pure.

    A save that only takes such lines out was meant, and so was one that has them all.
    """
    if any(decode(data) is None for data in (*versions, saved)):
        return saved
    base, present = versions[nearest(versions, saved)], versions[-1]
    if not (facts_in(present) - facts_in(base)) & (facts_in(present) - facts_in(saved)):
        return saved
    merged = _merged(path, base, saved, present, sides)
    return saved if facts_in(merged) == facts_in(present) else merged


def mended(path: str, versions: Sequence[Version], found: bytes, now: float, sides: Sides) -> bytes:
    """What the file should hold in place of `found`, after each save by hand among `versions`. Pure."""
    result = found
    candidates: list[Version] = []
    for version in (*versions, Version(found, now, Origin.HAND)):
        if version.origin is Origin.HAND and version.data and not is_wiped(version.data):
            earlier = [old.data for old, new in itertools.pairwise(candidates) if now - new.at < KEPT_SECONDS]
            if earlier and (last := candidates[-1].data) not in (None, version.data):
                better = with_unseen_lines(path, list(filter(None, (*earlier, last))), version.data, sides)
                result = _merged(path, version.data, result, better, sides)
        # A file that is found empty is in the middle of a save, or has had an accident.
        if version.origin is not Origin.ARRIVAL and not is_wiped(version.data or b""):
            candidates.clear()
        candidates.append(version)
    return result


class StaleSaves:
    """Use it under the write lock."""

    def __init__(self, folder: Folder, swapper: Swapper, clone: Clone | None) -> None:
        self._folder, self._swapper, self._clone = folder, swapper, clone
        self._sides = Sides(f"{folder.config.device} (editor)", folder.config.device)
        self._kept: list[str] = []
        self._dropped: list[str] = []

    def mend(self, paths: Collection[str] | None) -> bool:
        """Looks at `paths`, or at all that have earlier versions. Says whether it changed a file."""
        store = self._swapper.versions
        with store.together():
            known = store.paths() if paths is None or paths else set()
            changed = [self._look_at(path) for path in sorted(known if paths is None else known & set(paths))]
        if self._kept:
            self._report(
                "A save by hand lacked lines that had arrived since the file was opened. They were kept, in "
                f"{name_some(self._kept)}. Reload it in your editor. If they should go, delete them again."
            )
        if self._dropped:
            self._report(
                f"Lines that were kept in {name_some(self._dropped)} were then deleted by another save. "
                "If that was not meant, `dsh-memsync restore PATH` brings back the version before it."
            )
        return any(changed)

    def _report(self, text: str) -> None:
        report_repair(self._folder.state, text)

    def _look_at(self, path: str) -> bool:
        store = self._swapper.versions
        versions = store.of(path)
        try:
            found = self._folder.read_bytes(path)
        except OSError:  # the scan reports it
            return False
        if not versions or found is None or is_wiped(found):
            return False
        if found == (last := versions[-1].data) and all(
            one.origin is not Origin.HAND for one in versions[1:]
        ):
            return False
        better = found if last is None else mended(path, versions, found, time.time(), self._sides)
        has_followed = last is None and self._follow(path, versions, found)
        if better != found:
            self._swapper.write(path, better, found)
            self._kept.append(f"{path} ({count(_lines_only_in(better, found).total(), 'line')})")
        elif last and (gone := _lines_only_in(last, found)):
            if uncommitted(self._clone, {path: last}):
                keep_copies(self._folder, {path: last}, local_now())
            for saved, result in itertools.pairwise(versions):
                if result.origin is Origin.MENDING and gone & _lines_only_in(result.data, saved.data):
                    self._dropped.append(path)
        self._start_at_last_save(path, versions, found, better)
        return has_followed or better != found

    def _start_at_last_save(
        self, path: str, versions: Sequence[Version], found: bytes, better: bytes
    ) -> None:
        """The editor still shows that save, so what a tool has written on top of it stays an arrival."""
        store, now = self._swapper.versions, time.time()
        start = max((at for at, one in enumerate(versions) if one.origin is Origin.HAND), default=0)
        earlier = {at: one.data for at, one in enumerate(versions[start:-1], start) if one.data}
        if found != versions[-1].data:
            earlier.clear()
        steps = [mended(path, versions[: at + 1], data, now, self._sides) for at, data in earlier.items()]
        saved, steps = next(iter(earlier.values()), found), [*steps, better]
        store.forget([path])
        if steps[0] != saved:
            store.add(path, saved, steps[0], Origin.MENDING)
        for before, after in itertools.pairwise(steps):
            store.add(path, before, after)

    def _follow(self, path: str, versions: Sequence[Version], found: bytes) -> bool:
        """The save has made the file again where it was before it moved."""
        earlier = [version.data for version in versions if version.data and decode(version.data)]
        if not earlier or not decode(found) or time.time() - versions[-1].at >= KEPT_SECONDS:
            return False
        base, place = earlier[nearest(earlier, found)], whereabouts(self._folder, self._clone, path)
        present = self._folder.read_bytes(place) if place else None
        # A copy with no change was made on purpose, and a new note from the same template lacks the lines.
        is_edit = _lines_only_in(base, found).total() < _MOST_EDITED * facts_in(base).total()
        if not (place and present and decode(present) and is_edit) or found in (*earlier, present):
            return False
        self._swapper.write(place, _merged(place, base, found, present, self._sides), present)
        self._swapper.remove(path, found)
        self._report(f"{path} was saved after it had moved, so that edit is in {place}.")
        return True


def _lines_only_in(data: bytes | None, other: bytes | None) -> Facts:
    return facts_in(data or b"") - facts_in(other or b"")
