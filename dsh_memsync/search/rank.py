"""BM25, with an IDF that stays positive for a term that most notes hold, as in a very small memory."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dsh_memsync.search.entries import Entry
from dsh_memsync.search.query import query_terms
from dsh_memsync.search.tables import Filter, Tables
from dsh_memsync.search.tokens import is_cjk

_MOST_TERMS = 24
# Once this many matches are scored, commoner terms only reorder the best entries so far.
_ENOUGH_MATCHES = 1000
_FINALISTS = 100
_SHORTEST_PREFIX = 4
_ANY = Filter()


@dataclass(frozen=True)
class Term:
    text: str
    frequency: int
    """How many entries hold it."""
    is_prefix: bool


def idf(frequency: int, total: int) -> float:
    return math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))


def _fts5_idf(frequency: int, total: int) -> float:
    """The factor that FTS5's bm25() has applied, which is about zero for a term in half of the rows."""
    value = math.log((total - frequency + 0.5) / (frequency + 0.5))
    return value if value > 0 else 1e-6


def _is_character(text: str) -> bool:
    return len(text) == 1 and is_cjk(text)


def look_up(tables: Tables, text: str, *, completes: bool = False) -> Term:
    """With `completes`, a word that no entry holds stands for those that it starts: postgres, PostgreSQL."""
    is_prefix = _is_character(text)
    frequency = tables.frequency(text, prefix=is_prefix)
    if completes and not frequency and len(text) >= _SHORTEST_PREFIX:
        return Term(text, tables.frequency(text, prefix=True), is_prefix=True)
    return Term(text, frequency, is_prefix)


def rarest(terms: Iterable[Term]) -> list[Term]:
    known = (term for term in terms if term.frequency)
    return heapq.nsmallest(_MOST_TERMS, known, key=lambda term: term.frequency)


def terms_for(tables: Tables, query: str) -> list[Term]:
    """Rarest first. Beside a word or pair that is found, a common character costs more than it tells."""
    texts = query_terms(query)
    found = rarest(look_up(tables, text, completes=True) for text in texts if not _is_character(text))
    most = _ENOUGH_MATCHES if found else -1
    counts = {text: tables.frequency(text, prefix=True, most=most) for text in texts if _is_character(text)}
    return rarest([*found, *(Term(text, count, True) for text, count in counts.items() if count != most)])


def rank(tables: Tables, terms: list[Term], limit: int, only: Filter = _ANY) -> list[tuple[int, float]]:
    """The best entries' numbers and scores.

    Half of a pair that the memory holds finds nothing by itself: 报价 must not bring up every note with 报.
    """
    total, scored = tables.searchable(), 0
    scores: defaultdict[int, float] = defaultdict(float)
    halves = {char for term in terms if not term.is_prefix and is_cjk(term.text) for char in term.text}
    finalists = None
    for term in sorted(terms, key=lambda term: (term.text in halves, term.frequency)):
        is_common = scored + term.frequency > _ENOUGH_MATCHES and len(scores) >= limit and not only
        if finalists is None and (is_common or term.text in halves):
            finalists = heapq.nlargest(_FINALISTS, scores, key=scores.__getitem__)
        weight = idf(term.frequency, total) / _fts5_idf(term.frequency, total)
        for number, score in tables.scores(term.text, prefix=term.is_prefix, only=only, among=finalists):
            scores[number] += score * weight
        scored += term.frequency
    return heapq.nlargest(limit, scores.items(), key=lambda item: (item[1], item[0]))


def best_entries(tables: Tables, query: str, limit: int, only: Filter) -> tuple[list[Entry], list[str]]:
    """Also returns the terms that were found, for snippets."""
    terms = terms_for(tables, query)
    best = [tables.entry(number) for number, _ in rank(tables, terms, limit, only)]
    return best, [term.text for term in terms]
