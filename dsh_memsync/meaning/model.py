"""A sentence-transformers folder: which files it needs, and whether it is of a kind that runs here."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dsh_memsync.errors import MeaningError

RECOMMENDED = "ibm-granite/granite-embedding-107m-multilingual"
"""What `default` stands for."""
_CONFIG, _MODULES, _LIMITS = "config.json", "modules.json", "sentence_bert_config.json"
_POOLING = "1_Pooling/config.json"
DESCRIPTIONS = (_CONFIG, _MODULES, _LIMITS, _POOLING)
TOKENIZER, WEIGHTS = "tokenizer.json", "model.safetensors"
FILES = (*DESCRIPTIONS, TOKENIZER, WEIGHTS)


@dataclass(frozen=True)
class Model:
    folder: Path
    layers: int
    heads: int
    width: int
    epsilon: float
    first_position: int
    most_tokens: int
    lowers_case: bool
    pools_by_mean: bool
    """Otherwise the first token's state is the text's vector."""


def read_model(folder: Path) -> Model:
    """Needs only `DESCRIPTIONS`, so a model can be refused before its weights are downloaded."""

    def read(name: str) -> Any:
        return json.loads((folder / name).read_bytes())

    def require(part: str, found: object, *supported: object) -> None:
        if found not in supported:
            raise MeaningError(
                f"The model in {folder} cannot be run: its {part} is {found}, and not "
                f"{' or '.join(map(str, supported))}. Run `dsh-memsync config set search.model default`."
            )

    with reading(folder):
        config = read(_CONFIG)
        require("kind", config.get("model_type"), "bert", "xlm-roberta")
        require("activation", config["hidden_act"], "gelu")
        require("position embedding", config.get("position_embedding_type", "absolute"), "absolute")
        for module in read(_MODULES):
            require("module", module["type"].rpartition(".")[2], "Transformer", "Pooling", "Normalize")
        require("pooling", pooling := _pooling(read(_POOLING)), "mean", "cls")
        first = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
        limits = read(_LIMITS)
        return Model(
            folder,
            layers=int(config["num_hidden_layers"]),
            heads=int(config["num_attention_heads"]),
            width=int(config["hidden_size"]),
            epsilon=float(config["layer_norm_eps"]),
            first_position=first,
            most_tokens=int(limits.get("max_seq_length") or config["max_position_embeddings"] - first),
            lowers_case=bool(limits.get("do_lower_case")),
            pools_by_mean=pooling == "mean",
        )


def _pooling(config: dict[str, Any]) -> str:
    """Earlier releases of sentence-transformers write a switch for each mode, as `pooling_mode_cls_token`."""
    switches = (key for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on)
    modes = (key.removeprefix("pooling_mode_").partition("_token")[0] for key in switches)
    return str(config.get("pooling_mode") or " and ".join(modes))


def fingerprint(folder: Path) -> str:
    """Differs for another model, and after any of its files was replaced."""
    with reading(folder):
        files = [(found.st_size, found.st_mtime_ns) for found in ((folder / name).stat() for name in FILES)]
    return hashlib.sha256(ascii((str(folder), files)).encode()).hexdigest()[:16]


@contextlib.contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Words whatever a missing or damaged file of the model raises."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        if folder.parent.name == "snapshots":  # the hub's cache
            advice = f"Delete {folder.parents[1]} and run `dsh-memsync reindex`, which downloads it again."
        else:
            advice = f"The folder needs {', '.join(FILES)}. Put them there, and run `dsh-memsync reindex`."
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else repr(error)[:200]
        raise MeaningError(f"The model in {folder} cannot be read ({cause}). {advice}") from None
