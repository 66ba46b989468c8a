"""What becomes of an uncommitted edit when an incoming change needs the same file. Pure."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from dsh_memsync.config import Config
from dsh_memsync.store import header, inbox, notes
from dsh_memsync.store.names import printable, stem_of
from dsh_memsync.sync.merge import Files, Sides, beside, merge_files

_TOPIC_KEYS = ("name", "type", "description")


@dataclass(frozen=True)
class Folded:
    files: dict[str, bytes]
    """What the folder should hold. A path that was given and is absent here is deleted."""
    drops: list[tuple[str, bytes]] = field(default_factory=list)
    """New drops, each with the name that it would like."""


def fold(base: Files, ours: Files, theirs: Files, config: Config, now: datetime) -> Folded:
    """A primary merges. Any other device takes the incoming file and sends its own text as a drop."""
    if config.writes_everything:
        return Folded(merge_files(base, ours, theirs, lambda _: Sides(config.device, "remote")))
    result = Folded(dict(theirs))
    for path, data in ours.items():
        if data in (base.get(path), theirs.get(path)) or inbox.is_blank(data):
            continue
        if inbox.is_drop_name(path) and path not in theirs:
            result.files[path] = data  # filed meanwhile, so it goes again with its new text
        elif inbox.is_drop_name(path):
            result.drops.append((inbox.drop_path(config.device, stem_of(path), now), data))
        elif (text := notes.decode(data)) is None:
            result.files[beside(path, data)] = data
        elif drop := as_drop(path, notes.decode(base.get(path, b"")) or "", text):
            result.drops.append((inbox.drop_path(config.device, stem_of(path), now), drop))
    return result


def as_drop(path: str, before: str, after: str) -> bytes | None:
    """A drop that tells the primary what was written. None if only blank space changed."""
    added, removed = _lines_only_in(after, before), _lines_only_in(before, after)
    if not added and not removed:
        return None
    name, document = printable(path), header.parse(after)
    facts = _lines_only_in(document.body, header.parse(before).body)
    if path.startswith("topics/") and path.count("/") == 1 and facts and (facts == added or not before):
        keys = {"topic": printable(stem_of(path))} | {key: document.value(key) for key in _TOPIC_KEYS}
        return notes.compose(keys, facts)
    if not before:
        keys = {"title": notes.title_of(path, document), "origin": name}
        kept = (field for field in document.fields if field.key not in keys)
        return notes.compose(keys, document.body, kept)
    title = f"Edit to {name}" if added else f"Lines deleted from {name}"
    return notes.compose({"title": title, "origin": name}, added or removed)


def _lines_only_in(text: str, other: str) -> str:
    known = Counter(line.strip() for line in header.file_lines(other))
    found: list[str] = []
    for line in header.file_lines(text):
        known[line.strip()] -= 1
        if known[line.strip()] < 0 or (not line.strip() and found and found[-1].strip()):
            found.append(line.rstrip("\r\n"))
    return notes.clean_body("\n".join(found))
