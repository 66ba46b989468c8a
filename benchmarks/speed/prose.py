"""Any number of different notes, each a run of consecutive sentences of real text."""

import random
import re
import time
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

from benchmarks.stores import read_lines

SENTENCE = re.compile(r"[^.!?。！？\n]+[.!?。！？\n]*")
QUERIES = 200


@dataclass(frozen=True)
class Text:
    sentences: list[str]
    questions: list[str]

    def passage(self, chance: random.Random) -> str:
        at, wanted, text = chance.randrange(len(self.sentences)), chance.randrange(300, 900), ""
        while len(text.encode()) < wanted:
            text += self.sentences[at % len(self.sentences)]
            at += 1
        return text.strip()


def read_set(folder: Path) -> Text:
    whole = "\n".join(note["content"] for note in read_lines(folder / "notes.jsonl"))
    return Text(SENTENCE.findall(whole), [query["text"] for query in read_lines(folder / "queries.jsonl")])


def python_manual() -> Text:
    """It comes with Python, and has no questions: the starts of its sentences stand in."""
    sentences = SENTENCE.findall(" ".join(" ".join(topics.values()).split()))
    return Text(sentences, [" ".join(words[:8]) for text in sentences if len(words := text.split()) > 8])


class Prose:
    def __init__(self, sets: list[Path]) -> None:
        self._texts = [read_set(folder) for folder in sets] or [python_manual()]

    def note(self, number: int) -> tuple[str, str]:
        """A title and a body. The sets take turns."""
        body = self._texts[number % len(self._texts)].passage(random.Random(number))
        return " ".join(re.findall(r"\w+", body[:30])) or "Untitled", body

    def write(self, memory: Path, numbers: range) -> None:
        (memory / "notes").mkdir(parents=True, exist_ok=True)
        for number in numbers:
            title, body = self.note(number)
            file = memory / path_of(number)
            date = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(1_700_000_000 + 60 * number))
            header = (
                f"id: {file.stem}\ntitle: {title}\ntags: t{number % 20}\ncreated: {date}\nupdated: {date}"
            )
            file.write_text(f"---\n{header}\n---\n\n{body}\n", encoding="utf-8")

    def queries(self) -> list[str]:
        chance = random.Random(0)
        return [chance.choice(self._texts[turn % len(self._texts)].questions) for turn in range(QUERIES)]


def path_of(number: int) -> str:
    """As long as the names that the tools make, since a name's length counts in every commit."""
    return f"notes/20260101-{number:06}-a-note-to-keep.md"
