"""Brings files back from the trash, or deletes them for good."""

from collections.abc import Sequence

from dsh_memsync.errors import NotFoundError, UsageError
from dsh_memsync.formats.encoding import encode_like, is_wiped
from dsh_memsync.formats.paths import NOTEBOOK
from dsh_memsync.merge import Sides, merge_text
from dsh_memsync.store.backups import present_names
from dsh_memsync.store.folder import Folder, decoded
from dsh_memsync.store.layout import is_never
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.trash import Trashed, purge, were_local
from dsh_memsync.sync.editing import Edit, at_rest, editing
from dsh_memsync.sync.local_text import LocalText


def restore_trashed(folder: Folder, items: Sequence[Trashed]) -> list[str]:
    """Returns the path that each gets. Nothing is overwritten.

    The soul, core memory and the notebook are read under one name only, so their text is merged into that
    file. Any other file gets a number if its name is taken. Local text goes under `private/` if it would
    otherwise sync.
    """
    for item in items:
        if is_never(item.path):
            raise UsageError(f"{item.path} is no place for memory. Copy {folder.root / item.place} by hand.")
    singles = present_names(folder.config, None) | {NOTEBOOK: NOTEBOOK}
    with write_lock(folder):
        with editing(folder, "restore", is_new_text=False) as edit:
            local, paths = were_local(folder, items), []
            versions = {item.path: edit.read_bytes(item.place) or b"" for item in items}
            withdrawn = edit.cut_out(versions) | edit.withdrawn(versions)
            merged: dict[str, list[str]] = {}
            for item in items:
                is_local = item in local or item.path in withdrawn or edit.local.has_rule_for(item.path)
                if (single := singles.get(item.path)) and (single in edit.local or not is_local):
                    merged.setdefault(single, []).append(item.place)
                    paths.append(single)
                else:
                    paths.append(edit.take_from_trash(item.place, item.path, is_local=is_local))
            for path, places in merged.items():
                edit.put_back(path, _joined(folder, edit, path, places))
        purge(folder, items)
    return paths


def marked(folder: Folder, paths: Sequence[str]) -> list[str]:
    """The restored paths, each with a remark if it stays on this device."""
    local = LocalText(folder)
    return [path + local.mark(path) for path in paths]


def purge_trashed(folder: Folder, items: Sequence[Trashed]) -> list[Trashed]:
    """Deletes them for good. Returns those that were still there."""
    with at_rest(folder):
        return purge(folder, items)


def _joined(folder: Folder, edit: Edit, path: str, places: Sequence[str]) -> bytes:
    """Every line of the file at `path` and of those at `places`."""
    sides, joined = Sides("trash", folder.config.device), edit.read_bytes(path) or b""
    for place in places:
        data = edit.read_bytes(place)
        if data is None:
            raise NotFoundError(f"The trash no longer holds {place}. Run `dsh-memsync trash list`.")
        if is_wiped(joined):
            joined = data
        elif not is_wiped(data):
            earlier, present = decoded(folder, place, data) or "", decoded(folder, path, joined) or ""
            joined = encode_like(joined, merge_text(path, None, earlier, present, lambda: sides))
    return joined
