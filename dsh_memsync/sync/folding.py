"""Writes incoming files over edited ones, and keeps the edit. Use it under the write lock."""

import logging
from collections.abc import Iterable, Mapping

from dsh_memsync.store.dates import local_now
from dsh_memsync.store.drops import place_drop
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.swap import Swapper
from dsh_memsync.store.writes import is_wiped
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.displaced import fold
from dsh_memsync.sync.merge import Files, twins
from dsh_memsync.sync.moves import whereabouts

log = logging.getLogger(__name__)


def read_files(folder: Folder, paths: Iterable[str]) -> dict[str, bytes]:
    return {path: data for path in paths if (data := folder.read_bytes(path)) is not None}


def fold_into(
    folder: Folder,
    swapper: Swapper,
    base: Files,
    ours: Files,
    theirs: Files,
    on_disk: Files,
    *,
    moves: Mapping[str, str] | None = None,
) -> None:
    """`on_disk` is whichever of `ours` and `theirs` was read from the folder. `moves` are theirs."""
    sides = (base, _unwiped(ours, base))
    base, ours = ({(moves or {}).get(path, path): data for path, data in side.items()} for side in sides)
    result = fold(base, ours, theirs, folder.config, local_now())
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


def _unwiped(files: Files, base: Files) -> dict[str, bytes]:
    """A file that is found wiped has had an accident or is being saved. Nobody deleted each of its lines."""
    return {path: base.get(path, data) if is_wiped(data) else data for path, data in files.items()}


def fold_late_writes(folder: Folder, swapper: Swapper, clone: Clone | None) -> None:
    """Brings back what programs wrote into files that they had opened before we replaced them."""
    for late in swapper.late_writes():
        log.info("%s was written through a handle to its old copy. Keeping both changes.", late.path)
        try:
            path, current = late.path, read_files(folder, twins(late.path))
            if not current and (place := whereabouts(folder, clone, path)):
                path, current = place, read_files(folder, twins(place))
            base = {path: late.seen}
            fold_into(folder, swapper, base, {path: late.written}, _unwiped(current, base), current)
        except OSError as error:
            # One such file must not stop every cycle, so its text goes to the inbox instead.
            path = place_drop(folder, "inbox/recovered.md", late.written, "inbox")
            log.warning("%s cannot be written (%s), so that text is in %s.", late.path, error.strerror, path)
