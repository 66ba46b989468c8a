"""When two spellings are the same word."""

import unicodedata


def fold(text: str) -> str:
    """Without letter case, and without the full-width forms that Chinese input methods type."""
    return unicodedata.normalize("NFKC", text).casefold()
