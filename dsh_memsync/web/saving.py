"""Saves an editor's text. What arrived while it was open is merged in, by the rules of a pull."""

from collections.abc import Callable

from dsh_memsync.store import header
from dsh_memsync.sync.editing import Revised, editing
from dsh_memsync.web.revisions import revision_of
from dsh_memsync.web.site import Site

TOOL = "page"


def spelled_like(old: str, text: str) -> str:
    """A text area gives LF and no BOM, whatever the file had."""
    lines = text if "\r" in text else text.replace("\n", header.newline_of(old))
    return lines if header.bom_of(text) else header.bom_of(old) + lines


def save(site: Site, path: str, revision: str | None, change: Callable[[str], str]) -> Revised:
    """`change` makes the new text from the one that was edited. No revision stands for the present one."""
    with editing(site.folder, TOOL) as edit:
        present = edit.read(path)
        if revision is None or revision == revision_of(present):
            return edit.revise(path, present, change)
        seen = site.revisions.recall(revision, site.clone)
        # A file whose revision is lost did exist, so it is followed too.
        return edit.revise(edit.locate(path) if seen is None else path, seen, change)
