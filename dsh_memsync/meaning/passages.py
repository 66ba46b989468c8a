"""Cuts an entry into the few passages that each get a vector."""

import re
from collections.abc import Sequence

from dsh_memsync.search.entries import Found
from dsh_memsync.search.searched import Kind

PASSAGE_TOKENS = 128
_MOST_PASSAGES = 16
_MOST_TITLE_TOKENS = 32
_END_CHARACTERS = 5000
_SENTENCE_END = re.compile(r"\n|(?<=[。！？])|(?<=[.!?])\s")


def texts_of(found: Found) -> list[str]:
    """Its title, then its sentences. Of a long text only the ends are read: what it is, and the latest."""
    title, body = "" if found.entry.kind is Kind.LINE else found.entry.title, found.body
    if len(body) > 2 * _END_CHARACTERS:
        body = f"{body[:_END_CHARACTERS]}\n{body[-_END_CHARACTERS:]}"
    return [title, *filter(None, map(str.strip, _SENTENCE_END.split(body)))]


def passages_of(title: Sequence[int], sentences: Sequence[Sequence[int]], size: int) -> list[list[int]]:
    """Each has the title and as many whole sentences as fit in `size` tokens.

    What goes in and what comes out are tokens between the model's marks for start and end.
    """
    start, end = title[:-1][: min(_MOST_TITLE_TOKENS, size // 2)], title[-1]
    room = size - len(start) - 1
    bodies: list[list[int]] = [[]]
    for sentence in (marked[1:-1] for marked in sentences):
        for at in range(0, len(sentence), room):
            part = sentence[at : at + room]
            if len(bodies[-1]) + len(part) > room:
                bodies.append([])
            bodies[-1] += part
    if len(bodies) > _MOST_PASSAGES:
        del bodies[_MOST_PASSAGES // 2 : -_MOST_PASSAGES // 2]
    return [[*start, *body, end] for body in bodies]
