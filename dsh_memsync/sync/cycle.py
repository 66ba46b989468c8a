"""One cycle: commit, fetch, rebase or merge, check out, file the inbox, push, heal the index."""

import contextlib
import logging
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from dsh_memsync.config import Config
from dsh_memsync.errors import GitError, MemsyncError, PausedError, RoleError, UsageError, explain, name_some
from dsh_memsync.store.adoption import adopt
from dsh_memsync.store.dates import format_date, local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.locks import sync_lock, write_lock
from dsh_memsync.store.survey import drops_in, heal_index
from dsh_memsync.store.swap import GRACE_SECONDS, Swapper
from dsh_memsync.store.writes import pending_writes
from dsh_memsync.sync.checkout import Checkout
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.commit import Patience, commit_changes, still_being_typed
from dsh_memsync.sync.decisions import Decisions, record_decisions
from dsh_memsync.sync.folding import fold_late_writes
from dsh_memsync.sync.health import read_health, record_failure, record_success
from dsh_memsync.sync.integrate import integrate
from dsh_memsync.sync.leftovers import clear_own_locks
from dsh_memsync.sync.outgoing import vet
from dsh_memsync.sync.pulse import Pulse
from dsh_memsync.sync.remote import Remote
from dsh_memsync.sync.setup import prepare
from dsh_memsync.sync.unversioned import file_in_place
from dsh_memsync.sync.upkeep import Upkeep, with_upkeep

log = logging.getLogger(__name__)

MAX_MESSAGE = 2000
_PUSH_ATTEMPTS = 8


@dataclass(frozen=True)
class Request:
    pull: bool = True
    """Without it, the remote's commits are fetched only if a push needs them."""
    push: bool = True
    message: str | None = None
    merge: bool = False
    """Merge a conflict even under `onConflict: abort`."""
    patience: Patience | None = None
    """Given by the daemon alone."""


@dataclass
class Outcome:
    committed: list[str] = field(default_factory=list)
    pulled: list[str] = field(default_factory=list)
    filed: list[str] = field(default_factory=list)
    pushed: bool = False
    healed_index: bool = False
    reached_remote: bool = False
    has_work_for_remote: bool = False
    waiting: Mapping[str, float] = field(default_factory=dict)
    """Drops that are still being typed, and the seconds until each is due."""
    held: Mapping[str, str] = field(default_factory=dict)
    remote: Remote | None = None
    error: MemsyncError | None = None
    failed_at_remote: bool = False

    @property
    def did_something(self) -> bool:
        return bool(self.committed or self.pulled or self.filed or self.pushed)


def sync_once(config: Config, request: Request, pulse: Pulse) -> Outcome:
    """One cycle, for a process that is about to exit. Raises what went wrong."""
    if config.read_only and request.push and not request.pull:
        raise RoleError(
            "This device is readOnly, so it never pushes. Run `dsh-memsync config set readOnly false`."
        )
    if len(request.message or "") > MAX_MESSAGE:
        raise UsageError(f"A commit message has at most {MAX_MESSAGE} characters.")
    folder = Folder(config)
    swapper = Swapper(folder)
    outcome = run_cycle(folder, swapper, request, pulse)
    if swapper.holds_open_files:
        time.sleep(GRACE_SECONDS)
        with write_lock(folder.state):
            fold_late_writes(folder, swapper)
    if outcome.error:
        raise outcome.error
    return outcome


def run_cycle(folder: Folder, swapper: Swapper, request: Request, pulse: Pulse) -> Outcome:
    """A failure is returned in the outcome, beside what was done before it, and recorded for `status`."""
    outcome = Outcome()
    try:
        folder.state.mkdir(parents=True, exist_ok=True)
        with sync_lock(folder.state, pulse.waiting):
            _run_locked(folder, swapper, request, pulse, outcome)
    except Exception as error:
        outcome.error = explain(error)
    return outcome


def _run_locked(folder: Folder, swapper: Swapper, request: Request, pulse: Pulse, outcome: Outcome) -> None:
    try:
        if folder.config.uses_git:
            clear_own_locks(folder.state)
            _GitCycle(prepare(folder, pulse), swapper, request, outcome).run()
        else:
            _run_without_git(folder, swapper, request, outcome)
        _heal(folder, outcome)
    except Exception as error:
        record_failure(folder, explain(error), needs_remote=outcome.failed_at_remote)
        if not isinstance(error, PausedError):
            with contextlib.suppress(MemsyncError, OSError):
                _heal(folder, outcome)
        raise
    # An idle daemon writes nothing, so it moves the time only when there is news.
    health = read_health(folder)
    is_news = request.patience is None or outcome.did_something or health.error or not health.last_sync
    record_success(
        folder,
        settles_remote=outcome.reached_remote or outcome.remote is None,
        synced_at=format_date(local_now()) if outcome.reached_remote and is_news else None,
    )


