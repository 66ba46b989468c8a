"""Finds the later note on the same subject, so that a fact is not shown without its change."""

from collections.abc import Mapping

from dsh_memsync.formats.words import is_cjk
from dsh_memsync.search import language
from dsh_memsync.search.entries import Entry
from dsh_memsync.search.query import form_of, rarity
from dsh_memsync.search.searched import Kind
from dsh_memsync.search.tables import Filter, Tables
from dsh_memsync.spelling import fold_for_search

_MOST_TERMS, _MOST_RARE, _CANDIDATES = 24, 12, 5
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
    """The latest first. Two notes share a subject by their rare words, one of which is in a title."""
    [(_, old, fields, is_chinese)] = tables.with_terms([number])
    if old.kind not in (Kind.NOTE, Kind.DROP, Kind.LINE):
        return {}
    total = tables.sizes_by_language()[is_chinese][0]
    title, terms = set(fields[0].split()), _telling(f"{fields[0]} {fields[2][:1000]}")[:_MOST_TERMS]
    most = min(max(total * _RARE_SHARE, _LEAST_RARE), _RARE_BELOW)
    counts = tables.frequencies(terms, most=_RARE_BELOW + 1)
    weights = {
        t: rarity(counts[t], total) * (0.5 if is_cjk(t) else 1) for t in terms if 1 < counts[t] <= most
    }
    later = only.during(old.updated, "")
    found = {}
    for other, new, theirs, _ in tables.with_terms(tables.best([*weights][:_MOST_RARE], _CANDIDATES, later)):
        text, titles = f" {theirs[0]} {theirs[2][:1000]} ", title | {*theirs[0].split()}
        shared = weights.keys() & text.split()
        share = sum(weights[t] * (1 + (t in titles)) for t in shared) / (len(terms) + 4) ** 0.5
        enough = _ENOUGH_WITH_CHANGE if any(cue in text for cue in _CHANGES) else _ENOUGH
        is_alike = new.kind is not Kind.ARCHIVED and fold_for_search(new.project) == fold_for_search(
            old.project
        )
        if (
            is_alike
            and new.updated > old.updated
            and share >= enough
            and (len(shared) > 1 or shared & titles)
        ):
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
