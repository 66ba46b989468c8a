"""Text as terms: stemmed words, and pairs of characters for the scripts that are written without spaces."""

import functools
import operator
import re
import threading
from typing import Any

from dsh_memsync.search.irregular import BASE_FORMS
from dsh_memsync.spelling import fold

_CJK = "\u3005\u3007\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff"
_CJK += "\U00020000-\U0003134f"
_PIECE = re.compile(rf"([{_CJK}]+)|([^\W_{_CJK}]+)")
_IS_CJK = re.compile(f"[{_CJK}]")
_LONGEST_WORD = 64
_ASCII_WORD = re.compile(f"([a-z0-9]{{1,{_LONGEST_WORD}}})[a-z0-9]*")

_stemmer_lock = threading.Lock()


def pieces(text: str) -> list[tuple[str, str]]:
    """Each is a run of CJK characters or a word, and the other half is empty."""
    return _PIECE.findall(fold(text))


def is_cjk(term: str) -> bool:
    return bool(_IS_CJK.match(term))


def pairs(run: str) -> list[str]:
    return list(map(operator.add, run, run[1:]))


def stem(word: str) -> str:
    return _stem(word[:_LONGEST_WORD])


@functools.cache
def _stemmer() -> Any:
    """Imported late: it loads thirty languages, and a sync needs only `pieces`."""
    import snowballstemmer

    return snowballstemmer.stemmer("english")


@functools.lru_cache(maxsize=30_000)
def _stem(word: str) -> str:
    if not (word.isascii() and word.isalpha()):
        return word
    with _stemmer_lock:  # the stemmer keeps its word in itself
        return str(_stemmer().stemWord(BASE_FORMS.get(word, word)))


def terms(text: str) -> list[str]:
    """One term starts at each CJK character, so a search for that prefix finds the single character."""
    if text.isascii():  # the same terms, sooner
        return list(map(_stem, _ASCII_WORD.findall(text.lower())))
    found = []
    for run, word in pieces(text):
        if word:
            found.append(_stem(word[:_LONGEST_WORD]))
        else:
            found += map(operator.add, run, run[1:])
            found.append(run[-1])
    return found
