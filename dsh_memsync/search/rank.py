"""Ranks entries for a question: by its words in either language, its period, and the asker's project."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from dsh_memsync.formats.dates import format_date
from dsh_memsync.formats.times import Period, period_in
from dsh_memsync.formats.words import is_cjk, pieces
from dsh_memsync.search.changed_facts import with_later_first
from dsh_memsync.search.dictionary import Dictionary
from dsh_memsync.search.entries import Entry
from dsh_memsync.search.passages import Match, Matcher
from dsh_memsync.search.query import Word, words_of
from dsh_memsync.search.searched import Kind
from dsh_memsync.search.tables import Filter, Tables
from dsh_memsync.spelling import fold_for_search

# The index picks candidates by the rarest words, up to this many matches. All words then rank those.
_ENOUGH_MATCHES = 1500
_CANDIDATES = 25
_PASSAGE_SHARE = 0.6
_OWN_PROJECT, _SUPERSEDED = 1.3, 0.9
_IN_PERIOD, _PERIOD_ALONE = 1.5, 1.0


@dataclass(frozen=True)
class Asker:
    dictionary: Dictionary
    now: datetime
    project: str = ""


@dataclass(frozen=True)
class Ranked:
    number: int
    entry: Entry
    score: float
    match: Match
    """Its own, or that of a note which it superseded."""
    is_in_period: bool
    is_own_project: bool = False


class Question:
    """A query or a sentence, read against one memory."""

    def __init__(
        self, tables: Tables, asker: Asker, text: str, projects: Sequence[str] | None = None
    ) -> None:
        """`projects` are those that count as the asker's; by default its own and those that `text` names."""
        self._tables = tables
        self.asker = asker
        self.projects = projects_meant(tables, asker, text) if projects is None else projects
        self.period, time, rest = period_in(text, asker.now)
        self.words = words_of(tables, asker.dictionary, rest, time)

    @property
    def terms(self) -> list[str]:
        """For snippets, the most telling first."""
        forms = sorted((form for word in self.words for form in word.forms), key=lambda form: -form.weight)
        return [term for form in forms for term in form.text.split()]

    def is_foreign(self, entry: Entry) -> bool:
        """Whether it belongs to another project than the one that is being worked in."""
        return (
            bool(self.asker.project and entry.project) and fold_for_search(entry.project) not in self.projects
        )

    def ranked(self, limit: int, only: Filter) -> list[Ranked]:
        """The best first. There may be more than `limit`."""
        tables, matcher, languages = self._tables, Matcher(self.words), self._tables.sizes_by_language()
        reach = {
            zh: sum(w.weight for w in self.words if not w.is_fragment or is_cjk(w.text) == zh) or 1
            for zh in languages
        }
        found: dict[int, Ranked] = {}
        for number, entry, fields, is_chinese in tables.with_terms(self._candidates(limit, only)):
            match = matcher.match(
                fields, sum(map(len, fields)) / languages[is_chinese][1], is_chinese=is_chinese
            )
            together = sum(form.weight for form in match.passage.values())
            score = ((1 - _PASSAGE_SHARE) * match.score + _PASSAGE_SHARE * together) / reach[is_chinese]
            one: Ranked | None = Ranked(number, entry, score, match, _is_in(self.period, entry))
            one = _successor(tables, one, only) if one and entry.kind is Kind.ARCHIVED else one
            if one and (one := self._favoured(one)).score > (
                found[one.number].score if one.number in found else 0
            ):
                found[one.number] = one
        return sorted(
            found.values(), key=lambda one: (one.score, one.entry.updated, one.number), reverse=True
        )

    def _favoured(self, one: Ranked) -> Ranked:
        alone = _PERIOD_ALONE / (1 + sum(word.size == 1 for word in self.words))
        score = one.score * _IN_PERIOD + alone if one.is_in_period else one.score
        is_own = fold_for_search(one.entry.project) in self.projects
        return replace(one, score=score * _OWN_PROJECT if is_own else score, is_own_project=is_own)

    def _candidates(self, limit: int, only: Filter) -> set[int]:
        """Each language has its own, as have the project and the period, so that none is crowded out."""
        tables, most = self._tables, max(limit, _CANDIDATES)
        parts = [
            only,
            *([replace(only, projects=tuple(self.projects), general=False)] if self.projects else []),
        ]
        numbers: set[int] = set()
        if self.period:
            parts.append(within := only.during(format_date(self.period.start), format_date(self.period.end)))
            numbers.update(tables.last_changed_numbers(within, most))
        for part in parts:
            for is_chinese in (False, True):
                forms = list(_rarest_forms(self.words, is_chinese=is_chinese, takes_all=bool(part)))
                numbers.update(tables.best(forms, most, part))
        return numbers


def _rarest_forms(words: Sequence[Word], *, is_chinese: bool, takes_all: bool) -> Iterator[str]:
    """Half of a word that the memory holds finds nothing: 报价 must not bring up every note with 报."""
    held = "".join(w.text for w in words if len(w.text) > 1 and any(form.worth == 1 for form in w.forms))
    usable = (word for word in words if not (word.is_fragment and len(word.text) == 1 and word.text in held))
    forms = [form for word in usable for form in word.forms if is_cjk(form.text) == is_chinese]
    matches = 0
    for form in sorted(forms, key=lambda form: -form.weight):
        if takes_all or not matches or matches + form.frequency <= _ENOUGH_MATCHES:
            matches += form.frequency
            yield form.text


def _is_in(period: Period | None, entry: Entry) -> bool:
    span = (format_date(period.start), format_date(period.end)) if period else None
    return bool(span and any(span[0] <= date <= span[1] for date in (entry.created, entry.updated)))


def _successor(tables: Tables, old: Ranked, only: Filter) -> Ranked | None:
    found = tables.successor(old.number, only)
    return Ranked(*found, old.score * _SUPERSEDED, old.match, old.is_in_period) if found else None


def projects_meant(tables: Tables, asker: Asker, text: str) -> list[str]:
    """The asker's project, and those whose names `text` has. All are folded."""
    said = _spaced(text)
    named = [name for name in tables.projects() if _spaced(name).strip() and _spaced(name) in said]
    return list(dict.fromkeys(filter(None, (fold_for_search(asker.project), *named))))


def _spaced(text: str) -> str:
    """With a space around each word and each CJK character, so that `ledger-core` is `Ledger core`."""
    return f" {' '.join(word or ' '.join(run) for run, word in pieces(text))} "


def best_entries(
    tables: Tables, asker: Asker, query: str, limit: int, only: Filter
) -> tuple[list[Entry], list[str]]:
    """The best entries for the query, another project's last, and the terms that were found, for snippets."""
    if not tables.has_terms():
        return [], []
    question = Question(tables, asker, query)
    ours = replace(only, projects=tuple(question.projects)) if asker.project and tables.projects() else only
    ranked = question.ranked(limit, ours)[:limit]
    entries = with_later_first(tables, [(one.number, one.entry) for one in ranked], ours)[:limit]
    if len(entries) < limit and ours != only:
        entries += [one.entry for one in question.ranked(limit, only) if question.is_foreign(one.entry)]
    return entries[:limit], question.terms
