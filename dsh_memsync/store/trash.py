"""`.trash/`, which keeps on this device what would otherwise be in no file."""

from collections.abc import Mapping
from datetime import datetime

from dsh_memsync.durable import write_file
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.names import stamp
from dsh_memsync.store.scope import TRASH


def trash_folder(now: datetime) -> str:
    return f"{TRASH}/{stamp(now)}-{now.microsecond // 1000:03}"


def keep_copies(folder: Folder, files: Mapping[str, bytes], now: datetime) -> str:
    """Call it under the write lock. Returns the folder that holds them."""
    for path, data in files.items():
        write_file(folder.root / trash_folder(now) / path, data, scratch=folder.scratch)
    return trash_folder(now)
