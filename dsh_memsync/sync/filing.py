"""Filing: what each drop becomes, and the commits in which a primary does that and corrects `index.json`."""

import contextlib
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from dsh_memsync.errors import UsageError
from dsh_memsync.formats import given, header, index_json, notes, topics
from dsh_memsync.formats.dates import format_date, local_now, normal_date, parse_date
from dsh_memsync.formats.encoding import decode, encode_like
from dsh_memsync.formats.lines import one_line
from dsh_memsync.formats.names import STAMP, numbered, printable, stem_of, time_of_stamp
from dsh_memsync.formats.paths import (
    ARCHIVE,
    DONE,
    INBOX,
    INDEX,
    NOTES,
    TOPICS,
    VAULT,
    archived_path,
    is_drop_name,
    note_paths,
)
from dsh_memsync.formats.stamps import restamped
from dsh_memsync.merge import Sides, merge_markdown, twins
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.history import is_ours, subject_of
from dsh_memsync.repo.objects import PLAIN, Blob, Change, Draft, Entry
from dsh_memsync.search.entries import id_of, paths_for
from dsh_memsync.search.searched import Kind, Searched
from dsh_memsync.store import inbox
from dsh_memsync.store.catalog import Catalog, Loaded, open_catalog, outlasting_damage
from dsh_memsync.store.filed import filed_in, is_continued, source_of, topic_paths
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.index import drops_in, folder_catalog, keeps_own_index
from dsh_memsync.store.layout import Layout, declares_a_drop, is_never, is_readable
from dsh_memsync.store.locks import WriteLocked
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.records import Record
from dsh_memsync.store.swap import Swapper
from dsh_memsync.sync.moves import moves_in
from dsh_memsync.sync.scan import layout_of

# The same text within this time is one drop that was sent twice. Later, it has happened again.
_ONE_OCCASION = timedelta(minutes=10)


@dataclass(frozen=True)
class _Looked:
    """The last commit that upkeep has looked at. Without this record the whole history is read once."""

    commit: str | None = None
    """Deletions have been followed up to here."""
    is_bare: bool = False
    """Whether it has neither a drop nor `index.json`."""


@dataclass(frozen=True)
class Filing:
    changes: Mapping[str, bytes | None]
    """None deletes. Those come last, and the drops last of all."""
    filed: tuple[str, ...]
    remarks: Sequence[str]
    """For each drop that could not supersede the note that it names."""


def plan_filing(
    drops: Mapping[str, bytes],
    paths: Iterable[str],
    read: Callable[[str], bytes],
    catalog: Catalog,
    now: datetime,
    saved_at: Callable[[str], datetime] | None = None,
    *,
    may_go: Callable[[str, str], bool] = lambda _drop, _place: True,
    is_local: Callable[[str], bool] = lambda _: False,
) -> Filing:
    """The changes that file `drops`. `paths`, `read` and `catalog` describe the memory.

    `paths` are the files in `notes/`, `topics/` and `inbox/done/`, and the `_superseded_notes` elsewhere.

    A drop that is not text stays in the inbox, where `status` names it. A drop that does not say when it was
    made counts as made `now`, unless `saved_at` knows better.

    `may_go` says whether a drop's text may go to a path. A drop that may not go to its topic or its earlier
    note becomes a new note, and failing that it stays in the inbox.
    """
    filer = _Filer(paths, read, catalog, now, may_go, is_local)
    texts = {path: text for path in sorted(drops) if (text := decode(drops[path])) is not None}
    filed = tuple(
        path
        for path in texts
        if filer.file(path, drops[path], texts[path], saved_at(path) if saved_at else now)
    )
    written = {path: data for path, data in filer.written.items() if path not in filer.archived}
    return Filing({**written, **dict.fromkeys((*filer.archived, *filed))}, filed, filer.remarks)


def _places_of_superseded(drop: header.Document) -> list[str]:
    """Where the note that it supersedes may be, by its id or its path, unless it is archived already."""
    named = drop.value("supersedes")
    paths = (path for path in paths_for(named) if named in (path, id_of(path)) and is_readable(path))
    return [path for path in paths if named and not path.startswith((TOPICS, INBOX))]


def _superseded_notes(folder: Folder, drops: Iterable[bytes]) -> list[str]:
    """Those outside `notes/`, as in a vault. No drop can archive the soul, core memory or a skill."""
    named = {path for data in drops for path in _places_of_superseded(header.parse(decode(data) or ""))}
    outside, searched = (path for path in sorted(named) if not path.startswith(NOTES)), Searched(folder)
    return [path for path in outside if _is_a_file(folder, path) and searched.kind_of(path) is Kind.NOTE]


def _is_a_file(folder: Folder, path: str) -> bool:
    with contextlib.suppress(OSError):
        return folder.read(path, 0) is not None
    return False


