"""Deletes what has been kept for long enough. Old backups go when a new one is made."""

from datetime import datetime

from dsh_memsync.curation.archive import expire_archive
from dsh_memsync.curation.requests import forget_old_answers
from dsh_memsync.curation.triggers import DAY
from dsh_memsync.errors import explain
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.trash import expire_trash
from dsh_memsync.sync.repairs import report_repair


def expire(folder: Folder, now: datetime) -> None:
    try:
        expire_trash(folder, now)
        expire_archive(folder, now)
        forget_old_answers(folder, now.timestamp() - DAY)
    except OSError as error:
        report_repair(folder.state, f"What has expired could not be deleted: {explain(error)}")
