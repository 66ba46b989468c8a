"""A remote whose history was rewritten: a secret was purged, or a server was rolled back.

The clone records the last commit that the remote and the folder shared. If the remote no longer has it,
a merge would push the old commits back. A new address changes nothing in that, if the same memory is there.
"""

import enum
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dsh_memsync.failures import PurgedTextBackError, TextGoneError
from dsh_memsync.formats.dates import local_now
from dsh_memsync.formats.encoding import salvage_text
from dsh_memsync.formats.paths import DONE, NOTES, TOPICS, is_drop_name
from dsh_memsync.formats.places import Place, placed_lines
from dsh_memsync.formats.stamps import unstamped_text
from dsh_memsync.merge import Files, identity, twins
from dsh_memsync.merge.moves import edited_moves, find_moves
from dsh_memsync.repo.clone import Clone
from dsh_memsync.repo.history import is_ours, subject_of
from dsh_memsync.repo.objects import Change, Commit, Draft
from dsh_memsync.spelling import fold
from dsh_memsync.store.layout import Scope, scope_of, single_files
from dsh_memsync.store.locks import BothLocked, SyncLocked, write_lock
from dsh_memsync.store.notices import report_repair
from dsh_memsync.store.secrets.scan import digests_in
from dsh_memsync.store.trash import keep_copies
from dsh_memsync.store.writes import vouch_for
from dsh_memsync.sync.holds import read_holds, write_holds
from dsh_memsync.sync.local_edits import read_files
from dsh_memsync.sync.purges import (
    ALLOW_PURGED,
    REPUBLISH,
    Purges,
    Seen,
    changes_in,
    forget_purged,
    gists_in,
    purged_in,
    read_purges,
    read_seen,
    returned_in,
    taken_away,
    write_seen,
)

_WORD = re.compile(r"(?=([\u3040-\u9fff]{2}))|\b([^\W\u3040-\u9fff]{3,})|([a-z\d]{3,})")
"""A word, or two Chinese characters that may be one."""
_COMMON_WORDS = {"the", "and", "for", "with"}


class Choice(enum.Enum):
    ACCEPT_REMOTE = enum.auto()
    REPUBLISH = enum.auto()


@dataclass(frozen=True)
class Rewrite:
    shared: str
    """Our newest commit that the remote once had."""
    base: str | None
    """Our newest commit that it has now."""


def catch_up(lock: SyncLocked, clone: Clone) -> None:
    """Before a fetch: moves the shared commit on, if plain git or a killed cycle exchanged more."""
    if clone.fetched not in (None, clone.shared) and (
        base := clone.history.merge_base(clone.head, clone.fetched)
    ):
        ours = _still_ours(clone)
        if ours is None or clone.history.is_ancestor(ours, base):
            _remember(lock, clone)
            clone.share(base)


def review_remote(lock: SyncLocked, clone: Clone, choice: Choice | None) -> None:
    """After a fetch: records what the remote has lost. Raises if purged text is back there unconfirmed."""
    if clone.fetched is None:
        if choice is Choice.REPUBLISH and read_purges(clone) and (ours := _still_ours(clone)):
            _confirm_republishing(lock, clone, Rewrite(ours, None))
        return
    history = clone.history
    write_seen(lock, clone, _without_old_doubts(clone, read_seen(clone), clone.fetched))
    if clone.fetched == clone.shared:
        return
    base = history.merge_base(clone.head, clone.fetched)
    if purges := read_purges(clone):
        _check_incoming(lock, clone, purges, history.commits(base, clone.fetched), choice)
    rewrite = find_rewrite(clone, base)
    if rewrite and choice is Choice.REPUBLISH:
        _confirm_republishing(lock, clone, rewrite)
    elif clone.last_shared not in (None, base):
        _remember(lock, clone, is_doubted=rewrite is not None)  # with none, the purge may have been made here


def find_rewrite(clone: Clone, base: str | None) -> Rewrite | None:
    """None unless the remote has lost a commit that it had. `base` is the merge base of the two tips."""
    if clone.fetched is None or clone.last_shared in (None, base):
        return None
    shared = _still_ours(clone)
    return Rewrite(shared, base) if shared and _is_lost(clone, shared) else None


