"""One `memory_search` in a running bridge and a running MCP server, beside one `grep -r` of the notes.

Run: python benchmarks/search_speed.py SET, where SET holds `notes.jsonl` and `queries.jsonl`.
Its notes are repeated or cut to make 10,000.
"""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from stores import read_lines, write_notes

COMMAND = [sys.executable, "-m", "dsh_memsync"]
NOTES, QUERIES = 10_000, 200


class Server:
    def __init__(self, command: str, environment: dict[str, str]) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*COMMAND, command], env=environment, **pipes)
        self._ids = itertools.count(1)

    def tell(self, **message: object) -> None:
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, **message: object) -> dict:
        self.tell(id=next(self._ids), **message)
        return json.loads(self.process.stdout.readline())


def measure(bridge: Server, mcp: Server, notes: Path, queries: list[str]) -> None:
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
    mcp.ask(jsonrpc="2.0", method="initialize", params=hello)
    mcp.tell(jsonrpc="2.0", method="notifications/initialized")

    def call(query: str) -> dict:
        return {"name": "memory_search", "arguments": {"query": query}}

    # grep gets the easier job: the notes without .git, and one word of the query.
    ways = {
        "grep -r": lambda q: subprocess.run(["grep", "-rF", "-e", max(q.split(), key=len), notes], stdout=-1),
        "bridge": lambda q: bridge.ask(op="call", **call(q))["value"],
        "MCP": lambda q: mcp.ask(jsonrpc="2.0", method="tools/call", params=call(q))["result"]["content"],
    }
    seconds = defaultdict(list)
    for query in queries:
        for name, search in ways.items():
            start = time.perf_counter()
            search(query)
            seconds[name].append(time.perf_counter() - start)
    print(f"first search, which builds the index: {seconds['bridge'][0]:.1f} s")
    grep = statistics.median(seconds["grep -r"])
    for name, times in seconds.items():
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{name:8} median {median * 1e3:5.1f} ms, 95th percentile {slow * 1e3:5.1f} ms", end="")
        print(f", {grep / median:.1f} times as fast as grep" * (name != "grep -r"))


def main(data: Path) -> None:
    notes = zip(range(NOTES), itertools.cycle(read_lines(data / "notes.jsonl")), strict=False)
    queries = [
        query["text"] for query in random.Random(0).sample(read_lines(data / "queries.jsonl"), QUERIES)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        home, environment = Path(scratch), os.environ | {"DSH_HOME": scratch}
        write_notes(home, [note | {"id": number} for number, note in notes])
        subprocess.run([*COMMAND, "init"], env=environment, check=True, stdout=subprocess.DEVNULL)
        servers = [Server(command, environment) for command in ("bridge", "mcp")]
        try:
            measure(*servers, home / "memory" / "notes", queries)
        finally:
            for server in servers:
                server.process.communicate()


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
