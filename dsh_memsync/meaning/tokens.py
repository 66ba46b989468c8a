"""Cuts text into a model's tokens, without loading all of its vocabulary.

A multilingual tokenizer has a quarter of a million pieces, which take a second and 350 MB to load. Only
those that occur in a text can be among its tokens. So the pieces are kept in a table, and each call makes a
small tokenizer of those that it needs. That gives the same tokens in a few milliseconds.
"""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from tokenizers import CompiledTokenizer, Tokenizer

from dsh_memsync.meaning.model import TOKENIZER, Model, reading

TABLES = """
    CREATE TABLE IF NOT EXISTS pieces (piece TEXT PRIMARY KEY, id INTEGER, score REAL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS tokenizer (rules TEXT, longest INTEGER);
"""
_SPECIAL_PIECES = 8
"""The first pieces are in every small tokenizer, since the rules name them by their ids."""
_WORD_START = "▁"


class Tokens:
    def __init__(self, model: Model, database: sqlite3.Connection) -> None:
        """`database` is this model's cache. It has `TABLES`, which this fills if they are empty."""
        self._model = model
        query = "SELECT rules, longest FROM tokenizer"
        stored: tuple[str, int] | None = database.execute(query).fetchone()
        rules, self._longest = stored or _store_pieces(model, database)
        try:
            self._rules = json.loads(rules)
        except ValueError as error:
            raise sqlite3.DatabaseError(error) from None
        with reading(model.folder):
            # With no pieces but bytes, its tokens spell the text as the model's rules have normalized it.
            pieces = [(f"<0x{byte:02X}>", 0.0) for byte in range(256)]
            speller = {"vocab": [*pieces, ("<unk>", 0.0)], "unk_id": 256, "byte_fallback": True}
            self._first = self._compile(speller if self._longest else {})

    @staticmethod
    def are_stored(database: sqlite3.Connection) -> bool:
        return bool(database.execute("SELECT count(*) FROM tokenizer").fetchone()[0])

    def of(self, texts: Sequence[str], database: sqlite3.Connection) -> list[list[int]]:
        """Each text's tokens, between the model's marks for start and end."""
        texts = [text.lower() if self._model.lowers_case else text for text in texts]
        with reading(self._model.folder):
            if not self._longest:
                return [self._first.encode(text).ids for text in texts]
            query = "SELECT piece, score, id FROM pieces WHERE piece IN (SELECT value FROM json_each(?))"
            found = database.execute(query, (json.dumps(self._parts(texts), ensure_ascii=False),)).fetchall()
            special = self._rules["model"]["vocab"]
            small = self._compile({"vocab": [*special, *((piece, score) for piece, score, _ in found)]})
            ids = [*range(len(special)), *(row[2] for row in found)]
            return [[ids[token] for token in small.encode(text).ids] for text in texts]

    def _parts(self, texts: Sequence[str]) -> list[str]:
        """Every part of a word of `texts` that is short enough to be a piece."""
        words: set[str] = set()
        for text in texts:
            tokens = self._first.encode(text, add_special_tokens=False).ids
            spelt = bytes(token for token in tokens if token < 256).decode(errors="replace")
            words.update(_WORD_START + word for word in spelt.replace("\0", "").split(_WORD_START))
        return [
            word[start:end]
            for word in words
            for start in range(len(word))
            for end in range(start + 1, min(start + self._longest, len(word)) + 1)
        ]

    def _compile(self, changes: dict[str, Any]) -> CompiledTokenizer:
        rules = self._rules | {"model": self._rules["model"] | changes}
        return Tokenizer.from_str(json.dumps(rules)).compile()


def _store_pieces(model: Model, database: sqlite3.Connection) -> tuple[str, int]:
    """Returns the other rules, and the longest piece's length. That is 0 if they keep their vocabulary."""
    with reading(model.folder):
        rules = json.loads((model.folder / TOKENIZER).read_bytes())
        rules |= {"added_tokens": [], "padding": None, "truncation": None}
        rows = []
        if rules["model"].get("type") == "Unigram":
            pieces = rules["model"]["vocab"]
            rows = sorted((piece, at, score) for at, (piece, score) in enumerate(pieces))
            rows = [row for row in rows if row[1] >= _SPECIAL_PIECES]
            del pieces[_SPECIAL_PIECES:]
    stored = json.dumps(rules), max((len(row[0]) for row in rows), default=0)
    with database:
        database.executemany("REPLACE INTO pieces VALUES (?, ?, ?)", rows)
        database.execute("REPLACE INTO tokenizer (rowid, rules, longest) VALUES (1, ?, ?)", stored)
    return stored
