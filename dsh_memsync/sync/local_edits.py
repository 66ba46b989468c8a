"""What becomes of an uncommitted edit when an incoming change or a late write needs the same file."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from dsh_memsync.config import Config
from dsh_memsync.formats import header, notes, topics
from dsh_memsync.formats.dates import local_now
from dsh_memsync.formats.encoding import decode, is_blank, is_wiped
from dsh_memsync.formats.lines import one_line
from dsh_memsync.formats.names import printable, stem_of
from dsh_memsync.formats.paths import INBOX, TOPICS, is_prose
from dsh_memsync.formats.places import Outline, placed_lines
from dsh_memsync.merge import Files, Sides, beside, merge_files, twins
from dsh_memsync.repo.clone import Clone
from dsh_memsync.store import inbox
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.inbox import place_drop
from dsh_memsync.store.layout import is_drop, role_may_merge
from dsh_memsync.store.locks import WriteLocked
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.swap import LateWrite, Swapper
from dsh_memsync.store.trash import keep_copies
from dsh_memsync.sync.moves import trail
from dsh_memsync.sync.scan import layout_of

log = logging.getLogger(__name__)

_TOPIC_KEYS = ("name", "type", "description")

_PLAIN_ITEM = re.compile(rb"[-*+] [^\r\n\0]*(?<!:)\r?\n")


@dataclass(frozen=True)
class _Folded:
    files: dict[str, bytes]
    """What the folder should hold. A path that was given and is absent here is deleted."""
    drops: list[tuple[str, bytes]] = field(default_factory=list)
    """New drops, each with the name that it would like."""


def fold_into(
    folder: Folder,
    swapper: Swapper,
    base: Files,
    ours: Files,
    theirs: Files,
    on_disk: Files,
    *,
    moves: Mapping[str, str] | None = None,
    is_local: bool = False,
) -> None:
    """Writes the result of `fold` to the folder.

    `on_disk` is whichever of `ours` and `theirs` was read from the folder. `moves` are either side's.
    """
    sides = (base, _unwiped(ours, base), theirs)
    base, ours, theirs = (
        {(moves or {}).get(path, path): data for path, data in side.items()} for side in sides
    )
    drops = [path for path, data in ours.items() if is_drop(folder, path, data)]
    result = fold(base, ours, theirs, drops, folder.config, local_now(), is_local=is_local)
    # New copies first: a kill then leaves text twice rather than not at all.
    for wanted, data in result.drops:
        log.info(
            "An edit that this device may not push became %s.", place_drop(folder, wanted, data, "inbox")
        )
    for path in sorted(result.files, key=lambda path: path in on_disk):
        if path in on_disk or folder.read_bytes(path) != result.files[path]:
            swapper.write(path, result.files[path], on_disk.get(path))
    for path in on_disk.keys() - result.files.keys():
        swapper.remove(path, on_disk[path])


def fold(
    base: Files,
    ours: Files,
    theirs: Files,
    drops: Collection[str],
    config: Config,
    now: datetime,
    *,
    is_local: bool = False,
) -> _Folded:
    """Joins this device's edits (`ours`) with the incoming files (`theirs`). `drops` are among ours. Pure.

    A primary merges. Any other device takes the incoming file and sends its own text as a drop. A local
    file is merged on every device, since a drop would publish it.
    """
    if role_may_merge(config, is_local=is_local):
        return _Folded(merge_files(base, ours, theirs, lambda _: Sides(config.device, "remote")))
    result = _Folded(dict(theirs))
    for path, data in ours.items():
        if data in (base.get(path), theirs.get(path)) or is_blank(data):
            continue
        if path in drops and path not in theirs:
            result.files[path] = data  # filed meanwhile, so it goes again with its new text
        elif path in drops:
            title = header.parse(decode(data) or "").value("title") or stem_of(path)
            result.drops.append((inbox.drop_path(config.device, title, now), data))
        elif (text := decode(data)) is None:
            result.files[beside(path, data)] = data
        elif drop := _as_drop(path, decode(base.get(path, b"")) or "", text):
            result.drops.append((inbox.drop_path(config.device, stem_of(path), now), drop))
    return result


def _as_drop(path: str, before: str, after: str) -> bytes | None:
    """A drop that tells the primary what was written, and where. None if only blank space changed."""
    old, new = header.parse(before), header.parse(after)
    added, removed = _only_in(new, old), _only_in(old, new)
    if not added and not removed:
        return None
    name, facts = printable(path), _lines_only_in(new.body, old.body)
    is_topic = path.startswith(TOPICS) and path.count("/") == 1
    if is_topic and facts and (facts == added or not before) and _can_be_filed(facts, old.body, new.body):
        keys = {"topic": printable(stem_of(path))} | {key: new.value(key) for key in _TOPIC_KEYS}
        labels = notes.with_project(header.parse(""), notes.project_of(new))
        labels = notes.with_keywords(labels, () if before else new.items("keywords"))
        return notes.compose(keys, facts, labels.fields)
    if not before:
        keys = {"title": notes.title_of(path, new), "origin": name}
        return notes.compose(keys, new.body, new.fields)
    title = f"Edit to {name}" if added else f"Lines deleted from {name}"
    return notes.compose({"title": title, "origin": name}, added or removed)


def _can_be_filed(facts: str, before: str, after: str) -> bool:
    """Whether filing `facts` would put each new line where it was written, and skip none as a repeat."""
    filed = topics.with_facts(before, facts)
    return placed_lines(after) - placed_lines(before) <= placed_lines(filed) - placed_lines(before)


def _only_in(one: header.Document, other: header.Document) -> str:
    keys = ("".join(field.raw for field in document.fields) for document in (one, other))
    return "\n\n".join(filter(None, (_lines_only_in(*keys), _lines_only_in(one.body, other.body))))


def _lines_only_in(text: str, other: str) -> str:
    """The lines of `text` that `other` lacks, with the headings, dates and labels that they stand under."""
    known = Counter((line.place, one_line(line.text)) for line in Outline.of(other).lines)
    outline, found = Outline.of(text), []
    for line in outline.lines:
        known[key := (line.place, one_line(line.text))] -= 1
        if known[key] < 0:
            found.append(line)
    return notes.clean_body(outline.excerpt(found))


def _unwiped(files: Files, base: Files) -> dict[str, bytes]:
    """`files`, with the base in place of each wiped one: that is an accident or a save, and no deletion."""
    return {path: base.get(path, data) if is_wiped(data) else data for path, data in files.items()}


def read_files(folder: Folder, paths: Iterable[str]) -> dict[str, bytes]:
    return {path: data for path in paths if (data := folder.read_bytes(path)) is not None}


def fold_late_writes(lock: WriteLocked, swapper: Swapper, clone: Clone | None) -> None:
    """Brings back what programs wrote into files that they had opened before we replaced them."""
    swapper.take_late_writes(lambda late: _fold_late_write(lock.folder, swapper, clone, late))


def _fold_late_write(folder: Folder, swapper: Swapper, clone: Clone | None, late: LateWrite) -> bool:
    """False while it must wait for a commit to tell where its file has gone."""
    path, layout = late.path, layout_of(folder, clone)
    is_local = layout.is_local(path)

    def on_its_side(places: Iterable[str]) -> list[str]:
        return [place for place in places if layout.is_local(place) == is_local]

    try:
        current = read_files(folder, on_its_side(twins(path)))
        if not current and late.seen:
            places = on_its_side(trail(clone, path))
            if place := next(filter(folder.exists, places), None):
                path, current = place, read_files(folder, on_its_side(twins(place)))
            elif clone and not is_local and clone.history.files(clone.head, *places):
                return False
            elif not _was_pulled_away(swapper, path):
                # The person may have moved it to where nothing syncs.
                trash = keep_copies(folder, {path: late.written}, local_now())
                report_repair(folder.state, f"A program wrote to {path} after it had gone. See {trash}.")
                return True
        if folder.config.writes_everything and (more := _more_of_one_list(late, current.get(path, b""))):
            # A merge would replace the file, and a program that keeps appending would be late again.
            swapper.append(path, more, current[path])
            return True
        base = {path: late.seen}
        fold_into(
            folder, swapper, base, {path: late.written}, _unwiped(current, base), current, is_local=is_local
        )
        log.info("%s was written through a handle to its old copy. Both changes are kept.", path)
    except OSError as error:
        # One such file must not stop every cycle, so its text goes elsewhere.
        if is_local:
            place = keep_copies(folder, {path: late.written}, local_now())
        else:
            place = place_drop(folder, f"{INBOX}recovered.md", late.written, "inbox")
        report_repair(
            folder.state, f"{path} cannot be written ({error.strerror}), so that text is in {place}."
        )
    return True


def _more_of_one_list(late: LateWrite, current: bytes) -> bytes:
    """The late write's new items, if they continue a list that `current` still ends with and lacks them."""
    more = late.written.removeprefix(late.seen)
    last = late.seen.splitlines(keepends=True)[-1:]
    if not (
        last and late.written.startswith(late.seen) and current.count(last[0]) == 1 and is_prose(late.path)
    ):
        return b""
    rest, new = (part.splitlines(keepends=True) for part in (current[current.index(last[0]) :], more))
    is_list = all(_PLAIN_ITEM.fullmatch(line) for line in (*rest, *new))
    return more if is_list and not set(new) & set(current.splitlines(keepends=True)) else b""


def _was_pulled_away(swapper: Swapper, path: str) -> bool:
    return [version.data for version in swapper.versions.of(path)[-1:]] == [None]
