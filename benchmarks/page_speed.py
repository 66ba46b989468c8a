"""The page's routes at 10,000 notes, beside the same routes at 1,000.

Run: python benchmarks/page_speed.py SET, where SET holds `notes.jsonl` and `queries.jsonl`.
Its notes are repeated or cut, and each gets a commit of its own, spread evenly over a year.
"""

import contextlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import httpx
from stores import read_lines, write_notes

COMMAND = [sys.executable, "-m", "dsh_memsync"]
SIZES, ROUNDS = (1_000, 10_000), 40
YEAR = 365 * 24 * 3600


def commits(files: list[Path]) -> Iterator[bytes]:
    for number, file in enumerate(files):
        moment = time.time() - YEAR * (1 - number / len(files))
        message, data = b"memory: edit\n\nDevice: device-%d\n" % (number % 3), file.read_bytes()
        yield b"commit refs/heads/main\ncommitter a <a@localhost> %d +0000\n" % moment
        yield b"data %d\n%b\nM 100644 inline notes/%b\n" % (len(message), message, file.name.encode())
        yield b"data %d\n%b\n" % (len(data), data)


@contextlib.contextmanager
def page(place: Path, notes: list[dict]) -> Iterator[httpx.Client]:
    write_notes(place / "source", notes)
    remote, environment = place / "remote.git", os.environ | {"DSH_HOME": str(place / "home")}
    history = b"".join(commits(sorted(place.glob("source/memory/notes/*"))))
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", remote], check=True)
    subprocess.run(["git", "-C", remote, "fast-import", "--quiet"], input=history, check=True)
    subprocess.run([*COMMAND, "init", remote], env=environment, check=True, stdout=subprocess.DEVNULL)
    command = [*COMMAND, "ui", "--no-browser"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            origin, _, token = process.stdout.readline().strip().partition("?token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=f"{origin}api/local-memory/", headers=headers, timeout=600) as client:
                start = time.perf_counter()
                assert client.get("state").json()["counts"]["note"] == len(notes)
                print(f"{len(notes)} notes: first overview (it indexes) {time.perf_counter() - start:.1f} s")
                yield client
        finally:
            process.terminate()


def wait_for_quiet(client: httpx.Client) -> None:
    before = None
    while before != (before := client.get("changes").json()["version"]):
        time.sleep(0.5)


def measure(clients: list[httpx.Client], queries: list[str]) -> None:
    seconds = defaultdict(lambda: defaultdict(list))
    for query, (size, client) in itertools.product(queries, zip(SIZES, clients, strict=True)):
        client.post(
            "note", json={"action": "create", "title": "news", "content": f"{time.time()}"}
        ).raise_for_status()
        wait_for_quiet(client)
        asked = {
            "overview, after a commit": ("state", {"limit": 0}),
            "overview, again": ("state", {"limit": 0}),
            "search": ("search", {"q": query}),
            "a page of the list": ("notes", {"offset": 100}),
            "asking for news": ("changes", {}),
        }
        for name, (route, parameters) in asked.items():
            start = time.perf_counter()
            client.get(route, params=parameters).raise_for_status()
            seconds[name][size].append(time.perf_counter() - start)
    for name, times in seconds.items():
        small, large = (statistics.median(times[size]) * 1e3 for size in SIZES)
        print(f"{name:25} median {small:5.1f} ms and {large:5.1f} ms: {large / small:.1f} times")


def main(data: Path) -> None:
    queries = [query["text"] for query in random.Random(0).sample(read_lines(data / "queries.jsonl"), ROUNDS)]
    source = itertools.islice(itertools.cycle(read_lines(data / "notes.jsonl")), max(SIZES))
    notes = [note | {"id": number} for number, note in enumerate(source)]
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as pages:
        measure(
            [pages.enter_context(page(Path(scratch, str(size)), notes[:size])) for size in SIZES], queries
        )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
