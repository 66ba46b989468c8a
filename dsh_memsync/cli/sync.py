"""`sync`, `pull`, `push`, `status` and `resolve`."""

import sys
from typing import TYPE_CHECKING

import click

from dsh_memsync.cli.options import current_config, current_source, json_option
from dsh_memsync.cli.terminal import Progress, say, say_json
from dsh_memsync.config import Config, load
from dsh_memsync.errors import DecisionError, MemsyncError, UsageError, name_some

if TYPE_CHECKING:
    from dsh_memsync.sync.cycle import Request


def report_cycle(config: Config, request: "Request", *, as_json: bool, quiet_seconds: float = 1) -> None:
    from dsh_memsync.sync.cycle import sync_once
    from dsh_memsync.sync.describe import decisions, describe_outcome
    from dsh_memsync.sync.status import read_status

    try:
        with Progress(quiet_seconds) as progress:
            outcome = sync_once(config, request, progress)
    except MemsyncError as error:
        if as_json:
            say_json({**read_status(config).as_json(), "lastError": str(error)})
        raise
    after = read_status(config)
    if as_json:
        done = {"committed": outcome.committed, "pulled": outcome.pulled, "filed": outcome.filed}
        say_json({**after.as_json(), **done, "pushed": outcome.pushed})
    else:
        say("\n".join([describe_outcome(outcome, config), *decisions(after)]))


def sync_unless_daemon_runs(config: Config) -> None:
    """After a write, which has succeeded whatever happens here."""
    from dsh_memsync.store.folder import Folder
    from dsh_memsync.store.locks import daemon_pid
    from dsh_memsync.sync.cycle import Request, sync_once

    if daemon_pid(Folder(config).state) is None:
        try:
            with Progress() as progress:
                sync_once(config, Request(pull=config.auto_pull, push=config.auto_push), progress)
        except MemsyncError as error:
            click.echo(f"warning: Saved on this device, but not synced. {error}", err=True)


@click.command()
@json_option
def sync(as_json: bool) -> None:
    """Commit, pull, file the inbox and push, now."""
    from dsh_memsync.sync.cycle import Request

    report_cycle(current_config(), Request(), as_json=as_json)


@click.command()
@json_option
def pull(as_json: bool) -> None:
    """Commit, and take in the remote's changes. Pushes nothing."""
    from dsh_memsync.sync.cycle import Request

    report_cycle(current_config(), Request(push=False), as_json=as_json)


@click.command()
@click.option("-m", "--message", metavar="TEXT", help="The message for what is not committed yet.")
@json_option
def push(message: str | None, as_json: bool) -> None:
    """Commit and push. Pulls only if the push needs it."""
    from dsh_memsync.sync.cycle import Request

    report_cycle(current_config(), Request(pull=False, message=message), as_json=as_json)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether this device is in sync, and if not, what to run.

    It makes no network call, and exits 3 when you must decide something.
    """
    from dsh_memsync.sync.describe import describe_status
    from dsh_memsync.sync.status import read_status

    found = read_status(load(current_source()))
    if as_json:
        say_json(found.as_json())
    else:
        say(describe_status(found))
    sys.exit(DecisionError.exit_code if found.needs_a_person else 0)


@click.command()
@click.argument("path", required=False)
@click.option("--keep", metavar="DEVICE|both", help="Settle the conflict blocks in PATH.")
@click.option("--merge", is_flag=True, help="Merge the conflict that `onConflict: abort` stopped at.")
@click.option("--send", is_flag=True, help="Turn a child's held edits (or only PATH) into drops.")
@json_option
def resolve(path: str | None, keep: str | None, merge: bool, send: bool, as_json: bool) -> None:
    """List what needs your decision, or settle it."""
    from dsh_memsync.store.folder import Folder
    from dsh_memsync.sync.cycle import Request
    from dsh_memsync.sync.resolve import keep_version, path_in, send_held

    if bool(keep) + merge + send > 1 or (keep and not path) or (path and not keep and not send):
        raise UsageError("Give one of: PATH --keep DEVICE|both, --merge, or --send [PATH].")
    config = current_config()
    folder = Folder(config)
    inside = path_in(folder, path) if path else None
    if merge:
        report_cycle(config, Request(merge=True), as_json=as_json)
        return
    if keep and inside:
        keep_version(folder, inside, keep)
        done = f"Settled {inside}."
    elif send:
        with Progress() as progress:
            sent = send_held(folder, inside, progress)
        done = (
            f"Made drops of what was written in {name_some(sent)}." if sent else "Nothing here can be sent."
        )
    else:
        sys.exit(DecisionError.exit_code if _list_decisions(config, None, as_json) else 0)
    sync_unless_daemon_runs(config)
    _list_decisions(config, done, as_json)


def _list_decisions(config: Config, done: str | None, as_json: bool) -> bool:
    from dsh_memsync.sync.describe import decisions
    from dsh_memsync.sync.status import State, read_status

    found = read_status(config)
    if as_json:
        say_json(found.as_json())
    else:
        stopped = [f"{found.state}: {found.error}"] if found.state in (State.CONFLICT, State.PAUSED) else []
        say("\n".join([*filter(None, [done]), *stopped, *decisions(found)]) or "Nothing needs a decision.")
    return found.needs_a_person


COMMANDS = (sync, pull, push, status, resolve)
