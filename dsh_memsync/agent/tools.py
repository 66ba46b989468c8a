"""The agent's tools: each is an operation of `service/`, and the description that the model reads.

DSH, MCP, `dsh-memsync tool` and the Python API all call through this table.
"""

from dataclasses import dataclass
from typing import Any

from dsh_memsync.config import Config
from dsh_memsync.errors import UsageError
from dsh_memsync.formats.notebook import MAX_CONTENT
from dsh_memsync.service import core_memory, find, history, notebook, notes, sync, topics
from dsh_memsync.service.access import Access
from dsh_memsync.service.operation import (
    FLAG,
    NAME,
    QUERY,
    TEXT,
    TITLE,
    Effect,
    Operation,
    Result,
    filled,
    one_of,
    operation,
)


@dataclass(frozen=True)
class Tool:
    operation: Operation
    description: str
    lesser: "Tool | None" = None
    """What is offered under this name to a device that may not have this tool."""

    @property
    def name(self) -> str:
        return self.operation.signature.name

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "parameters": self.operation.signature.schema,
        }


def offered(config: Config) -> dict[str, Tool]:
    """What this device's agent gets."""
    wanted = (tool for name, family in FAMILIES.items() if name in config.tool_families for tool in family)
    usable = (tool if tool.operation.effect.is_allowed(config) else tool.lesser for tool in wanted)
    return {tool.name: tool for tool in usable if tool}


def call_tool(access: Access, name: str, arguments: object) -> Result:
    """A wrong call raises a MemsyncError and changes nothing."""
    config = access.config
    if name not in _TOOLS:
        raise UsageError(f"There is no tool named {name[:60]}. The tools are: {', '.join(offered(config))}.")
    if name not in offered(config) and _TOOLS[name].operation.effect.is_allowed(config):
        raise UsageError(f"{name} is turned off by `tools` in {config.source.file}.")
    return _TOOLS[name].operation.call(access, arguments)


def _by_op(
    access: Access,
    op: str,
    query: str = "",
    path: str = "",
    content: str = "",
    append: bool = True,
    project: str | None = None,
) -> Result:
    if op == "search":
        return topics.search_files(access, query)
    if op == "list":
        return topics.list_files(access.folder, path)
    if op == "read":
        return topics.read_file(access, filled("path", path))
    if op == "write":
        return topics.write_file(access, filled("path", path), content, project, append=append)
    return topics.delete_topic(access, filled("path", path))


_READS_FILES = {"op": one_of("search", "read", "list"), "query": QUERY, "path": NAME}
_CHANGES_FILES = _READS_FILES | {
    "op": one_of("search", "read", "write", "list", "delete"),
    "content": TEXT,
    "append": FLAG,
    "project": TITLE,
}
_READING = (
    "The memory folder's files: soul, core memory, and topics/<name>.md for people, projects, decisions, "
    f"preferences and lessons. op search: the first {topics.MOST_HITS} lines that hold query, as "
    "path:line. op read: the file at path. op list: soul, core and topics; path is an optional prefix."
)
_LIMIT = f"limit: default 20, at most {notebook.MOST_LINES}."
_FILING = (
    "project: a repository's name, only for what is true of that repository alone. keywords: words that "
    "someone would ask with, in both English and Chinese. supersedes: the id of a note that this one "
    "replaces, which is archived and passes on its project."
)

_MEMORY = (
    Tool(
        notes.write_note,
        "Save a note to long-term memory, for later conversations on every device. content (Markdown, up to "
        f"1 MB) must make sense on its own. related: ids of linked notes. {_FILING} Returns the new [id], "
        "and names similar notes and outdated lines.",
    ),
    Tool(
        notes.update_note,
        "Change a note. Each value given replaces the old one, so content is the whole new text, or with "
        "append true is added to the end. Lines that came since you read the note are kept. Other arguments "
        "are as for memory_write; an empty project makes it general. Fails if id matches no note, or "
        "several.",
    ),
    Tool(
        notes.forget_note,
        "Take a note out of search and recall. mode: archive (default), restore (undoes archive) or delete "
        "(to the trash; git history keeps it). Archiving a drop marks it as dealt with.",
    ),
    Tool(
        notes.drop_note,
        "Leave a drop: a message that the primary device files as a note. This is how a child device saves "
        f"something. content (up to 1 MB) must make sense on its own. It is searchable at once. {_FILING}",
    ),
    Tool(
        core_memory.edit_core,
        "Edit core memory, which every conversation starts with, so keep it short. section names a `## ` "
        "heading. append adds text to it and replace rewrites it; both create a missing section. remove "
        "deletes the whole section and takes no text. Lines that you have not seen are kept. Warns when "
        "core memory is over its budget.",
    ),
    Tool(
        find.search,
        "Search memory by words, in English and Chinese at once. Gives the best first, each with [id], "
        f"title, date and a snippet. limit: default 8, at most {find.MOST_HITS}. tag: only those with it. "
        "since, until: a date, or such as 3d, last week, 上个月. If nothing is found, try other words.",
    ),
    Tool(
        find.read,
        "Read one memory in full. id: any id that a search or a list gives, or a unique prefix, slug or "
        "title. Lists the candidates if several match. Core memory's file name gives all of core memory.",
    ),
    Tool(
        find.list_notes,
        f"List notes, newest first. limit: default 20, at most {find.MOST_LISTED}. tag, since, until: as for "
        "memory_search.",
    ),
    Tool(
        find.stats,
        "Count what memory holds: notes, size, tags, core memory's length.",
    ),
    Tool(
        history.recent_changes,
        f"Show recent changes to memory: when, by which tool, on which device. "
        f"limit: default 10, at most {history.MOST_CHANGES}. id: only the changes to that note.",
    ),
    Tool(
        sync.check_or_sync,
        "Check or run the sync of memory between devices, which is otherwise automatic. action: status "
        "(default), pull or push. message names a push's commit. A child's push sends its drops; readOnly "
        "refuses to push.",
    ),
)
_FILES = Tool(
    operation("memory", Effect.CHANGES, _CHANGES_FILES, any_role=True)(_by_op),
    f"{_READING} op write: adds content's lines, one `- ` fact each, to path, skipping those that the same "
    "section already has; append false replaces the text, except lines that you have not seen. Only soul, "
    "core and topics can be written. project: only for a topic that is true of that repository alone; with "
    "append false it moves the topic, and empty makes it general. op delete: moves a topic to the trash.",
    lesser=Tool(operation("memory", Effect.READS, _READS_FILES)(_by_op), _READING),
)
_NOTEBOOK = (
    Tool(
        notebook.add_line,
        f"Add one line to the notebook: a to-do, an agreement, a small fact. content: at most "
        f"{MAX_CONTENT} characters; empty or longer fails, and line breaks become spaces. "
        "A line with the same content and tag is not added twice. Returns its line number.",
    ),
    Tool(
        notebook.list_lines,
        f"List the notebook's latest lines with their numbers, oldest first. {_LIMIT}",
    ),
    Tool(
        notebook.search_lines,
        "Find notebook lines whose content or tag holds query: plain text in any case, not empty and not a "
        f"regular expression. Gives the latest matches with their numbers. {_LIMIT}",
    ),
    Tool(
        notebook.delete_line,
        "Delete the notebook line with number index, from 1. Later lines move up, so delete several from "
        "the highest down. Fails if that line is blank, missing, or not what was last shown there. git "
        "history keeps it.",
    ),
)

FAMILIES = {"memory": _MEMORY, "topics": (_FILES,), "notebook": _NOTEBOOK}
_TOOLS = {tool.name: tool for family in FAMILIES.values() for tool in family}
