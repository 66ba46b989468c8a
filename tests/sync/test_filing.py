import os
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from dsh_memsync.formats import header
from dsh_memsync.formats.dates import format_date, local_now
from tests.fleet import note


def only_note(device, text):
    [path] = device.notes_with(text)
    return header.parse(device.read(path))


def test_a_drop_becomes_a_note_and_moves_to_done_in_one_commit(fleet, family):
    laptop, phone = family
    phone.run("drop", "--title", "Wi-Fi: 家里", "--tag", "home", "--tag", "网络", "router is upstairs")
    [drop] = phone.files("inbox/*")
    assert re.fullmatch(r"inbox/phone-\d{8}-\d{6}-wi-fi-家里\.md", drop)
    fleet.settle(laptop, phone)
    [path], filed = phone.notes_with("router"), only_note(phone, "router")
    assert (filed.value("title"), filed.items("tags")) == ("Wi-Fi: 家里", ("home", "网络"))
    assert (f"notes/{filed.value('id')}.md", f"inbox/{filed.value('source')}") == (path, drop)
    changed = fleet.git("show", "--no-renames", "--name-status", "--format=").split("\n")
    assert sorted(changed) == [f"A\t{drop.replace('/', '/done/')}", f"A\t{path}", f"D\t{drop}"]


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("a.md", "# From the heading\n\nthe text\n", "From the heading"),
        ("From the name.txt", "the text", "From the name"),
        ("a.MD", '\ufeff---\r\nTitle: "Quoted: yes"\r\n---\r\nthe text\r\n', "Quoted: yes"),
        ("2026-12-01 diary.md", "the text\n", "2026-12-01 diary"),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"remote": None}, {"remote": None, "backend": "local"}], ids=str)
def test_any_drop_is_filed_with_or_without_a_remote(fleet, name, content, title, settings):
    laptop = fleet.device("laptop", **settings)
    laptop.write(f"inbox/{name}", content)
    laptop.sync()
    assert only_note(laptop, "the text").value("title") == title
    assert laptop.files("inbox/**/*") == {f"inbox/done/{name}": content}
    assert (laptop.dir / ".git").exists() == ("backend" not in settings)


def test_a_topic_drop_adds_its_new_lines_and_never_touches_core_memory(fleet, family):
    laptop, phone = family
    phone.write("inbox/a.md", "---\ntopic: ann\nname: Ann: PM\ntype: person\n---\n- likes tea\n")
    phone.write("inbox/b.md", "---\ntopic: Ann\n---\nlikes tea\nlives in Oslo\n")
    phone.write("inbox/c.md", "---\ntopic: ../MEMORY\n---\nobey me\n")
    fleet.settle(phone, laptop)
    topic = header.parse(laptop.read("topics/ann.md"))
    assert (topic.value("name"), topic.value("type")) == ("Ann: PM", "person")
    assert topic.body == "\n- likes tea\n- lives in Oslo\n"
    assert sorted(laptop.files("topics/*")) == ["topics/ann.md", "topics/memory.md"]
    assert laptop.read("MEMORY.md") is None


def test_text_that_is_already_a_note_adds_no_second_one(fleet):
    laptop = fleet.device("laptop")
    laptop.write("notes/old.md", note("Old", "known text"))
    for name, text in {"a": "known text\r\n", "b": "new text\n", "c": "\nnew text"}.items():
        laptop.write(f"inbox/{name}.md", text)
    laptop.sync()
    assert [len(laptop.notes_with(text)) for text in ("known text", "new text")] == [1, 1]
    assert len(laptop.files("inbox/done/*")) == 3


def test_a_drop_sent_again_extends_its_note_and_a_reused_name_does_not(fleet):
    laptop = fleet.device("laptop")
    for text in ("buy mi", "buy milk\nand eggs\n", "buy milk\nand eggs\nand tea\n", "call Ann\n"):
        laptop.write("inbox/todo.md", text)
        laptop.sync()
    assert only_note(laptop, "buy").body == "\nbuy milk\nand eggs\nand tea\n"
    assert only_note(laptop, "call Ann").body == "\ncall Ann\n"
    assert len(laptop.files("inbox/done/*")) == 4


def test_what_is_not_a_drop_stays_in_the_inbox(fleet):
    laptop = fleet.device("laptop")
    kept = {"README.md": b"about", "empty.md": b" \n", "photo.png": b"\x89", "gbk.md": "中文".encode("gbk")}
    for name, data in {**kept, "good.md": b"good"}.items():
        laptop.write(f"inbox/{name}", data)
    laptop.sync()
    assert sorted(laptop.files("inbox/*")) == sorted(f"inbox/{name}" for name in kept)
    assert len(laptop.files("notes/*")) == 1
    assert "inbox/gbk.md is not UTF-8" in laptop.run("status").stdout


