"""`history` and `restore`."""

import json
from datetime import datetime

import pytest

from tests.fleet import KEY

X = "notes/x.md"


def restored(device, *words, **options):
    return json.loads(device.run("restore", *words, "--json", **options).stdout)


def test_history_shows_the_device_the_tool_and_the_lines(fleet, pair):
    laptop, desktop = pair
    saved = laptop.save("Wi-Fi", "upstairs")
    fleet.settle(laptop, desktop)
    desktop.run("update", "wi-fi", "--content", "downstairs")
    newest, oldest = json.loads(desktop.run("history", "Wi-Fi", "--patch", "--json").stdout)
    assert (newest["device"], newest["message"]) == ("desktop", "memory: memory_update")
    assert "\n-upstairs\n+downstairs" in newest["patch"]
    assert (oldest["device"], oldest["paths"]) == ("laptop", [f"notes/{saved}.md"])
    assert len(desktop.run("history", "-n", "2").stdout.splitlines()) == 2


def test_restore_undoes_the_last_change_as_a_new_commit_that_syncs(fleet, pair):
    laptop, desktop = pair
    laptop.write(X, "overwritten\n")
    fleet.settle(laptop, desktop)
    before = desktop.head
    assert "Restored notes/x.md from" in desktop.run("restore", "x").stdout
    assert (fleet.pushed(X), fleet.git("log", "-1", "--format=%P %s")) == (
        "one\ntwo\nthree",
        f"{before} memory: restore",
    )


def test_a_deleted_note_comes_back_by_its_title_and_not_a_note_with_a_longer_one(pair):
    laptop, _ = pair
    saved, _ = laptop.save("Wi-Fi", "upstairs"), laptop.save("Wi-Fi backup", "other")
    laptop.sync()
    before = laptop.files("notes/**/*")
    for mode in ("archive", "delete"):
        laptop.run("forget", saved, "--mode", mode)
    assert "(deleted)" in laptop.run("history", "wi-fi").stdout
    assert restored(laptop, "Wi-Fi")["path"] == f"notes/archive/{saved}.md"
    assert restored(laptop, saved)["path"] == f"notes/{saved}.md"
    assert laptop.files("notes/**/*") == before


def test_at_takes_a_commit_or_a_date_in_the_devices_zone(fleet):
    plain, photo = fleet.plain_clone(), "notes/trip/photo.png"
    for number, moment in enumerate(["2026-03-01T09:00:00", "2026-03-01T23:30:20", "2026-03-02T00:30:00"]):
        plain.write(photo, bytes([0, 255, number]))
        plain.git("add", "-A")
        plain.git("commit", "-m", "photo", "--date", datetime.fromisoformat(f"{moment}+08:00").isoformat())
    plain.git("push", "origin", "HEAD")
    laptop, zone = fleet.device("laptop"), {"env": {"TZ": "CST-8"}}
    for at, number in {
        "2026年3月1日": 1,
        "2026/3/1 23:29": 0,
        "2026-03-01 23:30": 1,
        plain.head[:8]: 2,
    }.items():
        assert restored(laptop, photo, "--at", at, **zone)["changed"]
        assert (laptop.dir / photo).read_bytes()[2] == number
    for at, (code, why) in {
        "2026-02-28": (1, "There was no"),
        "01/03/2026": (2, "year first"),
        "--all": (2, "no commit"),
    }.items():
        assert why in laptop.run("restore", photo, f"--at={at}", code=code, **zone).stderr


def test_text_that_no_commit_has_goes_to_the_trash(pair):
    laptop, _ = pair
    laptop.append(X, f"held: {KEY}\n")
    trash = restored(laptop, X)["trash"]
    assert (laptop.read(X), laptop.read(f"{trash}/{X}")) == (
        "one\ntwo\nthree\n",
        f"one\ntwo\nthree\nheld: {KEY}\n",
    )


@pytest.mark.parametrize(
    ("note", "why"),
    [("x", "no earlier version"), ("../config.yml", "No memory has"), ("index.json", "does not sync")],
)
def test_what_cannot_be_restored_says_why(pair, note, why):
    assert why in pair[0].run("restore", note, code=2 if note == "index.json" else 1).stderr


def test_a_child_restores_nothing(family):
    assert "Only a primary" in family[1].run("restore", "x", code=1).stderr
