"""Brings files back from a backup or from the trash, as an edit that syncs like any other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from dsh_memsync.errors import UsageError
from dsh_memsync.store.backups import Backup, create_backup, inside, memory_files
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.scope import is_never
from dsh_memsync.store.trash import Trashed, purge
from dsh_memsync.sync.editing import editing

_TOOL = "restore"


@dataclass(frozen=True)
class Restored:
    written: Sequence[str]
    trashed: Sequence[str]
    before: Backup | None
    """The memory as it was. None when it did not differ."""


def restore_backup(
    folder: Folder, backup: Backup, now: datetime, progress: Callable[[str], None]
) -> Restored:
    """Files that came later go to the trash, unless the backup is not the whole memory of its time."""
    source = inside(folder, backup.id)
    with editing(folder, _TOOL, is_new_text=False) as edit:
        saved = sorted(path for path, _ in memory_files(source))
        key: Callable[[str], str] = str.casefold if folder.ignores_case else str
        kept = set(map(key, saved))
        is_whole = backup.is_complete and len(saved) >= backup.files
        later = sorted(path for path, _ in memory_files(folder) if is_whole and key(path) not in kept)
        for path in later:
            edit.trash(path, now)
        written = []
        for done, path in enumerate(saved):
            progress(f"Comparing: {done} of {len(saved)} files")
            data = source.read_bytes(path)
            if data is not None and data != folder.read_bytes(path):
                edit.write(path, data)
                written.append(path)
        before = create_backup(folder, now, progress, spared=[backup.id]) if written or later else None
        progress(f"Restoring {len(written)} files")
    return Restored(written, later, before)


def restore_trashed(folder: Folder, items: Sequence[Trashed]) -> list[str]:
    """Returns the paths that they get, since nothing is overwritten."""
    for item in items:
        if is_never(item.path):
            raise UsageError(f"{item.path} is no place for memory. Copy {folder.root / item.place} by hand.")
    with write_lock(folder):
        with editing(folder, _TOOL, is_new_text=False) as edit:
            paths = [edit.move(item.place, item.path) for item in items]
        purge(folder, items)
    return paths
