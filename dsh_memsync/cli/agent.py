"""The commands for an agent.

`connect` and `disconnect` wire one up, and `mcp` and `bridge` are the servers that it starts. `tool`,
`recall` and `prompt` show exactly what it gets.
"""

import importlib.util
import json
import sys

import click

from dsh_memsync import __version__
from dsh_memsync.cli.calling import (
    current_config,
    current_source,
    json_option,
    named_project,
    opened,
    project_option,
    show,
    text_or_input,
)
from dsh_memsync.cli.terminal import say, say_json
from dsh_memsync.config import Config, load
from dsh_memsync.errors import UsageError
from dsh_memsync.redact import redact

_agent = click.argument("agent", type=click.Choice(["dsh", "claude-code", "codex"], case_sensitive=False))
_CONSENT = ("capture.enabled", "distill.enabled")
_NO_MCP = "The MCP server needs the mcp extra. In the clone, run: pip install -e '.[mcp]'"

# JSON can spell one byte of content with six.
_MOST_JSON_BYTES = 8_000_000


@click.command()
@_agent
@click.option(
    "--take-over/--no-take-over",
    default=None,
    help="Copy the Node memory plugins' settings, and turn them off. Default: ask, or with no terminal, no.",
)
@click.option(
    "--distill/--no-distill",
    default=None,
    help="Record DSH's conversations on this device, and distil them. Default: ask, or with no terminal, no.",
)
def connect(agent: str, take_over: bool | None, distill: bool | None) -> None:
    """Give an agent this memory. Safe to repeat.

    For claude-code and codex it prints the command that registers the MCP server.
    """
    from dsh_memsync.agent.registration import add_command

    config = current_config()
    if agent == "dsh":
        _connect_dsh(config, take_over, distill)
        return
    if distill:
        raise UsageError("--distill is for dsh: MCP does not show a server the conversation.")
    if not importlib.util.find_spec("mcp"):
        click.echo(f"warning: {_NO_MCP}", err=True)
    click.echo("Run this:", err=True)
    say(add_command(agent, config.source))


def _consent(distill: bool | None, *, is_open: bool) -> dict[str, bool]:
    """The keys to set. `is_open` is whether the question still needs an answer."""
    if distill is None and is_open and sys.stdin.isatty():
        distill = click.confirm(
            "Record conversations on this device, and have the model distil them into memory? That spends "
            "tokens. The facts sync, and the transcripts never do."
        )
    if distill is None and is_open:
        say("Conversations are not recorded. To distil them, run `dsh-memsync connect dsh --distill`.")
    return {} if distill is None else dict.fromkeys(_CONSENT, distill)


def _connect_dsh(config: Config, take_over: bool | None, distill: bool | None) -> None:
    from dsh_memsync.agent.dsh import connect as wiring
    from dsh_memsync.agent.dsh.plugins import find_plugins
    from dsh_memsync.agent.dsh.takeover import is_folder_of_dsh_mm, plan_takeover
    from dsh_memsync.config.edit import set_values
    from dsh_memsync.service.init import take_in_dsh_mm
    from dsh_memsync.store.folder import Folder
    from dsh_memsync.store.presence import is_gone

    plugins = find_plugins(config.source.home)
    names = ", ".join(dict.fromkeys(plugin.package for plugin in plugins))
    if plugins and take_over is None and sys.stdin.isatty():
        take_over = click.confirm(
            f"DSH has {names}. Take over their settings, and turn them off?", default=True
        )
    plan = plan_takeover(config, plugins, everything=bool(take_over))
    dsh_mm_records = not take_over and any(p.package == "dsh-mm" and p.is_loaded for p in plugins)
    is_moot = dsh_mm_records or plan.values.get("readOnly", config.read_only)
    plan.values |= _consent(distill, is_open=not is_moot and plan.decided.isdisjoint(_CONSENT))
    if plan.values:
        set_values(config.source, plan.values)
        say(f"Set in {config.source.file}: {', '.join(plan.values)}.")
    for remark in plan.remarks:
        click.echo(f"warning: {redact(remark)}", err=True)
    config = load(config.source)
    is_in_its_settings = is_folder_of_dsh_mm(config)  # while its row is still on
    file = wiring.connect(config.source, [plugin.row_id for plugin in plugins if take_over])
    if plugins and take_over:
        say(f"Turned off {names}. `dsh-memsync disconnect dsh` turns them on again.")
    elif plugins:
        say(
            f"Left on: {names}. Tools of the same names stay theirs. To take over their settings and turn "
            "them off, run `dsh-memsync connect dsh --take-over`."
        )
    if take_over and config.dir.is_dir() and not is_gone(Folder(config)):
        for line in take_in_dsh_mm(config, is_in_its_settings=is_in_its_settings):
            say(line)
    say(f"Connected DSH to {config.dir} through {file}. Restart DSH.")
    may_have_origin = (config.dir / ".git").exists() and not config.remote_is_cleared
    if not config.uses_git or not (config.remote or may_have_origin):
        say("To share this memory with other devices, run `dsh-memsync init REMOTE`.")


