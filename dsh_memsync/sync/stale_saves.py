"""A stale save: an editor writes a buffer that it opened before a pull or a tool changed the file.

Such a save lacks the lines that arrived meanwhile. They are merged back in before it is committed.
"""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from dsh_memsync.errors import name_some
from dsh_memsync.formats.dates import local_now
from dsh_memsync.formats.encoding import decode, encode_like, is_wiped
from dsh_memsync.merge import Sides, identity, merge_text
from dsh_memsync.merge.likeness import Facts, facts_in, nearest, words_in
from dsh_memsync.repo.clone import Clone
from dsh_memsync.spelling import count
from dsh_memsync.store.locks import WriteLocked
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.swap import Swapper
from dsh_memsync.store.trash import keep_copies
from dsh_memsync.store.versions import Origin, Version
from dsh_memsync.sync.editing import uncommitted
from dsh_memsync.sync.holds import read_holds
from dsh_memsync.sync.moves import whereabouts
from dsh_memsync.sync.purges import read_purges
from dsh_memsync.sync.scan import layout_of

_LEAST_REPLACED = 3
_MOST_EDITED = 0.25
"""Of a moved file's lines, for a save under its old name to count as an edit of it."""


class StaleSaves:
    """Finds stale saves and mends the files."""

    def __init__(self, lock: WriteLocked, swapper: Swapper, clone: Clone | None) -> None:
        self._folder, self._swapper, self._clone = lock.folder, swapper, clone
        self._sides = Sides(lock.folder.config.device, "incoming")
        self._kept: list[str] = []
        self._dropped: list[str] = []
        self._overwritten: dict[str, bytes] = {}
        self.stuck: set[str] = set()
        """The saves that lack lines and cannot be written to for now. They must not be committed."""

    def mend(self, paths: Collection[str] | None) -> bool:
        """Looks at `paths`, or at all that have earlier versions. Says whether it changed a file."""
        store = self._swapper.versions
        with store.together():
            known = store.paths() if paths is None or paths else set()
            saves = dict(self._saves(sorted(known if paths is None else known & set(paths))))
            replaced = _searched_and_replaced(saves)
            store.forget(replaced)
            changed = [self._try(path, found) for path, (_, found) in saves.items() if path not in replaced]
        if self._overwritten and (at_risk := uncommitted(self._clone, self._overwritten)):
            keep_copies(self._folder, at_risk, local_now())
        if self._kept:
            self._report(
                "A save by hand lacked what had arrived since the file was opened. That was kept, in "
                f"{name_some(self._kept)}. Reload it in your editor. If a line should go, delete it again."
            )
        if self._dropped:
            self._report(
                f"Lines that were kept in {name_some(self._dropped)} were then deleted by another save. "
                "If that was not meant, `dsh-memsync restore PATH` brings back the version before it."
            )
        return any(changed)

    def _report(self, text: str) -> None:
        report_repair(self._folder.state, text)

    def _saves(self, paths: Iterable[str]) -> Iterator[tuple[str, tuple[bytes | None, bytes]]]:
        """Each file that was saved by hand since its first version, with its last version and its text."""
        for path in paths:
            versions = self._swapper.versions.of(path)
            with contextlib.suppress(OSError):  # the scan reports it
                found = self._folder.read_bytes(path)
                is_saved = any(one.origin is Origin.HAND for one in versions[1:])
                if versions and found and not is_wiped(found) and (is_saved or found != versions[-1].data):
                    yield path, (versions[-1].data, found)

    def _try(self, path: str, found: bytes) -> bool:
        try:
            return self._mend_file(path, found)
        except OSError as error:
            self.stuck.add(path)
            self._report(
                f"{path} was saved without lines that had arrived, and cannot be written: {error.strerror}. "
                "Close the program that has it open, and it syncs with both."
            )
            return False

    def _mend_file(self, path: str, found: bytes) -> bool:
        store = self._swapper.versions
        versions = store.of(path)
        if not versions or (last := versions[-1].data) is None:
            has_followed = self._follow(path, versions, found)
            store.forget([path])
            return has_followed
        if _is_reformatted(last, found):
            # A formatter changes no line, and tells nothing of what an editor has open.
            store.add(path, last, found)
            versions = store.of(path)
        better = mended(path, versions, found, time.time(), self._sides)
        if better != found:
            self._swapper.write(path, better, found)
            lines = _lines_only_in(better, found).total()
            self._kept.append(f"{path} ({count(lines, 'line')})" if lines else path)
        if gone := _lines_only_in(last, better):
            self._overwritten[path] = last
            for saved, result in itertools.pairwise(versions):
                if result.origin is Origin.MENDING and gone & _lines_only_in(result.data, saved.data):
                    self._dropped.append(path)
        self._start_at_last_save(path, versions, found, better)
        return better != found

    def _start_at_last_save(
        self, path: str, versions: Sequence[Version], found: bytes, better: bytes
    ) -> None:
        """Forgets the versions before the last save by hand. What came on top of that still counts."""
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
        """Merges a save under a file's old name into the file under its new one. Says whether it did."""
        earlier = [version.data for version in versions if version.data and decode(version.data)]
        if not earlier or not decode(found) or not versions[-1].is_recent(time.time()):
            return False
        base, place = earlier[nearest(earlier, found)], whereabouts(self._folder, self._clone, path)
        present = self._folder.read_bytes(place) if place else None
        # A copy with no change was made on purpose, and a new note from the same template lacks the lines.
        is_edit = _lines_only_in(base, found).total() < _MOST_EDITED * facts_in(base).total()
        if not (place and present and decode(present) and is_edit) or found in (*earlier, present):
            return False
        merged = _merged(place, base, found, present, self._sides)
        if self._must_stay(path, place, merged):
            return False
        self._swapper.write(place, merged, present)
        self._swapper.remove(path, found)
        self._report(f"{path} was saved after it had moved, so that edit is in {place}.")
        return True

    def _must_stay(self, path: str, place: str, merged: bytes) -> bool:
        """Whether text that is local or held under the name `path` would be neither at `place`."""
        clone, layout = self._clone, layout_of(self._folder, self._clone)
        if layout.is_local(path) and not layout.is_local(place):
            return True
        return clone is not None and (
            identity(path) in read_holds(clone).purged or bool(read_purges(clone).lines_in(path, merged))
        )


