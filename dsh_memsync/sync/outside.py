"""Files that cross the edge of what syncs: by a move, by a restore, or because a rule has changed.

A cycle records which files it left out, so that the next can tell them from new ones.
"""

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass, replace

from dsh_memsync.formats.paths import archived_path, is_text_name
from dsh_memsync.merge import Files
from dsh_memsync.merge.moves import find_moves
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.objects import oid_of
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.layout import Scope, is_drop, scope_of
from dsh_memsync.store.locks import WriteLocked
from dsh_memsync.store.presence import has_synced
from dsh_memsync.store.records import Record
from dsh_memsync.sync.moves import can_be_followed, still_synced
from dsh_memsync.sync.position import last_look
from dsh_memsync.sync.scan import Scan, layout_of, take_in


@dataclass(frozen=True)
class _LeftOut:
    include: Sequence[str] = ()
    outside: Sequence[str] = ()
    others: Sequence[str] = ()
    """Untracked files that were excluded or held."""


def _read(folder: Folder) -> _LeftOut | None:
    return Record.LEFT_OUT.at(folder.state).read(_LeftOut)


def record_left_out(lock: WriteLocked, found: Scan) -> None:
    """Call it once the scan's edits are committed."""
    folder, outside = lock.folder, set(found.outside)
    left = (path for path, old in found.committed.items() if not old and path not in found.edits)
    others = (path for path in left if path not in outside and not is_drop(folder, path))
    now = _LeftOut(list(folder.config.include), sorted(outside), sorted(others))
    if now != _read(folder):
        with contextlib.suppress(OSError):  # a full disk still pushes, and the next cycle tries again
            Record.LEFT_OUT.at(folder.state).write(vars(now))


def there_before(clone: Clone, found: Scan, new: Collection[str]) -> set[str]:
    """Those of the `new` files that were in the folder already, and only now begin to sync."""
    folder = clone.folder
    if not new or not (has_synced(folder) or last_look(folder)):
        return set(new)
    last = _read(folder) or _LeftOut()
    left, earlier = {*last.outside, *last.others}, replace(clone.config, include=tuple(last.include))
    ignored = layout_of(folder, clone, found.ignore_files).were_ignored(new)
    return ignored | {path for path in new if path in left or scope_of(path, earlier) is Scope.OTHER}


def follow_outside(clone: Clone, found: Scan, by_tools: Collection[str]) -> None:
    """Adds the outside files that are `still_synced` to the scan's edits, and notes the other moves there.

    A file that may have been outside already is the person's own, however like a deleted one it is.
    """
    if not (found.outside and clone.head and clone.config.writes_everything):
        return
    folder, deleted = clone.folder, _deleted(clone, found)
    last = _read(folder) if deleted else None
    fresh = set(found.outside).difference(last.outside if last else ())
    moves = find_moves(deleted, _possible_ends(folder, deleted, found.outside, fresh)) if deleted else {}
    sure = {path: to for path, to in moves.items() if (last and to in fresh) or path == archived_path(to)}
    written = _contents(folder, (path for path in found.outside if path in by_tools))
    kept = still_synced(clone, sure, {path: oid_of(data, like=clone.head) for path, data in written.items()})
    if kept:
        take_in(clone, found, kept)
    found.moved_out = {path: to for path, to in moves.items() if to not in kept}


def _deleted(clone: Clone, found: Scan) -> Files:
    """The deleted files that have not moved within what syncs, as they were."""
    gone = {path: old for path, new in found.edits.items() if not new and (old := found.committed[path])}
    gone = {path: old for path, old in gone.items() if can_be_followed(clone, path)}
    stored = clone.history.read(old.oid for old in gone.values())
    deleted = {path: stored[old.oid] for path, old in gone.items()}
    arrived = {path: new.data for path, new in found.edits.items() if new and not found.committed[path]}
    moved = find_moves(deleted, arrived)
    return {path: data for path, data in deleted.items() if path not in moved}


def _possible_ends(folder: Folder, deleted: Files, outside: Iterable[str], fresh: Set[str]) -> Files:
    """New text, and whatever has a deleted file's size: a move may copy first and delete later."""
    sizes, paths = set(map(len, deleted.values())) - {0}, []
    for path in outside:
        with contextlib.suppress(OSError):
            if (path in fresh and is_text_name(path)) or os.lstat(folder.root / path).st_size in sizes:
                paths.append(path)
    return _contents(folder, paths)


def _contents(folder: Folder, paths: Iterable[str]) -> Files:
    """Of a file that is too large to sync, only the start."""
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            if content := folder.read(path, folder.config.max_file_bytes + 1):
                found[path] = content.data
    return found
