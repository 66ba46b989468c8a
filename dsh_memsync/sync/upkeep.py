"""A primary's upkeep: it files drops, removes those whose text was deleted, and corrects `index.json`."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dsh_memsync.formats import header, index_json
from dsh_memsync.formats.dates import format_date, local_now
from dsh_memsync.formats.encoding import decode
from dsh_memsync.formats.paths import (
    DONE,
    INBOX,
    INDEX,
    NOTES,
    TOPICS,
    VAULT,
    is_drop_name,
)
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.history import is_ours, subject_of
from dsh_memsync.repo.objects import PLAIN, Blob, Change, Draft, Entry
from dsh_memsync.search.searched import Kind, Searched
from dsh_memsync.store import inbox
from dsh_memsync.store.catalog import Catalog, Loaded, open_catalog, outlasting_damage
from dsh_memsync.store.filed import filed_in
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.index import drops_in, folder_catalog, keeps_own_index
from dsh_memsync.store.layout import Layout, declares_a_drop, is_never
from dsh_memsync.store.locks import WriteLocked
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.records import Record
from dsh_memsync.store.swap import Swapper
from dsh_memsync.sync.filing import places_of_superseded, plan_filing
from dsh_memsync.sync.moves import moves_in
from dsh_memsync.sync.scan import layout_of


@dataclass(frozen=True)
class _Looked:
    """The last commit that upkeep has looked at. Without this record the whole history is read once."""

    commit: str | None = None
    """Deletions have been followed up to here."""
    is_bare: bool = False
    """Whether it has neither a drop nor `index.json`."""


@dataclass(frozen=True)
class Upkeep:
    tip: str | None
    filed: tuple[str, ...] = ()


@outlasting_damage
def with_upkeep(clone: Clone, left_alone: Collection[str]) -> Upkeep:
    """The branch's tip, with those commits on top if any are needed."""
    config, history, tip = clone.config, clone.history, clone.head
    if tip is None or not config.writes_everything:
        return Upkeep(tip)
    record = Record.FILED.at(clone.folder.state)
    last = record.read(_Looked) or _Looked()
    if last == _Looked(tip, is_bare=True) and not config.track_index:
        return Upkeep(tip)
    top = _drops_and_index(clone, tip)
    layout = layout_of(clone.folder, clone)
    waiting = {
        path: entry
        for path, entry in top.items()
        if path != INDEX and path not in left_alone and not layout.is_local(path)
    }
    looked, spent = last.commit, set()
    if looked != tip and (spent := _spent_drops(clone, layout, looked, tip)):
        tip = history.build(tip, [Draft(history.message("inbox"), dict.fromkeys(sorted(spent)))])
    result = _file_inbox(clone, layout, tip, waiting) if waiting and config.files_drops else Upkeep(tip)
    tip = result.tip or tip
    found = history.read([top[INDEX].oid])[top[INDEX].oid] if INDEX in top else None
    is_ours_to_keep = not (found and _is_the_persons_index(clone, tip, found))
    if is_ours_to_keep and (config.track_index or (config.track_index is None and INDEX in top)):
        with _tree_catalog(clone, history.files(tip, NOTES)) as catalog:
            # What the remote has stays listed, or this primary and another would take turns.
            unsent = {change.path for change in history.diff(clone.fetched, tip)}
            correction = catalog.corrected_index(found, lambda path: path in unsent and layout.is_local(path))
        if correction is not None:
            tip = history.build(tip, [Draft(history.message("index"), {INDEX: Blob(PLAIN, correction)})])
    elif is_ours_to_keep and INDEX in top and tip != clone.fetched:
        # Only along with other work, or a primary with `trackIndex: true` and this one would take turns.
        tip = history.build(tip, [Draft(history.message("index"), {INDEX: None})])
    if looked != tip and not spent:  # otherwise the push may yet lose
        record.write(vars(_Looked(tip, is_bare=not _drops_and_index(clone, tip))))
    return Upkeep(tip, result.filed)