def step_back(lock: BothLocked, clone: Clone, rewrite: Rewrite, choice: Choice | None) -> None:
    """Makes all unpushed work uncommitted edits, which a checkout of the remote's tip then keeps.

    It stops if text would vanish and nobody has accepted that.
    """
    folder, history, head = clone.folder, clone.history, clone.head
    purged = _purged_files(clone, rewrite)
    undone = history.diff(head, rewrite.shared)
    added = read_files(folder, (change.path for change in undone if change.new is None))
    present = read_files(folder, (place for path in purged for place in twins(path)))
    gone = {path: one.old for path, one in purged.items() if not present.keys() & twins(path)}
    moved = find_moves(gone, added)
    vanishing = _vanishing(purged, present | added, moved)
    if vanishing and choice is not Choice.ACCEPT_REMOTE:
        raise TextGoneError(tuple(sorted(vanishing)), is_primary=clone.config.writes_everything)
    _remember(lock, clone)
    trash = keep_copies(folder, vanishing, local_now())
    texts = {path: one.text() for path, one in purged.items()}
    # Purged text must not be pushed again in any place, so here equal lines are enough.
    holds, copied = read_holds(clone), edited_moves(texts.items(), added).values()
    allowed = sorted(set(holds.allowed) - digests_in(texts.values()))
    touched = (path for path, one in purged.items() if not one.is_apart_from(present.get(path, b"")))
    suspects = sorted({*holds.purged, *map(identity, (*touched, *moved.values(), *copied))})
    write_holds(lock, clone, replace(holds, allowed=allowed, purged=suspects))
    if head != rewrite.shared:
        stored = history.read(c.old.oid for c in undone if c.old and c.old.is_file)
        vouch_for(lock, "merge", {c.path: stored.get(c.old.oid) if c.old else None for c in undone})
        # A file that is held for a loss cannot stand for what its unpushed commits had.
        lost = {c.path: c.old.oid for c in undone if c.old and c.path in holds.losses.held}
        keep_copies(folder, {path: stored[oid] for path, oid in lost.items()}, local_now())
        clone.set_aside(rewrite.shared)
    kept = f"What vanished is in {trash}." if vanishing else "No text vanished."
    report_repair(folder.state, f"The remote's history was rewritten, and this device followed it. {kept}")


@dataclass(frozen=True)
class _Purged:
    """A file as the remote had it, and as it has it now, wherever that is."""

    old: bytes
    left: bytes

    def text(self) -> bytes:
        old, left = (Counter(map(bytes.strip, data.splitlines())) for data in (self.old, self.left))
        return b"\n".join(old - left)

    def is_in(self, data: bytes) -> bool:
        """Whether `data` has a line that went: in its place, or more often than it is left in any."""
        versions = [_placed(one) for one in (self.old, self.left, data)]
        anywhere: list[Counter[tuple[Place, str]]] = [
            Counter(((), line) for _, line in lines.elements()) for lines in versions
        ]
        return any((old - left).keys() & (found - left).keys() for old, left, found in (versions, anywhere))

    def is_apart_from(self, edited: bytes) -> bool:
        """Whether an edit that was made here can be seen to have nothing to do with the lines that went.

        It leaves those alone and shares no word with them. A line next to one may continue it, and passes
        only if the remote's file has new lines too, as it has when this device merely missed some edits.
        """
        old, left, ours = map(_lines, (self.old, self.left, edited))
        gone, new = set(old).difference(left), set(ours).difference(old)
        if not left or not gone.issubset(ours) or _words(gone) & _words(new):
            return False
        pairs = map(set, itertools.pairwise(ours))
        return bool(set(left).difference(old)) or not any(pair & gone and pair & new for pair in pairs)


def _lines(data: bytes) -> list[str]:
    lines = map(str.strip, fold(unstamped_text(salvage_text(data))).splitlines())
    return [line for line in lines if line]


def _words(lines: Iterable[str]) -> set[str]:
    return {"".join(found) for line in lines for found in _WORD.findall(line)} - _COMMON_WORDS


def _placed(data: bytes) -> Counter[tuple[Place, str]]:
    lines = placed_lines(salvage_text(data))
    return Counter({key: count for key, count in lines.items() if key[1] != "---"})


def _last_shared(clone: Clone) -> str | None:
    return next(iter(clone.history.sizes(filter(None, [clone.last_shared]))), None)


def _still_ours(clone: Clone) -> str | None:
    """The person may have rewritten the branch here too."""
    return clone.history.merge_base(clone.head, _last_shared(clone))


def _is_lost(clone: Clone, commit: str) -> bool:
    """Whether the remote holds this memory, and not this commit of it."""
    history = clone.history
    if base := history.merge_base(commit, clone.fetched):
        return base != commit
    # An emptied remote that a child reached first holds its drops and nothing else.
    if clone.fetched is None or ((files := history.files(clone.fetched)) and all(map(is_drop_name, files))):
        return False
    return (
        bool(clone.shared)
        or read_seen(clone).after == clone.fetched
        or _is_same_memory(clone, commit, clone.fetched)
    )


def _is_same_memory(clone: Clone, ours: str, theirs: str) -> bool:
    """For histories with no commit in common: whether both have had one note, or half of its lines.

    Two memories may well have the same soul and the same skills.
    """
    sides = []
    for tip in (ours, theirs):
        changes: dict[str, list[Change]] = {}
        for change in changes_in(clone.history.commits(None, tip)):
            if change.path.startswith((NOTES, TOPICS, DONE)) or change.path in single_files(clone.config)[1:]:
                changes.setdefault(identity(change.path), []).append(change)
        sides.append(changes)
    for name in sides[0].keys() & sides[1].keys():
        one, other = (gists_in(clone, side[name]) for side in sides)
        if 2 * len(one & other) >= min(len(one), len(other)) > 0:
            return True
    return False