@click.command()
@_agent
def disconnect(agent: str) -> None:
    """Undo `connect`. The memory and the configuration stay."""
    from dsh_memsync.agent.dsh import connect as wiring
    from dsh_memsync.agent.registration import remove_command

    if agent != "dsh":
        click.echo("Run this:", err=True)
        say(remove_command(agent))
    elif (restored := wiring.disconnect(current_source())) is None:
        say("DSH is not connected.")
    else:
        say(f"Disconnected{', and turned on again: ' * bool(restored)}{', '.join(restored)}. Restart DSH.")


@click.command()
@project_option
def mcp() -> None:
    """Serve the tools over MCP, on standard input and output."""
    if not importlib.util.find_spec("mcp"):
        raise UsageError(_NO_MCP)
    from dsh_memsync.agent.mcp_server import serve

    serve(current_config().source, __version__, named_project())


@click.command(hidden=True)
def bridge() -> None:
    """Serve DSH. Its shim starts this."""
    from dsh_memsync.agent.dsh.bridge import serve

    serve(current_config().source)


@click.command()
@click.argument("name", required=False)
@click.argument("arguments", metavar="[JSON|-]", default="{}")
@project_option
@json_option
def tool(name: str | None, arguments: str, as_json: bool) -> None:
    """Call a tool as the agent would, and print what it gets. With no NAME, list the tools offered here.

    For example: dsh-memsync tool memory_search '{"query": "router"}'
    """
    from dsh_memsync.agent.tools import call_tool, offered

    if name is None:
        tools = offered(current_config()).values()
        if as_json:
            say_json([one.as_json() for one in tools])
        else:
            say("\n".join(f"{one.name}({one.operation.signature})\n  {one.description}" for one in tools))
        return
    try:
        parsed = json.loads(text_or_input((arguments,), _MOST_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f'The arguments are not JSON: {error}. Write them as \'{{"key": "value"}}\'.'
        ) from None
    with opened() as access:
        result = call_tool(access, name, parsed)
    show(result, result.text, access.config, as_json=as_json)


@click.command()
@click.argument("text", nargs=-1)
@project_option
@json_option
def recall(text: tuple[str, ...], as_json: bool) -> None:
    """Show what a message would recall. With - or no TEXT it reads standard input."""
    from dsh_memsync.agent.prompt import recalled, render_recalled
    from dsh_memsync.service.find import glimpses

    message = text_or_input(text)
    with opened() as access:
        hits = recalled(access, message)
        access.seen.glimpsed(access.folder, glimpses(hits))
    if as_json:
        say_json([hit.as_json() for hit in hits])
    elif hits:
        say(render_recalled(hits))
    else:
        click.echo("Nothing would be recalled.", err=True)


@click.command()
@project_option
@json_option
def prompt(as_json: bool) -> None:
    """Show the text that a new conversation's system prompt gets."""
    from dsh_memsync.agent.prompt import build_prompt

    with opened() as access:
        built = build_prompt(access)
        access.seen.shown(access.folder, built.excerpts, afresh=True)
    if as_json:
        say_json({"soul": built.soul, "memory": built.memory})
    else:
        say(built.render())
