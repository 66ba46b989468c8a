import re

import pytest

from dsh_memsync import MemsyncError
from tests.fleet import TRANSCRIPT

WANG = "---\nname: 王工\ndescription: 后端负责人\ntype: person\nupdated: 2026-10-27\n---\n\n- 负责后端上线\n"
CORE = "\ufeff# Memory\r\n\r\n## User  \r\n\r\n- tea\r\n\r\n\r\n"
CORE += "## Code\r\n```\r\n## User\r\n```\r\n# Own part\r\nlast"


def undated(text):
    return re.sub(r"updated: \d{4}-\d\d-\d\d\n", "updated: DAY\n", text)


@pytest.mark.parametrize(
    ("action", "section", "text", "old", "new"),
    [
        ("append", "user", "- jazz\n- 猫", "- tea\r\n", "- tea\r\n- jazz\r\n- 猫\r\n"),
        ("append", "## User", "## User\n- jazz", "- tea\r\n", "- tea\r\n- jazz\r\n"),
        (
            "append",
            "New\nline",
            "~~~\n## x\n~~~",
            "last",
            "last\r\n\r\n## New line\r\n~~~\r\n## x\r\n~~~\r\n",
        ),
        ("replace", "User", "- coffee", "- tea", "- coffee"),
        ("replace", "Code", "none", "```\r\n## User\r\n```", "none"),
        ("replace", "环境", "Linux", "last", "last\r\n\r\n## 环境\r\nLinux\r\n"),
        ("remove", "User", None, "## User  \r\n\r\n- tea\r\n\r\n\r\n", ""),
        ("remove", "Code", None, "## Code\r\n```\r\n## User\r\n```\r\n", ""),
    ],
)
def test_a_core_edit_leaves_other_lines_their_bytes(laptop, action, section, text, old, new):
    laptop.write("MEMORY.md", CORE)
    assert "budget" not in laptop.call("memory_core", action=action, section=section, text=text)
    assert laptop.read("MEMORY.md") == CORE.replace(old, new)


def test_a_fence_left_open_does_not_cost_the_sections_after_it(laptop):
    laptop.write("MEMORY.md", "## A\n```\nx\n## B\n- keep\n")
    laptop.call("memory_core", action="replace", section="A", text="y")
    assert laptop.read("MEMORY.md") == "## A\ny\n## B\n- keep\n"


def test_core_memory_over_its_budget_is_saved_with_a_warning(laptop):
    result = laptop.call("memory_core", action="append", section="用户", text="字" * 3000)
    assert "over its budget of 3000 characters" in result
    assert laptop.read("MEMORY.md") == f"## 用户\n{'字' * 3000}\n"


def test_writing_a_topic_skips_lines_that_are_there(laptop):
    laptop.write("topics/wang.md", WANG)
    assert "already holds" in laptop.call(
        "memory", op="write", path="topics/wang.md", content="* 负责后端上线"
    )
    assert laptop.read("topics/wang.md") == WANG
    code = "```\n}\n}\n```\n"
    more = f"---\ndescription: role: lead\n---\n- 负责后端上线\n- 偏好 async\n- 偏好 async\n{code}"
    laptop.call("memory", op="write", path="./topics/wang.md", content=more)
    expected = undated(WANG).replace("后端负责人", '"role: lead"')
    assert undated(laptop.read("topics/wang.md")) == f"{expected}- 偏好 async\n{code}"
    laptop.call("memory", op="write", path="topics/wang.md", content="- 已离职", append=False)
    assert undated(laptop.read("topics/wang.md")) == expected.replace("负责后端上线", "已离职")


@pytest.mark.parametrize("append", [True, False])
def test_a_topic_that_ends_with_its_header_keeps_it(laptop, append):
    laptop.write("topics/x.md", "---\ntype: note\n---")
    laptop.call("memory", op="write", path="topics/x.md", content="- fact", append=append)
    assert undated(laptop.read("topics/x.md")).replace("\n\n", "\n").endswith("DAY\n---\n- fact\n")


def test_a_new_topic_gets_a_header_and_an_old_folders_name_gives_its_type(laptop):
    laptop.call("memory", op="write", path="people/ann.md", content="- likes tea\n- in Oslo")
    assert undated(laptop.read("topics/ann.md")) == (
        "---\nname: ann\ndescription:\ntype: person\nupdated: DAY\n---\n\n- likes tea\n- in Oslo\n"
    )


def test_lines_for_core_memory_go_under_their_heading(laptop):
    laptop.write("MEMORY.md", "## User\n- tea\n\n## Work\n- Oslo\n")
    laptop.call("memory", op="write", path="MEMORY.md", content="## User\n- tea\n- jazz\n## Work\n- Oslo")
    laptop.call("memory", op="write", path="soul.md", content="Be brief.")
    assert laptop.files() == {
        "MEMORY.md": "## User\n- tea\n- jazz\n\n## Work\n- Oslo\n",
        "soul.md": "Be brief.\n",
    }


@pytest.mark.parametrize(
    "path",
    [
        "notes/x.md",
        "notebook.md",
        "x.md",
        "inbox/x.md",
        "topics/a/b.md",
        "topics/x.txt",
        "topics/a?.md",
        "topics/con.md",
    ],
)
def test_only_soul_core_and_topics_can_be_written(laptop, path):
    with pytest.raises(MemsyncError, match="cannot be written"):
        laptop.call("memory", op="write", path=path, content="x")
    assert laptop.files() == {}


def test_search_read_list_and_delete(laptop):
    laptop.write("topics/wang.md", WANG)
    laptop.write("notes/x.md", "one\r\nPrefers ASYNC 上线\r\n")
    assert laptop.call("memory", op="search", query="上线").splitlines() == [
        "topics/wang.md:8: - 负责后端上线",
        "notes/x.md:2: Prefers ASYNC 上线",
    ]
    assert laptop.call("memory", op="search", query="s async").startswith("notes/x.md:2:")
    assert laptop.call("memory", op="read", path="topics/wang.md") == WANG
    listed = f"topics/wang.md — 王工 — person — {len(WANG.encode())} B — 后端负责人"
    assert laptop.call("memory", op="list").splitlines()[2:] == [listed]
    assert laptop.call("memory", op="list", path="topics/w") == listed
    laptop.call("memory", op="delete", path="topics/wang.md")
    assert (laptop.files("topics/*"), list(laptop.files(".trash/*/topics/wang.md").values())) == ({}, [WANG])


def test_no_tool_reads_a_transcript(laptop):
    paths = ("inbox/2026-10-25.md", "inbox/archive/2026-10-24.md", "inbox/.processing-2026-10-23.md")
    for path in paths:
        laptop.write(path, TRANSCRIPT)
        with pytest.raises(MemsyncError):
            laptop.call("memory", op="read", path=path)
        with pytest.raises(MemsyncError):
            laptop.call("memory_read", id=path)
    assert laptop.call("memory", op="search", query="diagnosis") == "No memory matches."
    assert laptop.search("diagnosis") == []
