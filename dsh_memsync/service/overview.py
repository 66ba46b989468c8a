"""The memory at a glance: how much it holds, its topics, and its recent activity."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

from dsh_memsync.errors import MemsyncError
from dsh_memsync.formats import header, topics
from dsh_memsync.formats.dates import local_now
from dsh_memsync.formats.paths import BACKUPS, INBOX, NOTES, TOPICS, TRASH
from dsh_memsync.search.entries import Entry
from dsh_memsync.search.searched import Kind
from dsh_memsync.search.tables import Filter, Tables
from dsh_memsync.service.access import Access
from dsh_memsync.store.changes import changes_since
from dsh_memsync.store.folder import STATE_DIR, Folder, read_text, version_of

_DAYS = 30
_GROUPS = {kind: folder for folder, kind in topics.OLD_FOLDERS.items()} | {"note": "notes"}
_UNTYPED = "other"
GROUPS = (*_GROUPS.values(), _UNTYPED)
"""Topics are grouped by type, under the names of dsh-mm's folders."""
_FOLDERS = (NOTES, TOPICS, TRASH, BACKUPS)


@dataclass(frozen=True)
class Topic:
    path: str
    name: str
    group: str
    keys: Mapping[str, str]
    """Its type, description and updated."""
    size: int
    modified: float


@dataclass(frozen=True)
class Contents:
    counts: Mapping[Kind, int] = field(default_factory=lambda: dict.fromkeys(Kind, 0))
    group_sizes: Counter[str] = field(default_factory=Counter)
    topics: Sequence[Topic] = ()


def contents_of(access: Access, most_topics: int | None) -> Contents:
    """The topics that changed last come first."""

    def ask(tables: Tables) -> tuple[dict[Kind, int], list[Entry]]:
        counts = {kind: total[0] for kind, total in tables.totals().items()}
        return counts, tables.last_changed(Filter(kind=Kind.TOPIC), "", counts[Kind.TOPIC], 0)[0]

    counts, found = access.ask(ask)
    shown = [_topic(access.folder, entry) for entry in found[:most_topics]]
    return Contents(counts, Counter(map(_group_of, found)), shown)


def activity(access: Access) -> dict[date, dict[str, int]]:
    """For each of the last days, oldest first, how many commits each device made."""
    first = local_now().date() - timedelta(days=_DAYS - 1)
    days: dict[date, dict[str, int]] = {first + timedelta(days=number): {} for number in range(_DAYS)}
    with contextlib.suppress(MemsyncError, OSError):  # the status names the trouble
        if clone := access.clone():
            since = datetime.combine(first, time()).astimezone()
            for (day, device), commits in clone.history.activity(clone.head, since).items():
                days.get(day, {})[device] = commits
    return days


def fingerprint(folder: Folder, *more: object) -> str:
    """A word that changes when the overview may have, or when `more` does. It opens no note."""
    seen = repr((sorted(map(repr, _versions(folder))), more))
    return hashlib.sha256(seen.encode(errors="replace")).hexdigest()[:16]


def _group_of(topic: Entry) -> str:
    return _GROUPS.get("".join(topic.tags[:1]).casefold(), _UNTYPED)


def _topic(folder: Folder, entry: Entry) -> Topic:
    topic, modified = header.parse(""), 0.0
    with contextlib.suppress(MemsyncError, OSError):
        topic = header.parse(read_text(folder, entry.path) or "")
        modified = (folder.root / entry.path).stat().st_mtime
    keys = {
        "type": topic.value("type"),
        "description": topics.summary_of(topic),
        "updated": topic.value("updated"),
    }
    return Topic(entry.path, entry.title, _group_of(entry), keys, entry.size, modified)


def _versions(folder: Folder) -> Iterator[object]:
    yield changes_since(folder, None).mark
    yield version_of(folder.config.source.file.resolve())
    yield from (version_of(folder.root / name) for name in _FOLDERS)
    for top, deep in (("", False), (INBOX, False), (STATE_DIR, False), (".git/refs", True)):
        for path, entry in folder.files_in(top, deep=deep):
            # Reading changes the locks and the search index.
            if top != STATE_DIR or entry.name.endswith((".json", ".pid")) or entry.name.startswith("folder"):
                yield path, version_of(entry)
