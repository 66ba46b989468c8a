"""The passage of a body that a query is about. Pure."""

import itertools
from collections.abc import Iterator, Sequence

from dsh_memsync.search.passages import densest
from dsh_memsync.store.header import one_line

_WIDTH = 180
_LEAD = 30
_MOST_TERMS, _MOST_PLACES = 8, 12


def snippet(body: str, terms: Sequence[str]) -> str:
    """One line, with an ellipsis where it is cut. Give the most telling terms first."""
    start = 0
    if len(body) > _WIDTH:
        lowered = body.replace("İ", "I").lower()  # the one letter that lower() makes two of
        found = itertools.islice(filter(None, (list(_places(lowered, term)) for term in terms)), _MOST_TERMS)
        places = sorted(itertools.chain.from_iterable(found))
        at = densest(places, {term: len(term) for _, term in places}, _WIDTH - _LEAD)[0]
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
