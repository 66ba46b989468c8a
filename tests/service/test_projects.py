"""The project and the keywords that a writer gives to a note, a topic or a drop."""

from contextlib import nullcontext

import pytest

from dsh_memsync import MemsyncError
from dsh_memsync.formats import header
from tests.fleet import KEY, ids_in


def labels(device, text, pattern="notes/*.md"):
    [found] = [header.parse(one) for one in device.files(pattern).values() if text in one]
    return found.value("project"), found.items("keywords")


def test_a_note_is_general_unless_it_is_given_a_project(laptop):
    laptop.save("Allergy", "no peanuts")
    said = laptop.call("memory_write", title="Build", content="run make", project=" shop: web\n")
    assert "Build (project shop: web)" in said
    assert (labels(laptop, "peanuts"), labels(laptop, "run make")) == (("", ()), ("shop: web", ()))


def test_an_update_keeps_moves_and_removes_the_project_and_the_keywords(laptop):
    saved = laptop.save("GP", "Dr. Wu", project="clinic", keywords=["doctor", "医生"])
    assert laptop.search("医生") == [saved]
    laptop.call("memory_update", id=saved, content="Dr. Li")
    assert labels(laptop, "Li") == ("clinic", ("doctor", "医生"))
    laptop.call("memory_update", id=saved, project="health", keywords=["physician"])
    assert labels(laptop, "Li") == ("health", ("physician",))
    laptop.call("memory_update", id=saved, project="", keywords=[])
    assert not any(map(header.parse(laptop.read(f"notes/{saved}.md")).field, ("project", "keywords")))


def test_another_tools_project_is_changed_where_it_stands(laptop):
    laptop.write("notes/a.md", text := "---\nname: A\nmetadata:\n  type: user\n  project: shop\n---\ntext\n")
    laptop.call("memory_update", id="a", project="blog")
    assert laptop.read("notes/a.md") == text.replace("shop", "blog")
    laptop.call("memory_update", id="a", project="")
    assert laptop.read("notes/a.md") == text.replace("  project: shop\n", "")


@pytest.mark.parametrize(("given", "project"), [(None, "shop"), ("blog", "blog"), ("", "")])
@pytest.mark.parametrize("tool", ["memory_write", "memory_update", "memory_inbox"])
def test_a_successor_keeps_the_project_unless_it_is_given_one(laptop, tool, given, project):
    old = laptop.save("Packages", "uses Yarn", project="shop")
    note = {"id": laptop.save("Draft")} if tool == "memory_update" else {"title": "Now"}
    laptop.call(tool, **note, content="uses Bun", supersedes=old, project=given)
    laptop.sync()
    assert labels(laptop, "Bun") == (project, ())


def test_the_commands_take_a_project_and_keywords(laptop):
    options = ("--project", "shop", "--keyword", "build", "--keyword", "构建")
    [saved] = ids_in(laptop.run("write", "Make", "run make", *options).stdout)
    laptop.run("drop", "deploy on Fridays", *options)
    assert labels(laptop, "run make") == labels(laptop, "Fridays") == ("shop", ("build", "构建"))
    laptop.run("update", saved, "--project", "", "--keyword", "compile")
    assert labels(laptop, "run make") == ("", ("compile",))
    assert "limit is 200" in laptop.run("drop", "text", "--project", "x" * 201, code=2).stderr


@pytest.mark.parametrize("tool", ["memory_write", "memory_inbox"])
def test_a_secret_is_no_keyword(laptop, tool):
    with pytest.raises(MemsyncError, match="secret"):
        laptop.call(tool, title="Key", content="text", keywords=[KEY])


def test_a_topic_takes_a_project_and_core_memory_does_not(laptop):
    for project, expected in (("shop", "shop"), (None, "shop"), ("", "")):
        laptop.call(
            "memory", op="write", path="topics/ci.md", content="- nightly", project=project, append=False
        )
        assert labels(laptop, "nightly", "topics/*") == (expected, ())
    with pytest.raises(MemsyncError, match="Only a topic"):
        laptop.call("memory", op="write", path="MEMORY.md", content="- x", project="shop")


@pytest.mark.parametrize("way", ["argument", "header", "drop"])
@pytest.mark.parametrize(
    ("own", "given", "fits"),
    [
        ("", "shop", False),
        ("blog", "shop", False),
        ("shop", "Shop", True),
        ("shop", "", True),
        ("shop", None, True),
    ],
)
def test_a_fact_of_a_project_goes_only_into_that_projects_topic(laptop, way, own, given, fits):
    laptop.call("memory", op="write", path="topics/me.md", content="- no peanuts", project=own)
    key = "" if given is None else f"project: {given}\n"
    if way == "drop":
        laptop.write("inbox/a.md", f"---\ntopic: me\n{key}---\n- tabs\n")
        laptop.sync()
        assert fits or labels(laptop, "tabs") == (given, ())
    else:
        in_header = {"content": f"---\nname: me\n{key}---\n- tabs"}
        fact = in_header if way == "header" else {"content": "- tabs", "project": given}
        with nullcontext() if fits else pytest.raises(MemsyncError, match=r"topics/me-shop\.md"):
            laptop.call("memory", op="write", path="topics/me.md", **fact)
    assert (labels(laptop, "peanuts", "topics/*")[0], "tabs" in laptop.read("topics/me.md")) == (own, fits)


def test_an_append_goes_by_the_project_that_the_topic_has_now(laptop):
    agent, fact = laptop.open().call, {"op": "write", "path": "topics/me.md", "project": "shop"}
    agent("memory", **fact, content="- tabs")
    laptop.write("topics/me.md", laptop.read("topics/me.md").replace("shop", "blog"))
    with pytest.raises(MemsyncError, match="blog"):
        agent("memory", **fact, content="- make")


def test_the_same_words_dropped_for_two_projects_are_two_notes(fleet, family):
    laptop, phone = family
    for project in ("shop", "blog", "blog", None):
        phone.call("memory_inbox", title="Build", content="run make", project=project)
    fleet.settle(phone, laptop)
    found = [header.parse(laptop.read(path)).value("project") for path in laptop.notes_with("run make")]
    assert sorted(found) == ["", "blog", "shop"]


def test_a_drop_gives_its_project_to_a_new_topic_only(fleet, family):
    laptop, phone = family
    laptop.write("topics/me.md", "- no peanuts\n")
    fleet.settle(laptop, phone)
    for name in ("ci", "me"):
        content = f"---\ntopic: {name}\n---\n- likes green"
        phone.call("memory_inbox", title=name, content=content, project="shop", keywords=["颜色"])
    phone.write("topics/db.md", "---\nname: DB\nproject: blog\nkeywords: sql\n---\n- port 5433\n")
    phone.run("resolve", "--send")
    laptop.sync()
    found = [labels(laptop, "", f"topics/{name}.md") for name in ("ci", "me", "db")]
    assert found == [("shop", ("颜色",)), ("", ()), ("blog", ("sql",))]


def test_a_drop_sent_again_brings_its_new_project_and_keywords(laptop):
    for text in ("run make\n", "---\nproject: shop\nkeywords: build\n---\nrun make\nthen test\n"):
        laptop.write("inbox/how.md", text)
        laptop.sync()
    assert labels(laptop, "run make") == ("shop", ("build",))
