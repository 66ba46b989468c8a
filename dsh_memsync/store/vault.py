"""Tells a vault: a folder whose `inbox/` is a place for the person's own notes, which must not be filed."""

import re
from dataclasses import replace

from dsh_memsync.config.keys import ruling
from dsh_memsync.formats.paths import DONE, INBOX, INDEX, VAULT, is_prose
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.importing import has_traces
from dsh_memsync.store.index import drops_in
from dsh_memsync.store.layout import Scope, files_under, scope_of
from dsh_memsync.store.presence import has_synced

MARKER_TEXT = (
    "While this file is here, dsh-memsync leaves the notes that you save in inbox/ where they are.\n"
)
_EDITORS = (".obsidian", ".foam", "logseq/config.edn")
_IN_ANY_MEMORY = re.compile(rf"(?i){INBOX}|(?:readme|agents|claude)\.md$")


def needs_marker(folder: Folder) -> bool:
    """A folder is a vault if, when we first see it, an editor has it as one, or `inbox/` is one of several
    places with Markdown.

    It becomes one when `include` takes all Markdown in, unless a drop has ever been filed in it.
    """
    if folder.exists(VAULT):
        return False
    if folder.exists(INDEX) or has_synced(folder):
        include = folder.config.include
        return bool(include and not folder.exists(DONE) and ruling(include)(f"{INBOX}x.md"))
    if has_traces(folder):
        return False
    defaults = replace(folder.config, include=())
    if any(map(folder.exists, _EDITORS)):
        return True
    return bool(drops_in(folder)) and any(
        is_prose(path) and scope_of(path, defaults) is Scope.OTHER and not _IN_ANY_MEMORY.match(path)
        for path in files_under(folder, "")
    )
