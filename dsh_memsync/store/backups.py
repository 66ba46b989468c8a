"""`backups/`: copies of soul, core memory, topics, notes and the notebook, which stay on this device."""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from dsh_memsync.durable import flush, flush_folders, write_unflushed
from dsh_memsync.errors import NotFoundError
from dsh_memsync.store.dates import format_date
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.names import numbered, stamp, time_of_stamp
from dsh_memsync.store.scope import BACKUPS, NOTEBOOK, is_never
from dsh_memsync.store.state import read_record, write_record
from dsh_memsync.store.topics import OLD_FOLDERS

_META = "meta.json"
_UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Backup:
    id: str
    at: datetime
    files: int
    size: int
    is_complete: bool
    """Whether it was made of the whole memory. dsh-mm's were not."""

    def as_json(self) -> dict[str, object]:
        return {"id": self.id, "created": format_date(self.at), "files": self.files, "bytes": self.size}


def memory_files(folder: Folder) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """What a backup holds, of the memory folder or of a backup's own."""
    single = (folder.config.soul_file, folder.config.memory_file, NOTEBOOK)
    yield from ((path, entry) for path, entry in folder.files_in("") if path in single)
    for top in ("topics", "notes", *OLD_FOLDERS):
        yield from ((path, entry) for path, entry in folder.files_in(top, deep=True) if not is_never(path))


def _root(folder: Folder) -> Path:
    return folder.root / BACKUPS


def inside(folder: Folder, name: str) -> Folder:
    return Folder(replace(folder.config, dir=_root(folder) / name))


def _read(folder: Folder, name: str, at: datetime) -> Backup:
    def from_meta(files: int, bytes: int, complete: bool = False, **_: object) -> Backup:
        return Backup(name, at, int(files), int(bytes), complete is True)

    if backup := read_record(_root(folder) / name / _META, from_meta):
        return backup
    sizes = [entry.stat().st_size for _, entry in memory_files(inside(folder, name))]
    return Backup(name, at, len(sizes), sum(sizes), is_complete=False)


def list_backups(folder: Folder) -> list[Backup]:
    """Newest first. A folder with another kind of name, such as a damaged repository's, is no backup."""
    names = inside(folder, "").subfolders() if _root(folder).is_dir() else []
    found = [_read(folder, name, at) for name in names if (at := time_of_stamp(name))]
    return sorted(found, key=lambda backup: (backup.at, len(backup.id), backup.id), reverse=True)


def find_backup(folder: Folder, name: str) -> Backup:
    wanted = name.strip().removeprefix(f"{BACKUPS}/").rstrip("/")
    if found := next((backup for backup in list_backups(folder) if backup.id == wanted), None):
        return found
    raise NotFoundError(f"There is no backup named {name}. Run `dsh-memsync backup list`.")


def create_backup(
    folder: Folder, now: datetime, progress: Callable[[str], None], spared: Collection[str] = ()
) -> Backup:
    """It gets its name once it is whole. Then the oldest beyond `backup.keep` go, except the `spared`."""
    with write_lock(folder):
        with _unfinished(folder) as stage:
            stage.mkdir(parents=True)
            copies = list(_copy(folder, stage, progress))
            flush(copies)
            flush_folders({copy.parent for copy in copies})
            size = sum(copy.stat().st_size for copy in copies)
            meta = {"at": int(now.timestamp() * 1000), "files": len(copies), "bytes": size, "complete": True}
            write_record(stage / _META, meta)
            name = _new_name(folder, now)
            stage.rename(_root(folder) / name)
            flush_folders([_root(folder)])
        others = [backup for backup in list_backups(folder) if backup.id != name]
        for backup in others[folder.config.backups_kept - 1 :]:
            if backup.id not in spared:
                delete_backup(folder, backup)
    return Backup(name, now, len(copies), size, is_complete=True)


def _new_name(folder: Folder, now: datetime) -> str:
    """Later than each name of the same second, even when the earlier ones have been deleted."""
    taken = [(len(name), name) for name in os.listdir(_root(folder)) if name.startswith(stamp(now))]
    return next(name for name in numbered(stamp(now)) if (len(name), name) > max(taken, default=(0, "")))


def _copy(folder: Folder, stage: Path, progress: Callable[[str], None]) -> Iterator[Path]:
    paths = [path for path, _ in memory_files(folder)]
    for done, path in enumerate(paths):
        progress(f"Backing up: {done} of {len(paths)} files")
        (stage / path).parent.mkdir(parents=True, exist_ok=True)
        if content := folder.read(path):
            write_unflushed(stage / path, content.data, content.mode)
            yield stage / path


def delete_backup(folder: Folder, backup: Backup) -> None:
    with write_lock(folder), _unfinished(folder) as stage:
        (_root(folder) / backup.id).rename(stage)


@contextlib.contextmanager
def _unfinished(folder: Folder) -> Iterator[Path]:
    """Where a backup is while it is made or deleted, so that a kill leaves no half of one under its name."""
    stage = _root(folder) / _UNFINISHED
    if stage.exists():
        shutil.rmtree(stage)
    try:
        yield stage
    finally:
        if stage.exists():
            shutil.rmtree(stage)
