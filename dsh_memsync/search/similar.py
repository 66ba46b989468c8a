"""Finds the notes that a new one nearly repeats."""

import heapq
import itertools
import zlib
from collections import Counter

from dsh_memsync.search import stopwords
from dsh_memsync.search.entries import Entry, Kind
from dsh_memsync.search.rank import look_up, rank, rarest
from dsh_memsync.search.tables import Tables
from dsh_memsync.search.tokens import terms

_LEAST_JACCARD = 0.45
_MOST_HINTS = 3
# A note that similar holds about half of any sample of the new note's terms, so a sample finds it.
_SAMPLE = 32
_CANDIDATES = 10
# Terms that fewer entries hold point at a few candidates with no ranking, if there are enough such terms.
_RARE_BELOW, _ENOUGH_RARE, _MOST_RARE = 200, 4, 12


def _candidates(tables: Tables, ours: set[str]) -> list[int]:
    telling = {term for term in ours - stopwords.ENGLISH if len(term) > 1} or ours
    sample = sorted(telling, key=lambda term: zlib.crc32(term.encode()))[:_SAMPLE]
    rare = []
    for term in sorted(sample, key=len, reverse=True):  # longer words are rarer, so enough are found sooner
        if len(numbers := tables.holders(term, _RARE_BELOW)) < _RARE_BELOW:
            rare.append(numbers)
            if sum(map(bool, rare)) == _MOST_RARE:
                break
    if len(rare) < min(_ENOUGH_RARE, len(sample)):
        return [n for n, _ in rank(tables, rarest(look_up(tables, term) for term in sample), _CANDIDATES)]
    return [number for number, _ in Counter(itertools.chain(*rare)).most_common(_CANDIDATES)]


def similar_notes(tables: Tables, title: str, body: str) -> list[tuple[Entry, float]]:
    """Each with the share of all their terms that both hold, the closest first."""
    ours = {*terms(title), *terms(body)}
    found = []
    for number in _candidates(tables, ours):
        their_title, _, their_body = tables.terms_of(number)
        theirs = {*their_title, *their_body}
        share = (both := len(ours & theirs)) / (len(ours) + len(theirs) - both)
        if share >= _LEAST_JACCARD and (entry := tables.entry(number)).kind is Kind.NOTE:
            found.append((entry, share))
    return heapq.nlargest(_MOST_HINTS, found, key=lambda pair: pair[1])