def _drops_and_index(clone: Clone, commit: str) -> dict[str, Entry]:
    files = clone.history.files(commit, INDEX, VAULT, INBOX, deep=False)
    found = {path: e for path, e in files.items() if e.is_file and (path == INDEX or is_drop_name(path))}
    if VAULT not in files and not clone.folder.exists(VAULT):
        return found
    stored = clone.history.read(entry.oid for path, entry in found.items() if path != INDEX)
    return {path: e for path, e in found.items() if path == INDEX or declares_a_drop(path, stored[e.oid])}


def _is_the_persons_index(clone: Clone, tip: str, data: bytes) -> bool:
    """Outside a vault, a file of another shape is damage if the repository has had a list of notes there."""
    if not index_json.is_foreign(data):
        return False
    earlier = () if keeps_own_index(clone.folder) else clone.history.versions(None, tip, [INDEX])
    return all(index_json.parse(old) is None for old in clone.history.stream([oid for _, oid in earlier]))


def _spent_drops(clone: Clone, layout: Layout, looked: str | None, tip: str) -> set[str]:
    """The filed drops of the notes, topics and topics' lines that have been deleted since `looked`.

    A deletion that is held is in no commit. A note that was moved, even to where it is local, is still in
    the folder's catalog.
    """
    history, folder = clone.history, clone.folder
    if not any(folder.files_in(DONE[:-1])):
        return set()
    looked = looked and history.named(looked)
    changes = history.diff(looked, tip) if looked else _ever_deleted(clone, tip)
    lost = [c for c in changes if c.path.startswith(TOPICS) or (c.path.startswith(NOTES) and not c.new)]
    lost = [c for c in lost if c.old and all(entry.is_file for entry in (c.old, c.new) if entry)]
    if not lost:
        return set()
    (moved,) = moves_in(history, [changes])
    stored = history.read(entry.oid for c in lost for entry in (c.old, c.new) if entry)
    texts = [
        (c.path, stored[c.old.oid], stored[c.new.oid] if c.new else None)
        for c in lost
        if c.old and c.path not in moved and (c.new or not folder.exists(c.path))
    ]

    def catalogs() -> Iterator[Catalog]:
        yield stack.enter_context(folder_catalog(folder))
        yield stack.enter_context(_tree_catalog(clone, history.files(tip, NOTES)))

    filed = filed_in(folder)
    with contextlib.ExitStack() as stack:
        spent = filed.left_by(texts, catalogs)
    if spent and (undone := _undone(clone, looked, tip)):
        spent &= filed.left_by((text for text in texts if text[0] not in undone), tuple)
    committed = history.files(tip, DONE) if spent else {}
    return {path for path in spent if path in committed and not layout.is_local(path)}


def _ever_deleted(clone: Clone, tip: str) -> Sequence[Change]:
    """Each version of each note and topic that the branch had and no longer has."""
    history = clone.history
    gone = {path for path in history.deleted_paths(tip) if path.startswith((NOTES, TOPICS))}
    if not (gone := gone - history.files(tip, NOTES, TOPICS).keys()):
        return []
    versions = history.versions(None, tip, gone)
    stored = history.sizes(oid for _, oid in versions)  # a submodule's commit is not
    return [Change(path, Entry(PLAIN, oid), None) for path, oid in versions if oid in stored]


def _undone(clone: Clone, base: str | None, tip: str) -> set[str]:
    """The paths that `undo` changed. When it takes back a filing alone, the drop is all that has the text."""
    undos = [c for c in clone.history.log(base, tip) if is_ours(c) and re.search(r"\bundo\b", subject_of(c))]
    return {change.path for commit in clone.history.with_changes(undos) for change in commit.changes}


