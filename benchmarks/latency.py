"""How long an edit takes to reach a second device, beside plain git, and what an idle daemon costs.

Run it on Linux: python benchmarks/latency.py [NOTES]
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "dsh_memsync"]
EDITS = 15
IDLE_SECONDS = 330  # long enough to include a rescan


def git(place: Path, *words: str) -> None:
    who = ["-c", "user.name=plain", "-c", "user.email=plain@example.com"]
    subprocess.run(["git", "-C", place, *who, *words], check=True, capture_output=True)


def device(home: Path) -> dict[str, str]:
    return os.environ | {"DSH_HOME": str(home)}


def write_notes(folder: Path, count: int) -> None:
    folder.mkdir(parents=True)
    chance = random.Random(0)
    for number in range(count):
        body = " ".join(f"word{chance.randrange(5000)}" for _ in range(120))
        header = f"title: Note {number}\ntags: a\ncreated: 2026-01-01\nupdated: 2026-01-01"
        (folder / f"{number}.md").write_text(f"---\n{header}\n---\n\n{body}\n")


def seconds_to_arrive(sender: Path, receiver: Path, number: int, *, by_hand: bool) -> float:
    name, start = f"notes/{number}.md", time.monotonic()
    with open(sender / name, "a") as file:
        file.write("edited\n")
    if by_hand:
        for words in (["add", "-A"], ["commit", "-m", "edit"], ["push"]):
            git(sender, *words)
        git(receiver, "pull")
    while not (receiver / name).read_text().endswith("edited\n"):
        if time.monotonic() - start > 60:
            sys.exit(f"{name} did not arrive.")
        time.sleep(0.003)
    return time.monotonic() - start


def cpu_seconds(pid: int) -> float:
    """Its own and its finished children's."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:17])) / os.sysconf("SC_CLK_TCK")


def measure(root: Path, pid: int) -> None:
    plain, ours = [], []
    for number in range(EDITS):
        time.sleep(2)
        plain.append(seconds_to_arrive(root / "plain-1", root / "plain-2", number, by_hand=True))
        ours.append(seconds_to_arrive(root / "primary/memory", root / "child/memory", number, by_hand=False))
        print(f"edit {number + 1} of {EDITS}: plain git {plain[-1]:.2f} s, daemons {ours[-1]:.2f} s")
    peer, median = statistics.median(plain), statistics.median(ours)
    print(f"median: plain git {peer:.2f} s, daemons {median:.2f} s, ratio {median / peer:.2f}")
    print(f"idling for {IDLE_SECONDS} s")
    time.sleep(5)
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    print(f"idle: {(cpu_seconds(pid) - before) / IDLE_SECONDS:.2%} CPU, {resident / 1e6:.0f} MB resident")


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_notes(root / "primary/memory/notes", count)
        for role in ("primary", "child"):
            init = [*COMMAND, "init", str(root / "remote.git"), "--role", role]
            subprocess.run(init, env=device(root / role), check=True, stdout=subprocess.DEVNULL)
        git(root, "clone", "--bare", "remote.git", "plain.git")
        for name in ("plain-1", "plain-2"):
            git(root, "clone", "plain.git", name)
        daemons = [
            subprocess.Popen([*COMMAND, "run"], env=device(root / role), stderr=subprocess.DEVNULL)
            for role in ("primary", "child")
        ]
        try:
            measure(root, daemons[0].pid)
        finally:
            for daemon in daemons:
                daemon.terminate()
                daemon.wait()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
