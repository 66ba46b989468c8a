"""Saves an editor's text. What arrived while it was open is merged in, by the rules of a pull."""

from collections.abc import Callable
from dataclasses import dataclass

from dsh_memsync.store import header
from dsh_memsync.sync.editing import Edit, editing
from dsh_memsync.sync.history import device_of
from dsh_memsync.sync.merge import Sides, merge_files, twins
from dsh_memsync.sync.objects import holds
from dsh_memsync.web.revisions import MISSING, revision_of
from dsh_memsync.web.site import Site

TOOL = "page"


@dataclass(frozen=True)
class Saved:
    path: str
    """A note may have been archived meanwhile."""
    text: str
    sent: str
    """The editor's own text, which is the base of whatever has been typed since."""


def spelled_like(old: str, text: str) -> str:
    """A text area gives LF and no BOM, whatever the file had."""
    lines = text if "\r" in text else text.replace("\n", header.newline_of(old))
    return lines if header.bom_of(text) else header.bom_of(old) + lines


def save(site: Site, path: str, revision: str | None, change: Callable[[str], str]) -> Saved:
    """`change` makes the new text from the one that was edited. No revision stands for the present one."""
    with editing(site.folder, TOOL) as edit:
        current = edit.read(path)
        if revision in (None, revision_of(current)):
            edit.write(path, text := change(current or ""))
            return Saved(path, text, text)
        base = site.revisions.recall(revision or MISSING, site.clone)
        return _merged(site, edit, path, base, change((current or "") if base is None else base))


def _merged(site: Site, edit: Edit, path: str, base: str | None, ours: str) -> Saved:
    """With no base, every line of both texts is kept."""
    places = [path] if edit.read(path) is not None else twins(path)
    theirs = {place: text.encode() for place in places if (text := edit.read(place)) is not None}
    before = {} if base is None else {path: base.encode()}

    def sides(place: str) -> Sides:
        return Sides(f"{site.config.device} ({TOOL})", _writer_of(site, place, theirs[place]))

    merged = merge_files(before, {path: ours.encode()}, theirs, sides) or {path: ours.encode()}
    for place, data in merged.items():
        edit.write(place, data)
    place = next(iter(merged))
    return Saved(place, merged[place].decode(), ours)


def _writer_of(site: Site, path: str, data: bytes) -> str:
    clone = site.clone()
    for commit in clone.history.commits(None, clone.head, 1, [path]) if clone and clone.head else ():
        if any(change.new and holds(change.new.oid, data) for change in commit.changes):
            return device_of(commit)
    return site.config.device
