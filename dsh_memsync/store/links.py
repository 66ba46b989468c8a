"""Links in Markdown. Pure."""

import re
from collections.abc import Mapping

_TARGET = re.compile(r"(?<=\]\()[^()\r\n]+(?=\))")
_WIKI_OR_URL = re.compile(r"\[\[[^\[\]\r\n]+\]\]|https?://[!#-'*-;=?-Z_a-~]+")


def links_in(text: str) -> set[str]:
    """The targets of `[name](target)`, `[[wiki links]]` and bare URLs."""
    return {*_TARGET.findall(text), *(link.rstrip(".,;:!?") for link in _WIKI_OR_URL.findall(text))}


def relinked(text: str, moved: Mapping[str, str]) -> str:
    return _TARGET.sub(lambda link: moved.get(link[0].removeprefix("./"), link[0]), text)
