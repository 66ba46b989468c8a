"""A remote whose history was rewritten: a secret was purged, or a server was rolled back.

The clone records the last commit that the remote and the folder shared. If the remote no longer has it,
a merge would push the old commits back.
"""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dsh_memsync.errors import RewrittenError, name_some
from dsh_memsync.store.dates import local_now
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.inbox import is_drop_name
from dsh_memsync.store.scope import Scope, scope_of
from dsh_memsync.store.secrets import digests_in
from dsh_memsync.store.trash import keep_copies
from dsh_memsync.store.writes import vouch_for
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.folding import read_files
from dsh_memsync.sync.holds import read_holds, write_holds
from dsh_memsync.sync.merge import identity, twins
from dsh_memsync.sync.moves import edited_moves, lines_of
from dsh_memsync.sync.repairs import report_repair


class Choice(enum.Enum):
    ACCEPT_REMOTE = enum.auto()
    REPUBLISH = enum.auto()


@dataclass(frozen=True)
class Rewrite:
    shared: str
    """Our newest commit that the remote once had."""
    base: str | None
    """Our newest commit that it has now."""


def catch_up(clone: Clone) -> None:
    """Before a fetch. Plain git, or a cycle that was killed, may have exchanged more than is recorded."""
    if clone.fetched not in (None, clone.shared) and (
        base := clone.history.merge_base(clone.head, clone.fetched)
    ):
        ours = _still_ours(clone)
        if ours is None or clone.history.is_ancestor(ours, base):
            clone.share(base)


def _still_ours(clone: Clone) -> str | None:
    """The person may have rewritten the branch here too."""
    exists = clone.shared and clone.history.sizes([clone.shared])
    return clone.history.merge_base(clone.head, clone.shared) if exists else None


def find_rewrite(clone: Clone, base: str | None) -> Rewrite | None:
    """`base` is the merge base of the branch and the remote's tip."""
    if clone.fetched is None or clone.shared in (None, base):
        return None
    shared = _still_ours(clone)
    if shared is None or clone.history.is_ancestor(shared, clone.fetched):
        return None
    # An emptied remote that a child reached first holds its drops and nothing else.
    if base is None and (files := clone.history.files(clone.fetched)) and all(map(is_drop_name, files)):
        return None
    return Rewrite(shared, base)


def step_back(clone: Clone, rewrite: Rewrite, choice: Choice | None) -> None:
    """Makes all unpushed work uncommitted edits, which a checkout of the remote's tip then keeps.

    Call it under the write lock. It stops if text would vanish and nobody has accepted that.
    """
    folder, history, head = clone.folder, clone.history, clone.head
    purged = _purged_lines(clone, rewrite)
    undone = history.diff(head, rewrite.shared)
    added = read_files(folder, (change.path for change in undone if change.new is None))
    vanishing = _vanishing(folder, purged)
    if vanishing and choice is not Choice.ACCEPT_REMOTE:
        raise _stopped(clone, sorted(vanishing))
    trash = keep_copies(folder, vanishing, local_now())
    texts = {path: b"\n".join(lines) for path, lines in purged.items()}
    holds, renamed = read_holds(clone), edited_moves(texts.items(), added).values()
    allowed = sorted(set(holds.allowed) - digests_in(texts.values()))
    suspects = sorted({*holds.purged, *map(identity, (*purged, *renamed))})
    write_holds(clone, replace(holds, allowed=allowed, purged=suspects))
    if head != rewrite.shared:
        vouch_for(folder, "merge", [change.path for change in undone])
        clone.set_aside(rewrite.shared)
    kept = f"What vanished is in {trash}." if vanishing else "No text vanished."
    report_repair(folder.state, f"The remote's history was rewritten, and this device followed it. {kept}")


def _purged_lines(clone: Clone, rewrite: Rewrite) -> dict[str, set[bytes]]:
    """By file. A version that the new history holds was changed by a later commit, and not purged."""
    history = clone.history
    assert clone.fetched
    changes = history.diff(rewrite.shared, clone.fetched)
    kept = {
        c.new.oid for commit in history.commits(rewrite.base, clone.fetched) for c in commit.changes if c.new
    }
    kept |= {entry.oid for entry in history.files(rewrite.base).values()}
    old = {
        change.path: change.old.oid
        for change in changes
        if change.old and change.old.is_file and change.old.oid not in kept
        if scope_of(change.path, clone.config) in (Scope.MEMORY, Scope.OTHER)
    }
    new = [change.new.oid for change in changes if change.new and change.new.is_file] if old else []
    remaining = {line for data in history.stream(new) for line in lines_of(data)}
    contents = zip(old, history.stream(list(old.values())), strict=True)
    return {path: lines for path, data in contents if (lines := lines_of(data) - remaining)}


def _vanishing(folder: Folder, purged: Mapping[str, set[bytes]]) -> dict[str, bytes]:
    return {
        place: data
        for path, lines in purged.items()
        for place, data in read_files(folder, twins(path)).items()
        if lines & lines_of(data)
    }


def _stopped(clone: Clone, paths: Sequence[str]) -> RewrittenError:
    republish = "`dsh-memsync resolve --republish`" + (
        "" if clone.config.writes_everything else " on a primary"
    )
    return RewrittenError(
        f"The remote's history was rewritten, and it no longer has text of {name_some(list(paths))}. If that "
        "was purged on purpose, run `dsh-memsync resolve --accept-remote`, which moves it to .trash/. If the "
        f"server lost it, run {republish}. Edits are still committed."
    )
