"""Holds back the changes that must not be committed unasked, and lets all others through. Writes nothing."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from dsh_memsync.errors import shell_word
from dsh_memsync.store.secrets import Secret, as_text, digests_in, find_secrets, line_of
from dsh_memsync.store.writes import ABSENT, Write
from dsh_memsync.sync.clone import Clone
from dsh_memsync.sync.deletions import Deletions, Lost, judge
from dsh_memsync.sync.holds import Holds, read_holds
from dsh_memsync.sync.merge import identity
from dsh_memsync.sync.moves import edited_moves, find_moves
from dsh_memsync.sync.objects import Change, Entry
from dsh_memsync.sync.scan import Scan, scan

_VANISHED = (
    "many files vanished at once, so the deletion is not synced. Run `dsh-memsync resolve --restore` to "
    "bring them back, or `dsh-memsync resolve --delete` to delete them on every device."
)


def guarded_scan(clone: Clone, writes: Iterable[Write]) -> tuple[Scan, Holds]:
    """The scan with what is held taken out of its edits, and what to remember if those are committed."""
    found, holds = scan(clone), read_holds(clone)
    written = {path: new.data for path, new in found.edits.items() if new}
    purged = [path for path in (*written, *found.held) if identity(path) in holds.purged]
    suspects = {path: _why_purged(path) for path in purged if path in written}
    for path, secret in _new_secrets(clone, written.items(), found.committed.values(), holds).items():
        suspects[path] = _why_secret(path, secret, written[path])
    found.held, found.suspects = found.held | suspects, set(suspects)

    deleted = {path: old for path, old in found.committed.items() if old and found.edits.get(path, 1) is None}
    arrived = {p: data for p, data in (written | found.too_big).items() if not found.committed[p]}
    moves = find_moves(
        dict(zip(deleted, clone.history.stream([e.oid for e in deleted.values()]), strict=True)), arrived
    )
    on_purpose = {
        *moves,
        *(path for write in writes for path, step in write.steps.items() if step[1] == ABSENT),
    }
    missing = deleted | _started_afresh(clone, holds.deletions, written, found.committed)
    deletions = _judged(clone, holds.deletions, {p: old for p, old in missing.items() if p not in on_purpose})
    found.held |= dict.fromkeys(deletions.held, _VANISHED)
    moves |= _moves_into_held(clone, deleted, arrived, found.held, moves)
    found.held |= {
        old: f"it was moved to {new}, which is held." for old, new in moves.items() if new in found.held
    }

    found.edits = {path: new for path, new in found.edits.items() if path not in found.held}
    return found, replace(holds, purged=sorted(map(identity, purged)), deletions=deletions)


def unfit_for_commit(clone: Clone, changes: Sequence[Change]) -> set[str]:
    """The same checks of size and secrets, for changes that another program has committed."""
    files = [(change.path, change.new.oid) for change in changes if change.new and change.new.is_file]
    sizes = clone.history.sizes(oid for _, oid in files)
    big = {path for path, oid in files if sizes.get(oid, 0) > clone.config.max_file_bytes}
    small = [(path, oid) for path, oid in files if path not in big]
    contents = zip((path for path, _ in small), clone.history.stream([oid for _, oid in small]), strict=True)
    # What one of these commits replaced may have come from another of them.
    made = {oid for _, oid in files}
    earlier = (change.old for change in changes if change.old and change.old.oid not in made)
    return big | _new_secrets(clone, contents, earlier, read_holds(clone)).keys()


def _new_secrets(
    clone: Clone, files: Iterable[tuple[str, bytes]], earlier: Iterable[Entry | None], holds: Holds
) -> dict[str, Secret]:
    """The first of each file. One that an `earlier` version holds is not new, wherever it has moved."""
    suspects = []
    for path, data in files if clone.config.secret_scan else ():
        clone.pulse.alive()
        suspects += [(path, secret) for secret in find_secrets(as_text(data))]
    if not suspects:
        return {}
    known = {*holds.allowed, *digests_in(clone.history.stream([e.oid for e in earlier if e and e.is_file]))}
    return {path: secret for path, secret in reversed(suspects) if secret.digest not in known}


def _started_afresh(
    clone: Clone, before: Deletions, written: Mapping[str, bytes], committed: Mapping[str, Entry | None]
) -> dict[str, Entry]:
    """A line appended to a file that vanished must not replace all its text on the other devices."""
    again = {path: old for path in written if path in before.held and (old := committed[path])}
    contents = zip(again, clone.history.stream([old.oid for old in again.values()]), strict=True)
    return {
        path: again[path]
        for path, data in contents
        if not edited_moves([(path, data)], {path: written[path]})
    }


def _judged(clone: Clone, before: Deletions, missing: Mapping[str, Entry]) -> Deletions:
    now = time.time()
    if missing:
        before = replace(
            before, recent={p: at for p, at in before.recent.items() if not clone.folder.exists(p)}
        )
    lost = {path: Lost(entry.mode, entry.oid, now) for path, entry in missing.items()}
    return judge(before, lost, lambda: clone.history.files(clone.head), now)


def _moves_into_held(
    clone: Clone,
    deleted: Mapping[str, Entry],
    arrived: Mapping[str, bytes],
    held: Collection[str],
    known: Collection[str],
) -> dict[str, str]:
    targets = {path: data for path, data in arrived.items() if path in held}
    unexplained = [path for path in deleted if path not in held and path not in known] if targets else []
    contents = clone.history.stream([deleted[path].oid for path in unexplained])
    return edited_moves(zip(unexplained, contents, strict=True), targets) if unexplained else {}


def _why_secret(path: str, secret: Secret, data: bytes) -> str:
    return (
        f"line {line_of(secret, as_text(data))} looks like {secret.kind}. Take it out, or run "
        f"`dsh-memsync resolve --allow {shell_word(path)}` to sync it anyway."
    )


def _why_purged(path: str) -> str:
    return (
        "it was edited here while text was purged from it on the remote. Check it, then delete it or run "
        f"`dsh-memsync resolve --allow {shell_word(path)}`."
    )
