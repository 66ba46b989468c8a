"""The `memory_core` tool."""

from dsh_memsync.agent.access import Access
from dsh_memsync.agent.tools.tool import TEXT, TITLE, Effect, Result, Tool, filled, one_of
from dsh_memsync.errors import UsageError
from dsh_memsync.store.budget import over_budget
from dsh_memsync.store.sections import Sections, name_of, section_body
from dsh_memsync.sync.editing import editing

_DONE = {"append": "Appended to", "replace": "Replaced", "remove": "Removed"}


def _core(access: Access, action: str, section: str, text: str = "") -> Result:
    section, path = filled("section", name_of(section)), access.config.memory_file
    if action == "remove" and text.strip():
        raise UsageError("remove takes no text: it removes the whole section. To drop a line, use replace.")
    body = "" if action == "remove" else filled("text", section_body(section, text))
    with editing(access.folder, "memory_core") as edit:
        sections = Sections(edit.read(path) or "")
        if action == "remove":
            sections.remove(section)
        else:
            (sections.append if action == "append" else sections.replace)(section, body)
        edit.write(path, core := sections.render())
    said = f"{_DONE[action]} the section {section}. {path} now has {len(core)} characters."
    result = Result(said, {"path": path, "characters": len(core)}, wrote=True)
    return result.with_warning(over_budget(access.config, path, core))


TOOL = Tool(
    "memory_core",
    "Edit core memory, which every conversation starts with, so keep it short. section names a `## ` "
    "heading. append adds text to it and replace rewrites it; both create a missing section. remove deletes "
    "the whole section and takes no text. Warns when core memory is over its budget.",
    _core,
    {"action": one_of(*_DONE), "section": TITLE, "text": TEXT},
    ("action", "section"),
    Effect.CHANGES,
)
