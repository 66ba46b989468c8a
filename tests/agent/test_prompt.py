import json
from contextlib import closing

import pytest

from dsh_memsync import Memory
from dsh_memsync.agent.prompt import build_prompt
from dsh_memsync.progress import Reporter
from dsh_memsync.service.access import Access
from tests.fleet import ids_in, note, repository

CORE = """## 用户
- 喜欢茶
- 震动命令【手机】
  - 用 termux-vibrate

## 环境（手机）【手机】
- 只给手机端看的条目
### 细节
- 更多

## 快捷方式
- 长按电源【手机】

## 空的

## 网络
- 代理【内网】
- 家里的路由器"""


def prompt(device, project="", **settings):
    device.configure(**settings)
    with closing(Access(device.config, Reporter(), stays=False)) as access:
        access.work_in(project)
        return build_prompt(access)


def core(device, **settings):
    return prompt(device, **settings).memory.partition("# Core memory (MEMORY.md)\n\n")[2]


@pytest.mark.parametrize("saved", [CORE, "\ufeff" + CORE.replace("\n", "\r\n") + "\r\n\r\n"])
def test_a_child_hides_what_is_marked_for_the_phone(laptop, saved):
    laptop.write("MEMORY.md", saved)
    filtered = "## 用户\n- 喜欢茶\n\n## 空的\n\n## 网络\n- 代理【内网】\n- 家里的路由器"
    assert core(laptop) == CORE
    assert core(laptop, role="child") == filtered
    assert core(laptop, coreLimit=len(filtered)) == filtered
    assert core(laptop, coreExclude=[], coreLimit=None) == CORE
    assert core(laptop, role="primary", coreExclude=["【手机】", "【内网】"]) == filtered.replace(
        "- 代理【内网】\n", ""
    )


def test_core_memory_is_cut_at_a_line_and_says_so(laptop):
    laptop.write("MEMORY.md", "".join(f"- 第{number:04}条\n" for number in range(1000)))
    shown, _, notice = core(laptop).partition("\n\n")
    assert (len(shown), shown[-6:]) == (2996, "第0332条")
    assert "3000 characters" in notice
    assert core(laptop, maxMemoryBytes=30).startswith("- 第0000条\n- 第0001条\n\n(MEMORY.md is cut here")
    assert core(laptop, coreLimit=4).startswith("- 第0\n\n(")


def test_the_soul_has_a_budget_of_4096_bytes_and_both_files_can_be_renamed(laptop):
    laptop.write("persona.md", "魂\n" * 2000)
    laptop.write("core.md", "- tea")
    built = prompt(laptop, soulFile="persona.md", memoryFile="core.md")
    assert built.soul.startswith("魂\n" * 1024 + "\n(persona.md is cut here")
    assert built.memory.endswith("- tea")


def test_recent_titles_are_off_until_asked_for(laptop):
    for year in range(2000, 2007):
        laptop.write(f"notes/{year}.md", note(f"Year {year}", created=f"{year}-01-01"))
    assert ids_in(prompt(laptop).memory) == []
    listed = prompt(laptop, recentLimit=5).memory
    assert ids_in(listed) == ["2006", "2005", "2004", "2003", "2002"]
    assert "[2006] Year 2006 #a #b" in listed


def test_the_guidance_names_only_tools_that_are_offered(laptop):
    assert "memory_write" in prompt(laptop).memory
    assert "memory_" not in prompt(laptop, tools=["notebook"]).memory
    child = prompt(laptop, tools=None, role="child").memory
    assert "memory_inbox" in child
    assert not any(name in child for name in ("memory_write", "memory_core", "note_add"))
    assert "memory_inbox" not in prompt(laptop, readOnly=True).memory


def test_the_model_is_told_when_core_memory_cannot_be_read(laptop):
    laptop.write("MEMORY.md", "用户".encode("gbk"))
    assert "MEMORY.md is not UTF-8" in core(laptop)


