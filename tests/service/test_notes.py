import random
import re

import pytest

from dsh_memsync import MemsyncError
from dsh_memsync.formats import header
from tests.fleet import ids_in, note

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


def test_a_new_note_has_the_plugins_form_and_is_found_at_once(laptop):
    saved = laptop.save("Windows 端开机自启", "正文……\n", tags=["windows", "dsh"])
    assert re.fullmatch(r"\d{8}-\d{6}-windows-端开机自启", saved)
    form = rf"---\nid: {saved}\ntitle: Windows 端开机自启\ntags: windows, dsh\n"
    form += rf"created: ({TIME})\nupdated: \1\n---\n"
    assert re.fullmatch(form + "\n正文……\n", laptop.read(f"notes/{saved}.md"))
    assert laptop.search("开机") == [saved]
    laptop.sync()
    assert laptop.indexed() == [saved]
    assert laptop.git("log", "-1", "--format=%s by %an <%ae>") == (
        "memory: memory_write by dsh-memory <dsh-memory@localhost>"
    )


def test_a_title_or_a_tag_cannot_forge_a_header_key(laptop):
    forged = "a\n---\nsuperseded_by: x\r\nid: y\u2028topic: z"
    saved = laptop.save(forged, "---\ntitle: body\nid: y\n---\ntext", tags=[forged], related=[forged])
    laptop.call("memory_update", id=saved, title=forged + "2")
    document = header.parse(laptop.read(f"notes/{saved}.md"))
    assert [field.key for field in document.fields] == [
        "id",
        "title",
        "tags",
        "created",
        "updated",
        "related",
    ]
    assert document.body == "\ntitle: body\n\ntext\n"
    assert document.value("id") == saved


@pytest.mark.parametrize(
    ("first", "again", "other"),
    [
        (
            "The staging database runs on port 5433.",
            "Our staging database runs on port 5433 now.",
            "Buy a port.",
        ),
        ("测试环境的数据库端口是五四三三", "测试环境的数据库端口改成了五四三三", "测试一下打印机"),
    ],
)
def test_a_near_duplicate_is_saved_with_a_hint(laptop, first, again, other):
    saved = [laptop.save("DB", first) for _ in range(4)]
    assert len(set(saved)) == 4
    assert "memory_update" not in laptop.call("memory_write", title="Other", content=other)
    result = laptop.call("memory_write", title="DB", content=again)
    assert "memory_update" in result
    assert len(set(ids_in(result)[1:]) & set(saved)) == 3 == len(ids_in(result)) - 1
    laptop.configure(dedupeHint=False)
    assert "memory_update" not in laptop.call("memory_write", title="DB", content=again)