def _remember(lock: SyncLocked, clone: Clone, *, is_doubted: bool = False) -> None:
    """Records what the remote has lost since the last shared commit, if anything."""
    history, before, after = clone.history, _last_shared(clone), clone.fetched
    seen = read_seen(clone)
    if not (before and after and _is_lost(clone, before)):
        return
    if (seen.before, seen.after) != (before, after):
        seen = seen if seen.before == before else seen.settled()
        old = history.commits(history.merge_base(before, after), before)
        seen = Seen(seen.purged, taken_away(clone, old, after, like=seen.purged), before, after)
    write_seen(lock, clone, seen if is_doubted else seen.settled())


def _without_old_doubts(clone: Clone, seen: Seen, tip: str) -> Seen:
    """A rewrite was no purge if the remote got it all back while this device waited."""
    if not seen.before:
        return seen
    history, shared = clone.history, _last_shared(clone)
    if not (shared and history.sizes([seen.before]) and history.is_ancestor(seen.before, shared)):
        return seen.settled()
    return Seen(seen.purged) if history.is_ancestor(seen.before, tip) else seen


def _check_incoming(
    lock: SyncLocked, clone: Clone, purges: Purges, commits: Sequence[Commit], choice: Choice | None
) -> None:
    back, retyped = returned_in(clone, purges, changes_in(commits))
    if not back:
        forget_purged(lock, clone, retyped)
        return
    confirmed = purged_in(clone, purges, changes_in(commits if choice else _confirmed(commits, purges)))
    digests = set[str]().union(*confirmed.values())
    if unasked := sorted(path for path, own in back.items() if own - digests):
        raise PurgedTextBackError(tuple(unasked))
    forget_purged(lock, clone, digests | retyped)


def _confirmed(commits: Sequence[Commit], purges: Purges) -> Iterator[Commit]:
    """Those that a person has meant to bring purged text back. One that was purged itself is out of date."""
    republished: set[str] = set()
    for commit in reversed(commits):
        words = re.findall(r"[\w-]+", subject_of(commit), re.ASCII)
        counts = is_ours(commit) and not purges.has_commit(commit)
        if commit.oid in republished or (counts and REPUBLISH in words and not commit.changes):
            republished.update(commit.parents)
            yield commit
        elif counts and ALLOW_PURGED in words:
            yield commit


def _confirm_republishing(lock: SyncLocked, clone: Clone, rewrite: Rewrite) -> None:
    history, purged = clone.history, read_seen(clone).purged
    back = purged_in(clone, purged, changes_in(history.commits(rewrite.base, rewrite.shared)))
    write_seen(lock, clone, Seen(purged.without(set[str]().union(*back.values()))))
    with write_lock(clone.folder, clone.reporter.waiting):
        clone.move_branch(history.build(clone.head, [Draft(history.message(REPUBLISH), {})]))


def _purged_files(clone: Clone, rewrite: Rewrite) -> dict[str, _Purged]:
    """Those that lost a line. An equal line in another place or file does not make up for it."""
    history = clone.history
    assert clone.fetched
    changes = history.diff(rewrite.shared, clone.fetched)
    new = {change.path: change.new.oid for change in changes if change.new and change.new.is_file}
    arrived = {change.path for change in changes if change.path in new and not change.old}
    # A version that the new history holds, under its name or a new one, was changed by a later commit.
    commits = history.commits(rewrite.base, clone.fetched)
    held = {(c.path, c.new.oid) for commit in commits for c in commit.changes if c.new}
    held |= {(path, entry.oid) for path, entry in history.files(rewrite.base).items()}
    renamed = {oid for path, oid in held if path in arrived}
    old = {
        change.path: change.old.oid
        for change in changes
        if change.old and change.old.is_file and (change.path, change.old.oid) not in held
        if change.new or change.old.oid not in renamed
        if scope_of(change.path, clone.config) in (Scope.MEMORY, Scope.OTHER)
    }
    deleted = old.keys() - new.keys()
    wanted = (old.keys() & new.keys()) | (arrived if deleted else set())
    stored = history.read([*old.values(), *(new[path] for path in wanted)])
    left = {path: stored[new[path]] for path in wanted}
    moves = find_moves({p: stored[old[p]] for p in deleted}, {p: left[p] for p in wanted & arrived})
    files = {path: _Purged(stored[oid], left.get(moves.get(path, path), b"")) for path, oid in old.items()}
    return {path: one for path, one in files.items() if one.is_in(one.old)}


def _vanishing(purged: Mapping[str, _Purged], files: Files, moved: Mapping[str, str]) -> dict[str, bytes]:
    """Those of the folder's `files` that still have purged text. `moved` are this device's unpushed moves."""
    return {
        place: files[place]
        for path, one in purged.items()
        for place in ((moved[path],) if path in moved else twins(path))
        if place in files and one.is_in(files[place])
    }