def _file_inbox(clone: Clone, layout: Layout, tip: str, waiting: Mapping[str, Entry]) -> Upkeep:
    history = clone.history
    stored = history.read(entry.oid for entry in waiting.values())
    drops = {path: stored[e.oid] for path, e in waiting.items() if inbox.is_drop(path, stored[e.oid])}
    if not drops:
        return Upkeep(tip)
    tree = history.files(tip, NOTES, TOPICS, DONE, *_superseded_notes(clone.folder, drops.values()))

    def read(path: str) -> bytes:
        # A symlink or submodule reads as binary, which filing leaves alone.
        return history.read([tree[path].oid])[tree[path].oid] if tree[path].is_file else b"\0"

    with _tree_catalog(clone, tree) as catalog:
        # What is local here is not pushed, so a drop that went there would vanish from the other devices.
        plan = plan_filing(
            drops,
            tree,
            read,
            catalog,
            local_now(),
            may_go=lambda _, place: not layout.is_local(place),
            is_local=layout.is_local,
        )
    if not plan.changes:
        return Upkeep(tip)
    for remark in plan.remarks:
        report_repair(clone.folder.state, remark)
    edits = {path: None if data is None else Blob(PLAIN, data) for path, data in plan.changes.items()}
    return Upkeep(history.build(tip, [Draft(history.message("inbox"), edits)]), plan.filed)


@contextlib.contextmanager
def _tree_catalog(clone: Clone, tree: Mapping[str, Entry]) -> Iterator[Catalog]:
    """Of the committed notes, not the folder's: those may hold titles that must not leave the device."""
    notes = {p: e.oid for p, e in tree.items() if e.is_file and p.startswith(NOTES) and p.endswith(".md")}
    now = format_date(local_now())

    def load(paths: list[str]) -> Iterator[Loaded]:
        paths = [path for path in paths if not is_never(path)]
        for path, data in zip(paths, clone.history.stream([notes[path] for path in paths]), strict=True):
            yield Loaded(path, data, now)

    with open_catalog(clone.folder.state, "committed") as catalog:
        catalog.refresh(notes.items(), load, clone.reporter.advance)
        yield catalog


@outlasting_damage
def file_in_place(lock: WriteLocked, swapper: Swapper, left_alone: Collection[str]) -> tuple[str, ...]:
    """A drop is removed last, and filing it again after a kill adds nothing."""
    folder = lock.folder
    drops = {path: data for path, data in drops_in(folder).items() if path not in left_alone}
    if not drops:
        return ()
    paths = [path for top in (NOTES, TOPICS, DONE) for path, _ in folder.files_in(top[:-1], deep=True)]
    paths += _superseded_notes(folder, drops.values())
    is_local = Layout(folder).is_local
    seen = dict(drops)

    def read(path: str) -> bytes:
        return seen.setdefault(path, folder.read_bytes(path) or b"")

    def saved_at(path: str) -> datetime:
        return datetime.fromtimestamp((folder.root / path).lstat().st_mtime, UTC)

    def may_go(drop: str, place: str) -> bool:
        """The folder may be synced later. With no history, a drop is filed only if its copy can be kept."""
        return not is_local(drop) or (is_local(place) and is_local(DONE + drop.removeprefix(INBOX)))

    with folder_catalog(folder) as catalog:
        plan = plan_filing(
            drops, paths, read, catalog, local_now(), saved_at, may_go=may_go, is_local=is_local
        )
    for remark in plan.remarks:
        report_repair(folder.state, remark)
    for path, data in plan.changes.items():
        if data is None:
            swapper.remove(path, seen[path])
        else:
            swapper.write(path, data, seen.get(path))
    return plan.filed


def _superseded_notes(folder: Folder, drops: Iterable[bytes]) -> list[str]:
    """Those outside `notes/`, as in a vault. No drop can archive the soul, core memory or a skill."""
    named = {path for data in drops for path in places_of_superseded(header.parse(decode(data) or ""))}
    outside, searched = (path for path in sorted(named) if not path.startswith(NOTES)), Searched(folder)
    return [path for path in outside if _is_a_file(folder, path) and searched.kind_of(path) is Kind.NOTE]


def _is_a_file(folder: Folder, path: str) -> bool:
    with contextlib.suppress(OSError):
        return folder.read(path, 0) is not None
    return False
