"""Filing: what each drop becomes. It only plans, and `upkeep` makes the changes."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from dsh_memsync.errors import UsageError
from dsh_memsync.formats import given, header, notes, topics
from dsh_memsync.formats.dates import format_date, normal_date, parse_date
from dsh_memsync.formats.encoding import decode, encode_like
from dsh_memsync.formats.lines import one_line
from dsh_memsync.formats.names import STAMP, numbered, printable, stem_of, time_of_stamp
from dsh_memsync.formats.paths import (
    ARCHIVE,
    DONE,
    INBOX,
    TOPICS,
    archived_path,
    note_paths,
)
from dsh_memsync.formats.stamps import restamped
from dsh_memsync.merge import Sides, merge_markdown, twins
from dsh_memsync.search.entries import id_of, paths_for
from dsh_memsync.store.catalog import Catalog
from dsh_memsync.store.filed import is_continued, source_of, topic_paths
from dsh_memsync.store.layout import is_readable

# The same text within this time is one drop that was sent twice. Later, it has happened again.
_ONE_OCCASION = timedelta(minutes=10)


@dataclass(frozen=True)
class Filing:
    changes: Mapping[str, bytes | None]
    """None deletes. Those come last, and the drops last of all."""
    filed: tuple[str, ...]
    remarks: Sequence[str]
    """For each drop that did not supersede the note that it names."""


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

    `paths` are the files in `notes/`, `topics/` and `inbox/done/`, and the superseded notes elsewhere.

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


def places_of_superseded(drop: header.Document) -> list[str]:
    """Where the note that it supersedes may be, by its id or its path, unless it is archived already."""
    named = drop.value("supersedes")
    paths = (path for path in paths_for(named) if named in (path, id_of(path)) and is_readable(path))
    return [path for path in paths if named and not path.startswith((TOPICS, INBOX))]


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
            or self._add_note(path, drop, source_of(done), arrived)
        )
        if place is None:
            return False
        if not self._exists(done) and self._may_go(path, done):
            self._add(done, data)
        if old and (reason := self._why_it_stays(old, drop, place)):
            self.remarks.append(f"{printable(path)} is filed, but {reason}")
        elif (named := drop.value("supersedes")) and not (old and self._supersede(old, place)):
            self.remarks.append(
                f"{printable(path)} is filed, but supersedes nothing: [{named}] is no note that this device "
                "can archive for it. Archive that note with `dsh-memsync forget`, where it is."
            )
        return True

    def _superseded_by(self, path: str, drop: header.Document) -> str | None:
        """The one note that the drop names, unless one of the two is local and the other is not."""
        live = places_of_superseded(drop)
        found = [*filter(self._is_there, live)] or [*filter(self._is_there, map(archived_path, live))]
        old = self._paths[found[0].casefold()] if len(found) == 1 else None
        is_usable = old and self._is_local(old) == self._is_local(path) and self._text(old) is not None
        return old if is_usable else None

    def _why_it_stays(self, old: str, drop: header.Document, new: str) -> str:
        """What has happened to `old` that the drop's writer did not know, or ""."""
        note, named = header.parse(self._text(old) or ""), drop.value("supersedes")
        has_changed = drop.value(notes.SUPERSEDES_TEXT) not in ("", notes.fingerprint(note.body))
        if has_changed and not old.startswith(ARCHIVE):
            return (
                f"[{named}] has changed since the drop's writer saw it, and is not archived. Carry over "
                f"to [{id_of(new)}] what still holds, and archive it with `dsh-memsync forget`."
            )
        return notes.two_successors(named, note, id_of(new))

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
        """Returns the topic. A new one takes the drop's project."""
        exact, made = topic_paths(drop.value("topic"))
        name = exact.removeprefix(TOPICS).removesuffix(".md")
        path = self._paths.get(exact.casefold()) or self._paths.get(made.casefold(), made)
        if not name or not self._may_go(source, path):
            return None
        about = (drop.value("name") or name, drop.value("description"), drop.value("type"))
        new = notes.with_project(header.parse(topics.new_topic(*about, self._now)), notes.project_of(drop))
        topic = self._text(path) if self._exists(path) else new.render()
        if topic is None or not topics.takes_facts_of(topic, notes.project_of(drop)):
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
        made, is_dated = _made_at(path, drop.value("created")), parse_date(drop.value("created"))

        def is_that(note: notes.Summary) -> bool:
            # The time in a name has no zone, so it is compared with another name's where there is one.
            noted = (None if is_dated else _made_at(note.source, "")) or parse_date(note.created)
            if noted is None or not (made or note.source):
                return True  # nothing tells it from a copy of that note
            return abs((made or arrived) - noted) <= _ONE_OCCASION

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

    def _add_note(self, path: str, drop: header.Document, source: str, arrived: datetime) -> str | None:
        title = notes.title_of(path, drop)
        names = note_paths(title, self._now)
        note = next(name for name in names if not any(map(self._exists, twins(name))))
        if not self._may_go(path, note):
            return None
        made = min(_made_at(path, "") or arrived, self._now)
        keys = {
            "id": stem_of(note),
            "title": title,
            "tags": ", ".join(drop.items("tags")),
            "created": normal_date(drop.value("created")) or format_date(made),
            "updated": format_date(self._now),
            "source": source,
        }
        if drop.value("source") and not drop.field("origin"):
            keys["origin"] = drop.value("source")
        data = notes.compose(keys, drop.body, drop.without("source").without(notes.SUPERSEDES_TEXT).fields)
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
