"""The table of the agent's tools. Every adapter, and `dsh-memsync tool`, calls through it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import fastjsonschema

from dsh_memsync.agent import sync_tool
from dsh_memsync.config import Config
from dsh_memsync.errors import UsageError


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Mapping[str, Any]
    handler: Callable[..., str]
    """Takes the configuration, then the arguments by name."""


TOOLS = {
    tool.name: tool for tool in [Tool("memory_sync", sync_tool.DESCRIPTION, sync_tool.SCHEMA, sync_tool.run)]
}


def call_tool(config: Config, name: str, arguments: object) -> str:
    """A wrong call raises UsageError and changes nothing."""
    tool = TOOLS.get(name)
    if tool is None:
        raise UsageError(f"There is no tool named {name}. The tools are: {', '.join(TOOLS)}.")
    if isinstance(arguments, dict):
        # Models send null for an optional argument that they leave out.
        arguments = {key: value for key, value in arguments.items() if value is not None}
    try:
        checked = fastjsonschema.validate(dict(tool.schema), arguments)
    except fastjsonschema.JsonSchemaValueException as error:
        problem = error.message.removeprefix("data.").replace("data must", "the arguments must", 1)
        raise UsageError(f"{name}: {problem}. It takes: {', '.join(tool.schema['properties'])}.") from None
    return tool.handler(config, **checked)
