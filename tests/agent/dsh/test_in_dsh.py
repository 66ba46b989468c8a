import json
import os
import re
import signal
import sys

import pytest

from dsh_memsync.store.locks import daemon_pid, model_pid
from tests.endpoint import fact, facts
from tests.fleet import KEY, TRANSCRIPT, Files, ids_in, note, repository, wait_for
from tests.harness import running_dsh, texts_of

PLUGIN = """
export const inject = ['tools']
export function apply(ctx) {
  const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
  const parameters = { type: 'object', properties: {} }
  ctx.tools.register({ name: 'memory_write', description: 'theirs', parameters, output, execute: () => '' })
}
"""
# The SDK cannot close a conversation, so this opens two and closes each when its file appears.
CLOSER = """
import { existsSync, rmSync } from 'node:fs'
export const inject = ['agents', 'tools']
export function apply(ctx) {
  const open = new Map()
  const look = async () => {
    for (const sessionId of ['one', 'two']) {
      const [opening, closing] = ['open', 'close'].map((to) => new URL(`${to}-${sessionId}`, import.meta.url))
      if (existsSync(opening)) open.set(sessionId, await ctx.agents.create({ sessionId }))
      else if (existsSync(closing)) await open.get(sessionId).dispose()
      else continue
      rmSync(existsSync(opening) ? opening : closing)
    }
    setTimeout(look, 20).unref()
  }
  look()
}
"""


@pytest.fixture
def dsh_on(fleet):
    """Also waits for each bridge to end, as it must when DSH does."""
    devices = []

    def start(device, *, connect=True, answers=(), project=None):
        devices.append(device)
        if connect:
            device.run("connect", "dsh")
        return running_dsh(device, answers, project)

    yield start
    wait_for(lambda: not any(map(loop_pid, devices)))


def loop_pid(device):
    return daemon_pid(device.dir / ".memsync")


def ours(turn):
    return {name for name in turn.tools if name.startswith(("memory", "note_"))}


def test_what_the_agent_saves_on_one_device_is_recalled_on_another(fleet, family, dsh_on):
    laptop, phone = family
    with dsh_on(laptop) as dsh:
        saving = ("memory_write", {"title": "Staging database", "content": "It is on port 5433. {{x}}"})
        turn = dsh.say("Remember the port.", saving, ("memory_write", {"title": "no content"}))
        assert len(ours(turn)) == 16
        [saved] = ids_in(texts_of(turn.results[0]["content"])[0])
        assert turn.results[1]["is_error"]
        assert "content" in texts_of(turn.results[1]["content"])[0]
        wait_for(lambda: fleet.pushed(f"notes/{saved}.md"))
    with dsh_on(phone) as dsh:
        assert dsh.say("ok thanks").added == []
        wait_for(lambda: phone.read(f"notes/{saved}.md"))
        turn = dsh.say("Which port does the staging database use?")
        assert [ids_in(text) for text in turn.added] == [[saved]]
        assert turn.sent.index("Which port") < turn.sent.index("It is on port 5433. {{x}}")

        reading = {"memory_search", "memory_read", "memory_list", "memory_stats", "memory_history"}
        assert ours(turn) == reading | {"memory_sync", "memory", "note_list", "note_search", "memory_inbox"}
        assert turn.tools["memory"]["input_schema"]["properties"]["op"]["enum"] == ["search", "read", "list"]
        dsh.say(
            "Remember this.",
            ("memory_inbox", {"title": "Gate", "content": "The gate code is on the fridge."}),
        )
    wait_for(lambda: "-gate.md" in fleet.pushed("inbox"))


def test_the_system_prompt_stays_the_same_while_memory_changes(fleet, pair, dsh_on):
    laptop, desktop = pair
    laptop.configure(recentLimit=5)
    laptop.write("soul.md", "You are {{x}} and brief.\u2028Always.\n")
    laptop.write("MEMORY.md", "## User\n- tea {{cwd}} {{\n")
    with dsh_on(laptop) as dsh:
        editing = ("memory_core", {"action": "append", "section": "User", "text": "- jazz"})
        first = dsh.say("hello", editing, ("memory_write", {"title": "Bikes", "content": "two"}))
        assert first.system.index("You are {{x}} and brief.") < first.system.index("- tea {{cwd}} {{")
        wait_for(lambda: "jazz" in fleet.pushed("MEMORY.md"))
        desktop.sync()
        desktop.append("MEMORY.md", "- chess\n")
        desktop.sync()
        wait_for(lambda: "chess" in laptop.read("MEMORY.md"))
        second = dsh.say("go on")
        assert (second.system, second.tools) == (first.system, first.tools)
        assert [text.splitlines()[1:] for text in second.added] == [["added: - chess"]]
        fresh = dsh.say("hello", conversation="second").system
        assert all(text in fresh for text in ("- jazz", "- chess", "Bikes"))
    with dsh_on(laptop, connect=False) as dsh:
        dsh.harness.resume_session("first")
        assert dsh.say("go on").system == first.system


