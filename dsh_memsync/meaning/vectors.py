"""The cache of one model's vectors. Each is kept under the key of its text, whatever entry has that text."""

import contextlib
import functools
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from dsh_memsync.errors import MeaningError
from dsh_memsync.meaning.encoder import Encoder, Matrix
from dsh_memsync.meaning.model import fingerprint, read_model
from dsh_memsync.meaning.passages import PASSAGE_TOKENS, passages_of, texts_of
from dsh_memsync.meaning.tokens import TABLES, Tokens
from dsh_memsync.search.entries import Found, read_file
from dsh_memsync.search.searched import Kind, Searched
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.meaning import NOT_BUILT
from dsh_memsync.store.records import Record, is_damage

# Raise the number when the tables, the passages or the arithmetic change.
_LAYOUT = 1
_TABLES = f"""
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS vectors (key INTEGER UNIQUE, passages BLOB);
    {TABLES}
"""
_STORED = np.dtype("<f2")
_BUSY_SECONDS = 5
_BATCH_ENTRIES, _BATCH_BYTES = 16, 2000
_QUERY_TOKENS, _QUERY_CHARACTERS = 256, 2000


class DamagedVectorsError(MeaningError):
    """The cache was damaged, and has been deleted."""


def file_for(folder: Folder, files: Path) -> Path:
    """Where the vectors of the model in `files` are kept."""
    return Record.VECTORS.at(folder.state, f"{_LAYOUT}-{fingerprint(files)}").path


class Vectors:
    """It loads the model when it first has a text to embed, and holds no file of the memory open."""

    def __init__(self, folder: Folder, files: Path) -> None:
        self.file = file_for(folder, files)
        self._model = read_model(files)
        self._tokens: Tokens | None = None

    def keep_only(self, keys: Collection[int]) -> set[int]:
        """Deletes the vectors of every other text. Returns those of `keys` that have none."""
        with self._opened() as database:
            stored = {key for (key,) in database.execute("SELECT key FROM vectors")}
            database.executemany("DELETE FROM vectors WHERE key = ?", zip(stored.difference(keys)))
        return set(keys) - stored

    def add(self, folder: Folder, paths: Mapping[int, str]) -> Iterator[int]:
        """Embeds the text of each key, from the file at its path. Yields how many each batch has stored.

        A text that its file no longer has is passed over.
        """
        size = min(PASSAGE_TOKENS, self._model.most_tokens)
        for batch in _batches(_read(folder, paths)):
            texts = list(map(texts_of, batch))
            tokens, rows = iter(self._tokens_of([part for text in texts for part in text])), []
            cut = [passages_of(next(tokens), [next(tokens) for _ in text[1:]], size) for text in texts]
            vectors = iter(self._encoder.encode([passage for passages in cut for passage in passages]))
            for found, passages in zip(batch, cut, strict=True):
                rows.append((found.text_key, np.array([next(vectors) for _ in passages], _STORED).tobytes()))
            with self._opened() as database:
                database.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
            yield len(rows)

    def load(self) -> tuple[dict[int, int], list[int], Matrix]:
        """Each key's place in a list, the list of the rows where their passages start, and the rows."""
        row_bytes = self._model.width * _STORED.itemsize
        with self._opened() as database:
            places, starts, data = dict[int, int](), list[int](), bytearray()
            for key, passages in database.execute("SELECT key, passages FROM vectors"):
                if not (isinstance(passages, bytes) and passages and len(passages) % row_bytes == 0):
                    raise sqlite3.DatabaseError("a vector is cut short")
                places[key] = len(starts)
                starts.append(len(data) // row_bytes)
                data += passages
            rows = np.frombuffer(data, _STORED).astype(np.float32).reshape(-1, self._model.width)
            if not (abs(np.einsum("ij,ij->i", rows, rows) - 1) < 0.01).all():
                raise sqlite3.DatabaseError("a vector's length is not 1")
        return places, starts, rows

    def of_query(self, text: str) -> Matrix:
        """Only the start of a long text is read."""
        *tokens, end = self._tokens_of([text.strip()[:_QUERY_CHARACTERS]])[0]
        most = min(_QUERY_TOKENS, self._model.most_tokens)
        vector: Matrix = self._encoder.encode([[*tokens[: most - 1], end]])[0]
        return vector

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._model)

    def _tokens_of(self, texts: Sequence[str]) -> list[list[int]]:
        with self._opened() as database:
            if not (self._tokens and Tokens.are_stored(database)):
                self._tokens = Tokens(self._model, database)
            return self._tokens.of([text.encode(errors="replace").decode() for text in texts], database)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """No error of SQLite's gets out, or the search index would take it for damage of its own."""
        try:
            with contextlib.closing(sqlite3.connect(self.file, timeout=_BUSY_SECONDS)) as database, database:
                database.executescript(_TABLES)
                yield database
        except sqlite3.Error as error:
            if not is_damage(error):
                raise MeaningError(
                    f"{self.file} cannot be used ({error}). Check the disk, and run `dsh-memsync reindex`."
                ) from None
            for suffix in ("-journal", ""):
                self.file.with_name(self.file.name + suffix).unlink(missing_ok=True)
            raise DamagedVectorsError(NOT_BUILT) from None


def _read(folder: Folder, paths: Mapping[int, str]) -> Iterator[Found]:
    searched, wanted = Searched(folder), set(paths)
    for path in dict.fromkeys(paths.values()):
        for found in read_file(searched, path).found:
            if found.text_key in wanted and found.entry.kind is not Kind.ARCHIVED:
                wanted.remove(found.text_key)
                yield found


def _batches(entries: Iterable[Found]) -> Iterator[list[Found]]:
    """Each is a fraction of a second's work, so a search can stop in time, and a kill loses little."""
    batch: list[Found] = []
    for found in entries:
        batch.append(found)
        if len(batch) == _BATCH_ENTRIES or sum(one.entry.size for one in batch) >= _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
