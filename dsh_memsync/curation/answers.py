"""Takes off what models put around an answer. Pure."""

import re

# Some chat templates open the tag themselves, so only its end is in the answer.
_END_OF_REASONING = re.compile(r"(?m)^</think>")
_FENCED = re.compile(r"(?s)(`{3,})[\w-]*[ \t]*\r?\n(.*)\n\1")


def bare(answer: str) -> str:
    """Without reasoning, and without a code fence around the whole."""
    text = answer.encode(errors="replace").decode().strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    elif end := _END_OF_REASONING.search(text):
        text = text[end.end() :].strip()
    return fenced[2].strip() if (fenced := _FENCED.fullmatch(text)) else text
