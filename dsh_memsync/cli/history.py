"""`history` and `restore`."""

import click

from dsh_memsync.cli.calling import opened
from dsh_memsync.cli.options import json_option
from dsh_memsync.cli.sync import sync_unless_daemon_runs
from dsh_memsync.cli.terminal import say, say_json


@click.command()
@click.argument("note", required=False)
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=20, show_default=True, help="How many to show."
)
@click.option("--patch", "-p", is_flag=True, help="Show the lines that changed.")
@json_option
def history(note: str | None, limit: int, patch: bool, as_json: bool) -> None:
    """Show what changed, when, on which device and through which tool, newest first.

    NOTE is an id, a title or a path, also of a file that has been deleted.
    """
    from dsh_memsync.agent.tools.history import changes

    with opened() as access:
        result = changes(access, limit, note or "", with_lines=patch)
    say_json(result.data) if as_json else say(result.text)


@click.command()
@click.argument("note")
@click.option("--at", metavar="REV|DATE", help="A commit from `history`, or a date and perhaps a time.")
@json_option
def restore(note: str, at: str | None, as_json: bool) -> None:
    """Bring back an earlier version of NOTE, as a new commit.

    Without --at it is the version before the last change, or the last one of a deleted file.
    """
    from dsh_memsync.agent.tools.history import restore_version

    with opened() as access:
        done = restore_version(access, note, at)
    path, commit = done.version.path, done.version.commit
    if as_json:
        say_json({"path": path, "commit": commit, "changed": done.changed, "trash": done.trash})
    else:
        kept = f" The text that it replaced was in no commit, and is in {done.trash}." if done.trash else ""
        say(
            f"Restored {path} from {commit[:8]}.{kept}"
            if done.changed
            else f"{path} is that version already."
        )
    sync_unless_daemon_runs(access.config)
