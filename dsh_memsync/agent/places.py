"""From a note's id or a file's path, as typed, to where history has that file. It may have been deleted."""

import contextlib
import os

from dsh_memsync.agent.access import Access
from dsh_memsync.errors import NotFoundError, UsageError, name_some
from dsh_memsync.search.entries import id_of, paths_for
from dsh_memsync.search.lookup import find, names_of, unwrapped
from dsh_memsync.spelling import fold
from dsh_memsync.store.names import slug
from dsh_memsync.store.scope import is_never
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.merge import identity, twins


def places_of(access: Access, clone: Clone | None, typed: str, *, to_change: bool = False) -> tuple[str, ...]:
    name = unwrapped(typed)
    exact = [twins(path) for path in (name, *paths_for(name)) if not is_never(path)]
    if found := next(
        (places for places in exact if any(os.path.isfile(access.folder.root / p) for p in places)), None
    ):
        return found
    deleted = sorted(set(map(identity, clone.history.deleted_paths(clone.head)))) if clone else []
    if found := next((places for places in exact if places[0] in deleted), None):
        return found
    with contextlib.suppress(NotFoundError):
        return twins(access.ask(lambda tables: find(tables, typed, to_change=True)).path)
    similar = [path for path in deleted if {fold(name), slug(name, name)} & set(names_of(fold(id_of(path))))]
    if len(similar) > 1:
        raise UsageError(f"{name} matches deleted files. Give one of: {name_some(similar, 10)}.")
    return twins(
        similar[0] if similar else access.ask(lambda tables: find(tables, typed, to_change=to_change)).path
    )