def _heal(folder: Folder, outcome: Outcome) -> None:
    with write_lock(folder.state):
        survey = heal_index(folder)
    outcome.healed_index = survey.rebuilt
    record_decisions(folder, Decisions(survey.blocks, outcome.held))


def _run_without_git(folder: Folder, swapper: Swapper, request: Request, outcome: Outcome) -> None:
    with write_lock(folder.state):
        fold_late_writes(folder, swapper)
        adopt(folder)
        writes = pending_writes(folder)
        if folder.config.files_drops:
            typed = drops_in(folder).keys() - {path for write in writes.values() for path in write.paths}
            outcome.waiting = still_being_typed(typed, request.patience)
            outcome.filed += file_in_place(folder, swapper, outcome.waiting)
        for record in writes:
            record.unlink()


class _GitCycle:
    def __init__(self, clone: Clone, swapper: Swapper, request: Request, outcome: Outcome) -> None:
        self._clone = clone
        self._swapper = swapper
        self._request = request
        self._outcome = outcome
        self._checkout = Checkout(clone, swapper)
        self._may_push = request.push and not clone.config.read_only
        self._may_merge = request.merge or clone.config.merges_conflicts

    def run(self) -> None:
        clone, outcome = self._clone, self._outcome
        remote = outcome.remote = Remote(clone, clone.origin) if clone.origin else None
        with self._writing():
            self._checkout.finish_interrupted()
            self._checkout.to(clone.head)
            adopt(clone.folder)
            self._commit()
        if remote is None:
            self._accept(with_upkeep(clone, outcome.waiting))
            return
        if self._request.pull or (self._may_push and self._has_work_for_remote()):
            outcome.failed_at_remote = True
            self._exchange(remote)
            outcome.failed_at_remote, outcome.reached_remote = False, True
        outcome.has_work_for_remote = not self._may_push and self._has_work_for_remote()

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        return write_lock(self._clone.folder.state, self._clone.pulse.waiting)

    def _commit(self) -> None:
        with self._writing():
            fold_late_writes(self._clone.folder, self._swapper)
            done = commit_changes(self._clone, self._request.message, self._request.patience)
        self._outcome.committed += done.paths
        self._outcome.waiting, self._outcome.held = done.waiting, done.held

    def _has_work_for_remote(self) -> bool:
        clone, config = self._clone, self._clone.config
        drops = drops_in(clone.folder).keys() - self._outcome.waiting.keys() if config.files_drops else ()
        return not config.read_only and (clone.head != clone.fetched or bool(drops))

    def _exchange(self, remote: Remote) -> None:
        for attempt in range(_PUSH_ATTEMPTS):
            remote.fetch()
            self._take_in()
            if not self._may_push:
                return
            outgoing = with_upkeep(self._clone, self._outcome.waiting)
            if outgoing.tip is None or outgoing.tip == self._clone.fetched:
                return
            if remote.push(outgoing.tip):
                log.info("Pushed.")
                self._outcome.pushed = True
                self._accept(outgoing)
                return
            self._clone.pulse.waiting()
            time.sleep(random.uniform(0, 0.02 * 2**attempt))
        raise GitError(
            f"The remote {remote.url} turned down {_PUSH_ATTEMPTS} pushes in a row: {remote.last_refusal}. "
            "Nothing is lost. Run `dsh-memsync sync` again."
        )

    def _take_in(self) -> None:
        clone = self._clone
        if clone.head == clone.fetched:
            return
        if not self._may_merge:
            self._commit()  # or an edit made during the fetch would be merged unasked
        base = clone.history.merge_base(clone.head, clone.fetched)
        target = integrate(clone, base, vet(clone, base), may_merge=self._may_merge)
        if target != clone.head:
            with self._writing():
                clone.require_at_rest()
                pulled = self._checkout.to(target)
                self._commit()
            self._outcome.pulled += pulled
            if pulled:
                log.info("Pulled %s.", name_some(pulled))

    def _accept(self, upkeep: Upkeep) -> None:
        if upkeep.tip != self._clone.head:
            with self._writing():
                self._checkout.to(upkeep.tip)
        self._outcome.filed += upkeep.filed
        if upkeep.filed:
            log.info("Filed %s.", name_some(upkeep.filed))
