import json
import subprocess
import sys

import pytest

import dsh_memsync
from dsh_memsync import Memory, MemsyncError
from tests.fleet import note

READING = {"memory_search", "memory_read", "memory_list", "memory_stats", "memory_history", "memory_sync"}
READING |= {"memory", "note_list", "note_search"}
WRITING = {"memory_write", "memory_update", "memory_forget", "memory_core", "note_add", "note_delete"}


def names(device):
    return {tool["name"] for tool in device.open().tools()}


def test_a_primary_gets_all_sixteen_tools_in_under_9500_characters(laptop):
    assert names(laptop) == READING | WRITING | {"memory_inbox"}
    assert len(json.dumps(laptop.open().tools())) < 9500


@pytest.mark.parametrize(
    ("settings", "offered"),
    [
        ({"role": "child"}, READING | {"memory_inbox"}),
        ({"readOnly": True}, READING),
        ({"role": "child", "readOnly": True}, READING),
    ],
)
def test_other_roles_get_no_writing_tool_and_cannot_call_one(laptop, settings, offered):
    laptop.configure(**settings)
    laptop.write("topics/ann.md", "- likes tea\n")
    assert names(laptop) == offered
    [files] = [tool for tool in laptop.open().tools() if tool["name"] == "memory"]
    assert files["parameters"]["properties"]["op"]["enum"] == ["search", "read", "list"]
    calls = [(name, {}) for name in (WRITING | {"memory_inbox"}) - offered]
    calls += [("memory", {"op": op, "path": "topics/ann.md", "content": "x"}) for op in ("write", "delete")]
    for name, arguments in calls:
        with pytest.raises(MemsyncError, match=r"child|readOnly"):
            laptop.call(name, **arguments)
    assert laptop.files("**/[!.]*") == {"topics/ann.md": "- likes tea\n"}


def test_the_tools_key_chooses_families_for_the_agent_and_not_for_people(laptop):
    laptop.configure(tools=["topics", "notebook"])
    assert names(laptop) == {"memory", "note_add", "note_list", "note_search", "note_delete"}
    assert "turned off by `tools`" in laptop.run("tool", "memory_list", code=2).stderr
    assert laptop.run("list").stdout == "0 notes.\n"


WRONG = [
    ("memory_write", {"title": "t"}, "content"),
    ("memory_write", {"title": " \n", "content": "c"}, "title is empty"),
    ("memory_write", {"title": "t", "content": "\n "}, "content is empty"),
    ("memory_write", {"title": "t", "content": 5}, "content must be string"),
    ("memory_write", {"title": "t", "content": "c", "tags": "a"}, "tags must be array"),
    ("memory_write", {"title": "t", "content": "c", "colour": "red"}, "colour"),
    ("memory_write", {"title": "字" * 201, "content": "c"}, "limit is 200"),
    ("memory_write", {"title": "t", "content": "字" * 333_334}, "1 MB"),
    ("memory_write", {"title": "t", "content": "c", "tags": ["a"] * 51}, "limit is 50"),
    ("memory_write", {"title": "t", "content": "a\0b"}, "NUL"),
    ("memory_write", {"title": "t", "content": "c", "tags": ["\ud83d"]}, "not UTF-8"),
    ("memory_write", {"title": "t", "content": "c", "supersedes": "nothing"}, "No memory has the id"),
    ("memory_update", {"id": "x"}, "Nothing to change"),
    ("memory_update", {"id": "x", "title": "new", "content": ""}, "content is empty"),
    ("memory_update", {"id": "x", "title": "new", "supersedes": "x"}, "itself"),
    ("memory_update", {"id": "topics/ann", "title": "new"}, "is a topic"),
    ("memory_forget", {"id": "x", "mode": "shred"}, "must be one of"),
    ("memory_forget", {"id": "x", "mode": "restore"}, "not archived"),
    ("memory_forget", {"id": ""}, "No memory has the id"),
    ("memory_core", {"action": "append", "section": "User"}, "text is empty"),
    ("memory_core", {"action": "append", "section": "## ", "text": "x"}, "section is empty"),
    ("memory_core", {"action": "append", "section": "A", "text": "x\n## B\ny"}, "another section"),
    ("memory_core", {"action": "append", "section": "A", "text": "```\nx"}, "does not close"),
    ("memory_core", {"action": "remove", "section": "Nope"}, "The sections are: User"),
    ("memory_core", {"action": "remove", "section": "User", "text": "- tea"}, "whole section"),
    ("memory_search", {"query": "q" * 100_001}, "limit is 100000"),
    ("memory_search", {"query": "q", "limit": 0}, "limit must be"),
    ("memory_list", {"limit": True}, "limit must be integer"),
    ("memory_inbox", {"title": "t", "content": " "}, "content is empty"),
    ("memory", {"op": "search"}, "query is empty"),
    ("memory", {"op": "write", "path": "topics/ann.md"}, "content is empty"),
    ("memory", {"op": "delete", "path": "MEMORY.md"}, "Only files in topics/"),
    ("memory", {"op": "delete", "path": "topics/bob.md"}, "no file"),
    ("memory_sink", {}, "The tools are: memory_write"),
]


