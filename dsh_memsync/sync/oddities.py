"""The names in the repository that `status` warns of."""

from collections import defaultdict
from collections.abc import Iterator

from dsh_memsync.errors import name_some
from dsh_memsync.store.scope import is_never
from dsh_memsync.sync.clashes import name_key
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.merge import is_beside
from dsh_memsync.sync.objects import Change


class OddNames:
    """One that is kept looks only at what has changed since it was last asked."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._head: str | None = None
        self._spellings: defaultdict[str, list[str]] = defaultdict(list)
        self._extra: set[str] = set()
        self._strays: set[str] = set()

    def warnings(self, clone: Clone) -> list[str]:
        if self._head and self._head != clone.head and not clone.history.sizes([self._head]):
            self._start_afresh()
        for change in clone.history.diff(self._head, clone.head):
            self._take(change)
        self._head = clone.head
        return list(self._describe())

    def _take(self, change: Change) -> None:
        path, spellings = change.path, self._spellings[name_key(change.path)]
        if change.old:
            spellings.remove(path)
            self._extra.discard(path)
            self._strays.discard(path)
        if change.new:
            spellings.append(path)
            if is_beside(path):
                self._extra.add(path)
            if not change.new.is_file or is_never(path):
                self._strays.add(path)

    def _describe(self) -> Iterator[str]:
        if extra := sorted(self._extra):
            yield (
                f"Two devices changed a file that cannot be merged, so one version is in {name_some(extra)}. "
                "Keep the one that you want, and delete the other."
            )
        for group in sorted(sorted(group) for group in self._spellings.values() if len(group) > 1):
            yield (
                f"{' and '.join(group)} differ only in letter case or Unicode form, so Windows and macOS can "
                "hold just one. Rename one."
            )
        if strays := sorted(self._strays):
            yield (
                f"The repository holds {name_some(strays)}: a symlink, a submodule or a path that never "
                "syncs is not written here. Remove it with plain git."
            )
