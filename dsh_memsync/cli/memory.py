"""`drop`, `reindex` and `tool`."""

import json
import sys

import click

from dsh_memsync.cli.options import current_config, json_option
from dsh_memsync.cli.sync import sync_unless_daemon_runs
from dsh_memsync.cli.terminal import say, say_json
from dsh_memsync.errors import UsageError
from dsh_memsync.store.names import printable


@click.command()
@click.argument("text", nargs=-1)
@click.option("--title", help="Default: the text's first line.")
@click.option("--tag", "tags", multiple=True, help="Give it once for each tag.")
@json_option
def drop(text: tuple[str, ...], title: str | None, tags: tuple[str, ...], as_json: bool) -> None:
    """Leave a message in inbox/, which the primary files as a note.

    With - or no TEXT it reads standard input. Put -- before a text that starts with a dash.
    """
    from dsh_memsync.store.dates import local_now
    from dsh_memsync.store.drops import leave_drop
    from dsh_memsync.store.folder import Folder

    config = current_config()
    message = _read_input() if text == ("-",) or not (text or sys.stdin.isatty()) else " ".join(text)
    if any(word != printable(word) or "\0" in word for word in (message, title or "", *tags)):
        raise UsageError("That text is not UTF-8. Convert it, for example with iconv, and drop it again.")
    path = leave_drop(Folder(config), message, title, tags, local_now())
    if as_json:
        say_json({"path": path})
    else:
        say(f"Dropped {path}." + (" This device is readOnly, so it stays here." if config.read_only else ""))
    sync_unless_daemon_runs(config)


def _read_input() -> str:
    from dsh_memsync.store.inbox import MAX_TEXT_BYTES, require_size

    data = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
    require_size(data)
    return data.decode("utf-8-sig", errors="surrogateescape")


@click.command()
@json_option
def reindex(as_json: bool) -> None:
    """Read every note again, and rebuild index.json if it is wrong."""
    from dsh_memsync.store.folder import Folder
    from dsh_memsync.store.locks import write_lock
    from dsh_memsync.store.survey import heal_index
    from dsh_memsync.sync.describe import count

    folder = Folder(current_config())
    if not folder.root.is_dir():
        raise UsageError(f"{folder.root} does not exist. Run `dsh-memsync init`, or check --dir.")
    with write_lock(folder.state):
        notes, rebuilt = heal_index(folder, afresh=True)
    if as_json:
        say_json({"notes": notes, "rebuilt": rebuilt})
    else:
        say(f"index.json {'is rebuilt and' if rebuilt else 'was right, and'} lists {count(notes, 'note')}.")


@click.command()
@click.argument("name")
@click.argument("arguments", metavar="[JSON]", default="{}")
def tool(name: str, arguments: str) -> None:
    """Call a tool as the agent would, and print what it gets.

    For example: dsh-memsync tool memory_sync '{"action": "status"}'
    """
    from dsh_memsync.agent.tools import call_tool

    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'The arguments are not JSON: {error}. Write them as \'{{"key": "value"}}\'.'
        ) from None
    say(call_tool(current_config(), name, parsed))


COMMANDS = (drop, reindex, tool)
