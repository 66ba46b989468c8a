"""Finds the notes that a new one nearly repeats."""

import heapq
import zlib

from dsh_memsync.search.entries import Entry, Kind
from dsh_memsync.search.rank import look_up, rank, rarest
from dsh_memsync.search.tables import Tables
from dsh_memsync.search.tokens import terms

_LEAST_JACCARD = 0.45
_MOST_HINTS = 3
# A note that similar holds about half of any sample of the new note's terms, so a sample finds it.
_SAMPLE = 40
_CANDIDATES = 12


def similar_notes(tables: Tables, title: str, body: str) -> list[tuple[Entry, float]]:
    """Each with the share of all their terms that both hold, the closest first."""
    ours = {*terms(title), *terms(body)}
    sample = heapq.nsmallest(_SAMPLE, ours, key=lambda term: zlib.crc32(term.encode()))
    found = []
    for number, _ in rank(tables, rarest(look_up(tables, term) for term in sample), _CANDIDATES):
        their_title, _, their_body = tables.terms_of(number)
        theirs = {*their_title, *their_body}
        share = len(ours & theirs) / len(ours | theirs)
        if share >= _LEAST_JACCARD and (entry := tables.entry(number)).kind is Kind.NOTE:
            found.append((entry, share))
    return heapq.nlargest(_MOST_HINTS, found, key=lambda pair: pair[1])
