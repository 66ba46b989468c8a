"""`backup` and `trash`: what this device keeps beside the memory."""

from typing import TYPE_CHECKING

import click

from dsh_memsync.cli.options import current_config, json_option
from dsh_memsync.cli.sync import sync_unless_daemon_runs
from dsh_memsync.cli.terminal import Progress, say, say_json
from dsh_memsync.errors import name_some
from dsh_memsync.spelling import count

if TYPE_CHECKING:
    from dsh_memsync.store.folder import Folder


def _folder() -> "Folder":
    from dsh_memsync.store.folder import Folder
    from dsh_memsync.store.presence import require_here

    require_here(folder := Folder(current_config()))
    return folder


def _report(text: str, value: object, as_json: bool) -> None:
    if as_json:
        say_json(value)
    else:
        say(text)


@click.group()
def backup() -> None:
    """Copies of soul, core memory, topics, notes and the notebook. They stay on this device."""


@backup.command("create")
@json_option
def backup_create(as_json: bool) -> None:
    """Back the memory up now. The oldest beyond backup.keep are deleted."""
    from dsh_memsync.store.backups import create_backup
    from dsh_memsync.store.dates import local_now

    with Progress() as progress:
        made = create_backup(_folder(), local_now(), progress.progress)
    _report(f"Made backup {made.id}, of {count(made.files, 'file')}.", made.as_json(), as_json)


@backup.command("list")
@json_option
def backup_list(as_json: bool) -> None:
    """List the backups, newest first."""
    from dsh_memsync.store.backups import list_backups

    found = list_backups(_folder())
    lines = [f"{one.id}  {count(one.files, 'file')}, {count(one.size, 'byte')}" for one in found]
    text = "\n".join(lines) or "There are no backups. Run `dsh-memsync backup create`."
    _report(text, [one.as_json() for one in found], as_json)


@backup.command("restore")
@click.argument("name", metavar="ID")
@json_option
def backup_restore(name: str, as_json: bool) -> None:
    """Put the memory back as it was, on every device, after backing up the present.

    Files that came later go to the trash. A backup by dsh-mm only replaces and adds files.
    """
    from dsh_memsync.store.backups import find_backup
    from dsh_memsync.store.dates import local_now
    from dsh_memsync.sync.restoring import restore_backup

    folder = _folder()
    with Progress() as progress:
        done = restore_backup(folder, find_backup(folder, name), local_now(), progress.progress)
    before = done.before and done.before.id
    text = (
        f"Restored {count(len(done.written), 'file')}, and moved {len(done.trashed)} that came later to the "
        f"trash. To undo it, run `dsh-memsync backup restore {before}`."
    )
    value = {"restored": done.written, "trashed": done.trashed, "backup": before}
    _report(text if before else "The memory is already as that backup has it.", value, as_json)
    sync_unless_daemon_runs(folder.config)


@backup.command("delete")
@click.argument("name", metavar="ID")
@json_option
def backup_delete(name: str, as_json: bool) -> None:
    """Delete a backup for good."""
    from dsh_memsync.store.backups import delete_backup, find_backup

    folder = _folder()
    delete_backup(folder, found := find_backup(folder, name))
    _report(f"Deleted backup {found.id}.", found.as_json(), as_json)


@click.group()
def trash() -> None:
    """Deleted files, kept on this device for trash.keepDays. Other programs' files there are left alone."""


@trash.command("list")
@json_option
def trash_list(as_json: bool) -> None:
    """List each file with its id, newest first."""
    from dsh_memsync.store.trash import list_trash

    found = list_trash(_folder())
    text = "\n".join(f"{one.id}  {one.path}" for one in found) or "The trash is empty."
    _report(text, [one.as_json() for one in found], as_json)


@trash.command("restore")
@click.argument("name", metavar="ID|PATH")
@click.argument("path", required=False)
@json_option
def trash_restore(name: str, path: str | None, as_json: bool) -> None:
    """Bring back the files of ID, one of them, or the newest with PATH. A taken name gets -2."""
    from dsh_memsync.store.trash import find_trashed
    from dsh_memsync.sync.restoring import restore_trashed

    folder = _folder()
    paths = restore_trashed(folder, find_trashed(folder, name, path))
    _report(f"Restored {name_some(paths)}.", {"restored": paths}, as_json)
    sync_unless_daemon_runs(folder.config)


def _purge(name: str | None, path: str | None, as_json: bool) -> None:
    from dsh_memsync.store.trash import find_trashed, list_trash, purge

    folder = _folder()
    items = list_trash(folder) if name is None else find_trashed(folder, name, path)
    purge(folder, items)
    _report(f"Deleted {count(len(items), 'file')} for good.", [one.as_json() for one in items], as_json)


@trash.command("purge")
@click.argument("name", metavar="ID|PATH")
@click.argument("path", required=False)
@json_option
def trash_purge(name: str, path: str | None, as_json: bool) -> None:
    """Delete for good the files of ID, one of them, or the newest with PATH."""
    _purge(name, path, as_json)


@trash.command("empty")
@json_option
def trash_empty(as_json: bool) -> None:
    """Delete for good all that `trash list` shows."""
    _purge(None, None, as_json)
