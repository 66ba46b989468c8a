"""Takes away a topic's description that only repeated a line, once that line is corrected or removed.

Version 0.1.0 makes a description of a topic's first fact. After an edit by hand, or on another device,
nothing in the file tells that from one that somebody wrote. So a primary remembers which descriptions are
copies, and asks history about a topic that it has not seen before.
"""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dsh_memsync.errors import MemsyncError, explain
from dsh_memsync.formats import topics
from dsh_memsync.formats.encoding import decode
from dsh_memsync.formats.paths import TOPICS
from dsh_memsync.repo.clone import Clone
from dsh_memsync.search.searched import kind_by_name
from dsh_memsync.store.changes import changes_since
from dsh_memsync.store.folder import Folder, settled_version
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.records import Record
from dsh_memsync.sync.editing import editing

TOOL = "descriptions"


@dataclass(frozen=True)
class _Looked:
    versions: Mapping[str, str] = field(default_factory=dict)
    copies: Mapping[str, list[str]] = field(default_factory=dict)
    """For each topic that has any, its `copied_descriptions`."""


_marks: dict[Path, str | None] = {}
"""Of the change feed, by folder. In the record they would cost an idle daemon a write at each rescan."""


def drop_outdated_descriptions(folder: Folder, clone: Clone | None, held: Collection[str]) -> bool:
    """In the topics that changed since the last call, and in core memory. Returns whether it wrote."""
    if not folder.config.writes_everything:
        return False
    record = Record.DESCRIPTIONS.at(folder.state)
    last = record.read(_Looked) or _Looked()
    changes = changes_since(folder, _marks.get(folder.root) if record.exists() else None, waits=False)
    if changes.paths is not None and not any(path.startswith(TOPICS) for path in changes.paths):
        return False
    # A held change may yet be taken back, so its topic waits.
    waiting = {path: "" for path in held if path in last.versions}
    versions = {path: version for path, version in _versions(folder).items() if path not in held}
    changed = {
        path for path, version in versions.items() if not version or version != last.versions.get(path)
    }
    known = {**last.copies, **_copies_in_history(clone, changed - last.versions.keys())}
    copies, wrote = {path: known[path] for path in known if path in versions or path in waiting}, False
    for path in sorted(changed):
        try:
            text = decode(folder.read_bytes(path) or b"")
        except OSError:  # `status` names a file that cannot be read, or is no text
            text = None
        if text:  # a topic that is missing or wiped has corrected no fact
            outdated = topics.outdated_among(known.get(path, ()), text)
            wrote |= bool(outdated) and _drop(folder, path, outdated)
            copies[path] = sorted(topics.copied_descriptions(text).union(known.get(path, ())) - outdated)
    copies = {path: digests for path, digests in copies.items() if digests}
    if (looked := _Looked(versions | waiting, copies)) != last:
        record.write(vars(looked))
    _marks[folder.root] = None if waiting else changes.mark
    return wrote


def _versions(folder: Folder) -> dict[str, str]:
    found = {}
    for path, entry in folder.files_in(TOPICS, deep=True):
        with contextlib.suppress(OSError):
            if kind_by_name(path):
                found[path] = settled_version(entry.stat(follow_symlinks=False))
    return found


def _copies_in_history(clone: Clone | None, paths: Collection[str]) -> dict[str, list[str]]:
    if not (paths and clone and clone.head):
        return {}
    versions = clone.history.versions(None, clone.head, paths)
    stored = clone.history.sizes(oid for _, oid in versions)  # a submodule's commit is not
    files = [(path, oid) for path, oid in versions if oid in stored]
    found: defaultdict[str, set[str]] = defaultdict(set)
    for (path, _), data in zip(files, clone.history.stream([oid for _, oid in files]), strict=True):
        found[path] |= topics.copied_descriptions(decode(data) or "")
    return {path: sorted(digests) for path, digests in found.items()}


def _drop(folder: Folder, path: str, outdated: Collection[str]) -> bool:
    """Returns whether a file changed. One that cannot be changed stops no cycle."""
    core_path = folder.config.memory_file
    try:
        with editing(folder, TOOL, is_new_text=False) as edit:
            topic, core = (edit.read_if_text(one) or "" for one in (path, core_path))
            texts = {
                path: (topic, topics.without_descriptions(topic, outdated)),
                core_path: (core, topics.index_without(core, path, outdated)),
            }
            changes = {place: new for place, (old, new) in texts.items() if new != old}
            for place, text in changes.items():
                edit.write(place, text)
    except (MemsyncError, OSError) as error:
        report_repair(folder.state, f"The description of {path} is out of date, and stays. {explain(error)}")
        return False
    for place in changes:
        said = f"The description of {path} repeated a fact that has changed, so it is removed from {place}."
        report_repair(folder.state, said)
    return bool(changes)
