"""Finds the later note on the same subject, so that a fact is not shown without its change."""

from collections.abc import Iterable, Mapping

from dsh_memsync.formats.words import is_cjk
from dsh_memsync.search import language
from dsh_memsync.search.entries import Entry
from dsh_memsync.search.query import form_of, rarity
from dsh_memsync.search.searched import Kind
from dsh_memsync.search.tables import Filter, Tables
from dsh_memsync.spelling import fold_for_search

_START, _MOST_TERMS, _MOST_LEADS, _CANDIDATES = 1000, 24, 8, 4
_RARE_SHARE, _LEAST_RARE, _RARE_BELOW = 0.08, 4, 20
_ENOUGH_WITH_CHANGE, _ENOUGH = 0.4, 1.0
_WORDS_OF_CHANGE = """now switched changed moved replaced instead longer anymore new dropped retired upgraded
    migrated stopped raised rescheduled 改 换 換 搬 挪 迁 遷 涨 漲 不再 现在 現在 以后 以後 新的 升级 升級
    取消 停用 调整 調整"""
_CHANGES = [f" {form_of(word)}{' ' * (len(word) > 1)}" for word in _WORDS_OF_CHANGE.split()]


def with_later_first(tables: Tables, found: Mapping[int, Entry], leading: int, only: Filter) -> list[Entry]:
    """The same entries, and before each of the `leading` first, the later notes on its subject."""
    shown: dict[int, Entry] = {}
    for place, (number, entry) in enumerate(found.items()):
        if place < leading and number not in shown:
            shown |= _later(tables, number, only)
        shown.setdefault(number, entry)
    return list(shown.values())


def _later(tables: Tables, number: int, only: Filter) -> dict[int, Entry]:
    """The latest first. A note has the same subject if it has one of the first rare words, and more."""
    [(_, old, fields, is_chinese)] = tables.with_terms([number])
    if old.kind not in (Kind.NOTE, Kind.DROP, Kind.LINE):
        return {}
    total = tables.sizes_by_language()[is_chinese][0]
    most = min(max(total * _RARE_SHARE, _LEAST_RARE), _RARE_BELOW)

    def rare(terms: Iterable[str]) -> dict[str, float]:
        counts = tables.frequencies(terms).items()
        return {term: rarity(n, total) / (1 + is_cjk(term)) for term, n in counts if 1 < n <= most}

    terms = _telling(f"{fields[0]} {fields[2][:_START]}")[:_MOST_TERMS]
    candidates = tables.best(rare(terms[:_MOST_LEADS]), _CANDIDATES, only.during(old.updated, ""))
    found = {}
    for other, new, theirs, _ in tables.with_terms(set(candidates) - {number}):
        is_alike = fold_for_search(new.project) == fold_for_search(old.project)
        if is_alike and new.kind is not Kind.ARCHIVED and new.updated > old.updated:
            text, titles = f" {theirs[0]} {theirs[2][:_START]} ", {*fields[0].split(), *theirs[0].split()}
            shared = rare(set(terms).intersection(text.split()))
            share = sum(shared[term] * (1 + (term in titles)) for term in shared) / (len(terms) + 4) ** 0.5
            enough = _ENOUGH_WITH_CHANGE if any(cue in text for cue in _CHANGES) else _ENOUGH
            if share >= enough and (len(shared) > 1 or shared.keys() & titles):
                found[other] = new
    return dict(sorted(found.items(), key=lambda item: item[1].updated, reverse=True)[:2])


def _telling(terms: str) -> list[str]:
    return [
        term
        for term in dict.fromkeys(terms.split())
        if len(term) > 1
        and not term.isdigit()
        and term not in language.STOP_TERMS
        and term not in language.EVERYDAY_TERMS
        and language.CHINESE_CHARACTERS.isdisjoint(term)
    ]
