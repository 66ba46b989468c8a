"""The passage of a note where a query's terms stand closest, for ranking and for the snippet."""

import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from dsh_memsync.formats.lines import one_line
from dsh_memsync.spelling import unaccented

PASSAGE_TERMS = 60
Fields = tuple[list[str], list[str], list[str]]
"""The terms of an entry's title, tags and body."""
_WIDTH = 180
_LEAD = 30
_MOST_TERMS, _MOST_PLACES = 8, 12


def _densest(
    places: Iterable[tuple[int, str]], weights: Mapping[str, float], span: int, given: Collection[str] = ()
) -> tuple[int, set[str]]:
    """Where the heaviest passage starts, and its terms. `places` are positions and terms, in order.

    `given` terms, such as the title's, count as part of every passage.
    """
    inside: deque[tuple[int, str]] = deque()
    counts = Counter(given)
    weight = most = 0.0
    best = 0, set(given)
    for at, term in places:
        while inside and inside[0][0] <= at - span:
            left = inside.popleft()[1]
            counts[left] -= 1
            weight -= 0 if counts[left] else weights[left]
        inside.append((at, term))
        weight += 0 if counts[term] else weights[term]
        counts[term] += 1
        if weight > most + 1e-9:
            most, best = weight, (inside[0][0], set(+counts))
    return best


def best_passage(fields: Fields, weights: Mapping[str, float]) -> set[str]:
    """The weighed terms that an entry's title, its tags and one passage of its body hold."""
    title, tags, body = fields
    places = [(at, term) for at, term in enumerate(body) if term in weights]
    return _densest(places, weights, PASSAGE_TERMS, weights.keys() & {*title, *tags})[1]


def snippet(body: str, terms: Sequence[str]) -> str:
    """One line, with an ellipsis where it is cut. Give the most telling terms first."""
    start = 0
    if len(body) > _WIDTH:
        lowered = unaccented(body).lower()
        found = itertools.islice(filter(None, (list(_places(lowered, term)) for term in terms)), _MOST_TERMS)
        places = sorted(itertools.chain.from_iterable(found))
        at = _densest(places, {term: len(term) for _, term in places}, _WIDTH - _LEAD)[0]
        start = max(body.rfind("\n", 0, at) + 1, at - _LEAD)
        if start and body[start - 1].isascii() and body[start - 1].isalnum():
            start = body.find(" ", start, at) + 1 or start
    before, after = body[:start].strip(), body[start + _WIDTH :].strip()
    return "…" * bool(before) + one_line(body[start : start + _WIDTH]) + "…" * bool(after)


def _places(text: str, term: str) -> Iterator[tuple[int, str]]:
    # A stem can end in a letter that its word lacks: study becomes studi, and coding code.
    needle, at = term[:-1] if len(term) > 3 and term[-1] in "ie" else term, -1
    for _ in range(_MOST_PLACES):
        if (at := text.find(needle, at + 1)) < 0:
            return
        if not (at and term.isascii() and text[at - 1].isascii() and text[at - 1].isalnum()):
            yield at, term