def test_the_prompt_command_shows_the_same_text(laptop):
    laptop.write("soul.md", "Be brief.\n")
    built = prompt(laptop)
    assert laptop.run("prompt").stdout == f"Be brief.\n\n{built.memory}\n"
    assert json.loads(laptop.run("prompt", "--json").stdout) == {"soul": "Be brief.", "memory": built.memory}


def test_a_project_starts_with_its_notes_and_topics_the_last_changed_first(laptop):
    laptop.write("notes/old.md", note("Build", created="2020-01-01", updated="2026-03-01", project="shop"))
    laptop.write("notes/new.md", note("Deploy", created="2026-01-01", project="Shop"))
    laptop.write("topics/api.md", note("API", created="2026-02-01", project="shop"))
    laptop.write("notes/mine.md", note("Mine", created="2019-01-01", project="shop"))
    for path in ("notes/archive/gone.md", "inbox/phone-20261025-101500-x.md"):
        laptop.write(path, note("Not listed", project="shop"))
    laptop.write("notes/blog.md", note("Theme", project="blog"))
    laptop.write("notes/general.md", note("Allergy"))
    assert prompt(laptop, "shop", exclude=["notes/mine.md"]).memory.splitlines()[-5:] == [
        "Its notes and topics, the last changed first:",
        "- [old] Build",
        "- [topics/api] API",
        "- [new] Deploy",
        "- [mine] Mine (stays on this device)",
    ]
    assert "project" not in prompt(laptop).memory.lower()


def test_a_projects_titles_have_a_budget_and_the_rest_are_counted(laptop):
    for year in range(1900, 2000):
        laptop.write(f"notes/{year}.md", note("x" * 40, created=f"{year}-01-01", project="shop"))
    memory = prompt(laptop, "shop").memory
    assert ids_in(memory) == [str(year) for year in range(1999, 1969, -1)]
    assert memory.endswith("\n(and 70 more)")


@pytest.mark.parametrize(
    ("settings", "is_told"),
    [
        ({}, True),
        ({"role": "child"}, True),
        ({"tools": ["topics"]}, True),
        ({"role": "child", "tools": ["topics"]}, False),
        ({"tools": ["notebook"]}, False),
        ({"readOnly": True}, False),
    ],
)
def test_only_an_agent_that_can_save_to_a_project_is_told_to(laptop, settings, is_told):
    last = prompt(laptop, "shop", **settings).memory.splitlines()[-1]
    assert ("in the project shop." in last, "as project" in last) == (True, is_told)


def test_inside_a_project_the_recent_notes_are_its_own_and_general_ones(laptop):
    for year, project in enumerate(("", "", "Shop", "blog", "blog"), 2000):
        laptop.write(f"notes/{year}.md", note("Title", created=f"{year}-01-01", project=project))
    recent = prompt(laptop, "shop", recentLimit=2).memory.partition("# Recent notes")[2]
    assert (ids_in(recent), ids_in(prompt(laptop).memory)) == (["2002", "2001"], ["2004", "2003"])


def test_a_command_works_in_its_directorys_project_unless_it_names_another(fleet, laptop, monkeypatch):
    for name in ("shop", "blog"):
        laptop.write(f"notes/{name}.md", note("Build", project=name))
    monkeypatch.chdir(repository(fleet.root / "shop"))
    assert ids_in(laptop.run("prompt").stdout) == ["shop"]
    assert ids_in(laptop.run("prompt", "--project", " blog ").stdout) == ["blog"]
    assert "# Project" not in laptop.run("prompt", "--project", "").stdout


def test_the_python_interface_works_in_its_directorys_project_unless_it_names_another(
    fleet, laptop, monkeypatch
):
    monkeypatch.chdir(repository(fleet.root / "shop"))
    for named, project in ((None, "shop"), ("blog", "blog"), ("", "")):
        with Memory(laptop.home, project=named) as memory:
            assert memory._access.project == project
