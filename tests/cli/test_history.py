"""`history` and `restore`."""

import json
import shutil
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


def test_history_since_a_time_and_by_a_device(fleet, pair):
    laptop, desktop = pair
    plain = fleet.plain_clone()
    plain.write("notes/old.md", "written three days ago, and pushed now\n")
    plain.git("add", "-A")
    plain.git("commit", "-m", "old", "--date", "3 days ago")
    for number in range(21):
        plain.git("commit", "--allow-empty", "-m", f"by hand {number}")
    plain.git("push", "origin", "HEAD")
    desktop.append(X, "four\n")
    fleet.settle(desktop, laptop)

    def shown(*words):
        return [row["device"] for row in json.loads(laptop.run("history", "--json", *words).stdout)]

    assert len(shown("--since", "两小时前")) == 23
    assert shown("--since", "2h", "--device", "DESKTOP") == ["desktop"]
    assert shown("x", "--device", "laptop") == ["laptop"]
    assert "no such change" in laptop.run("history", "old", "--since", "yesterday").stdout
    assert "Plain Git, desktop, laptop" in laptop.run("history", "--device", "phone", code=2).stderr


def test_history_tells_a_deletion_from_a_move_and_from_archiving(laptop):
    for name in "abc":
        laptop.write(f"notes/{name}.md", f"the text of {name * 9}\n")
    laptop.sync()
    laptop.delete("notes/a.md")
    laptop.move("notes/b.md", "notes/trip/d.md")
    laptop.move("notes/c.md", "notes/archive/c.md")
    laptop.sync()
    assert laptop.run("history", "-n", "1").stdout.endswith(
        ": notes/a.md (deleted), notes/c.md (archived), notes/b.md (moved to notes/trip/d.md)\n"
    )
    row = json.loads(laptop.run("history", "--patch", "--json").stdout)[0]
    assert (row["deleted"], row["moved"][1]) == (
        ["notes/a.md"],
        {"from": "notes/b.md", "to": "notes/trip/d.md"},
    )
    assert row["patch"] == "--- notes/a.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-the text of aaaaaaaaa"
    assert laptop.run("history", "notes/trip").stdout.endswith(": notes/b.md (moved to notes/trip/d.md)\n")


@pytest.fixture
def trip(laptop):
    """A folder in which files were deleted, edited, moved, archived and added after the first commit."""
    for name in ("deleted", "edited", "moved", "archived"):
        laptop.write(f"notes/trip/{name}.md", f"{name} {name * 3}\n")
    laptop.write("notes/other.md", "elsewhere\n")
    laptop.sync()
    before = laptop.head, laptop.files("notes/trip/*")
    laptop.delete("notes/trip/deleted.md")
    laptop.delete("notes/other.md")
    laptop.append("notes/trip/edited.md", "more\n")
    laptop.move("notes/trip/moved.md", "topics/moved.md")
    laptop.move("notes/trip/archived.md", "notes/archive/trip/archived.md")
    laptop.write("notes/trip/later.md", "later\n")
    laptop.sync()
    return before


def test_a_folder_gets_back_its_deleted_files(laptop, trip):
    assert restored(laptop, "Notes/Trip")["files"] == ["notes/trip/deleted.md"]
    assert "has no deleted files" in laptop.run("restore", "trip/").stdout
    assert restored(laptop, str(laptop.dir))["files"] == ["notes/other.md"]


def test_a_folder_goes_back_to_a_commit_and_keeps_what_came_later(fleet, laptop, trip):
    commit, files = trip
    assert "Restored 4 files" in laptop.run("restore", "notes/trip/", "--at", commit).stdout
    assert laptop.live() == {**files, "notes/trip/later.md": "later\n"}
    assert fleet.git("log", "-1", "--format=%s") == "memory: restore"
    assert not restored(laptop, "notes/trip", "--at", "今天")["changed"]
    assert "no file in notes/trip/" in laptop.run("restore", "notes/trip", "--at", "前天", code=1).stderr


def test_a_folder_whose_deletion_is_held_comes_back(laptop):
    files = {f"notes/trip/{number}.md": f"day {number}\n" for number in range(12)}
    for path, text in files.items():
        laptop.write(path, text)
    laptop.sync()
    shutil.rmtree(laptop.dir / "notes/trip")
    laptop.sync()
    assert laptop.held()
    laptop.run("restore", "notes/trip")
    assert (laptop.live(), laptop.held()) == (files, {})


