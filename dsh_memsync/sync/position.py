"""Notices an old backup that was copied over the folder, and brings the folder up to date again.

One file in `.memsync/position/` is named for the commit that the folder is at, and is renamed as that
moves. A copy deletes nothing, so it puts an old name beside the present one. Those two say where the files
are now and where they were, whatever the copy did to git's refs and index.
"""

import contextlib
import os
import re
from pathlib import Path

from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.checkout import Checkout
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.repairs import report_repair

_NAME = re.compile(r"\d{12}-[0-9a-f]{40,64}")


def _marks(folder: Folder) -> list[Path]:
    """Oldest first."""
    return sorted(file for file in (folder.state / "position").glob("*") if _NAME.fullmatch(file.name))


def _commit(mark: Path) -> str:
    return mark.name.partition("-")[2]


def _move(mark: Path, commit: str) -> Path:
    return mark.rename(mark.with_name(f"{int(mark.name.partition('-')[0]) + 1:012}-{commit}"))


def is_copied_over(folder: Folder) -> bool:
    return len(_marks(folder)) > 1


def last_look(folder: Folder) -> float | None:
    """When the folder was found to be at its commit."""
    with contextlib.suppress(IndexError, FileNotFoundError):
        return _marks(folder)[-1].stat().st_mtime
    return None


def mark_position(clone: Clone, at: float) -> None:
    """Call it under the write lock. `at` is when the files were looked at. An idle cycle writes nothing."""
    marks = _marks(clone.folder)
    if not clone.head or len(marks) > 1 or [clone.head] == list(map(_commit, marks)):
        return
    if not marks:
        marks = [clone.folder.state / "position" / f"{0:012}-{clone.head}"]
        marks[0].parent.mkdir(exist_ok=True)
        marks[0].touch()
    os.utime(_move(marks[0], clone.head), (at, at))


def outgrow_old_copy(clone: Clone, checkout: Checkout) -> None:
    """Call it under the write lock. What changed since the copy was made comes again, as in a pull."""
    if len(marks := _marks(clone.folder)) < 2:
        return
    history = clone.history
    if len(history.sizes(map(_commit, marks))) == len(set(map(_commit, marks))):
        # Of several copies the oldest counts: a file that is further on merges with what it already has.
        copied, present = _commit(marks[0]), _commit(marks[-1])
        if clone.head and clone.head != present and history.is_ancestor(present, clone.head):
            marks[-1], present = _move(marks[-1], clone.head), clone.head
        if clone.head not in (None, copied, present):
            clone.keep(clone.head)
        clone.move_branch(copied)
        clone.rebuild_index()
        if changed := checkout.to(present):
            report_repair(
                clone.folder.state,
                f"An older copy was put over {clone.folder.root}. The {len(changed)} files that had changed "
                "since are up to date again, and no other device was affected. To go back on purpose, run "
                "`dsh-memsync undo --since TIME`.",
            )
    for mark in marks[:-1]:
        mark.unlink()
