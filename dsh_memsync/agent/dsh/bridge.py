"""Answers the shim: one JSON line in for each request, and one out, in any order."""

import contextlib
import json
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dsh_memsync.agent import conversation
from dsh_memsync.agent.dsh.connect import refresh_shim
from dsh_memsync.agent.dsh.plugins import find_plugins
from dsh_memsync.agent.host import Host
from dsh_memsync.agent.tools import offered
from dsh_memsync.config import Source
from dsh_memsync.errors import MemsyncError, explain
from dsh_memsync.store.names import printable

Request = dict[str, Any]

_WORKERS = 16


class _Bridge:
    def __init__(self, host: Host, taken: set[str]) -> None:
        """`taken` are the tools of the Node plugins that DSH loads: a name given twice fails a plugin."""
        self._host = host
        self._taken = taken
        self._output = threading.Lock()
        self._own_edits = threading.Lock()
        self._ops: dict[str, Callable[[Request], object]] = {
            "ping": lambda _: None,
            "tools": self._tools,
            "begin": self._begin,
            "message": self._message,
            "call": self._call,
            "turnEnd": lambda _: host.end_turn(),
        }

    def answer(self, request: Request) -> None:
        try:
            reply = {"value": self._ops[request["op"]](request)}
        except Exception as error:
            reply = {"error": str(explain(error))}
        line = printable(json.dumps({"id": request["id"], **reply}, ensure_ascii=False))
        # Node's readline also ends a line at these two.
        line = line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
        with self._output, contextlib.suppress(OSError):  # DSH has gone, and standard input closes next
            sys.stdout.buffer.write(f"{line}\n".encode())
            sys.stdout.buffer.flush()

    def _tools(self, _: Request) -> object:
        tools = offered(self._host.access.config)
        return [tool.as_json() for name, tool in tools.items() if name not in self._taken]

    def _conversation(self, request: Request) -> conversation.Conversation:
        access, name = self._host.access, request["conversation"]
        found = conversation.load(access.folder, name)
        if found is None:
            conversation.save(access.folder, name, found := conversation.begin(access))
        return found

    def _begin(self, request: Request) -> object:
        if request.get("origin") != "subagent":
            self._host.catch_up()
        found = self._conversation(request)
        return {"soul": found.soul, "memory": found.memory}

    def _message(self, request: Request) -> object:
        access = self._host.access
        heard, text = conversation.hear(access, self._conversation(request), request["text"])
        # An answer that the shim has given up on never reaches the model.
        if time.monotonic() - request["received"] < request["seconds"]:
            conversation.save(access.folder, request["conversation"], heard)
        return text

    def _call(self, request: Request) -> object:
        folder, name = self._host.access.folder, request.get("conversation")
        if not name or request["name"] not in ("memory_core", "memory"):
            return self._host.call(request["name"], request.get("arguments", {}))
        with self._own_edits:
            before = conversation.core_lines(folder)
            text = self._host.call(request["name"], request.get("arguments", {}))
            if (after := conversation.core_lines(folder)) != before:
                edited = conversation.after_own_edit(self._conversation(request), before, after)
                conversation.save(folder, name, edited)
        return text


def serve(source: Source) -> None:
    """Returns when standard input closes, which is the only sign that DSH gives of its exit."""
    taken = set()
    with contextlib.suppress(MemsyncError, OSError):  # DSH itself reports a profile that cannot be read
        refresh_shim(source.home)
        taken = {name for plugin in find_plugins(source.home) if plugin.is_loaded for name in plugin.tools}
    with contextlib.closing(Host(source)) as host, ThreadPoolExecutor(_WORKERS) as workers:
        conversation.forget_old(host.access.folder)
        bridge = _Bridge(host, taken)
        for line in sys.stdin.buffer:
            request = json.loads(line) | {"received": time.monotonic()}
            if request["op"] == "ping":
                bridge.answer(request)
            else:
                workers.submit(bridge.answer, request)
        host.hurry()
