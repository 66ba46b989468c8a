"""Terms that stand close together say more than the same terms spread over a long note. Pure."""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping

PASSAGE_TERMS = 60

Fields = tuple[list[str], list[str], list[str]]
"""The terms of an entry's title, tags and body."""


def densest(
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
    return densest(places, weights, PASSAGE_TERMS, weights.keys() & {*title, *tags})[1]
