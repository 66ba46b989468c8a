"""The door that tools, commands and the page write through."""

import os

import pytest

from dsh_memsync.store.folder import Folder
from dsh_memsync.sync.editing import editing
from tests.killing import die, run_with_points

X = "notes/x.md"


def replace_text(device, text):
    with editing(Folder(device.config), "test") as edit:
        edit.write(X, text)
    return edit.copies


def test_only_text_that_goes_and_is_in_no_commit_is_copied_to_the_trash(pair):
    laptop, _ = pair
    assert replace_text(laptop, "committed text went\n") == {}
    assert replace_text(laptop, "committed text went\nand this came\n") == {}
    [copy] = replace_text(laptop, "and that went\n").values()
    assert laptop.read(copy) == "committed text went\nand this came\n"


def several_changes(device):
    with editing(Folder(device.config), "test") as edit:
        edit.write("notes/new.md", "new\n")
        edit.write(X, "ONE\ntwo\nthree\n")
        edit.move(X, "notes/moved/x.md")
        edit.write("notes/last.md", "last\n")


def test_an_edit_that_is_killed_at_any_point_is_made_whole_or_not_at_all(fleet, pair):
    laptop, _ = pair
    before, point = laptop.files(), 0
    while run_with_points(lambda: several_changes(laptop), lambda at, point=point: at == point and die()):
        laptop.commit()
        if laptop.files() != before:
            break
        assert laptop.status()["ahead"] == 0
        point += 1
    assert point > 10
    assert laptop.files() == {
        "notes/new.md": "new\n",
        "notes/moved/x.md": "ONE\ntwo\nthree\n",
        "notes/last.md": "last\n",
    }


def test_what_is_typed_after_the_kill_outlasts_taking_the_edit_back(fleet, pair):
    laptop, _ = pair
    assert run_with_points(lambda: several_changes(laptop), lambda _: "ONE" in laptop.read(X) and die())
    assert laptop.status()["state"] == "pending"
    laptop.append(X, "four\n")
    laptop.sync()
    assert laptop.files() == {X: "one\ntwo\nthree\nfour\n"}
    assert "was cut short" in str(laptop.status()["warnings"])


def test_a_damaged_journal_pauses_and_pushes_no_half(fleet, pair):
    laptop, _ = pair
    assert run_with_points(lambda: several_changes(laptop), lambda _: "ONE" in laptop.read(X) and die())
    laptop.write(".memsync/edit/journal.json", "")
    assert "may be half made" in laptop.run("sync", code=3).stderr
    assert (laptop.status()["state"], fleet.pushed(X)) == ("paused", "one\ntwo\nthree")


@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), PermissionError(13, "in use")])
def test_ctrl_c_or_a_file_that_cannot_be_moved_takes_the_edit_back_at_once(pair, monkeypatch, trouble):
    laptop, _ = pair
    before = laptop.files()

    def refuse(*_):
        raise trouble

    monkeypatch.setattr(os, "rename", refuse)
    with pytest.raises(type(trouble)):
        several_changes(laptop)
    assert laptop.files() == before
