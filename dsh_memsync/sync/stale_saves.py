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
from dsh_memsync.store.versions import KEPT_SECONDS, Version
from dsh_memsync.store.writes import is_wiped
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.editing import uncommitted
from dsh_memsync.sync.merge import Names, Sides, merge_files
from dsh_memsync.sync.merge.likeness import facts_in, nearest
from dsh_memsync.sync.moves import is_same_text, whereabouts
from dsh_memsync.sync.repairs import report_repair


def _merged(path: str, base: bytes, ours: bytes, theirs: bytes, sides: Sides) -> bytes:
    return merge_files({path: base}, {path: ours}, {path: theirs}, lambda _: sides)[path]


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
    for version in (*versions, Version(found, now, by_hand=True)):
        if version.by_hand and version.data and candidates and version.data != candidates[-1].data:
            earlier = [old.data for old, new in itertools.pairwise(candidates) if now - new.at < KEPT_SECONDS]
            if earlier and (last := candidates[-1].data) is not None:
                better = with_unseen_lines(path, [*filter(None, earlier), last], version.data, sides)
                result = _merged(path, version.data, result, better, sides)
        # A file that is found empty is in the middle of a save, or has had an accident.
        if version.by_hand and not is_wiped(version.data or b""):
            candidates.clear()
        candidates.append(version)
    return result


class StaleSaves:
    """Use it under the write lock."""

    def __init__(self, folder: Folder, swapper: Swapper, clone: Clone | None) -> None:
        self._folder, self._swapper, self._clone = folder, swapper, clone
        self._sides = Sides(f"{folder.config.device} (editor)", folder.config.device)

    def mend(self, paths: Collection[str] | None) -> bool:
        """Looks at `paths`, or at all that have earlier versions. Says whether it changed a file."""
        store = self._swapper.versions
        kept: dict[str, list[str]] = {}
        known = store.paths() if paths is None or paths else set()
        for path in sorted(known if paths is None else known.intersection(paths)):
            versions = store.of(path)
            try:
                found = self._folder.read_bytes(path)
            except OSError:  # the scan reports it
                continue
            if not versions or found is None or is_wiped(found):
                continue
            if found != versions[-1].data or any(version.by_hand for version in versions[1:]):
                kept |= self._mend_file(path, versions, found)
                store.forget([path])
        self._report(kept)
        return bool(kept)

    def _mend_file(self, path: str, versions: Sequence[Version], found: bytes) -> dict[str, list[str]]:
        """Returns the file that it wrote, with the lines that it kept."""
        if (last := versions[-1].data) is None:
            return self._follow(path, versions, found)
        better = mended(path, versions, found, time.time(), self._sides)
        if better == found:
            if _lines_only_in(last, found) and uncommitted(self._clone, {path: last}):
                keep_copies(self._folder, {path: last}, local_now())
            return {}
        self._swapper.write(path, better, found)
        return {path: _lines_only_in(better, found)}

    def _follow(self, path: str, versions: Sequence[Version], found: bytes) -> dict[str, list[str]]:
        """The save has made the file again where it was before it moved."""
        earlier = [version.data for version in versions if version.data and decode(version.data)]
        if not earlier or not decode(found) or time.time() - versions[-1].at >= KEPT_SECONDS:
            return {}
        base, place = earlier[nearest(earlier, found)], whereabouts(self._folder, self._clone, path)
        present = self._folder.read_bytes(place) if place else None
        # A copy with no change was made on purpose, and another text only has the old name.
        if (
            not (place and present and decode(present))
            or found in (*earlier, present)
            or not is_same_text(base, found)
        ):
            return {}
        names = Names([(path, place)])
        merged = merge_files({path: base}, {path: found}, {place: present}, lambda _: self._sides, names)
        self._swapper.write(place, merged[place], present)
        self._swapper.remove(path, found)
        report_repair(self._folder.state, f"{path} was saved after it had moved, so that edit is in {place}.")
        return {place: []}

    def _report(self, kept: dict[str, list[str]]) -> None:
        named = [f"{path} ({count(len(lines), 'line')})" for path, lines in kept.items() if lines]
        if named:
            report_repair(
                self._folder.state,
                "A save by hand lacked lines that had arrived since the file was opened. They are kept, in "
                f"{name_some(named)}. Reload it in your editor. If they should go, delete them again.",
            )


def _lines_only_in(data: bytes, other: bytes) -> list[str]:
    return [line for _, line in (facts_in(data) - facts_in(other)).elements()]
