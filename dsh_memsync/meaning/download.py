"""Fetches a model into the Hugging Face cache. No other part of search by meaning touches the network."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

from dsh_memsync.errors import MeaningError
from dsh_memsync.meaning.model import DESCRIPTIONS, FILES, RECOMMENDED, TOKENIZER, WEIGHTS, read_model

_MB = 10**6


def download(model: str, proxy: str | None, progress: Callable[[str], None]) -> Path:
    """The folder of the model with that hub name. The hub is not asked if the cache has every file."""
    name = RECOMMENDED if model == "default" else model
    try:
        cached = [try_to_load_from_cache(name, file) for file in FILES]
        if all(isinstance(file, str) for file in cached):
            return Path(str(cached[0])).parent
        if proxy:  # the hub's libraries have no argument for one
            url = proxy if "://" in proxy else f"http://{proxy}"
            os.environ.update(http_proxy=url, https_proxy=url)
        return _fetch(name, progress)
    except MeaningError:
        raise
    except Exception as error:  # those libraries raise errors of many families
        said = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise MeaningError(
            f"{name} could not be downloaded: {said}. Check that it names a sentence-transformers model, and "
            "the network; then run `dsh-memsync reindex`. search.model also takes a model's folder."
        ) from None


def _fetch(name: str, progress: Callable[[str], None]) -> Path:
    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            unseen = options | {"disable": False, "file": io.StringIO()}
            super().__init__(**unseen)  # type: ignore[no-untyped-call]

        def display(self, *_: object, **__: object) -> None:
            if (self.total or 0) >= _MB:
                progress(f"Downloading {name}: {self.n / _MB:.0f} of {self.total / _MB:.0f} MB")

    def fetch(file: str, revision: str | None = None) -> Path:
        return Path(hf_hub_download(name, file, revision=revision, tqdm_class=Bar))

    progress(f"Downloading {name}")
    folder = fetch(DESCRIPTIONS[0]).parent  # it is named for the revision
    for file in DESCRIPTIONS[1:]:
        fetch(file, folder.name)
    read_model(folder)  # refuses another kind before the large files come
    for file in (TOKENIZER, WEIGHTS):
        fetch(file, folder.name)
    return folder