@pytest.mark.parametrize("length", [10, 40])
def test_the_hint_finds_a_note_made_only_of_common_words(laptop, monkeypatch, length):
    monkeypatch.setattr("dsh_memsync.search.similar._RARE_BELOW", 5)
    words, chance = [f"w{number}" for number in range(200)], random.Random(0)
    for number in range(12):
        laptop.write(f"notes/all-{number}.md", " ".join(words))
    for number in range(60):
        laptop.write(f"notes/some-{number}.md", " ".join(chance.sample(words, length)))
    first = laptop.save("w0", " ".join(words[:length]))
    again = " ".join(words[length // 10 : length + length // 10])
    assert ids_in(laptop.call("memory_write", title="w0", content=again))[1:] == [first]


def test_the_hint_starts_at_45_percent(laptop):
    words = [f"w{number}" for number in range(40)]
    laptop.save("w0", " ".join(words[:15]))
    assert "(45%)" in laptop.call("memory_write", title="w6", content=" ".join(words[6:20]))
    assert "%" not in laptop.call("memory_write", title="w0", content=" ".join(words[:9] + words[30:36]))


def test_long_new_words_do_not_hide_a_near_duplicate(laptop):
    words = " ".join(f"w{number}" for number in range(40))
    hashes = " ".join(f"{number:040}" for number in range(40))
    laptop.save("w0", words)
    assert "(50%)" in laptop.call("memory_write", title="w0", content=f"{words} {hashes}")


@pytest.mark.parametrize("tool", ["memory_write", "memory_update"])
def test_a_superseded_note_is_linked_and_archived(laptop, tool):
    old = laptop.save("Old port", "The port is 80.")
    if tool == "memory_write":
        new = laptop.save("New port", "The port is 443.", related=["old port", "elsewhere"], supersedes=old)
    else:
        new = laptop.save("New port", "The port is 443.")
        laptop.call(tool, id=new, related=["old port", "elsewhere"], supersedes=old)
    assert f"\nrelated: {old}, elsewhere\nsupersedes: {old}\n" in laptop.read(f"notes/{new}.md")
    assert f"\nsuperseded_by: {new}\n" in laptop.read(f"notes/archive/{old}.md")
    assert laptop.search("port") == [new]
    laptop.call("memory_forget", id=old, mode="restore")
    assert "superseded_by" not in laptop.read(f"notes/{old}.md")


def test_an_update_changes_only_what_it_is_given(laptop):
    top = "\ufeff---\r\nTitle: Old\r\nmood:\r\n  - calm\r\ntags:\r\n  - a\r\nupdated: 2020-01-01\r\n---\r\n"
    laptop.write("notes/x.md", top + "body\r\n")
    laptop.call("memory_update", id="x", tags=["b", "c"])
    expected = top.replace("tags:\r\n  - a", "tags:\r\n  - b\r\n  - c").replace("2020-01-01", "NOW")
    day = r"(?!2020)\d{4}-\d\d-\d\d"
    assert re.sub(day, "NOW", laptop.read("notes/x.md")) == expected + "body\r\n"
    laptop.call("memory_update", id="x", title="New", content="one\ntwo")
    expected = expected.replace("Title: Old", "Title: New")
    assert re.sub(day, "NOW", laptop.read("notes/x.md")) == expected + "one\r\ntwo\r\n"
    assert (laptop.search("two"), laptop.search("body")) == (["x"], [])


def test_a_note_with_no_header_keeps_its_title_when_its_text_is_replaced(laptop):
    laptop.write("notes/x.md", "# Garden\n\nroses\n")
    laptop.call("memory_update", id="x", content="tulips")
    assert laptop.read("notes/x.md") == "---\ntitle: Garden\n---\n\ntulips\n"


def test_a_file_that_is_not_utf8_is_never_rewritten_and_stops_nothing(laptop):
    for path in ("MEMORY.md", "notebook.md", "notes/gbk.md"):
        laptop.write(path, "## 用户\n".encode("gbk"))
    before = laptop.files()
    with pytest.raises(MemsyncError, match=r"MEMORY\.md is not UTF-8"):
        laptop.call("memory_core", action="append", section="A", text="x")
    with pytest.raises(MemsyncError, match=r"notebook\.md is not UTF-8"):
        laptop.call("note_add", content="x")
    assert laptop.files() == before
    assert [laptop.save("Fine")] == laptop.search("fine")


def test_forget_archives_restores_and_deletes_to_the_trash(laptop):
    laptop.write("notes/trips/x.md", text := note("Oslo"))
    laptop.call("memory_forget", id="trips/x")
    assert (laptop.files(), laptop.search("oslo")) == ({"notes/archive/trips/x.md": text}, [])
    assert laptop.call("memory_read", id="trips/x") == text + "\n(This note is archived.)"
    laptop.call("memory_forget", id="Oslo", mode="restore")
    assert (laptop.files(), laptop.search("oslo")) == ({"notes/trips/x.md": text}, ["trips/x"])
    assert "git history" in laptop.call("memory_forget", id="x", mode="delete")
    [(path, kept)] = laptop.files().items()
    assert re.fullmatch(r"\.trash/\d{8}-\d{6}-\d{3}/notes/trips/x\.md", path)
    assert kept == text


@pytest.mark.parametrize("name", ["x", "20261025-104912-x"])
def test_a_deletion_that_is_repeated_takes_no_other_note(laptop, name):
    laptop.write(f"notes/{name}.md", "first")
    laptop.write(f"notes/{name}-2.md", "second")
    laptop.write("notes/20261026-090000-other.md", "third")
    for typed in (name, "20261026"):
        laptop.call("memory_forget", id=typed, mode="delete")
    with pytest.raises(MemsyncError, match="No memory has the id"):
        laptop.call("memory_forget", id=name, mode="delete")
    assert laptop.files("notes/*") == {f"notes/{name}-2.md": "second"}


def test_archiving_overwrites_nothing(laptop):
    laptop.write("notes/x.md", "new")
    laptop.write("notes/archive/x.md", "old")
    laptop.call("memory_forget", id="x")
    assert laptop.files() == {"notes/archive/x.md": "old", "notes/archive/x-2.md": "new"}


def test_read_takes_an_id_a_prefix_a_slug_or_a_title(laptop):
    laptop.write("notes/20261025-104912-wi-fi.md", wifi := note("Home Wi-Fi"))
    laptop.write("notes/20261025-104912-wi-fi-2.md", note("Office"))
    laptop.write("notes/20261026-090000-自启.md", boot := note("开机"))
    for typed in ("20261025-104912-wi-fi", "[20261025-104912-wi-fi]", "notes/20261025-104912-wi-fi.md"):
        assert laptop.call("memory_read", id=typed) == wifi
    for typed in ("wi-fi", "wi-fi.md", "HOME wi-fi"):
        assert laptop.call("memory_read", id=typed) == wifi
    assert laptop.call("memory_read", id="20261026") == laptop.call("memory_read", id="自启") == boot
    with pytest.raises(MemsyncError, match="matches 2") as caught:
        laptop.call("memory_read", id="20261025")
    assert sorted(ids_in(str(caught.value))) == ["20261025-104912-wi-fi", "20261025-104912-wi-fi-2"]


def test_list_and_search_have_their_defaults_and_caps(laptop):
    for number in range(210):
        created = f"{1800 + number}-01-01"
        laptop.write(f"notes/n{number}.md", note("Same", created=created, tags="Odd" if number % 2 else ""))
    assert ids_in(laptop.call("memory_list")) == [f"n{number}" for number in range(209, 189, -1)]
    assert len(ids_in(laptop.call("memory_list", limit=10**30))) == 200
    assert laptop.call("memory_list", tag="odd", limit=1) == (
        "105 notes tagged odd, of which these are the newest 1:\n- [n209] Same #Odd (2009-01-01)"
    )
    assert [len(laptop.search("same", limit=limit)) for limit in (None, 3, 999)] == [8, 3, 50]


def test_stats(laptop):
    laptop.write("notes/x.md", note("X", tags="dsh, windows"))
    laptop.write("notes/y.md", note("Y", tags="dsh", created="2026-11-02"))
    laptop.write("MEMORY.md", "## 用户\n")
    size = len(laptop.read("notes/x.md") + laptop.read("notes/y.md"))
    assert laptop.call("memory_stats").splitlines() == [
        f"notes: 2 ({size} bytes), and 0 archived",
        "topics: 0, notebook lines: 0, unfiled drops: 0",
        "tags: dsh (2), windows (1)",
        "core memory: 6 of 3000 characters",
        f"backend: git, in {laptop.dir}",
        "last update: 2026-11-02",
    ]


def test_history_names_the_tool_and_the_device(pair):
    laptop, desktop = pair
    saved = laptop.save("Router")
    assert f"not committed yet: memory_write on laptop: notes/{saved}.md" in laptop.call("memory_history")
    laptop.sync()
    desktop.sync()
    desktop.configure(commitMessage="saved")
    for mode in ("archive", "delete"):
        desktop.call("memory_forget", id=saved, mode=mode)
        desktop.sync()
    lines = desktop.call("memory_history", id=saved).splitlines()
    assert [re.fullmatch(r"- \w{8} [\d-]{10} \d\d:\d\d (.*): notes/.*", line)[1] for line in lines] == [
        *["saved (memory_forget) on desktop"] * 2,
        "memory: memory_write on laptop",
    ]
    for number in range(105):
        desktop.git("commit", "--allow-empty", "-m", f"by hand {number}")
    assert [len(desktop.call("memory_history", limit=n).splitlines()) for n in (None, 999)] == [10, 100]
    with pytest.raises(MemsyncError, match="No memory has the id `never-was`"):
        desktop.call("memory_history", id="never-was")


def test_backend_local_has_every_tool_and_no_git(laptop):
    laptop.configure(backend="local", remote=None)
    saved = laptop.save("Router")
    assert "backend is local" in laptop.call("memory_sync", action="push")
    assert "backend is local" in laptop.call("memory_history")
    assert laptop.indexed() == [saved]
    assert not (laptop.dir / ".git").exists()


def test_a_childs_drop_is_found_at_once_and_comes_back_as_a_note(fleet, family):
    laptop, phone = family
    [drop] = ids_in(phone.call("memory_inbox", title="门禁", content="门禁卡在抽屉里", tags=["家"]))
    assert phone.search("抽屉", tag="家") == [drop]
    assert "门禁卡在抽屉里" in phone.call("memory_read", id=drop)
    phone.call("memory_sync", action="push")
    fleet.settle(laptop, phone)
    [filed] = phone.search("抽屉")
    assert phone.notes_with("门禁卡在抽屉里") == [f"notes/{filed}.md"]


def test_the_agent_can_put_a_drop_away(laptop):
    laptop.write("inbox/from-phone.txt", "call Ann")
    laptop.call("memory_forget", id=laptop.search("ann")[0])
    assert laptop.files() == {"inbox/done/from-phone.txt": "call Ann"}