def mended(path: str, versions: Sequence[Version], found: bytes, now: float, sides: Sides) -> bytes:
    """What the file should hold in place of `found`, after each save by hand among `versions`. Pure."""
    result = found
    candidates: list[Version] = []
    for version in (*versions, Version(found, now, Origin.HAND)):
        if version.origin is Origin.HAND and version.data and not is_wiped(version.data):
            earlier = [old.data for old, new in itertools.pairwise(candidates) if new.is_recent(now)]
            if earlier and (last := candidates[-1].data) not in (None, version.data):
                better = with_unseen_lines(path, list(filter(None, (*earlier, last))), version.data, sides)
                result = _merged(path, version.data, result, better, sides)
        # A file that is found empty is in the middle of a save, or has had an accident.
        if version.origin is not Origin.ARRIVAL and not is_wiped(version.data or b""):
            candidates.clear()
        candidates.append(version)
    return result


def with_unseen_lines(path: str, versions: Sequence[bytes], saved: bytes, sides: Sides) -> bytes:
    """Returns `saved` with the lines that arrived after the one of `versions` that it was made from. Pure.

    A save that only takes such lines out was meant, and so was one that has them all.
    """
    if any(decode(data) is None for data in (versions[-1], saved)):
        return saved
    if not (lacking := _lines_only_in(versions[-1], saved)):
        return saved
    base, present = versions[nearest(versions, saved)], versions[-1]
    if not (facts_in(present) - facts_in(base)) & lacking:
        return saved
    merged = _merged(path, base, saved, present, sides)
    return saved if facts_in(merged) == facts_in(present) else merged


def _merged(path: str, base: bytes, ours: bytes, theirs: bytes, sides: Sides) -> bytes:
    """The three-way merge, or `ours` if any of the three is not text."""
    old, mine, other = map(decode, (base, ours, theirs))
    if old is None or mine is None or other is None:
        return ours
    return encode_like(ours, merge_text(path, old, mine, other, lambda: sides))


def _searched_and_replaced(saves: Mapping[str, tuple[bytes | None, bytes]]) -> set[str]:
    """The files that one search-and-replace changed. `saves` has each before and after. Pure.

    In one file that cannot be told from a stale save with a line much like the one that it lacks.
    """
    groups: dict[tuple[frozenset[str], frozenset[str]], list[str]] = {}
    for path, (old, new) in saves.items() if len(saves) >= _LEAST_REPLACED else ():
        if not (gone := _lines_only_in(old, new)):
            continue
        changed = gone, _lines_only_in(new, old)
        before, after = (words_in(" ".join(line for _, line in side.elements())) for side in changed)
        if changed[0].total() == changed[1].total() and before & after:
            groups.setdefault((frozenset(before - after), frozenset(after - before)), []).append(path)
    return {path for paths in groups.values() if len(paths) >= _LEAST_REPLACED for path in paths}


def _lines_only_in(data: bytes | None, other: bytes | None) -> Facts:
    """The lines of `data` that `other` lacks. Most saves only add lines, which is checked first."""
    rest = iter((other or b"").splitlines())
    if all(line in rest for line in (data or b"").splitlines()):
        return Counter()
    return facts_in(data or b"") - facts_in(other or b"")


def _is_reformatted(old: bytes, new: bytes) -> bool:
    return not new.startswith(old) and facts_in(old) == facts_in(new)
