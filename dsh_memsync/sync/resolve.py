"""Carries out a person's decisions about conflict blocks and held files."""

from dsh_memsync.config.model import absolute
from dsh_memsync.errors import UsageError
from dsh_memsync.store import conflicts, notes
from dsh_memsync.store.editing import editing
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.inbox import is_drop_name
from dsh_memsync.store.locks import sync_lock, write_lock
from dsh_memsync.store.scope import is_never
from dsh_memsync.store.swap import Swapper
from dsh_memsync.sync.checkout import Checkout
from dsh_memsync.sync.folding import fold_into, read_files
from dsh_memsync.sync.leftovers import clear_own_locks
from dsh_memsync.sync.pulse import Pulse
from dsh_memsync.sync.scan import scan
from dsh_memsync.sync.setup import has_repository, prepare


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


def keep_version(folder: Folder, path: str, device: str) -> None:
    with editing(folder, "resolve") as edit:
        text = edit.read(path)
        try:
            edit.write(path, conflicts.settle(text or "", device))
        except UsageError as error:
            why = "there is no such file" if text is None else error
            raise UsageError(f"Cannot settle {path}: {why}. Run `dsh-memsync resolve` for a list.") from None


def send_held(folder: Folder, only: str | None, pulse: Pulse) -> list[str]:
    """Turns held edits into drops, puts the files back as the branch has them, and returns their paths."""
    if not folder.config.uses_git or not has_repository(folder):
        return []
    folder.state.mkdir(exist_ok=True)
    swapper, sent = Swapper(folder), []
    with sync_lock(folder.state, pulse.waiting), write_lock(folder.state):
        clear_own_locks(folder.state)
        clone = prepare(folder, pulse)
        Checkout(clone, swapper).finish_interrupted()
        found = scan(clone)
        entries = {path: found.committed[path] for path in found.forbidden if only in (None, path)}
        stored = clone.history.read(entry.oid for entry in entries.values() if entry)
        for path, entry in entries.items():
            ours = read_files(folder, [path])
            if (entry or not is_drop_name(path)) and notes.decode(ours.get(path, b"")) is not None:
                base = {path: stored[entry.oid]} if entry else {}
                fold_into(folder, swapper, base, ours, base, ours)
                sent.append(path)
    return sent
