"""Runs a BERT or XLM-RoBERTa model with numpy: tokens in, a vector of length 1 out."""

import itertools
import json
import math
import mmap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from dsh_memsync.meaning.model import WEIGHTS, Model, reading

Matrix = NDArray[np.float32]

# numpy has no bfloat16, so that is read as the upper half of a float32.
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_WORDS = "embeddings.word_embeddings.weight"


class Encoder:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._threads = ThreadpoolController()
        with reading(model.folder):
            stored = _map_weights(model.folder / WEIGHTS)
            self._words = stored.pop(_WORDS)  # most of the file, and a text needs few of its rows
            self._weights = {name: _as_float32(values) for name, values in stored.items()}

    def encode(self, texts: Sequence[Sequence[int]]) -> Matrix:
        """A row for each text. They go through the model end to end, so none is padded."""
        spans = [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(map(len, texts))])]
        # The threads of BLAS spin as they wait for each other, which on a busy device is far slower than one.
        with reading(self._model.folder), self._threads.limit(limits=1), np.errstate(all="ignore"):
            states = self._embed(texts)
            for layer in range(self._model.layers):
                states = self._layer(f"encoder.layer.{layer}", states, spans)
            by_mean = self._model.pools_by_mean
            vectors = np.stack([states[at].mean(axis=0) if by_mean else states[at.start] for at in spans])
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            if not np.isfinite(vectors).all():
                raise ValueError("its weights give no numbers")
        return vectors

    def _embed(self, texts: Sequence[Sequence[int]]) -> Matrix:
        positions = np.concatenate([np.arange(len(text)) for text in texts]) + self._model.first_position
        states = _as_float32(self._words[np.concatenate(texts)])
        states += self._weights["embeddings.position_embeddings.weight"][positions]
        states += self._weights["embeddings.token_type_embeddings.weight"][0]
        return self._normalize("embeddings", states)

    def _layer(self, name: str, states: Matrix, spans: Sequence[slice]) -> Matrix:
        attended = self._attend(f"{name}.attention.self", states, spans)
        states += self._linear(f"{name}.attention.output.dense", attended)
        states = self._normalize(f"{name}.attention.output", states)
        inner = _gelu(self._linear(f"{name}.intermediate.dense", states))
        states += self._linear(f"{name}.output.dense", inner)
        return self._normalize(f"{name}.output", states)

    def _attend(self, name: str, states: Matrix, spans: Sequence[slice]) -> Matrix:
        queries, keys, values = (
            self._linear(f"{name}.{part}", states).reshape(len(states), self._model.heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        queries /= math.sqrt(queries.shape[2])
        attended = np.empty_like(states)
        for span in spans:
            shares = queries[:, span] @ keys[:, span].swapaxes(1, 2)
            shares -= shares.max(axis=2, keepdims=True)
            np.exp(shares, out=shares)
            mixed = shares @ values[:, span] / shares.sum(axis=2, keepdims=True)
            attended[span] = mixed.swapaxes(0, 1).reshape(-1, self._model.width)
        return attended

    def _linear(self, name: str, states: Matrix) -> Matrix:
        result = states @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _normalize(self, name: str, states: Matrix) -> Matrix:
        states -= states.mean(axis=1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(axis=1, keepdims=True) + self._model.epsilon)
        states *= self._weights[f"{name}.LayerNorm.weight"]
        states += self._weights[f"{name}.LayerNorm.bias"]
        return states


def _gelu(values: Matrix) -> Matrix:
    """By the usual approximation, since numpy has no erf. In place, which halves its time."""
    result = values * values
    result *= 0.044715 * math.sqrt(2 / math.pi)
    result += math.sqrt(2 / math.pi)
    result *= values
    np.tanh(result, out=result)
    result += 1
    result *= values
    result /= 2
    return result


def _map_weights(file: Path) -> dict[str, NDArray[np.generic]]:
    """Not with the safetensors library, which copies each tensor and gives numpy no bfloat16."""
    with open(file, "rb") as opened:
        data = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    if start > len(data):
        raise ValueError(f"{file.name} has no header")
    return {
        name: np.ndarray(tensor["shape"], _TYPES[tensor["dtype"]], data, start + tensor["data_offsets"][0])
        for name, tensor in json.loads(data[8:start]).items()
        if name.endswith((".weight", ".bias"))
    }


def _as_float32(values: NDArray[np.generic]) -> Matrix:
    if values.dtype == _TYPES["BF16"]:
        widened: NDArray[np.uint32] = np.left_shift(values, 16, dtype=np.uint32)
        return widened.view(np.float32)
    return values.astype(np.float32, copy=False)
