"""How alike two texts are. Spacing and Markdown's punctuation make no difference."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar

from dsh_memsync.formats import header
from dsh_memsync.formats.conflicts import marker_of
from dsh_memsync.formats.encoding import salvage_text
from dsh_memsync.formats.lines import split_lines
from dsh_memsync.formats.places import Kind, Outline
from dsh_memsync.formats.words import pieces

T = TypeVar("T")
Facts = Counter[tuple[str, str]]
"""Lines, each after its place."""
_IN_HEADER = "---"
_MARKUP = re.compile(r"[\s*_#>`|\\•+-]+")
# Two people do not write so much alike by chance.
_TELLING_BYTES = 25
_MOST_PAIRS = 10_000
_MOST_COMPARED = 6


def words_in(text: str) -> Counter[str]:
    """How often each word occurs. A Chinese character counts as a word."""
    return Counter(word for run, other in pieces(text) for word in run or [other])


def body_of(data: bytes) -> str:
    """The text without its header, which any two notes mostly share, unless it is all header."""
    text = salvage_text(data)
    body = header.parse(text).body
    return body if body.strip() else text


def words_of_both(old: bytes, new: bytes) -> tuple[Counter[str], Counter[str]]:
    """The words of both bodies, or of both whole files if `old` is all header."""
    texts = salvage_text(old), salvage_text(new)
    before, after = (header.parse(text).body for text in texts)
    return (words_in(before), words_in(after)) if before.strip() else (words_in(texts[0]), words_in(texts[1]))


def loses_most(old: Counter[str], new: Counter[str]) -> bool:
    """Whether `new` lacks more than half of the words of `old`."""
    return 2 * (old - new).total() > old.total()


def facts_in(data: bytes) -> Facts:
    return Counter(fact for fact, _ in _facts(data))


def _facts(data: bytes) -> Iterator[tuple[tuple[str, str], bool]]:
    """Each line with its place, and whether it is a heading or a label that others stand under."""
    document = header.parse(salvage_text(data))
    yield from (((_IN_HEADER, _plain(field.raw)), False) for field in document.fields)
    for line in Outline.of(document.body).lines:
        is_place = line.kind is not Kind.ITEM and any(child.holder is line for child in line.children)
        said = (_plain(part) for part in split_lines(line.text) if not marker_of(part))
        yield from ((("\n".join(line.place), part), is_place) for part in said if part)


def _plain(line: str) -> str:
    return _MARKUP.sub(" ", line).strip()


def nearest(versions: Sequence[bytes], saved: bytes) -> int:
    """Which of `versions`, oldest first, `saved` was most likely made from. Most ties go to the later."""
    if len(versions) > _MOST_COMPARED + 2:
        # Reading places is slow, so plain lines pick those worth it.
        lines = Counter(map(bytes.strip, saved.splitlines()))
        inner = sorted(
            range(len(versions) - 2, 0, -1),
            key=lambda at: _distance(Counter(map(bytes.strip, versions[at].splitlines())), lines),
        )
        picked = sorted({0, *inner[:_MOST_COMPARED], len(versions) - 1})
        return picked[nearest([versions[at] for at in picked], saved)]
    # Two writers often add the same heading, such as today's date, so having it shows nothing.
    places = {fact for fact, is_place in _facts(saved) if is_place}
    *facts, own = (Counter(f for f, _ in _facts(data) if f not in places) for data in (*versions, saved))
    typed = _before_editing(own, facts)
    distances = {at: _distance(facts[at], typed) for at in range(_surely_seen(facts, typed), len(facts))}
    least, words = min(distances.values()), words_in(salvage_text(saved))
    tied = [at for at in reversed(distances) if distances[at] == least]
    first, last = facts[tied[-1]], facts[tied[0]]
    if (first & last) - typed and typed.total() < min(first.total(), last.total()):
        return tied[-1]  # it lacks lines that both have, so it may well be older than either
    return min(tied, key=lambda at: _distance(words_in(salvage_text(versions[at])), words))


def _distance(one: Counter[T], other: Counter[T]) -> int:
    return (one - other).total() + (other - one).total()


def _surely_seen(versions: Sequence[Facts], saved: Facts) -> int:
    """The last version that brought lines which `saved` can only have from there."""
    known: Facts = Counter()
    last = 0
    for at, facts in enumerate(versions):
        repeated = [fact for fact in facts - known if saved[fact] > known[fact]]
        if len(repeated) > 1 or any(
            p == _IN_HEADER or len(x.encode()) >= _TELLING_BYTES for p, x in repeated
        ):
            last = at
        known |= facts
    return last


def _before_editing(saved: Facts, versions: Sequence[Facts]) -> Facts:
    """With each line that only ticks, extends or respells a newly arrived one put back as that one."""
    arrived = list(versions[-1] - versions[0] - saved)
    new = [fact for fact in saved if not any(fact in facts for facts in versions)]
    result = saved.copy()
    gone = versions[0] - versions[-1]
    for fact in new if len(new) * (len(arrived) + len(gone)) <= _MOST_PAIRS else ():
        older = [line for place, line in gone if place == fact[0]]
        for source in (one for one in arrived if one[0] == fact[0] and _is_edit(one[1], fact[1])):
            # If it replaced a longer line, the edit may as well be of that.
            if not any(_is_edit(source[1], line) and _is_edit(line, fact[1]) for line in older):
                result += Counter({source: 1, fact: -1})
                arrived.remove(source)
                break
    return result


def _is_edit(old: str, new: str) -> bool:
    before, after = words_in(old), words_in(new)
    added = [word for word in after - before if word.isalpha()]
    return bool(before) and all(
        len(word) > 4 and word.isalpha() and difflib.get_close_matches(word, added, 1, 0.84)
        for word in before - after
    )
