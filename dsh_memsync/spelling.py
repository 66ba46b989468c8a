"""When two spellings are the same word, and how a count is spelled."""

import unicodedata


def fold(text: str) -> str:
    """Without letter case, and without the full-width forms that Chinese input methods type."""
    return unicodedata.normalize("NFKC", text).casefold()


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