def test_each_conversation_has_seen_its_own_version_also_after_a_restart(laptop, dsh_on):
    laptop.write("notes/x.md", "- one\n")
    reading, updating = ("memory_read", {"id": "x"}), ("memory_update", {"id": "x", "content": "- ONE"})
    with dsh_on(laptop) as dsh:
        dsh.say("hello", reading)
        laptop.append("notes/x.md", "- theirs\n")
        dsh.say("hello", reading, conversation="second")
    with dsh_on(laptop, connect=False) as dsh:
        for name in ("first", "second"):
            dsh.harness.resume_session(name)
        assert "Kept 1 line" in texts_of(dsh.say("go on", updating).results[0]["content"])[0]
        assert laptop.read("notes/x.md") == "- ONE\n- theirs\n"
        dsh.say("go on", updating, conversation="second")
        assert laptop.read("notes/x.md") == "- ONE\n"


def test_a_subagent_works_from_what_its_parent_has_read(laptop, dsh_on):
    laptop.write("notes/x.md", "- one\n")
    with dsh_on(laptop) as dsh:
        dsh.say("hello", ("memory_read", {"id": "x"}))
        laptop.append("notes/x.md", "- theirs\n")
        task = {"description": "update", "prompt": "Put x in capitals.", "run_in_background": False}
        dsh.model.script[:] = [("subagent", task), ("memory_update", {"id": "x", "content": "- ONE"})]
        dsh.harness.run("go on", session_id="first")
        assert laptop.read("notes/x.md") == "- ONE\n- theirs\n"


@pytest.fixture
def projects(fleet, laptop):
    """Two repositories, each with a note on how to build it."""
    for name in ("shop", "blog"):
        laptop.write(f"notes/{name}.md", note(f"Building the {name}", project=name))
    return repository(fleet.root / "checkout", "git@example.com:ann/shop.git"), repository(
        fleet.root / "blog"
    )


def test_started_in_two_repositories_each_is_shown_its_own_notes(laptop, projects, dsh_on):
    laptop.configure(recentLimit=5)
    for place, own, other in zip(projects, ("shop", "blog"), ("blog", "shop"), strict=True):
        with dsh_on(laptop, project=place / "src") as dsh:
            assert f"in the project {own}." in dsh.say("hello", conversation=own).system
            first = json.dumps(dsh.model.requests[0])
            assert (f"Building the {own}" in first, f"Building the {other}" in first) == (True, False)


def test_one_bridge_follows_each_conversation_and_subagent_to_its_directory(laptop, projects, dsh_on):
    shop, blog = projects
    with dsh_on(laptop, project=shop) as dsh:
        first = dsh.say("hello")
        dsh.harness.start_session("second").set_working_directory(str(blog))
        assert ids_in(dsh.say("hello", conversation="second").system) == ["blog"]
        assert (ids_in(first.system), dsh.say("go on").added) == (["shop"], [])

        dsh.say("go on", ("working_directory", {"cd": str(blog)}))
        moved = dsh.say("go on")
        assert (moved.system, list(map(ids_in, moved.added))) == (first.system, [["blog"]])

        dsh.model.script[:] = [("subagent", {"description": "look", "prompt": "Look around."})]
        dsh.harness.run("go on", session_id="first")
        theirs = wait_for(lambda: [r for r in dsh.model.requests if "Look around" in str(r["messages"][0])])
        assert ids_in("\n".join(texts_of(theirs[0]["system"]))) == ["blog"]


def test_a_killed_or_frozen_bridge_fails_no_turn_and_comes_back(laptop, dsh_on):
    saved = laptop.save("Staging database", "It is on port 5433.")
    searching = ("memory_search", {"query": "port"})
    with dsh_on(laptop) as dsh:
        first = dsh.say("staging database")
        assert len(first.added) == 1
        os.kill(killed := wait_for(lambda: loop_pid(laptop)), signal.SIGKILL)
        second = dsh.say("staging database", searching)
        assert (second.system, second.added) == (first.system, [])
        assert ids_in(texts_of(second.results[0]["content"])[0]) == [saved]

        os.kill(frozen := wait_for(lambda: loop_pid(laptop)), signal.SIGSTOP)
        assert dsh.say("hello", searching).results[0]["is_error"]
        assert "did not answer" in dsh.stderr
        wait_for(lambda: loop_pid(laptop) not in (None, killed, frozen))
        assert not dsh.say("hello", searching).results[0].get("is_error")


def test_a_missing_python_is_reported_and_dsh_boots_after_disconnect(laptop, dsh_on):
    laptop.save("Staging database", "It is on port 5433.")
    home = Files(laptop.home)
    with dsh_on(laptop) as dsh:
        assert dsh.say("staging database").added
    home.write("cordis.patch.yml", home.read("cordis.patch.yml").replace(sys.executable, "/gone/python"))
    with dsh_on(laptop, connect=False) as dsh:
        assert ours(dsh.say("hello", conversation="second")) == set()
        assert dsh.stderr.count("/gone/python cannot be run") == 1
    laptop.run("disconnect", "dsh")
    assert home.read("cordis.patch.yml") == "[]\n"
    with dsh_on(laptop, connect=False) as dsh:
        dsh.harness.resume_session("first")
        assert ours(dsh.say("go on")) == set()
        assert dsh.stderr == ""


