"""The `memory_history` tool."""

from typing import Any

from dsh_memsync.agent.access import Access
from dsh_memsync.agent.places import places_of
from dsh_memsync.agent.tools.tool import COUNT, NAME, Result, Tool
from dsh_memsync.errors import MemsyncError, NotFoundError, name_some
from dsh_memsync.store import notes
from dsh_memsync.store.dates import format_date
from dsh_memsync.store.presence import require_here
from dsh_memsync.store.scope import INDEX
from dsh_memsync.store.writes import pending_writes
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.diffs import unified_diff
from dsh_memsync.sync.history import device_of, subject_of, time_of
from dsh_memsync.sync.merge import identity
from dsh_memsync.sync.objects import Change
from dsh_memsync.sync.restore import Restored, restore
from dsh_memsync.sync.setup import has_repository, uses_repository

_MOST = 100


def changes(access: Access, limit: int, typed: str, *, with_lines: bool = False, skip: int = 0) -> Result:
    """`skip` leaves out that many of the newest commits."""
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
    commits = clone.history.commits(None, clone.head, skip + limit, paths) if clone and clone.head else []
    for commit in commits[::-1][skip:]:
        changed = [change for change in commit.changes if not paths or change.path in paths]
        subject, device, time = subject_of(commit), device_of(commit), time_of(commit)
        files = f": {name_some([c.path + ' (deleted)' * (not c.new) for c in changed])}" if changed else ""
        patch = {"patch": "\n".join(_patch(clone, changed))} if with_lines and clone else {}
        headline = f"- {commit.oid[:8]} {time:%Y-%m-%d %H:%M} {subject} on {device}{files}"
        lines.append("\n".join([headline, *patch.values()]))
        facts = {"commit": commit.oid, "time": format_date(time), "message": subject, "device": device}
        named = {"paths": [c.path for c in changed], "deleted": [c.path for c in changed if not c.new]}
        data.append(facts | named | patch)
    if paths and not lines and not commits:
        raise NotFoundError(f"No commit has changed `{typed.strip()}`. A search or a list shows the ids.")
    return Result("\n".join(lines[:limit]) or "Nothing is committed yet.", data)


def _patch(clone: Clone, changed: list[Change]) -> list[str]:
    """A note that moves to or from the archive is compared with itself."""
    gone = {identity(change.path): change for change in changed if not change.new}
    sources = {c.path: c if c.old else gone.get(identity(c.path), c) for c in changed if c.path != INDEX}
    moved = {source.path for path, source in sources.items() if source.path != path}
    shown = [change for change in changed if change.path in sources and change.path not in moved]
    stored = clone.history.read(e.oid for c in shown for e in (sources[c.path].old, c.new) if e and e.is_file)
    lines: list[str] = []
    for change in shown:
        source = sources[change.path]
        old, new = (notes.decode(stored.get(e.oid, b"\0") if e else b"") for e in (source.old, change.new))
        if old is None or new is None:
            lines.append(f"{change.path} is not text.")
        else:
            lines += unified_diff(old.splitlines(), new.splitlines(), source.path, change.path)
    return lines


def restore_version(access: Access, typed: str, at: str | None) -> Restored:
    require_here(access.folder)
    if not uses_repository(access.folder):
        raise MemsyncError(f"{access.folder.root} has no git history. Look in its .trash/ instead.")
    clone = Clone(access.folder, access.pulse)
    return restore(clone, places_of(access, clone, typed, to_change=True), at)


def _history(access: Access, limit: int = 10, id: str = "") -> Result:
    return changes(access, min(limit, _MOST), id)


TOOL = Tool(
    "memory_history",
    f"Show recent changes to memory: when, by which tool, on which device. "
    f"limit: default 10, at most {_MOST}. id: only the changes to that note.",
    _history,
    {"limit": COUNT, "id": NAME},
)
