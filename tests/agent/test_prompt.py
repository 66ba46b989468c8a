import json
from contextlib import closing

import pytest

from dsh_memsync.agent.prompt import build_prompt
from dsh_memsync.progress import Reporter
from dsh_memsync.service.access import Access
from tests.fleet import ids_in, note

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


def prompt(device, **settings):
    device.configure(**settings)
    with closing(Access(device.config, Reporter(), stays=False)) as access:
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
