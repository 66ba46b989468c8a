"""Unified diffs, at a cost that stays near the length of the texts. Pure."""

import difflib
from collections.abc import Iterator, Sequence

from dsh_memsync.sync.merge.align import matches


class _Patience(difflib.SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._blocks: list[difflib.Match] = []
        for x, y in matches(old, new):
            last = self._blocks[-1] if self._blocks else None
            if last and (last.a + last.size, last.b + last.size) == (x, y):
                self._blocks[-1] = last._replace(size=last.size + 1)
            else:
                self._blocks.append(difflib.Match(x, y, 1))
        self._blocks.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def unified_diff(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str) -> Iterator[str]:
    """Lines have no ends, here or in the result."""
    for number, hunk in enumerate(_Patience(old, new).get_grouped_opcodes()):
        if not number:
            yield from (f"--- {old_name}", f"+++ {new_name}")
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@"
        for kind, start, end, new_start, new_end in hunk:
            yield from (f"{' ' if kind == 'equal' else '-'}{line}" for line in old[start:end])
            yield from (f"+{line}" for line in new[new_start:new_end] if kind != "equal")
