"""Tells a vault: a folder whose `inbox/` is a place for the person's own notes, which must not be filed."""

import contextlib
import re
from dataclasses import replace

from dsh_memsync.formats.paths import DONE, INBOX, INDEX, NO_VAULT, VAULT, is_drop_name, is_prose
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.importing import has_traces
from dsh_memsync.store.inbox import is_transcript_in
from dsh_memsync.store.index import foreign_index
from dsh_memsync.store.layout import Scope, declares_a_drop, files_under, is_included, is_never, scope_of
from dsh_memsync.store.presence import has_synced

MARKER_TEXT = (
    "While this file is here, dsh-memsync leaves the notes that you save in inbox/ where they are.\n"
)
IN_ANY_MEMORY = re.compile(r"(?i)(?:readme|agents|claude)\.md")
"""Files at the top of a repository that are no sign of notes."""
_EDITORS = (".obsidian", ".foam", "logseq/config.edn")


def needs_marker(folder: Folder) -> bool:
    """Whether the folder is a vault that is not marked yet, by the rules in docs/vaults.md.

    A device that cannot push the marker needs one only for the notes that it comes with.
    """
    config = folder.config
    if folder.exists(VAULT) or folder.exists(NO_VAULT):
        return False
    covers_inbox = is_included(f"{INBOX}x.md", config)
    if has_synced(folder) or (folder.exists(INDEX) and not foreign_index(folder)):
        return config.writes_everything and covers_inbox and not folder.exists(DONE)
    if has_traces(folder):
        return False
    has_editor = any(map(folder.exists, _EDITORS))
    if notes_in_inbox(folder):
        return has_editor or covers_inbox or _has_other_notes(folder)
    return config.writes_everything and (has_editor or (folder.exists(INDEX) and _has_other_notes(folder)))


def notes_in_inbox(folder: Folder) -> set[str]:
    """The files that are the person's own in a vault, and drops in any other memory."""
    found = set()
    for path, _ in folder.files_in(INBOX):
        with contextlib.suppress(OSError):
            is_note = is_drop_name(path) and not (is_never(path) or is_transcript_in(folder, path))
            if is_note and (data := folder.read_bytes(path)) and not declares_a_drop(path, data):
                found.add(path)
    return found


def _has_other_notes(folder: Folder) -> bool:
    defaults = replace(folder.config, include=())
    paths = (path for path in files_under(folder, "") if not path.lower().startswith(INBOX))
    return any(
        is_prose(path) and scope_of(path, defaults) is Scope.OTHER and not IN_ANY_MEMORY.fullmatch(path)
        for path in paths
    )
