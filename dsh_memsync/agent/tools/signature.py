"""The arguments that a tool or a route takes, and the check of a call against them."""

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import fastjsonschema

from dsh_memsync.errors import UsageError
from dsh_memsync.store.notes import MAX_TEXT_BYTES

Schema = Mapping[str, Any]


@dataclass(frozen=True)
class Signature:
    name: str
    arguments: Mapping[str, Schema]
    required: Sequence[str] = ()
    most_bytes: int = MAX_TEXT_BYTES
    """Of each text."""

    @property
    def schema(self) -> dict[str, Any]:
        properties = copy.deepcopy(self.arguments)  # the caller may change it
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": properties, **required, "additionalProperties": False}

    def __str__(self) -> str:
        return ", ".join(name + "?" * (name not in self.required) for name in self.arguments)

    @functools.cached_property
    def _validate(self) -> Callable[[object], Any]:
        validate: Callable[[object], Any] = fastjsonschema.compile(self.schema)
        return validate

    def checked(self, arguments: object) -> dict[str, Any]:
        if isinstance(arguments, dict):
            # Models send null for an optional argument that they leave out.
            arguments = {key: value for key, value in arguments.items() if value is not None}
        try:
            valid: dict[str, Any] = self._validate(arguments)
        except fastjsonschema.JsonSchemaValueException as error:
            raise UsageError(f"{self.name}: {_problem(error)}. It takes: {str(self) or 'nothing'}.") from None
        return {name: _storable(name, value, self.most_bytes) for name, value in valid.items()}


def _problem(error: Any) -> str:
    name = error.name.removeprefix("data.")
    if error.rule in ("maxLength", "maxItems"):
        unit = "characters" if error.rule == "maxLength" else "items"
        return f"{name} has {len(error.value)} {unit}, and the limit is {error.rule_definition}"
    return str(error.message[:300].removeprefix("data.").replace("data must", "the arguments must", 1))


def _storable(name: str, value: Any, most_bytes: int) -> Any:
    """What a schema cannot say. A query is not stored, so it may hold anything."""
    if isinstance(value, list):
        return [_storable(name, item, most_bytes) for item in value]
    if isinstance(value, float):
        return int(value)
    if not isinstance(value, str):
        return value
    data = value[: most_bytes + 1].encode(errors="replace")
    if name == "query":
        return data.decode()
    if len(data) > most_bytes:
        raise UsageError(f"{name} is over the limit of {most_bytes // 10**6} MB. Split it in two.")
    if "\0" in value or data.decode() != value:
        raise UsageError(f"{name} is not UTF-8 text: it holds a NUL or a broken character.")
    return value
