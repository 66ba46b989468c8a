"""The last check on unpushed commits, whoever made them and under whichever role."""

import logging
from collections.abc import Collection, Mapping, Sequence

from dsh_memsync.config import Config
from dsh_memsync.errors import name_some
from dsh_memsync.store import inbox
from dsh_memsync.store.locks import write_lock
from dsh_memsync.store.scope import Scope, scope_of
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.objects import Change, Commit, Draft

log = logging.getLogger(__name__)


def may_publish(
    change: Change, config: Config, inbox_files: Mapping[str, bytes], taken: Collection[str]
) -> bool:
    """`inbox_files` holds the dated files by id; `taken` names the drops that are not new."""
    path, new, scope = change.path, change.new, scope_of(change.path, config)
    data = inbox_files.get(new.oid, b"") if new else b""
    if new and (not new.is_file or scope in (Scope.NEVER, Scope.EXCLUDED) or inbox.is_transcript(path, data)):
        return False
    return config.writes_everything or (
        not config.read_only and inbox.is_drop_name(path) and path not in taken
    )


def vet(clone: Clone, base: str | None) -> list[Commit]:
    """Returns the commits after `base`, all of which may be pushed.

    If any may not, they are replaced by one commit of the changes that may. No file changes, and the old
    commits stay under `refs/memsync/unsent/`.
    """
    history, head = clone.history, clone.head
    if head is None or head == base:
        return []
    commits = history.commits(base, head)
    changes = [change for commit in commits for change in commit.changes]
    if not clone.config.writes_everything:
        changes += history.diff(base, head)  # a merge can undo the remote's work and list no change
    if not (refused := _refused(clone, base, changes)):
        return commits
    net = history.diff(base, head)
    left_out = _refused(clone, base, net)
    edits = {change.path: change.new for change in net if change.path not in left_out}
    tip = history.build(base, [Draft(history.message("edit"), edits)]) if edits else base
    unsent = f"refs/memsync/unsent/{head}"
    with write_lock(clone.folder.state, clone.pulse.waiting):
        clone.set_ref(unsent, head)
        clone.index_from_history(history.diff(head, tip))
        clone.move_branch(tip)
    log.warning(
        "This device may not push %s. The commits are kept as %s.", name_some(sorted(refused)), unsent
    )
    return history.commits(base, tip) if tip and edits else []


def _refused(clone: Clone, base: str | None, changes: Sequence[Change]) -> set[str]:
    history = clone.history
    dated = history.read(c.new.oid for c in changes if c.new and c.new.is_file and inbox.is_dated(c.path))
    taken: set[str] = set()
    if not clone.config.writes_everything:
        taken = {path for tip in {base, clone.fetched} for path in history.files(tip, "inbox/", deep=False)}
    return {change.path for change in changes if not may_publish(change, clone.config, dated, taken)}
