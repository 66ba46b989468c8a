"""The `memory_sync` tool."""

from dsh_memsync.config import Config
from dsh_memsync.sync.cycle import MAX_MESSAGE, Request, sync_once
from dsh_memsync.sync.describe import decisions, describe_outcome, describe_status
from dsh_memsync.sync.pulse import Pulse
from dsh_memsync.sync.status import read_status

DESCRIPTION = (
    "Check or run the sync of memory between devices, which is otherwise automatic. action: status "
    "(default), pull or push. message names a push's commit. A child's push sends its drops; readOnly "
    "refuses to push."
)
SCHEMA = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["status", "pull", "push"]},
        "message": {"type": "string", "maxLength": MAX_MESSAGE},
    },
    "additionalProperties": False,
}


def run(config: Config, action: str = "status", message: str | None = None) -> str:
    if action == "status":
        return describe_status(read_status(config))
    outcome = sync_once(
        config, Request(pull=action == "pull", push=action == "push", message=message), Pulse()
    )
    return "\n".join([describe_outcome(outcome, config), *decisions(read_status(config))])
