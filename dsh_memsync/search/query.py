"""The terms of a query. Pure."""

from dsh_memsync.search import stopwords
from dsh_memsync.search.tokens import pairs, pieces, stem, terms


def _without_stop_words(text: str) -> tuple[list[str], list[str]]:
    """Stemmed words, and runs of CJK characters."""
    found = dict.fromkeys(pieces(text))
    words = [stem(word) for _, word in found if word and word not in stopwords.ENGLISH]
    return words, [part for run, _ in found for part in stopwords.CHINESE_WORDS.split(run)]


def words_and_pairs(text: str) -> list[str]:
    words, runs = _without_stop_words(text)
    return list(dict.fromkeys([*words, *(pair for run in runs for pair in pairs(run))]))


def query_terms(text: str) -> list[str]:
    """Words, pairs and single characters. Stop words count only when there is nothing else."""
    words, runs = _without_stop_words(text)
    singles = [char for run in runs for char in run if char not in stopwords.CHINESE_CHARACTERS]
    found = [*words, *(pair for run in runs for pair in pairs(run)), *singles]
    return list(dict.fromkeys(found or terms(text)))
