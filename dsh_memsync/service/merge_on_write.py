"""A write that is merged against what its caller has seen, so that it removes no line that came since."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from dsh_memsync.formats import conflicts, header
from dsh_memsync.formats.lines import bom_of, file_lines, newline_of
from dsh_memsync.formats.markdown import heading_level
from dsh_memsync.formats.notes import title_of
from dsh_memsync.formats.sections import heading_levels
from dsh_memsync.formats.stamps import without_stamps
from dsh_memsync.merge.align import matches
from dsh_memsync.merge.moves import find_moves, lines_of
from dsh_memsync.search.entries import id_of
from dsh_memsync.search.lookup import names_of
from dsh_memsync.service.access import Access
from dsh_memsync.service.seen import Excerpt, Sight, after_excerpt, has_gone, lines_in
from dsh_memsync.spelling import count, fold
from dsh_memsync.sync.editing import Edit, editing

# Asking git where a file went takes several processes.
_MOST_ORIGINS = 3
Base = Callable[[str, str], str]
"""From the text as it was seen and as it is now, to the one that a change starts from."""


def as_seen(seen: str, _present: str) -> str:
    return seen


def with_present_body(seen: str, present: str) -> str:
    """For a change that replaces no line of the body, and so may work on the body as it is."""
    old, new = header.parse(seen), header.parse(present)
    is_alike = new.has_header and (old.syntax is new.syntax or not old.fields)
    return replace(new, fields=old.fields).render() if is_alike else present


@dataclass(frozen=True)
class Merged:
    """What a merged write left in the file, and how that differs from what the caller sent."""

    path: str
    """The file may have been archived or moved meanwhile."""
    text: str
    is_changed: bool
    kept: int = 0
    """How many lines the caller has not seen, and would have removed."""
    left_out: int = 0
    """How many lines it sent that were changed or removed meanwhile."""
    keys: tuple[str, ...] = ()
    """The header values that are not as it thinks."""
    has_conflict: bool = False

    def notice(self, name: str) -> str:
        """The sentences that end a result, or "" when the text is what the caller sent."""
        parts = [
            self.kept and f"Kept {count(self.kept, 'line')} that you have not seen.",
            self.left_out
            and f"Left out {count(self.left_out, 'line')} changed or removed since you read it.",
            self.keys and f"Kept changes to the header that you have not seen: {', '.join(self.keys)}.",
            self.has_conflict and "Where both changed the same text, a conflict block holds both versions.",
        ]
        said = " ".join(part for part in parts if part)
        return said and f"\nYour change was merged. {said} Read {name} again before you change it further."

    def as_json(self) -> dict[str, object]:
        merged = bool(self.notice(self.path))
        return {"path": self.path, "merged": merged, "kept": self.kept, "conflict": self.has_conflict}


class MergingEdit:
    """An Edit that knows what its caller has seen. `merging` makes one."""

    def __init__(self, access: Access, edit: Edit) -> None:
        self.edit = edit
        self._folder = access.folder
        self._seen = access.seen
        self.written: list[tuple[str, str, Sight | None]] = []

    def _sight(self, path: str) -> Sight | None:
        """What the caller has seen of the file that is at `path` now, under any name."""
        sight, data = self._seen.of(self._folder, path), self.edit.read_bytes(path)
        if (sight and sight.is_read) or not data:
            return sight
        gone = [s for s in self._seen.of_all(self._folder) if s.text and has_gone(self._folder, s.path)]
        lines = lines_of(data)
        shared = Counter({one: len(lines & lines_of(one.text.encode())) for one in gone})
        origins = [
            one
            for one, _ in (+shared).most_common(_MOST_ORIGINS)
            if find_moves({one.path: one.text.encode()}, {path: data}) or self.edit.locate(one.path) == path
        ]
        # The id of a note that has gone can reach another, none of whose lines the caller has seen.
        names = _names(path, self.edit.read_if_text(path) or "") if gone else set()
        namesakes = [
            replace(one, text="") for one in gone if one.is_read and names & _names(one.path, one.text)
        ]
        return max(filter(None, (sight, *origins, *namesakes)), key=lambda one: one.is_read, default=None)

    def has_read(self, path: str) -> bool:
        """Whether the caller was shown the file, and not only a snippet of it."""
        sight = self._sight(path)
        return bool(sight and sight.is_read and sight.text)

    def revise(self, path: str, change: Callable[[str], str], base: Base = as_seen) -> Merged:
        """Applies `change` to the `base`, and merges that into the file.

        A caller that was never shown the file counts as having seen it as it is.
        """
        present, sight = self.edit.read(path) or "", self._sight(path)
        seen = present if sight is None else sight.text or replace(header.parse(present), body="").render()
        start = base(seen, present) if present else ""
        changed = _with_needed_headings(start, change(start), present)
        revised = self.edit.revise(path, start if present else None, lambda _: changed)
        sent = revised.sent
        known = _after_own_change(seen, change, path, present) if present and seen != start else sent
        self.written.append((revised.path, known, sight))
        return _outcome(revised.path, present, sent, revised.text)

    def create(self, path: str, text: str) -> None:
        self.edit.write(path, text)
        self.written.append((path, text, None))

    def unseen(self, path: str) -> int:
        """How many of the file's lines came after the caller saw it."""
        sight = self._sight(path)
        return count_unseen(sight.text, self.edit.read_if_text(path) or "") if sight else 0

    def delete(self, path: str, now: datetime) -> str:
        """Moves it to the trash, and returns its path there. A later file of that name counts as unseen."""
        self.written.append((path, "", self._seen.of(self._folder, path)))
        return self.edit.delete(path, now)