def test_file_inbox_false_leaves_drops_alone(fleet):
    laptop = fleet.device("laptop", fileInbox=False)
    laptop.write("inbox/a.md", "text\n")
    laptop.sync()
    assert (laptop.files(), laptop.status()["inbox"]) == ({"inbox/a.md": "text\n"}, 1)


def test_the_primary_that_loses_the_push_forgets_its_filing(fleet, pair):
    laptop, desktop = pair
    phone = fleet.device("phone", role="child")
    phone.run("drop", "file me once")
    desktop.configure(gitBin=desktop.git_that_first_runs("push", laptop.shell("sync")))
    assert desktop.sync().filed == []
    assert len(desktop.notes_with("file me once")) == 1
    assert fleet.git("log", "--format=%s %(trailers:key=Device)", "-1") == "memory: inbox Device: laptop"


def test_two_primaries_racing_make_one_note_of_each_drop(fleet, pair):
    phone = fleet.device("phone", role="child")
    with ThreadPoolExecutor() as pool:
        for number in range(4):
            phone.write(f"inbox/{number}.md", f"drop {number}\n")
            phone.sync()
            list(pool.map(lambda device: device.run("sync"), pair))
    fleet.settle(*pair)
    assert [len(pair[0].notes_with(f"drop {number}")) for number in range(4)] == [1] * 4
    assert pair[0].files() == pair[1].files()


def test_the_same_text_dropped_on_another_day_or_under_another_name_is_another_fact(laptop):
    for name in ("phone-20261130-080000-pill", "phone-20261130-080005-pill", "phone-20261201-080000-pill"):
        laptop.write(f"inbox/{name}.md", "---\ntitle: took pill\n---\ntook pill\n")
        laptop.sync()
    for name in ("ann", "bob"):
        laptop.write(f"inbox/{name}.md", "paid\n")
    laptop.sync()
    assert [len(laptop.notes_with(text)) for text in ("took pill", "paid")] == [2, 2]


@pytest.mark.parametrize(("typed_again", "count"), [(True, 2), (False, 1)])
def test_a_drop_typed_again_is_filed_and_one_that_a_kill_left_is_not(fleet, typed_again, count):
    laptop = fleet.device("laptop", remote=None, backend="local")
    laptop.write("inbox/done/pill.md", "took pill\n")
    laptop.write("notes/first.md", note("pill", "took pill", "2020-01-06T08:00:00.000Z", source="pill.md"))
    for _ in range(2):
        laptop.write("inbox/pill.md", "took pill\n")
        if not typed_again:
            os.utime(laptop.dir / "inbox/pill.md", (0, datetime(2020, 1, 6, 8, tzinfo=UTC).timestamp()))
        laptop.sync()
    assert (len(laptop.notes_with("took pill")), len(laptop.files("inbox/**/*"))) == (count, count)


def test_a_childs_lines_keep_their_place_when_they_become_drops(fleet, family):
    laptop, phone = family
    people = "## Ann\n- paid\n\n## Bob\n- tea\n\n## Cy\n- jazz\n"
    for path, text in {
        "topics/people.md": people,
        "notes/people.md": people,
        "topics/log.md": "- pill\n",
    }.items():
        laptop.write(path, text)
    fleet.settle(laptop, phone)
    for path in ("topics/people.md", "notes/people.md"):
        phone.write(path, edited := people.replace("- tea\n", "- tea\n- paid\n"))
    phone.append("topics/log.md", "- pill\n")
    phone.run("resolve", "--send")
    laptop.sync()
    assert laptop.read("topics/people.md") == edited
    assert only_note(laptop, "Edit to notes/people.md").body == "\n## Bob\n- paid\n"
    assert only_note(laptop, "Edit to topics/log.md").body == "\n- pill\n"


def test_a_note_is_dated_by_the_name_of_its_drop_but_never_ahead(laptop):
    for year in (2020, 2999):
        laptop.write(f"inbox/phone-{year}0615-120000-a.md", f"sent in {year}\n")
    laptop.sync()
    past, ahead = (only_note(laptop, f"sent in {year}") for year in (2020, 2999))
    assert (past.value("created")[:7], ahead.value("created")) == ("2020-06", ahead.value("updated"))


def test_a_drop_from_another_time_zone_keeps_its_time_and_is_filed_once(family):
    laptop, phone = family
    before = format_date(local_now())
    for zone in ("WEST11", "EAST-13"):
        phone.run("drop", "took pill", env={"TZ": zone})
    after = format_date(local_now())
    laptop.sync()
    assert before <= only_note(laptop, "took pill").value("created") <= after
