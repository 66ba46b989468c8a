"""DSH's own model, asked through the shim."""

import contextlib
import itertools
import queue
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dsh_memsync.config import Config
from dsh_memsync.curation import model
from dsh_memsync.curation.model import Answer, Model, ModelError, Question

Line = dict[str, Any]

_WHO = "DSH's model"
# The shim ends a call at the limit, and needs a moment to say so.
_MORE_SECONDS = 5
_TOKEN_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


class Shim:
    """Pairs each question to the shim with its reply."""

    def __init__(self, send: Callable[[Line], None]) -> None:
        self._send = send
        self._numbers = itertools.count(1)
        self._waiting: dict[int, queue.SimpleQueue[Line]] = {}

    def model(self, config: Config) -> Model:
        return _DshModel(self, config)

    def call(self, options: Line) -> Line:
        number = next(self._numbers)
        replies = self._waiting[number] = queue.SimpleQueue()
        try:
            self._send({"ask": number, "seconds": model.SECONDS_FOR_A_CALL, **options})
            return replies.get(timeout=model.SECONDS_FOR_A_CALL + _MORE_SECONDS)
        except queue.Empty:
            raise model.SlowError from None
        finally:
            del self._waiting[number]

    def receive(self, reply: Line) -> None:
        with contextlib.suppress(KeyError):
            self._waiting[reply["ask"]].put(reply)


@dataclass(frozen=True)
class _DshModel:
    shim: Shim
    config: Config

    def ask(self, question: Question) -> Answer:
        choice = self.config.model
        options = {
            "provider": choice.provider,
            "model": choice.name,
            "system": question.system,
            "text": question.text,
            "maxTokens": model.MOST_ANSWER_TOKENS,
        }
        # The default is high, which costs several times as much. Not every model has levels.
        reply = self.shim.call(options | {"reasoningEffort": "low"})
        if _failure(reply).get("code") == "UNSUPPORTED_REASONING_EFFORT":
            reply = self.shim.call(options)
        return answer_in(self.config, reply)


def _failure(reply: Line) -> Line:
    return (reply.get("reason") or {}).get("failure") or {}


def answer_in(config: Config, reply: Line) -> Answer:
    kind, failure = (reply.get("reason") or {}).get("kind"), _failure(reply)
    if kind == "aborted":
        raise model.SlowError
    if kind == "error" and failure.get("code") != "EMPTY_RESPONSE":
        raise _error(failure, model.quoted(config, str(failure.get("message"))))
    tokens = sum((reply.get("usage") or {}).get(name) or 0 for name in _TOKEN_COUNTS)
    return Answer(reply.get("text", ""), tokens, is_cut_off=kind not in ("stop", "error"))


def _error(failure: Line, detail: str) -> ModelError:
    code, wait = failure.get("code"), failure.get("providerRetryAfterMs")
    if code == "CONTEXT_WINDOW_EXCEEDED":
        return model.TooLongError(f"{_WHO} has too small a context: {detail}. Choose another in model.name.")
    if failure.get("status"):
        return model.refusal(_WHO, failure["status"], detail, wait and wait / 1000)
    if code == "TRANSPORT":
        return model.UnreachableError(f"{_WHO} cannot be reached: {detail}. Check the network.")
    message = f"{_WHO} failed: {detail}. Check it in DSH, or set model.provider and model.name."
    # DSH loads its providers while we start.
    is_passing = code in ("NO_ADAPTER", "RATE_LIMIT", "SERVER", "TIMEOUT")
    return model.OverloadedError(message) if is_passing else ModelError(message)
