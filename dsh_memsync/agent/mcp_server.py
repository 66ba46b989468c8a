"""The tools over MCP, on standard input and output."""

import contextlib
from dataclasses import replace
from typing import Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from dsh_memsync.agent.host import INDEX_SECONDS, Host
from dsh_memsync.agent.prompt import build_prompt
from dsh_memsync.agent.reminders import notices
from dsh_memsync.agent.tools import Tool, offered
from dsh_memsync.config import Source
from dsh_memsync.errors import explain
from dsh_memsync.formats.dates import local_now
from dsh_memsync.formats.names import printable
from dsh_memsync.service.operation import Effect
from dsh_memsync.service.seen import lines_in

# Claude Code cuts a server's instructions here, and does not tell the server.
_KEPT_BYTES = 2048
_IF_CUT = "If this text is cut short, call any tool of this server: its first result brings the rest."
_REST = "The end of this server's instructions, in case they were cut short:"


def _instructions(text: str) -> tuple[str, list[str]]:
    """The whole text, and what must be sent again in case the client cuts it."""
    if len(text.encode()) <= _KEPT_BYTES:
        return text, []
    data = f"{_IF_CUT}\n\n{text}".encode()
    rest = data[data.rindex(b"\n", 0, _KEPT_BYTES) :]
    return data.decode(), [_REST + rest.decode()]


def _described(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.operation.effect is Effect.READS,
        destructive_hint=tool.operation.effect is Effect.CHANGES,
        open_world_hint=tool.operation.effect is Effect.SYNCS,
    )
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.operation.signature.schema,
        annotations=hints,
    )


def _server(host: Host, version: str) -> Server[Any]:
    """The low-level server, since MCPServer makes schemas from functions and the table already has them."""

    told: set[str] = set()

    def news() -> list[str]:
        """MCP has no way to add a message, so what needs a person rides on whatever is sent next."""
        found = {
            key: text for key, text in notices(host.access.folder, local_now()).items() if key not in told
        }
        told.update(found)
        return list(found.values())

    host.catch_up()
    prompt = build_prompt(host.access, seconds=INDEX_SECONDS)
    instructions, unsent = _instructions(printable("\n\n".join([prompt.render(), *news()])))
    rest = {line for text in unsent for line in lines_in(text)}

    def count_as_seen(*, in_rest: bool) -> None:
        parts = [replace(e, lines=[x for x in e.lines if (x in rest) == in_rest]) for e in prompt.excerpts]
        host.access.seen.shown(host.access.folder, parts)

    count_as_seen(in_rest=False)

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[_described(tool) for tool in offered(host.access.config).values()]
        )

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            arguments, failed = call.arguments or {}, False
            text = await anyio.to_thread.run_sync(host.call, call.name, arguments, abandon_on_cancel=True)
        except Exception as error:
            text, failed = str(explain(error)), True
        parts = [text, *unsent, *news()]
        if unsent:
            unsent.clear()
            await anyio.to_thread.run_sync(lambda: count_as_seen(in_rest=True))
        content: list[types.ContentBlock] = [types.TextContent(text=printable(part)) for part in parts]
        return types.CallToolResult(content=content, is_error=failed)

    return Server(
        "dsh-memsync",
        version=version,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(source: Source, version: str, project: str | None) -> None:
    """With no `project`, it is that of the directory in which the client started the server."""

    async def run(server: Server[Any]) -> None:
        async with stdio_server() as (requests, replies):
            await server.run(requests, replies, server.create_initialization_options())

    with contextlib.closing(Host(source)) as host:
        host.access.work_in(project)
        anyio.run(run, _server(host, version))
