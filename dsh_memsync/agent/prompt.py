"""The text that a conversation starts with."""

from collections.abc import Collection
from dataclasses import dataclass

from dsh_memsync.agent.access import Access
from dsh_memsync.agent.hits import Hit
from dsh_memsync.agent.tools import offered
from dsh_memsync.errors import MemsyncError, explain
from dsh_memsync.store.budget import visible, within_budget
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.texts import read_text

_INTRODUCTION = (
    "You have a long-term memory that lasts across conversations and is shared by the user's devices."
)
_SAVE = "When you learn something that will matter later, save it without being asked. Never save secrets."
# Each line is shown if its tool is offered.
_ADVICE = {
    "memory_search": "Before you answer about earlier work, people or preferences, try memory_search.",
    "memory_write": "memory_write saves a note; memory_update corrects one that is already there.",
    "memory_core": "memory_core is for the few facts that every conversation needs.",
    "memory": "The memory tool opens the topics/ files that core memory links to.",
    "note_add": "note_add is for one-line reminders.",
}


@dataclass(frozen=True)
class Prompt:
    soul: str
    """For early in the system prompt."""
    memory: str
    """For late in it."""

    def render(self) -> str:
        return "\n\n".join(filter(None, (self.soul, self.memory)))


def guidance(tools: Collection[str], *, is_primary: bool) -> str:
    lines = [advice for name, advice in _ADVICE.items() if name in tools]
    if is_primary and tools:
        lines.append(_SAVE)
    elif "memory_inbox" in tools:
        lines.append(f"This device is a child: it saves with memory_inbox, and the primary files it. {_SAVE}")
    else:
        lines.append("On this device you can read the memory, and cannot change it.")
    return "\n".join(["# Memory", "", _INTRODUCTION, *(f"- {line}" for line in lines)])


def visible_text(folder: Folder, path: str) -> str:
    """Soul or core memory before the budget. If it cannot be read, the model is told why."""
    try:
        return visible(folder.config, path, read_text(folder, path) or "")
    except (MemsyncError, OSError) as error:
        return f"({explain(error)})"


def build_prompt(access: Access, core: str | None = None) -> Prompt:
    """`core` is its `visible_text`, for a caller that has read it."""
    config, folder = access.config, access.folder
    core = visible_text(folder, config.memory_file) if core is None else core
    parts = [guidance(offered(config), is_primary=config.writes_everything)]
    if core:
        parts += [f"# Core memory ({config.memory_file})", within_budget(config, config.memory_file, core)]
    if config.recent_limit and (recent := _recent(access)):
        parts += ["# Recent notes", recent]
    soul = within_budget(config, config.soul_file, visible_text(folder, config.soul_file))
    return Prompt(soul, "\n\n".join(parts))


def _recent(access: Access) -> str:
    try:
        entries, _ = access.ask(lambda tables: tables.newest_notes(access.config.recent_limit))
    except (MemsyncError, OSError) as error:
        return f"({explain(error)})"
    return "\n".join(Hit(entry).render() for entry in entries)