class _Filer:
    def __init__(
        self,
        paths: Iterable[str],
        read: Callable[[str], bytes],
        catalog: Catalog,
        now: datetime,
        may_go: Callable[[str, str], bool],
        is_local: Callable[[str], bool],
    ) -> None:
        # Names that differ only in letter case are one file on Windows and macOS.
        self._paths = {path.casefold(): path for path in paths}
        self._read = read
        self._catalog = catalog
        self._now = now
        self._may_go = may_go
        self._is_local = is_local
        self._new_notes: dict[str, dict[str, notes.Summary]] = {}
        self.written: dict[str, bytes] = {}
        self.archived: list[str] = []
        """Where the superseded notes were. Their names stay taken."""
        self.remarks: list[str] = []

    def file(self, path: str, data: bytes, text: str, arrived: datetime) -> bool:
        """Says whether it could."""
        drop, wanted = _parse_drop(text), DONE + path.removeprefix(INBOX)
        earlier = {name: self._text(name) for name in itertools.takewhile(self._exists, numbered(wanted))}
        done = next((name for name in earlier if earlier[name] == text), None)
        if done and not _made_at(path, drop.value("created")) and self._were_filed_before(earlier, arrived):
            done, earlier = None, {}  # typed again, under the same name
        done = done or next(itertools.filterfalse(self._exists, numbered(wanted)))
        if old := self._superseded_by(path, drop):
            drop = notes.inheriting(drop, notes.project_of(header.parse(self._text(old) or "")))
        place = (
            self._add_to_topic(path, drop)
            or self._same_note(path, drop, arrived)
            or self._extend(path, drop, earlier)
            or self._add_note(path, drop, source_of(done))
        )
        if place is None:
            return False
        if not self._exists(done) and self._may_go(path, done):
            self._add(done, data)
        if (named := drop.value("supersedes")) and not (old and self._supersede(old, place)):
            self.remarks.append(
                f"{printable(path)} is filed, but supersedes nothing: [{named}] is no note that this device "
                "can archive for it. Archive that note with `dsh-memsync forget`, where it is."
            )
        return True

    def _superseded_by(self, path: str, drop: header.Document) -> str | None:
        """The one note that the drop names, unless one of the two is local and the other is not."""
        live = _places_of_superseded(drop)
        found = [*filter(self._is_there, live)] or [*filter(self._is_there, map(archived_path, live))]
        old = self._paths[found[0].casefold()] if len(found) == 1 else None
        is_usable = old and self._is_local(old) == self._is_local(path) and self._text(old) is not None
        return old if is_usable else None

    def _supersede(self, old: str, new: str) -> bool:
        """Archives `old` in favour of `new`. Says whether it could."""
        if old == new or new.startswith(TOPICS):
            return False
        note = header.parse(self._text(old) or "")

        def is_usable(place: str) -> bool:
            """A filing that was cut short may have left the copy."""
            if not self._exists(place):
                return True
            copy = header.parse(self._text(place) or "")
            return (copy.value("superseded_by"), copy.body) == (id_of(new), note.body)

        place = old if old.startswith(ARCHIVE) else next(filter(is_usable, numbered(archived_path(old))))
        if not self._is_local(old) == self._is_local(place) == self._is_local(new):
            return False
        try:
            text = notes.superseded(note, id_of(new), self._now)
        except UsageError:  # its header cannot be changed
            return False
        self._add(place, encode_like(self._data(old), text))
        self.archived += [old] if place != old else []
        return True

    def _is_there(self, path: str) -> bool:
        return self._exists(path) and self._paths[path.casefold()] not in self.archived

    def _exists(self, path: str) -> bool:
        return path.casefold() in self._paths

    def _data(self, path: str) -> bytes:
        path = self._paths[path.casefold()]
        return self.written[path] if path in self.written else self._read(path)

    def _text(self, path: str) -> str | None:
        return decode(self._data(path))

    def _write(self, path: str, text: str) -> None:
        self._add(path, encode_like(self._data(path) if self._exists(path) else None, text))

    def _add(self, path: str, data: bytes) -> None:
        self.written[self._paths.setdefault(path.casefold(), path)] = data

    def _add_to_topic(self, source: str, drop: header.Document) -> str | None:
        """Returns the topic. Only a new one takes the drop's project, since earlier facts may be general."""
        exact, made = topic_paths(drop.value("topic"))
        name = exact.removeprefix(TOPICS).removesuffix(".md")
        path = self._paths.get(exact.casefold()) or self._paths.get(made.casefold(), made)
        if not name or not self._may_go(source, path):
            return None
        about = (drop.value("name") or name, drop.value("description"), drop.value("type"))
        new = notes.with_project(header.parse(topics.new_topic(*about, self._now)), notes.project_of(drop))
        topic = self._text(path) if self._exists(path) else new.render()
        if topic is None:
            return None
        longer = header.parse(topics.add_facts(topic, drop.body, self._now))
        self._write(path, notes.with_more_keywords(longer, drop.items("keywords")).render())
        return path

    def _were_filed_before(self, names: Iterable[str], arrived: datetime) -> bool:
        """Whether those drops have notes, all from an earlier occasion."""
        paths = filter(None, (self._catalog.note_from(source_of(name)) for name in names))
        times = [parse_date(header.parse(self._text(path) or "").value("updated")) for path in paths]
        return bool(times) and all(time and arrived - time > _ONE_OCCASION for time in times)

    def _same_note(self, path: str, drop: header.Document, arrived: datetime) -> str | None:
        """The note that has its text from the same occasion. A header that says more is text too."""
        fingerprint, title = notes.fingerprint(drop.body), notes.title_of(path, drop)
        is_no_title = title == stem_of(path) and (len(title.encode()) == 1 or STAMP.search(title))
        says_more = not is_no_title and title not in one_line(drop.body)
        made = _made_at(path, drop.value("created"))

        def is_that(note: notes.Summary) -> bool:
            noted = _made_at(note.source, "") or parse_date(note.created)
            if noted is None or not (made or note.source):
                return True  # nothing tells it from a copy of that note
            return abs((made or arrived) - noted) <= _ONE_OCCASION or parse_date(note.created) == made

        found = self._catalog.notes_with_text(fingerprint) | self._new_notes.get(fingerprint, {})
        alike = (p for p in found if self._is_there(p) and self._is_local(p) == self._is_local(path))
        same = (p for p in alike if (found[p].title == title or not says_more) and is_that(found[p]))
        return next((p for p in same if _has_labels_of(header.parse(self._text(p) or ""), drop)), None)

    def _extend(self, path: str, drop: header.Document, earlier: Mapping[str, str | None]) -> str | None:
        """Returns the note. `earlier` holds the filed drops of the same name, oldest first."""
        note, match = None, None
        for name, text in earlier.items():
            note = self._catalog.note_from(source_of(name)) or note
            if note and text is not None and is_continued(before := _parse_drop(text), drop):
                match = note, before
        if not (match and self._is_there(match[0]) and self._may_go(path, match[0])):
            return None
        if (text := self._text(match[0])) is None:
            return None
        document = header.parse(text)
        bodies = (f"\n{notes.clean_body(part.body)}\n" for part in (match[1], drop))
        body = merge_markdown(next(bodies), next(bodies), document.body, lambda: Sides("drop", "note"))
        extended = replace(document, body=body)
        if tags := [
            tag for tag in drop.items("tags") if tag not in (*document.items("tags"), *match[1].items("tags"))
        ]:
            extended = extended.with_items("tags", (*document.items("tags"), *tags))
        for key in ("project", "supersedes"):
            if drop.value(key) not in ("", match[1].value(key)):
                extended = extended.with_value(key, drop.value(key))
        keywords = (word for word in drop.items("keywords") if word not in match[1].items("keywords"))
        if (extended := notes.with_more_keywords(extended, keywords)) != document:
            self._write(match[0], restamped(extended, self._now).render())
        return match[0]

    def _add_note(self, path: str, drop: header.Document, source: str) -> str | None:
        title = notes.title_of(path, drop)
        names = note_paths(title, self._now)
        note = next(name for name in names if not any(map(self._exists, twins(name))))
        if not self._may_go(path, note):
            return None
        keys = {
            "id": stem_of(note),
            "title": title,
            "tags": ", ".join(drop.items("tags")),
            "created": normal_date(drop.value("created")) or format_date(self._now),
            "updated": format_date(self._now),
            "source": source,
        }
        if drop.value("source") and not drop.field("origin"):
            keys["origin"] = drop.value("source")
        data = notes.compose(keys, drop.body, drop.without("source").fields)
        self._add(note, data)
        self._new_notes.setdefault(notes.fingerprint(drop.body), {})[note] = notes.summarize(note, data)
        return note


def _has_labels_of(note: header.Document, drop: header.Document) -> bool:
    """Whether the note has the drop's project and keywords, and supersedes what that does."""
    has_keywords = set(drop.items("keywords")) <= set(note.items("keywords"))
    supersedes_it = drop.value("supersedes") in ("", note.value("supersedes"))
    return has_keywords and supersedes_it and notes.project_of(note) == notes.project_of(drop)


def _parse_drop(text: str) -> header.Document:
    """With the body that its note is to have. A note's `source` is the drop, so the drop's needs `origin`."""
    drop = header.parse(text)
    return given.for_new_note(drop, ["source"] if drop.field("origin") else [])


def _made_at(name: str, created: str) -> datetime | None:
    """By a drop's header, or else by the time that `drop` puts in its name."""
    stamp = STAMP.search(name)
    return parse_date(created) or (time_of_stamp(stamp[0]) if stamp else None)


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
