"""A push that the host refuses for its size or content: sends what it will take, and holds the rest."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from dsh_memsync.failures import RefusedPushError
from dsh_memsync.formats.dates import DAY_SECONDS
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.history import REBUILD
from dsh_memsync.repo.objects import Change, Draft, holds
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.layout import is_drop
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.records import Record
from dsh_memsync.store.writes import vouch_for


@dataclass(frozen=True)
class Refusal:
    oid: str | None
    """The version that was refused. None is the file's deletion."""
    reason: str
    at: float

    def covers(self, data: bytes | None) -> bool:
        """Another version is offered at once, and the same one after a day."""
        return abs(time.time() - self.at) < DAY_SECONDS and holds(self.oid, data)

    def explained(self) -> str:
        return (
            f"the remote refused it: {self.reason.rstrip('.')}. Change it, or move it to private/. If the "
            "remote will take it now, run `dsh-memsync sync`."
        )


def read_refusals(folder: Folder) -> dict[str, Refusal]:
    found = Record.REFUSALS.at(folder.state).read(
        lambda paths: {path: Refusal(*row) for path, row in paths.items()}
    )
    return found or {}


def _write(folder: Folder, refusals: Mapping[str, Refusal]) -> None:
    rows = {path: astuple(one) for path, one in refusals.items() if one.oid is None or folder.exists(path)}
    Record.REFUSALS.at(folder.state).write({"paths": rows})


def offer_again(folder: Folder) -> bool:
    """Ends the holds, and says if there were any. The files stay known, to be tried apart from the others."""
    refusals = read_refusals(folder)
    if is_any := any(one.at for one in refusals.values()):
        _write(folder, {path: replace(one, at=0) for path, one in refusals.items()})
    return is_any


def hold_unfiled(clone: Clone, drop: str, refusal: RefusedPushError) -> None:
    """The remote has the drop, and refused the commit that files it."""
    oid = clone.history.files(clone.head, drop)[drop].oid
    refused = Refusal(oid, f"it cannot be filed, because {refusal.reason}", time.time())
    _write(clone.folder, read_refusals(clone.folder) | {drop: refused})


def unfiled_drops(folder: Folder) -> dict[str, str]:
    """The drops that are held for a refusal, each with the reason."""
    refusals = {path: one for path, one in read_refusals(folder).items() if is_drop(folder, path) and one.oid}
    return {path: one.explained() for path, one in refusals.items() if one.covers(folder.read_bytes(path))}


class _LostRaceError(Exception):
    pass


def push_in_parts(
    clone: Clone, tip: str | None, push: Callable[[str], bool], refusal: RefusedPushError
) -> None:
    """After `push` refused `tip`. What is not sent becomes uncommitted edits, and no file changes.

    Raises `refusal` if the remote takes no commit at all. The branch then keeps its commits.
    """
    folder, history = clone.folder, clone.history
    net = history.diff(clone.fetched, tip)
    parts = _Parts(clone, push, refusal)
    try:
        parts.send_all(net)
    except _LostRaceError:
        return
    with write_lock(folder, clone.reporter.waiting) as lock:
        left = history.diff(clone.fetched, clone.head)  # with what was committed during the pushes
        stored = history.read(change.new.oid for change in left if change.new)
        earlier = {path: one for path, one in read_refusals(folder).items() if path not in parts.sent}
        _write(folder, earlier | parts.refused)
        vouch_for(lock, "edit", {c.path: stored[c.new.oid] if c.new else None for c in left})
        unsent = clone.set_aside(clone.fetched)
        clone.share(clone.fetched)
    if not parts.refused:
        report_repair(
            folder.state,
            f"The remote refused earlier commits ({refusal.reason}), so the present files were sent in their "
            f"place. They are kept as {unsent}.",
        )


class _Parts:
    """Each part is a commit on the remote's tip. One that is refused is halved, down to a file."""

    def __init__(self, clone: Clone, push: Callable[[str], bool], refusal: RefusedPushError) -> None:
        self._clone = clone
        self._push = push
        self._refusal = refusal
        self._known = read_refusals(clone.folder)
        self.sent: set[str] = set()
        self.refused: dict[str, Refusal] = {}
        self._takes_commits = False

    def send_all(self, net: Sequence[Change]) -> None:
        if not net or self._try(net) is None:
            return
        written = [change for change in net if change.new]
        sizes = self._clone.history.sizes(change.new.oid for change in written if change.new)
        written.sort(key=lambda change: sizes.get(change.new.oid, 0) if change.new else 0)
        likely = [c for c in written if c.path in self._known or c.path in self._refusal.reason]
        for part in ([c for c in written if c not in likely], *([change] for change in likely)):
            self._sift(part)
        # A deletion may be half of a move to a refused file, which the next commit's guard can tell.
        if not self.refused:
            self._sift([change for change in net if not change.new])

    def _sift(self, part: Sequence[Change]) -> None:
        if not part or (reason := self._try(part)) is None:
            return
        if len(part) > 1:
            self._sift(part[: len(part) // 2])
            self._sift(part[len(part) // 2 :])
            return
        (change,) = part
        # Only an empty commit can show that the fault is the file's, and not of every push.
        is_blamed = self._takes_commits or change.path in self._known or change.path in reason
        if not is_blamed and self._try(()) is not None:
            raise self._refusal
        self.refused[change.path] = Refusal(change.new.oid if change.new else None, reason, time.time())

    def _try(self, part: Sequence[Change]) -> str | None:
        """The remote's reason, if it refuses."""
        clone = self._clone
        clone.reporter.progress(f"Finding what the remote refuses: {len(self.sent)} files are sent")
        draft = Draft(clone.history.message(REBUILD), {change.path: change.new for change in part})
        try:
            if not self._push(clone.history.build(clone.fetched, [draft])):
                raise _LostRaceError
        except RefusedPushError as error:
            return error.reason
        self._takes_commits = True
        self.sent |= draft.edits.keys()
        return None
