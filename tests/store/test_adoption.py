import json
import shutil

from tests.fleet import Files

FIRST, SECOND = "2026-10-21T00:23:40.123Z | 生活 | 买牛奶\n", "2026-10-22T00:00:00.000Z | - | call Ann\n"
OLD = "dsh-notebook/notes.md"


def test_each_line_of_the_old_notebook_is_imported_once(fleet, laptop):
    home = Files(laptop.home)
    home.write(OLD, typed := f"\ufeff{FIRST}\nby hand\n".replace("\n", "\r\n"))
    assert json.loads(laptop.call("note_list"))["total"] == 2
    assert laptop.read("notebook.md") == FIRST + "by hand\n"
    laptop.call("note_delete", index=1)
    shutil.rmtree(laptop.dir / ".memsync")
    home.append(OLD, SECOND)
    laptop.sync()
    assert fleet.pushed("notebook.md") == f"by hand\n{SECOND}".strip()
    assert home.read(OLD) == typed + SECOND


def test_old_folders_move_into_topics_and_overwrite_nothing(fleet, laptop):
    laptop.write("topics/ann.md", "- the new Ann\n")
    laptop.write("people/ann.md", "---\r\nname: Ann\r\n---\r\n- the old Ann\r\n")
    laptop.write("projects/ann.md", "- a project\n")
    laptop.write("lessons/x.md", "---\ntype: decision\n---\n")
    laptop.write("decisions/gbk.md", "决定".encode("gbk"))
    laptop.write("MEMORY.md", "- [Ann](people/ann.md) — a friend, as in people/ann.md\n")
    laptop.sync()
    assert fleet.device("desktop").files() == laptop.live()
    assert laptop.live() == {
        "MEMORY.md": "- [Ann](topics/ann-2.md) — a friend, as in people/ann.md\n",
        "topics/ann.md": "- the new Ann\n",
        "topics/ann-2.md": "---\r\nname: Ann\r\ntype: person\r\n---\r\n- the old Ann\r\n",
        "topics/ann-3.md": "---\ntype: project\n---\n\n- a project\n",
        "topics/x.md": "---\ntype: decision\n---\n",
        "topics/gbk.md": "决定".encode("gbk").decode(errors="surrogateescape"),
    }


def test_an_old_folder_that_is_kept_from_syncing_stays(fleet, laptop):
    laptop.configure(exclude=["people/"])
    laptop.write(".gitignore", "no pattern\\\nprojects/\n")
    laptop.write("people/ann.md", "private")
    laptop.write("projects/x.md", "private")
    laptop.sync()
    assert (laptop.files("topics/*"), fleet.paths_ever_pushed()) == ({}, set())


def test_a_child_adopts_nothing(fleet):
    phone = fleet.device("phone", role="child", sync=False)
    Files(phone.home).write(OLD, FIRST)
    phone.write("people/ann.md", "x")
    phone.call("note_list")
    phone.sync()
    assert phone.files() == {"people/ann.md": "x"}


def test_an_old_notebook_in_another_encoding_is_named_and_imported_once_it_is_saved_again(laptop):
    Files(laptop.home).write(OLD, FIRST.encode("gbk"))
    laptop.sync()
    assert "notes.md is not UTF-8" in laptop.status()["warnings"][0]
    Files(laptop.home).write(OLD, FIRST)
    laptop.sync()
    assert laptop.read("notebook.md") == FIRST


def test_the_same_words_at_two_times_are_two_lines_of_the_old_notebook(laptop):
    Files(laptop.home).write(OLD, both := FIRST + FIRST.replace("-21T", "-22T"))
    laptop.write("notebook.md", FIRST)
    laptop.sync()
    assert laptop.read("notebook.md") == both