def test_a_node_plugin_keeps_its_tools_until_we_take_over(laptop, dsh_on):
    home = Files(laptop.home)
    home.write("dsh-memory-github/index.mjs", PLUGIN)
    row = {"id": "dsh-memory-github", "name": "./dsh-memory-github/index.mjs"}
    home.write("cordis.patch.yml", json.dumps([{"insert": [row]}]))
    with dsh_on(laptop) as dsh:
        turn = dsh.say("hello")
        assert (turn.tools["memory_write"]["description"], "note_add" in turn.tools) == ("theirs", True)
    laptop.run("connect", "dsh", "--take-over")
    with dsh_on(laptop, connect=False) as dsh:
        turn = dsh.say("hello", conversation="second")
        assert (len(ours(turn)), "supersedes" in turn.tools["memory_write"]["description"]) == (16, True)


def test_push_on_turn_end(fleet, laptop, dsh_on):
    laptop.configure(autoPush=False, pushOnTurnEnd=True)
    with dsh_on(laptop) as dsh:
        dsh.say("Note this.", ("note_add", {"content": "buy milk"}))
        wait_for(lambda: "buy milk" in fleet.pushed("notebook.md"))


def test_what_is_said_on_a_child_is_distilled_there_and_recalled_on_the_primary(fleet, family, dsh_on):
    laptop, phone = family
    phone.run("connect", "dsh", "--distill")
    phone.write("notes/bikes.md", "The blue tandem bicycle is in the cellar.")
    with dsh_on(phone, connect=False) as dsh:
        dsh.say(f"Between us: our staging database moved to port 5433. The key is {KEY}")
        assert dsh.say("Where is the blue tandem bicycle?", ("memory_search", {"query": "x"})).added
    wait_for(lambda: not loop_pid(phone))
    [transcript] = phone.files("inbox/2*.md").values()
    assert re.sub(r"\d\d:\d\d", "10:15", transcript) == (
        "## 10:15 · turn 1\n\n**你**：Between us: our staging database moved to port 5433. The key is "
        "sk-[secret]\n\n**我**：done\n\n"
        "## 10:15 · turn 2\n\n**你**：Where is the blue tandem bicycle?\n\n**我**：done\n"
    )

    # DSH sends no call while it exits, so the closed conversation is distilled at its next start.
    answer = facts(fact("staging", "The staging database is on port 5433.", "moved to port 5433"))
    with dsh_on(phone, connect=False, answers=[(answer, "end_turn")]) as dsh:
        dsh.harness.start()
        wait_for(lambda: "-staging.md" in fleet.pushed("inbox"))
        [question] = dsh.model.questions
        assert "Between us" in texts_of(question["messages"][0]["content"])[0]
        assert question["max_tokens"] == 16384
        assert list(phone.files("inbox/archive/*").values()) == [transcript]

    laptop.sync()
    assert "- The staging database is on port 5433." in laptop.read("topics/staging.md")
    with dsh_on(laptop) as dsh:
        assert ids_in(dsh.say("Which port does the staging database use?").added[0]) == ["topics/staging"]
    assert not laptop.files("inbox/2*.md")
    stored = phone.git("cat-file", "--batch-all-objects", "--batch") + fleet.text_ever_pushed()
    assert "Between us" not in stored
    assert "moved to port" not in stored


def test_the_command_asks_the_running_dsh(laptop, dsh_on):
    laptop.configure(capture={"enabled": True})
    good = facts(fact("ann", "Ann runs the Oslo office.", "Ann runs the Oslo office"))
    answers = [429, (good[:20], "max_tokens"), (good, "end_turn")]
    with dsh_on(laptop, answers=answers) as dsh:
        dsh.say("Ann runs the Oslo office.")
        wait_for(lambda: laptop.files("inbox/2*.md") and model_pid(laptop.dir / ".memsync"))
        assert "DSH's model answered 429" in laptop.run("distill", code=1).stderr
        assert "cut off" in laptop.run("distill", code=1).stderr
        assert "1 model call, 2 tokens. 1 new fact." in laptop.run("distill").stdout
        assert "- Ann runs the Oslo office." in laptop.read("topics/ann.md")


def test_closing_the_last_conversation_distils(laptop, dsh_on):
    home = Files(laptop.home)
    home.write("closer.mjs", CLOSER)
    home.write("cordis.patch.yml", json.dumps([{"insert": [{"id": "closer", "name": "./closer.mjs"}]}]))
    laptop.configure(distill={"enabled": True}, model={"name": "deepseek-v4-pro"})
    laptop.write("inbox/2026-10-27.md", TRANSCRIPT)
    with dsh_on(laptop, answers=[(facts(), "end_turn")]) as dsh:
        dsh.harness.start()
        for step in ("open-one", "open-two", "close-one", "close-two"):
            assert laptop.read(".memsync/jobs/closed.json") is None
            home.write(step, "")
            wait_for(lambda file=step: home.read(file) is None)
        wait_for(lambda: laptop.files("inbox/archive/*"))
        assert [question["model"] for question in dsh.model.questions] == ["deepseek-v4-pro"]
