"""The `memory_history` tool."""

import difflib
from typing import Any

from dsh_memsync.agent.access import Access
from dsh_memsync.agent.places import places_of
from dsh_memsync.agent.tools.tool import COUNT, NAME, Result, Tool
from dsh_memsync.errors import NotFoundError, name_some
from dsh_memsync.store import notes
from dsh_memsync.store.dates import format_date
from dsh_memsync.store.presence import require_here
from dsh_memsync.store.scope import INDEX
from dsh_memsync.store.writes import pending_writes
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.history import device_of, subject_of, time_of
from dsh_memsync.sync.objects import Change
from dsh_memsync.sync.setup import has_repository

_MOST = 100


def changes(access: Access, limit: int, typed: str, *, with_lines: bool = False) -> Result:
    folder = access.folder
    require_here(folder)
    if not access.config.uses_git:
        return Result("backend is local, so git is not used and there is no history.", [])
    clone = Clone(folder, access.pulse) if has_repository(folder) else None
    paths = places_of(access, clone, typed) if typed.strip() else ()
    lines = [
        f"- not committed yet: {write.tool} on {access.config.device}: {name_some(list(write.paths))}"
        for write in reversed(pending_writes(folder).values())
        if write.paths and (not paths or set(paths) & set(write.paths))
    ]
    data: list[dict[str, Any]] = []
    for commit in reversed(
        clone.history.commits(None, clone.head, limit, paths) if clone and clone.head else []
    ):
        changed = [change for change in commit.changes if not paths or change.path in paths]
        subject, device, time = subject_of(commit), device_of(commit), time_of(commit)
        files = f": {name_some([c.path + ' (deleted)' * (not c.new) for c in changed])}" if changed else ""
        patch = {"patch": "\n".join(_patch(clone, changed))} if with_lines and clone else {}
        headline = f"- {commit.oid[:8]} {time:%Y-%m-%d %H:%M} {subject} on {device}{files}"
        lines.append("\n".join([headline, *patch.values()]))
        facts = {"commit": commit.oid, "time": format_date(time), "message": subject, "device": device}
        data.append(facts | {"paths": [change.path for change in changed]} | patch)
    if paths and not lines:
        raise NotFoundError(f"No commit has changed `{typed.strip()}`. A search or a list shows the ids.")
    return Result("\n".join(lines[:limit]) or "Nothing is committed yet.", data)


def _patch(clone: Clone, changed: list[Change]) -> list[str]:
    shown = [change for change in changed if change.path != INDEX]
    stored = clone.history.read(e.oid for c in shown for e in (c.old, c.new) if e and e.is_file)
    lines: list[str] = []
    for change in shown:
        old, new = (notes.decode(stored.get(e.oid, b"\0") if e else b"") for e in (change.old, change.new))
        if old is None or new is None:
            lines.append(f"{change.path} is not text.")
        else:
            lines += difflib.unified_diff(
                old.splitlines(), new.splitlines(), change.path, change.path, lineterm=""
            )
    return lines


def _history(access: Access, limit: int = 10, id: str = "") -> Result:
    return changes(access, min(limit, _MOST), id)


TOOL = Tool(
    "memory_history",
    f"Show recent changes to memory: when, by which tool, on which device. "
    f"limit: default 10, at most {_MOST}. id: only the changes to that note.",
    _history,
    {"limit": COUNT, "id": NAME},
)
