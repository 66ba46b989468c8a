"""BM25, with an IDF that stays positive for a term that most notes hold, as in a very small memory."""

import heapq
import itertools
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dsh_memsync.formats.words import is_cjk
from dsh_memsync.search.entries import Entry
from dsh_memsync.search.language import ENGLISH, query_terms, terms
from dsh_memsync.search.searched import Kind
from dsh_memsync.search.tables import Filter, Tables

_MOST_TERMS = 24
# Once this many matches are scored, commoner terms only reorder the best entries so far.
_ENOUGH_MATCHES = 1000
_FINALISTS = 100
_SHORTEST_PREFIX = 4
_ANY = Filter()
_LEAST_JACCARD = 0.45
# A note that similar holds about half of any sample of the new note's terms, so a sample finds it.
_SAMPLE = 32
_CANDIDATES = 10
# Terms that fewer entries hold point at a few candidates with no ranking, if there are enough such terms.
_RARE_BELOW, _ENOUGH_RARE, _MOST_RARE = 200, 4, 12
# Failing those, this many of the least common terms do. A small sample has too few that tell notes apart.
_LEAST_COMMON, _SMALL_SAMPLE = 8, 20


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


def _terms_for(tables: Tables, query: str) -> list[Term]:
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
    """The best entries for the query, and the terms that were found, for snippets."""
    terms = _terms_for(tables, query)
    best = [tables.entry(number) for number, _ in rank(tables, terms, limit, only)]
    return best, [term.text for term in terms]


def _candidates(tables: Tables, ours: set[str], size: int) -> list[int]:
    """A few entries that may be like a note with these terms and this size.

    They are those that hold most of a sample's rare terms, or with too few of those, of its least common.
    """
    telling = {term for term in ours - ENGLISH if len(term) > 1} or ours
    sample = sorted(telling, key=lambda term: zlib.crc32(term.encode()))[:_SAMPLE]
    rare: dict[str, list[int]] = {}
    reach: dict[str, int] = {}
    for term in sorted(sample, key=len, reverse=True):  # longer words are rarer, so enough are found sooner
        if number := tables.nth_holder(term, _RARE_BELOW):
            reach[term] = number
        else:
            rare[term] = tables.holders(term)
            if sum(map(bool, rare.values())) == _MOST_RARE:
                break
    held = Counter(itertools.chain(*rare.values()))
    if len(rare) >= min(_ENOUGH_RARE, len(sample)):
        return [number for number, _ in held.most_common(_CANDIDATES)]
    # The later a term's 200th holder comes, the rarer it is. Counting all holders would take far longer.
    others = heapq.nlargest(_LEAST_COMMON - sum(map(bool, rare.values())), reach, key=reach.__getitem__)
    if len(sample) < _SMALL_SAMPLE:
        return [n for n, _ in rank(tables, rarest(look_up(tables, t) for t in (*rare, *others)), _CANDIDATES)]
    for term in others:
        held.update(tables.holders(term))
    # A very long note holds every common term, and is like no other.
    least = min(heapq.nlargest(_FINALISTS, held.values()), default=0)
    sizes = tables.sizes([number for number in held if held[number] >= least])
    return heapq.nlargest(_CANDIDATES, sizes, key=lambda number: held[number] / (size + sizes[number]))


def similar_notes(
    tables: Tables, title: str, body: str, read_body: Callable[[Entry], str]
) -> list[tuple[Entry, float]]:
    """Each with the share of all their terms that both hold, the closest first.

    The index has a note's keywords among its body's terms, so one that holds enough of ours is read.
    """
    ours = {*terms(title), *terms(body)}
    shares = {}
    for number in _candidates(tables, ours, len(body.encode())):
        their_title, _, their_body = tables.terms_of(number)
        is_near = len(ours & {*their_title, *their_body}) >= _LEAST_JACCARD * len(ours)
        if is_near and (entry := tables.entry(number)).kind is Kind.NOTE:
            theirs = {*terms(entry.title), *terms(read_body(entry))}
            shares[entry] = len(ours & theirs) / len(ours | theirs)
    return sorted((pair for pair in shares.items() if pair[1] >= _LEAST_JACCARD), key=lambda pair: -pair[1])
