"""Carries out a person's decisions about conflict blocks, held files and held deletions."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from dsh_memsync.errors import NotFoundError, UsageError
from dsh_memsync.source import absolute
from dsh_memsync.store import conflicts, notes
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.inbox import is_drop_name
from dsh_memsync.store.locks import sync_lock, write_lock
from dsh_memsync.store.presence import require_here
from dsh_memsync.store.scope import is_never
from dsh_memsync.store.secrets import digests_in
from dsh_memsync.store.swap import Swapper
from dsh_memsync.store.writes import ABSENT, ANY, pending_writes, record_write
from dsh_memsync.sync.checkout import Checkout
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.decisions import held_files
from dsh_memsync.sync.deferred import Deferred, read_deferred, write_deferred
from dsh_memsync.sync.deletions import Deletions
from dsh_memsync.sync.editing import editing
from dsh_memsync.sync.folding import fold_into, read_files
from dsh_memsync.sync.guards import guarded_scan
from dsh_memsync.sync.holds import Holds, read_holds, write_holds
from dsh_memsync.sync.leftovers import clear_own_locks
from dsh_memsync.sync.merge import identity, twins
from dsh_memsync.sync.objects import Draft, Entry
from dsh_memsync.sync.pulse import Pulse
from dsh_memsync.sync.scan import Scan
from dsh_memsync.sync.setup import prepare, uses_repository


def path_in(folder: Folder, typed: str) -> str:
    """A path as `status` shows it, or any path to a file in the folder."""
    full = absolute(typed, folder.root)
    if not full.exists() and absolute(typed).exists():
        full = absolute(typed)
    full = full.parent.resolve() / full.name
    if not full.is_relative_to(folder.root) or is_never(path := full.relative_to(folder.root).as_posix()):
        raise UsageError(
            f"{typed} is not a synced file of {folder.root}. Run `dsh-memsync resolve` for a list."
        )
    return path


def keep_version(folder: Folder, path: str, device: str, block: str | None = None) -> None:
    """In each conflict block of the file, or in the one with that id."""
    with editing(folder, "resolve", is_new_text=False) as edit:
        text = edit.read(path)
        try:
            if block is None:
                edit.write(path, conflicts.settle(text or "", device))
            else:
                edit.write(path, conflicts.settle_block(text or "", block, device))
        except UsageError as error:
            why = "there is no such file" if text is None else error
            raise UsageError(f"Cannot settle {path}: {why}. Run `dsh-memsync resolve` for a list.") from None


@contextlib.contextmanager
def _deciding(folder: Folder, pulse: Pulse) -> Iterator[tuple[Clone, Scan, Holds]]:
    """Under both locks, with what is held now."""
    require_here(folder)
    if not uses_repository(folder):
        raise NotFoundError(f"Nothing is held: {folder.root} is not under git. Run `dsh-memsync status`.")
    with sync_lock(folder, pulse.waiting), write_lock(folder):
        clear_own_locks(folder.state)
        clone = prepare(folder, pulse)
        Checkout(clone, Swapper(folder)).finish_interrupted()
        yield clone, *guarded_scan(clone, pending_writes(folder).values())
        record_write(folder, "resolve", ())  # a decision may change no file, and the daemon must hear of it


def send_held(folder: Folder, only: str | None, pulse: Pulse) -> list[str]:
    """Turns held edits into drops, puts the files back as the branch has them, and returns their paths."""
    swapper, sent = Swapper(folder), []
    with _deciding(folder, pulse) as (clone, found, _):
        entries = {path: found.committed[path] for path in found.forbidden if only in (None, path)}
        stored = clone.history.read(entry.oid for entry in entries.values() if entry)
        for path, entry in entries.items():
            ours = read_files(folder, [path])
            if (entry or not is_drop_name(path)) and notes.decode(ours.get(path, b"")) is not None:
                base = {path: stored[entry.oid]} if entry else {}
                fold_into(folder, swapper, base, ours, base, ours)
                sent.append(path)
    return sent


def allow(folder: Folder, path: str, pulse: Pulse) -> None:
    """Lets the file sync as it is now. A secret that is added later is held again."""
    with _deciding(folder, pulse) as (clone, found, holds):
        if path not in found.suspects:
            why = held_files(folder, found).get(path, "it is not held. Run `dsh-memsync resolve` for a list.")
            raise UsageError(f"--allow does nothing for {path}: {why}")
        allowed = {*holds.allowed, *digests_in([folder.read_bytes(path) or b""])}
        purged = [name for name in holds.purged if name != identity(path)]
        write_holds(clone, replace(read_holds(clone), allowed=sorted(allowed), purged=purged))


def confirm_deletion(folder: Folder, pulse: Pulse) -> list[str]:
    """Makes the held deletion one of our own, which the next cycle commits."""
    with _deciding(folder, pulse) as (_, _, holds):
        if paths := sorted(holds.deletions.held):
            record_write(folder, "resolve", paths, dict.fromkeys(paths, (ANY, ABSENT)))
    return paths


def undo_deletion(folder: Folder, pulse: Pulse) -> list[str]:
    """Brings back the files of a held deletion, and those that went before it could be seen for one."""
    with _deciding(folder, pulse) as (clone, found, holds):
        history = clone.history
        missing = [*holds.deletions.held, *(path for path in found.forbidden if not folder.exists(path))]
        slipped = {
            p: lost for p, lost in holds.deletions.slipped.items() if not any(map(folder.exists, twins(p)))
        }
        stored = history.sizes(lost.oid for lost in slipped.values())
        edits = {path: Entry(lost.mode, lost.oid) for path, lost in slipped.items() if lost.oid in stored}
        checkout = Checkout(clone, Swapper(folder))
        if edits:
            checkout.to(history.build(clone.head, [Draft(history.message("resolve"), edits)]))
        # A checkout writes what is deferred, in bulk and safe from a kill.
        write_deferred(
            clone, read_deferred(clone) | dict.fromkeys(missing, Deferred(None, "it is coming back."))
        )
        checkout.to(clone.head)
        write_holds(clone, replace(holds, deletions=Deletions()))
    return sorted({*missing, *edits})
