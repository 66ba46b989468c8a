"""An accidental `rm -r` does not spread."""

import shutil

import pytest

from dsh_memsync.sync.deletions import Deletions, Lost, judge
from tests.fleet import wait_for

NOTES = [f"notes/{number:02}.md" for number in range(19)]


@pytest.fixture
def pair(fleet, pair):
    """Twenty notes."""
    for path in (*NOTES, "topics/a.md", "topics/b.md", "topics/c.md", "MEMORY.md"):
        pair[0].write(path, f"text of {path}\n")
    fleet.settle(*pair)
    return pair


def test_rm_r_is_held_while_the_rest_syncs_and_restore_brings_it_back(fleet, pair):
    laptop, desktop = pair
    before = laptop.files()
    shutil.rmtree(laptop.dir / "notes")
    laptop.delete("topics/a.md")
    laptop.write("notes/new.md", "new\n")
    desktop.append("MEMORY.md", "more\n")
    fleet.settle(laptop, desktop)
    expected = before | {"notes/new.md": "new\n", "MEMORY.md": "text of MEMORY.md\nmore\n"}
    del expected["topics/a.md"]
    assert desktop.files() == expected
    [held] = [line for line in laptop.run("status", code=3).stdout.splitlines() if line.startswith("held")]
    assert "and 15 more: many files vanished" in held
    laptop.run("resolve", "--restore")
    assert (laptop.files(), laptop.held()) == (expected, {})


def test_resolve_delete_carries_it_out(fleet, pair):
    laptop, desktop = pair
    shutil.rmtree(laptop.dir / "notes")
    laptop.sync()
    laptop.run("resolve", "--delete")
    desktop.sync()
    assert (desktop.files("notes/*"), desktop.held(), laptop.held()) == ({}, {}, {})


def test_restore_also_brings_back_what_that_minute_already_pushed(fleet, pair):
    laptop, desktop = pair
    before = laptop.files()
    laptop.start()
    for path in NOTES[:6]:
        laptop.delete(path)
    wait_for(lambda: not fleet.pushed(NOTES[5]))
    for path in NOTES[6:12]:
        laptop.delete(path)
    wait_for(lambda: NOTES[11] in laptop.held())
    laptop.run("resolve", "--restore")
    wait_for(lambda: fleet.pushed(NOTES[0]))
    desktop.sync()
    assert laptop.files() == desktop.files() == before


def test_rm_r_of_everything_holds_the_small_folders_too(fleet, pair):
    laptop, _ = pair
    for name in ("notes", "topics"):
        shutil.rmtree(laptop.dir / name)
    laptop.delete("MEMORY.md")
    assert not laptop.sync().pushed
    assert len(laptop.held()) == 24


def test_a_line_written_where_a_file_vanished_does_not_replace_that_file(fleet, pair):
    laptop, _ = pair
    shutil.rmtree(laptop.dir / "notes")
    laptop.sync()
    laptop.write("notes/x.md", "four\n")
    laptop.write(NOTES[0], f"text of {NOTES[0]}\nput back by hand, with an edit\n")
    assert laptop.sync().committed == [NOTES[0]]
    laptop.run("resolve", "--restore")
    assert fleet.pushed("notes/x.md") == "one\ntwo\nthree\nfour"


def test_moves_and_our_own_tools_are_no_accident(fleet, pair):
    laptop, _ = pair
    for path in NOTES:
        laptop.move(path, path.replace("notes/", "notes/2026/old-"))
    assert (laptop.sync().pushed, laptop.held()) == (True, {})
    memory = laptop.open()
    for path in NOTES:
        memory.call("memory_forget", id=path.replace("notes/", "2026/old-"), mode="delete")
    laptop.sync()
    assert fleet.git("ls-tree", "-r", "--name-only", "HEAD", "notes") == "notes/x.md"


def test_a_child_gets_its_deleted_files_back_too(fleet, pair):
    phone = fleet.device("phone", role="child")
    shutil.rmtree(phone.dir / "notes")
    phone.run("resolve", "--restore")
    assert (phone.files(), phone.held()) == (pair[0].files(), {})


@pytest.mark.parametrize(
    ("total", "steps", "held"),
    [
        (10, {0: 9}, 0),
        (10, {0: 10}, 10),
        (20, {0: 10}, 0),
        (19, {0: 10}, 10),
        (20, {0: 6, 59: 6}, 6),
        (20, {0: 6, 61: 6}, 0),
        (30, {0: 16, 50: 1, 100: 1}, 18),
        (30, {0: 16, 61: 1}, 16),
    ],
)
def test_it_takes_ten_files_and_over_half_of_a_folder_within_a_minute(total, steps, held):
    committed, state = [f"notes/{number}" for number in range(total)], Deletions()
    for now, count in steps.items():
        gone = [*state.held, *[path for path in committed if path not in state.held][:count]]
        state = judge(state, dict.fromkeys(gone, Lost("", "", now)), committed.copy, now)
        committed = [path for path in committed if path in state.held or path not in gone]
    assert len(state.held) == held