def test_a_wrong_call_gets_a_readable_error_and_changes_nothing(laptop):
    laptop.write("notes/x.md", note("X"))
    laptop.write("topics/ann.md", "- likes tea\n")
    laptop.write("MEMORY.md", "## User\n- tea\n")
    before = laptop.files()
    for name, arguments, words in WRONG:
        with pytest.raises(MemsyncError, match=words) as caught:
            laptop.call(name, **arguments)
        assert len(str(caught.value)) < 400
        assert "Unexpected" not in str(caught.value)
    assert laptop.files() == before
    assert not list(laptop.dir.glob(".memsync/writes/*"))


def test_input_at_each_limit_is_taken(laptop):
    tags = [f"tag{number}" for number in range(50)]
    saved = laptop.save("字" * 200, "word " * 200_000, tags=tags)
    assert laptop.search(("word " * 20_000), limit=5.0, tag="tag49") == [saved]


def test_no_id_or_path_reaches_outside_the_folder_or_into_what_is_private(laptop):
    outside = laptop.home / "outside.md"
    outside.write_text("hush")
    for path in ("private/diary.md", ".git/x.md", ".memsync/x.md", ".trash/1/notes/x.md", "backups/1/x.md"):
        laptop.write(path, "hush")
    laptop.write("notes/a.md", "plain")
    (laptop.dir / "notes/link.md").symlink_to(outside)
    (laptop.dir / "topics").symlink_to(laptop.home)
    before = laptop.files()
    places = [
        "../outside",
        "../../outside",
        "notes/../../outside",
        str(outside)[:-3],
        "..\\outside",
        "notes/link",
    ]
    places += ["topics/outside", "private/diary", "Private/diary", "../private/diary", ".git/x", ".memsync/x"]
    for place in [*places, *(f"{place}.md" for place in places)]:
        for name, arguments in (
            ("memory_read", {"id": place}),
            ("memory_update", {"id": place, "content": "new"}),
            ("memory_forget", {"id": place, "mode": "delete"}),
            *(("memory", {"op": op, "path": place, "content": "new"}) for op in ("read", "write", "delete")),
        ):
            with pytest.raises(MemsyncError):
                laptop.call(name, **arguments)
    assert laptop.call("memory", op="search", query="hush") == "No memory matches."
    assert laptop.search("hush") == []
    assert (laptop.files(), outside.read_text()) == (before, "hush")


WRITER = """
import sys
from dsh_memsync import Memory
with Memory() as memory:
    for number in range(8):
        fact = f"fact {sys.argv[1]}-{number}"
        memory.call("memory_write", title="Same title", content=fact)
        memory.call("note_add", content=fact)
        memory.call("memory_core", action="append", section="Facts", text=f"- {fact}")
        memory.call("memory", op="write", path="topics/facts.md", content=f"- {fact}")
"""


def test_several_processes_writing_beside_a_daemon_lose_nothing(fleet, laptop):
    daemon = laptop.start()
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, name], env=laptop.environment()) for name in "abcd"
    ]
    assert [writer.wait(120) for writer in writers] == [0] * 4
    daemon.terminate()
    daemon.wait()
    laptop.sync()
    desktop = fleet.device("desktop")
    facts = [f"fact {name}-{number}\n" for name in "abcd" for number in range(8)]
    notes = "".join(desktop.files("notes/*").values())
    topic = desktop.read("topics/facts.md").rpartition("---")[2]
    for text in (notes, topic, desktop.read("notebook.md"), desktop.read("MEMORY.md")):
        assert [text.count(fact) for fact in facts] == [1] * 32
    assert len(laptop.search("fact", limit=50)) == 50


def test_a_result_mentions_sync_only_when_it_is_failing(fleet, pair):
    laptop, _ = pair
    assert "sync" not in laptop.call("memory_write", title="One", content="first")
    fleet.go_offline()
    with pytest.raises(MemsyncError):
        laptop.open().sync()
    assert "sync is failing" in laptop.call("memory_write", title="Two", content="second")
    assert "sync is failing" in json.loads(laptop.call("note_add", content="third"))["message"]


def test_the_python_interface(fleet, pair):
    laptop, desktop = pair
    assert dsh_memsync.__all__ == ["Memory", "MemsyncError", "__version__"]
    with Memory(laptop.home) as memory:
        memory.call("memory_write", title="Router", content="It is upstairs.")
        assert memory.sync()["state"] == "synced"
    with Memory(config=desktop.source.file, dir=desktop.dir) as memory:
        memory.sync()
        assert "upstairs" in memory.call("memory_read", id="router")


def test_reading_creates_no_folder(laptop):
    for name in READING - {"memory_read", "memory", "note_search", "memory_search"}:
        laptop.call(name)
    assert laptop.search("anything") == []
    assert laptop.call("memory", op="search", query="x") == "No memory matches."
    assert not laptop.dir.exists()