@pytest.mark.parametrize("merger", [0, 1])
def test_a_folder_at_a_time_has_a_file_that_a_merge_kept(fleet, pair, merger):
    laptop, desktop = pair
    laptop.delete(X)
    laptop.write("notes/a.md", "from the laptop\n")
    desktop.append(X, "four\n")
    desktop.write("notes/b.md", "from the desktop\n")
    fleet.settle(pair[1 - merger], pair[merger])
    laptop.write(X, "junk\n")
    assert restored(laptop, "notes", "--at", "now")["files"] == [X]
    assert laptop.read(X) == "one\ntwo\nthree\nfour\n"


FIRST = "the router is upstairs\nits password is on the back\n"
SECOND = FIRST + "the printer needs a cable\n"
NOW = "notes/house/wifi.md"


def commits_of(device, *words):
    return [row["commit"] for row in json.loads(device.run("history", *words, "--json").stdout)]


@pytest.fixture
def moved(laptop):
    """The commits of a note, newest first: written, edited, moved, its folder renamed, and renamed itself."""
    steps = [
        lambda: laptop.write("notes/h.md", FIRST),
        lambda: laptop.write("notes/h.md", SECOND),
        lambda: laptop.move("notes/h.md", "notes/sub/h.md"),
        lambda: laptop.move("notes/sub", "notes/house"),
        lambda: laptop.move("notes/house/h.md", NOW),
    ]
    commits = []
    for step in steps:
        step()
        laptop.sync()
        commits.insert(0, laptop.head)
    return commits


def test_history_follows_a_note_through_its_moves_by_any_of_its_names(laptop, moved):
    for name in (NOW, "wifi", "h", "notes/sub/h.md"):
        assert commits_of(laptop, name) == moved
    assert commits_of(laptop, NOW, "-n", "2") == moved[:2]
    assert commits_of(laptop, NOW, "--since", "1h", "--device", "laptop") == moved
    assert "+the printer" in laptop.run("history", NOW, "--patch").stdout


@pytest.mark.parametrize("name", [NOW, "h"])
def test_restore_puts_a_version_from_before_a_move_where_the_note_is_now(laptop, moved, name):
    assert restored(laptop, name)["commit"] == moved[-1]
    assert laptop.live() == {NOW: FIRST}
    assert restored(laptop, name, "--at", moved[-2])["path"] == NOW
    assert laptop.live() == {NOW: SECOND}


def test_a_note_that_was_moved_and_then_deleted_comes_back_in_its_last_place(laptop, moved):
    laptop.delete(NOW)
    laptop.sync()
    laptop.run("restore", "H")
    assert laptop.live() == {NOW: SECOND}


def test_a_new_note_under_a_former_name_is_another_note(laptop, moved):
    for text in ("about horses\n", "about horses\nand hay\n"):
        laptop.write("notes/h.md", text)
        laptop.sync()
    assert commits_of(laptop, NOW) == moved
    for at in (laptop.head, "now"):
        assert not restored(laptop, NOW, "--at", at)["changed"]
    laptop.run("restore", NOW)
    assert laptop.live() == {NOW: FIRST, "notes/h.md": "about horses\nand hay\n"}


def test_a_note_that_was_moved_back_has_one_history(laptop, moved):
    laptop.move(NOW, "notes/h.md")
    laptop.sync()
    assert commits_of(laptop, "h") == commits_of(laptop, "wifi") == [laptop.head, *moved]


def test_history_has_an_edit_that_a_merge_took_to_the_moved_note(fleet, laptop, moved):
    plain = fleet.plain_clone()
    plain.git("reset", "--hard", moved[-2])
    plain.append("notes/h.md", "and paper\n")
    plain.git("commit", "-am", "paper")
    edit = plain.head
    plain.git("pull", "--no-rebase", "--no-edit")
    plain.git("push")
    laptop.sync()
    assert set(commits_of(laptop, NOW)) == {plain.head, edit, *moved}
    laptop.run("restore", NOW, "--at", moved[-1])
    laptop.run("restore", NOW, "--at", edit)
    assert laptop.live() == {NOW: SECOND + "and paper\n"}


def test_a_note_at_a_time_before_it_was_moved(fleet):
    plain = fleet.plain_clone()
    plain.write("notes/h.md", FIRST)
    plain.git("add", "-A")
    plain.git("commit", "-m", "old", "--date", "3 days ago")
    plain.git("push", "origin", "HEAD")
    laptop = fleet.device("laptop")
    laptop.move("notes/h.md", NOW)
    laptop.write(NOW, SECOND)
    laptop.sync()
    laptop.run("restore", NOW, "--at", "yesterday")
    assert laptop.live() == {NOW: FIRST}
