"""Takes likely secrets out of text that is stored, shown, or sent to a model."""

from collections.abc import Iterator, Sequence

from dsh_memsync.config.model import Config, model_keys
from dsh_memsync.store.header import shorten
from dsh_memsync.store.secrets import find_secrets, value_of

MASK = "[secret]"

# "ollama" and "none" stand in for a key where no key is needed.
_SHORTEST_KEY = 8
_LONGEST_REPEAT = 200


def masked(config: Config, text: str) -> str:
    for key in model_keys(config).values():
        if len(key.strip()) >= _SHORTEST_KEY:
            text = text.replace(key.strip(), MASK)
    return "".join(_parts(text))


def _parts(text: str) -> Iterator[str]:
    at = 0
    for secret in find_secrets(text):
        if secret.start >= at:
            yield text[at : secret.start] + MASK
        at = max(at, secret.start + len(value_of(secret, text)))
    yield text[at:]


def masked_together(config: Config, texts: Sequence[str], most: int) -> list[str]:
    """Each cut to `most` characters. What shows as a secret in one is masked where any other repeats it."""
    values = {value_of(secret, text) for text in texts for secret in find_secrets(text)}
    starts = [masked(config, text)[: most + _LONGEST_REPEAT] for text in texts]
    for value in sorted(filter(None, values), key=len, reverse=True):
        starts = [text.replace(value, MASK) for text in starts]
    return [shorten(text, most) for text in starts]
