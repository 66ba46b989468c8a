"""Decides what each drop becomes: a note, more text in an earlier note, or lines of a topic."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from dsh_memsync.store import header, notes, topics
from dsh_memsync.store.catalog import Catalog
from dsh_memsync.store.dates import format_date, normal_date
from dsh_memsync.store.names import note_paths, numbered, printable, slug, stem_of
from dsh_memsync.store.scope import DONE
from dsh_memsync.sync.merge import Sides, merge_markdown, twins


def plan_filing(
    drops: Mapping[str, bytes],
    paths: Iterable[str],
    read: Callable[[str], bytes],
    catalog: Catalog,
    now: datetime,
) -> dict[str, bytes | None]:
    """The changes that file `drops`, deletions last. `paths`, `read` and `catalog` describe the memory.

    A drop that is not UTF-8 stays in the inbox, where `status` names it.
    """
    filer = _Filer(paths, read, catalog, now)
    texts = {path: text for path in sorted(drops) if (text := notes.decode(drops[path])) is not None}
    for path, text in texts.items():
        filer.file(path, text)
    return {**filer.written, **dict.fromkeys(texts)}


class _Filer:
    def __init__(
        self, paths: Iterable[str], read: Callable[[str], bytes], catalog: Catalog, now: datetime
    ) -> None:
        # Names that differ only in letter case are one file on Windows and macOS.
        self._paths = {path.casefold(): path for path in paths}
        self._read = read
        self._catalog = catalog
        self._now = now
        self._new_titles: dict[str, set[str]] = {}
        self.written: dict[str, bytes] = {}

    def file(self, path: str, text: str) -> None:
        drop = header.parse(text)
        names = numbered(DONE + path.removeprefix("inbox/"))
        earlier = {name: self._text(name) for name in itertools.takewhile(self._exists, names)}
        done = next((name for name in earlier if earlier[name] == text), None)
        if done is None:
            done = next(
                name for name in numbered(DONE + path.removeprefix("inbox/")) if not self._exists(name)
            )
            self._write(done, text)
        if not (self._add_to_topic(drop) or self._is_a_note(drop) or self._extend(drop, earlier)):
            self._add_note(path, drop, printable(done.removeprefix(DONE)))

    def _exists(self, path: str) -> bool:
        return path.casefold() in self._paths

    def _text(self, path: str) -> str | None:
        path = self._paths[path.casefold()]
        return notes.decode(self.written[path] if path in self.written else self._read(path))

    def _write(self, path: str, text: str) -> None:
        self.written[self._paths.setdefault(path.casefold(), path)] = text.encode()

    def _add_to_topic(self, drop: header.Document) -> bool:
        name = drop.value("topic").removeprefix("topics/").removesuffix(".md")
        if not name:
            return False
        path = (
            f"topics/{name}.md" if self._exists(f"topics/{name}.md") else f"topics/{slug(name, 'topic')}.md"
        )
        about = (drop.value("name") or name, drop.value("description"), drop.value("type"))
        topic = self._text(path) if self._exists(path) else topics.new_topic(*about, self._now)
        if topic is not None:
            self._write(path, topics.add_facts(topic, drop.body, self._now))
        return topic is not None

    def _is_a_note(self, drop: header.Document) -> bool:
        """A title that says something new is text too, so it makes the drop a different one."""
        fingerprint, title = notes.fingerprint(drop.body), drop.value("title")
        titles = self._catalog.titles_with_text(fingerprint) | self._new_titles.get(fingerprint, set())
        return bool(titles) and (title in titles or title in header.one_line(drop.body))

    def _extend(self, drop: header.Document, earlier: Mapping[str, str | None]) -> bool:
        """`earlier` holds the drops of the same name that were filed before, oldest first."""
        note, match = None, None
        for name, text in earlier.items():
            note = self._catalog.note_from(printable(name.removeprefix(DONE))) or note
            if note and text is not None and _is_continued(before := header.parse(text), drop):
                match = note, before
        text = self._text(match[0]) if match else None
        if match is None or text is None:
            return False
        document = header.parse(text)
        bodies = (f"\n{notes.clean_body(part.body)}\n" for part in (match[1], drop))
        body = merge_markdown(next(bodies), next(bodies), document.body, lambda: Sides("drop", "note"))
        extended = header.Document(document.opening, document.fields, document.closing, body)
        if tags := [
            tag for tag in drop.items("tags") if tag not in (*document.items("tags"), *match[1].items("tags"))
        ]:
            extended = extended.with_value("tags", ", ".join((*document.items("tags"), *tags)))
        if extended != document:
            self._write(match[0], extended.with_value("updated", format_date(self._now)).render())
        return True

    def _add_note(self, path: str, drop: header.Document, source: str) -> None:
        title = notes.title_of(path, drop)
        names = note_paths(title, self._now)
        note = next(name for name in names if not any(map(self._exists, twins(name))))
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
        self._write(
            note, notes.compose(keys, drop.body, (f for f in drop.fields if f.key not in keys)).decode()
        )
        self._new_titles.setdefault(notes.fingerprint(drop.body), set()).add(title)


def _is_continued(before: header.Document, after: header.Document) -> bool:
    """Whether `after` has all the text of `before`, in order. If not, a name was simply used again."""
    at = 0
    for line in header.split_lines(before.body):
        at = after.body.find(line.strip(), at)
        if at < 0:
            return False
        at += len(line.strip())
    return before.value("title") == after.value("title")
