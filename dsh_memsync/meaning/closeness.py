"""How close each entry is to a text, from vectors that are kept in memory while the index stays the same."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dsh_memsync.errors import MeaningError
from dsh_memsync.meaning.encoder import Matrix
from dsh_memsync.meaning.vectors import Vectors, file_for
from dsh_memsync.search.tables import Tables
from dsh_memsync.store.folder import Folder
from dsh_memsync.store.meaning import NOT_BUILT

# What a search embeds by itself. More is left to the builder.
_FEW_ENTRIES, _FEW_BATCHES = 32, 4


@dataclass(frozen=True)
class _Loaded:
    index: tuple[Tables, str]
    """The tables and their generation. A rebuilt index gives the same numbers to other entries."""
    places: dict[int, int]
    """By an entry's number, its place in `starts`."""
    starts: list[int]
    rows: Matrix


class Closeness:
    def __init__(self) -> None:
        self._vectors: Vectors | None = None
        self._loaded: _Loaded | None = None

    def to(self, text: str, tables: Tables, folder: Folder, files: Path) -> dict[int, float]:
        """By the model in `files`. Raises MeaningError if that is broken, or too many vectors are missing."""
        if not self._vectors or self._vectors.file != file_for(folder, files):
            self._vectors, self._loaded = Vectors(folder, files), None
        if not (self._loaded and self._loaded.index == (tables, tables.generation())):
            self._loaded = _load(self._vectors, tables, folder)
        loaded, query = self._loaded, self._vectors.of_query(text)
        # Not `@`, which would start the threads of BLAS.
        best = np.maximum.reduceat(np.einsum("ij,j->i", loaded.rows, query), np.array(loaded.starts, int))
        cosines = best.tolist()
        return {number: cosines[place] for number, place in loaded.places.items()}


def _load(vectors: Vectors, tables: Tables, folder: Folder) -> _Loaded:
    keys = tables.text_keys()
    missing = vectors.keep_only(set(keys.values()))
    if len(missing) > _FEW_ENTRIES:
        raise MeaningError(NOT_BUILT)
    if missing:
        stored = list(itertools.islice(vectors.add(folder, tables.paths_of_texts(missing)), _FEW_BATCHES))
        if len(stored) == _FEW_BATCHES and sum(stored) < len(missing):
            raise MeaningError(NOT_BUILT)
    places, starts, rows = vectors.load()
    by_number = {number: places[key] for number, key in keys.items() if key in places}
    return _Loaded((tables, tables.generation()), by_number, starts, rows)
