"""The `memory_history` tool."""

from typing import Any

from dsh_memsync.agent.access import Access
from dsh_memsync.agent.tools.tool import COUNT, NAME, Result, Tool
from dsh_memsync.errors import NotFoundError, name_some
from dsh_memsync.search.entries import kind_of, paths_for
from dsh_memsync.search.lookup import find
from dsh_memsync.store.dates import format_date
from dsh_memsync.store.writes import pending_writes
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.history import device_of, subject_of, time_of
from dsh_memsync.sync.merge import twins
from dsh_memsync.sync.setup import has_repository

_MOST = 100


def _paths(access: Access, typed: str) -> list[str]:
    """A deleted note is not in the index, so its id is taken as it is."""
    config = access.config
    if typed in (config.memory_file, config.soul_file):
        return [typed]
    try:
        paths = [access.ask(lambda tables: find(tables, typed)).path]
    except NotFoundError:
        paths = list(filter(kind_of, paths_for(typed)))
        if not paths:
            raise
    return [twin for path in paths for twin in twins(path)]


def _history(access: Access, limit: int = 10, id: str = "") -> Result:
    folder = access.folder
    if not access.config.uses_git:
        return Result("backend is local, so git is not used and there is no history.", [])
    paths = _paths(access, id.strip()) if id.strip() else []
    lines = [
        f"- not committed yet: {write.tool} on {access.config.device}: {name_some(list(write.paths))}"
        for write in reversed(pending_writes(folder).values())
        if write.paths and (not paths or set(paths) & set(write.paths))
    ]
    clone = Clone(folder, access.pulse) if has_repository(folder) else None
    commits = (
        clone.history.commits(None, clone.head, min(limit, _MOST), paths) if clone and clone.head else []
    )
    data: list[dict[str, Any]] = []
    for commit in reversed(commits):
        changed = [change.path for change in commit.changes if not paths or change.path in paths]
        subject, device, time = subject_of(commit), device_of(commit), time_of(commit)
        files = f": {name_some(changed)}" if changed else ""
        lines.append(f"- {commit.oid[:8]} {time:%Y-%m-%d %H:%M} {subject} on {device}{files}")
        facts = {"commit": commit.oid, "time": format_date(time), "message": subject, "device": device}
        data.append(facts | {"paths": changed})
    if paths and not lines:
        raise NotFoundError(f"No commit has changed `{id.strip()}`. A search or a list shows the ids.")
    return Result("\n".join(lines[: min(limit, _MOST)]) or "Nothing is committed yet.", data)


TOOL = Tool(
    "memory_history",
    f"Show recent changes to memory: when, by which tool, on which device. "
    f"limit: default 10, at most {_MOST}. id: only the changes to that note.",
    _history,
    {"limit": COUNT, "id": NAME},
)