@contextlib.contextmanager
def merging(access: Access, tool: str) -> Iterator[MergingEdit]:
    """Opens an edit under the name `tool`. Afterwards the caller counts as having seen only what it sent."""
    with access.seen.lock:
        with editing(access.folder, tool) as edit:
            yield (work := MergingEdit(access, edit))
        for path, text, before in work.written:
            access.seen.wrote(access.folder, path, text, before)


def count_unseen(seen: str, present: str) -> int:
    """How many lines of the body of `present` are not in `seen`."""
    return (_body_lines(present) - _body_lines(seen)).total()


def _body_lines(text: str) -> Counter[str]:
    return Counter(line for line in lines_in(header.parse(text).body) if not conflicts.marker_of(line))


def _outcome(path: str, present: str, sent: str, merged: str) -> Merged:
    if merged == sent:
        return Merged(path, merged, merged != present)
    ours, result = (without_stamps(header.parse(text)) for text in (sent, merged))
    keys = dict.fromkeys(field.key for field in (*result.keyed, *ours.keyed))
    return Merged(
        path,
        merged,
        merged != present,
        ((_body_lines(merged) - _body_lines(sent)) & _body_lines(present)).total(),
        count_unseen(merged, sent),
        tuple(key for key in keys if ours.items(key) != result.items(key)),
        len(conflicts.blocks_in(merged)) > max(len(conflicts.blocks_in(text)) for text in (present, sent)),
    )


def _with_needed_headings(base: str, sent: str, present: str) -> str:
    """Puts back the heading of a section that `sent` drops and that has gained lines.

    Otherwise they would stay, but under the heading above.
    """
    if present == base:
        return sent
    old, ours, theirs = (file_lines(text) for text in (base, sent, present))
    old_keys, our_keys, their_keys = ([line.strip() for line in lines] for lines in (old, ours, theirs))
    in_ours = {x: y for x, y in matches(old_keys, our_keys) if old_keys[x]}
    in_base = {y: x for x, y in matches(old_keys, their_keys)}
    our_headings = {key for key, level in zip(our_keys, heading_levels(ours), strict=True) if level}
    levels, newline = heading_levels(theirs), newline_of(sent or present)
    place = len(ours)
    for at in reversed([at for at, level in enumerate(levels) if level and at in in_base]):
        if in_base[at] in in_ours:
            place = in_ours[in_base[at]]
        elif levels[at] > 1 and their_keys[at] not in our_headings:
            end = next((y for y in range(at + 1, len(theirs)) if 0 < levels[y] <= levels[at]), len(theirs))
            under = [in_base.get(y) for y in range(at + 1, end) if their_keys[y]]
            # If some of its lines are still there, the heading was renamed or dropped on purpose.
            if None in under and not any(x in in_ours for x in under):
                above = place and ours[place - 1].strip() and not their_keys[at - 1]
                below = (place == len(ours) or ours[place].strip()) and not their_keys[end - 1]
                ours[place:place] = [*[newline] * bool(above), theirs[at], *[newline] * bool(below)]
    if len(ours) == len(our_keys):
        return sent
    return bom_of(sent) + "".join(line.rstrip("\r\n") + newline for line in ours)


def _after_own_change(seen: str, change: Callable[[str], str], path: str, present: str) -> str:
    """What the caller knows after its change. A section that it names unseen keeps its place in the file."""
    changed = change(seen)
    named = set(map(fold, _sections_in(changed))) - set(map(fold, _sections_in(seen)))
    found = [line for line in _sections_in(present) if fold(line) in named]
    return change(after_excerpt(seen, Excerpt(path, present, found))) if found else changed


def _names(path: str, text: str) -> set[str]:
    """What a note answers to, besides its id."""
    return set(map(fold, (*names_of(id_of(path)), title_of(path, header.parse(text)))))


def _sections_in(text: str) -> list[str]:
    return [line for line in lines_in(text) if heading_level(line) == 2]
