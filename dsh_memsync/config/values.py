"""Turns a key and a value, as typed, into checked ones.

YAML's own guesses are not used: they would make `device: no` false and `branch: 1.10` a number. Values
arrive as text, and the key's schema says what to read them as.
"""

import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import fastjsonschema

from dsh_memsync.config.keys import BLOCKS, KEYS
from dsh_memsync.config.patterns import is_pattern
from dsh_memsync.errors import ConfigError
from dsh_memsync.spelling import fold

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _folded(name: str) -> str:
    return re.sub(r"[-_\s]", "", fold(name))


_SPELLINGS = {_folded(name): name for name in (*KEYS, *BLOCKS)}


def known_name(name: str) -> str | None:
    """The key or block that `name` spells: `readonly` and `read_only` are `readOnly`."""
    return _SPELLINGS.get(_folded(name))


def describe_unknown(name: str) -> str:
    import difflib

    nearest = difflib.get_close_matches(_folded(name), _SPELLINGS, n=1, cutoff=0)[0]
    return f"unknown key {name}; the nearest is {_SPELLINGS[nearest]}"


def check(name: str, typed: Any, where: str) -> Any:
    """The value of key `name`. Nothing at all, or empty text, means its default."""
    key = KEYS[name]
    if typed is None or (isinstance(typed, str) and not typed.strip()):
        return key.default
    value = _read_as(key.schema, typed)
    try:
        _validator(name)(value)
    except fastjsonschema.JsonSchemaValueException:
        # Someone who pastes the key itself into apiKeyEnv must not find it in a log.
        shown = "" if name == "model.apiKeyEnv" else f", not {typed!r}"
        raise ConfigError(
            f"{where}{name} must be {key.allowed}{shown}. Run `dsh-memsync config set {name} VALUE`."
        ) from None
    return value


@functools.cache
def _validator(name: str) -> Callable[[Any], Any]:
    validate: Callable[[Any], Any] = fastjsonschema.compile(
        dict(KEYS[name].schema), formats={"gitignore": is_pattern}
    )
    return validate


def _read_as(schema: Mapping[str, Any], typed: Any) -> Any:
    kind = schema["type"]
    if kind == "array":
        # Brackets are kept whole, so that the pattern *.[ch] or [a,b] is not split.
        items = re.split(r"[,，](?![^\[]*\])", typed) if isinstance(typed, str) else typed
        return [_read_as(schema["items"], item) for item in items] if isinstance(items, list) else typed
    if not isinstance(typed, str):
        return typed
    text = typed.strip()
    word = fold(text)
    if "boolean" in kind:
        return _TRUTHS.get(word, word)
    if kind in ("integer", "number"):
        return _read_number(word)
    return word if "enum" in schema else text


def _read_number(text: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    if not math.isfinite(number):
        return text
    return int(number) if number.is_integer() else number
