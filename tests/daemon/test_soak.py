"""Three real daemons, with writers appending throughout, the remote coming and going, and kills."""

import itertools
import random
import re
import threading
import time
from pathlib import Path

import pytest

from tests.fleet import wait_for

LINE = re.compile(r"line-\w+-\d+")


def usage(process):
    """The median of a few looks, since a cycle holds more for a moment."""
    place, looks = Path(f"/proc/{process.pid}"), []
    for _ in range(9):
        resident = int(re.search(r"VmRSS:\s+(\d+)", (place / "status").read_text())[1])
        looks.append((resident // 1024, len(list((place / "fd").iterdir()))))
        time.sleep(0.05)
    return [sorted(figures)[4] for figures in zip(*looks, strict=True)]


def lines_in(device):
    return set(LINE.findall("".join(filter(None, device.files("notes/*").values()))))


def keep_writing(device, stop, written):
    chance, name = random.Random(device.home.name), device.home.name
    for number in itertools.count():
        if stop.wait(chance.uniform(0.05, 0.25)):
            return
        line = f"line-{name}-{number}"
        if name == "phone" and number % 10 == 0:
            device.call("memory_inbox", title="From the phone", content=line)
        else:
            device.append(chance.choice(["notes/x.md", f"notes/{name}.md"]), f"- {line}\n")
        written.add(line)


@pytest.mark.parametrize("seconds", [8, pytest.param(600, marks=pytest.mark.soak)])
def test_running_daemons_lose_no_line(fleet, pair, record_property, seconds):
    devices = laptop, desktop, phone = (*pair, fleet.device("phone", role="child"))
    daemons = {device: device.start() for device in devices}
    first, chance, stop, written = usage(daemons[laptop]), random.Random(seconds), threading.Event(), set()
    writers = [threading.Thread(target=keep_writing, args=(device, stop, written)) for device in devices]
    counts = {"kills": 0, "outages": 0}
    for writer in writers:
        writer.start()
    try:
        deadline = time.monotonic() + seconds
        for turn in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            time.sleep(chance.uniform(0, min(seconds / 5, 6)))
            if turn % 3 == 1:
                fleet.go_offline()
                time.sleep(chance.uniform(0, min(seconds / 5, 6)))
                fleet.come_online()
            else:
                # The laptop's is never killed, or a leak could not show.
                daemons[victim := chance.choice([desktop, phone])].kill()
                daemons[victim].wait()
                daemons[victim] = victim.start()
            counts["outages" if turn % 3 == 1 else "kills"] += 1
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    phone.run("resolve", "--send")
    try:
        wait_for(
            lambda: written <= lines_in(laptop) and laptop.files() == desktop.files() == phone.files(), 120
        )
    finally:
        last, lost = usage(daemons[laptop]), len(written - lines_in(laptop))
        counts |= {"lines written": len(written), "lines lost": lost}
        counts |= {"MB at the start": first[0], "MB at the end": last[0]}
        record_property(
            "daemons", counts | {"open files at the start": first[1], "open files at the end": last[1]}
        )
    assert [daemon.poll() for daemon in daemons.values()] == [None] * 3
