"""Reading core memory, and editing it section by section."""

import functools
import itertools

from dsh_memsync.errors import UsageError
from dsh_memsync.formats.budget import over_budget
from dsh_memsync.formats.lines import append_lines, bom_of, file_lines
from dsh_memsync.formats.notes import clean_body
from dsh_memsync.formats.sections import Sections, heading_levels, name_of, section_body
from dsh_memsync.service.access import Access
from dsh_memsync.service.merge_on_write import count_unseen, merging
from dsh_memsync.service.operation import TEXT, TITLE, Effect, Result, filled, one_of, operation
from dsh_memsync.spelling import fold
from dsh_memsync.store.folder import read_text

_DONE = {"append": "Appended to", "replace": "Replaced", "remove": "Removed"}


def read_core(access: Access) -> Result:
    """The whole file, also the parts that the prompt cuts or hides."""
    path = access.config.memory_file
    access.seen.read(access.folder, path, text := read_text(access.folder, path) or "")
    return Result(text or "Core memory is empty.", {"path": path, "text": text}).about(
        path, access.local_text()
    )


@operation("memory_core", Effect.CHANGES, {"action": one_of(*_DONE), "section": TITLE, "text": TEXT})
def edit_core(access: Access, action: str, section: str, text: str = "") -> Result:
    """Appends to, replaces or removes one `## ` section. Lines that the caller has not seen stay."""
    section, path = filled("section", name_of(section)), access.config.memory_file
    if action == "remove" and text.strip():
        raise UsageError("remove takes no text: it removes the whole section. To drop a line, use replace.")
    body = "" if action == "remove" else filled("text", section_body(section, text))
    with merging(access, "memory_core") as work:
        if action == "remove":
            Sections(work.edit.read(path) or "").remove(section)  # raises if there is none
        change = functools.partial(_changed, action=action, section=section, body=body)
        outcome = work.revise(path, change, functools.partial(_base, action=action, section=section))
    done = "Removed what you have seen of" if action == "remove" and outcome.kept else _DONE[action]
    said = f"{done} the section {section}. {path} now has {len(outcome.text)} characters."
    data = outcome.as_json() | {"characters": len(outcome.text)}
    result = Result(said + outcome.notice(path), data, wrote=True).about(path, work.edit.local)
    return result.with_warning(over_budget(access.config, path, outcome.text))


def _changed(text: str, action: str, section: str, body: str) -> str:
    sections = Sections(text)
    if action != "remove":
        (sections.append if action == "append" else sections.replace)(section, body)
    elif _around(text, section):
        sections.remove(section)
    return sections.render()


def _base(seen: str, present: str, action: str, section: str) -> str:
    """The text that the change starts from: the present one, with this section as the caller saw it."""
    old, now = _around(seen, section), _around(present, section)
    if action == "append" or now is None:
        return present
    known, (before, body, after) = clean_body(old[1]) if old else "", now
    if known == clean_body(body) or (action == "remove" and not count_unseen(known, body)):
        return present
    return append_lines(before, known.split("\n") if known else ()) + after


def _around(text: str, section: str) -> tuple[str, str, str] | None:
    """What precedes the section's body, that body, and what follows. None if there is no such section."""
    lines = file_lines(text)
    levels = heading_levels(lines)
    starts = [at for at, level in enumerate(levels) if level in (1, 2)]
    for start, end in itertools.pairwise([*starts, len(lines)]):
        if levels[start] == 2 and fold(name_of(lines[start])) == fold(name_of(section)):
            written = [at for at in range(start + 1, end) if lines[at].strip()]
            first, last = (written[0], written[-1] + 1) if written else (start + 1, start + 1)
            before, body, after = map("".join, (lines[:first], lines[first:last], lines[last:]))
            return bom_of(text) + before, body, after
    return None
