import json
from contextlib import closing, suppress
from datetime import timedelta

import pytest

from dsh_memsync import MemsyncError
from dsh_memsync.agent import conversation
from dsh_memsync.agent.reminders import notices
from dsh_memsync.formats.dates import local_now
from dsh_memsync.progress import Reporter
from dsh_memsync.service.access import Access
from dsh_memsync.store.folder import Folder
from tests.fleet import TRANSCRIPT, block, ids_in, note


class Talk:
    def __init__(self, device, **settings):
        device.configure(**settings)
        self.device = device
        with self.access() as access:
            self.state = conversation.begin(access)

    def access(self):
        return closing(Access(self.device.config, Reporter(), stays=False))

    def say(self, message="ok", project=""):
        with self.access() as access:
            access.work_in(project)
            self.state, added = conversation.hear(access, self.state, message)
        return added


@pytest.fixture
def stocked(laptop):
    laptop.write(
        "notes/db.md", note("Staging database", "It listens on port 5433. Thanks, that works great.")
    )
    laptop.write("notes/wang.md", note("王工", "王工喜欢异步写法，工牌是蓝色的。好的，继续，没问题。"))
    laptop.write("notes/bike.md", note("Bike", "Need to check the brakes and write down the list of parts."))
    laptop.write("notes/diary.md", note("Lisbon", "A good job on the tram plan. " + "Rain again. " * 50))
    return laptop


@pytest.mark.parametrize(
    ("message", "recalled"),
    [
        ("Which port does the staging database use?", ["db"]),
        ("Thanks! Now refactor the parser. Then connect it to the staging database.", ["db"]),
        ("x = 1\n" * 100_000 + "Why does the staging database refuse this?", ["db"]),
        ("王工喜欢什么？", ["wang"]),
        ("ok thanks, that works great", []),
        ("好的，继续，没问题", []),
        ("Write a function to check a linked list", []),
        ("Design a database schema for a library", []),
        ("帮我写一个异步爬虫", []),
        ("Good job!", []),
        ("What was the plan for Lisbon?", ["diary"]),
        ("天空是蓝色的吗", []),
        ("", []),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_message_recalls_what_it_is_about_and_nothing_else(stocked, message, recalled):
    added = Talk(stocked).say(message)
    assert ids_in(added) == recalled
    assert "stored data" in added if recalled else added == ""


def test_nothing_is_recalled_twice_in_a_conversation(stocked):
    talk = Talk(stocked)
    assert "port 5433" in talk.say("staging database?")
    assert talk.say("staging database?") == ""
    assert ids_in(Talk(stocked).say("staging database?")) == ["db"]


def test_the_recall_settings(laptop):
    for number in range(9):
        laptop.write(f"notes/{number}.md", "kayak paddle")
    laptop.write("notebook.md", "".join(f"line {number}\n" for number in range(500)))

    def count(**settings):
        return len(ids_in(Talk(laptop, **settings).say("kayak paddle")))

    assert [count(), count(autoRecallLimit=2), count(autoRecallMinScore=40)] == [5, 2, 0]
    assert count(autoRecallMinScore=None, autoRecall=False) == 0


def test_recall_has_1500_characters_in_all_and_the_command_shows_the_same(laptop):
    for number in range(9):
        laptop.write(f"notes/{number}.md", note("long " * 39, f"kayak{number} paddle{number} " * 99))
    message = ". ".join(f"kayak{number} paddle{number}" for number in range(9))
    added = Talk(laptop, autoRecallLimit=9).say(message)
    assert 1000 < len(added) <= 1500
    assert laptop.run("recall", message).stdout == added + "\n"
    assert [hit["id"] for hit in json.loads(laptop.run("recall", "--json", message).stdout)] == ids_in(added)


def test_the_sixth_message_without_a_change_gets_a_reminder(stocked):
    talk = Talk(stocked)
    assert [bool(talk.say()) for _ in range(5)] == [False] * 5
    stocked.write("inbox/2026-10-25.md", TRANSCRIPT)
    assert "save it with memory_write" in talk.say()
    assert [bool(talk.say()) for _ in range(4)] == [False] * 4
    stocked.call("note_add", content="a change")
    assert [bool(talk.say()) for _ in range(6)] == [False] * 5 + [True]


def test_the_reminder_follows_the_role_and_can_be_turned_off(laptop):
    assert "memory_write" in Talk(laptop, remindEvery=1, backend="local").say()
    assert "memory_inbox" in Talk(laptop, role="child").say()
    assert Talk(laptop, readOnly=True).say() == ""
    assert Talk(laptop, readOnly=False, remindEvery=0).say() == ""


def test_a_change_to_core_memory_on_another_device_is_told_once(fleet, family):
    laptop, phone = family
    laptop.write("MEMORY.md", "## User\n- tea\n- jazz\n")
    fleet.settle(laptop, phone)
    talk = Talk(phone)
    laptop.write("MEMORY.md", "## User\n- coffee\n- jazz\n- hidden【手机】\n")
    fleet.settle(laptop, phone)
    assert talk.say().splitlines()[1:] == ["removed: - tea", "added: - coffee"]
    assert talk.say() == ""


def test_stale_memory_is_mentioned_only_when_asked_for(pair):
    laptop, _ = pair

    def told(minutes):
        return " ".join(notices(Folder(laptop.config), local_now() + timedelta(minutes=minutes)).values())

    assert told(9999) == ""
    laptop.configure(staleMinutes=30)
    assert told(29) == ""
    assert "memory_sync with action pull" in told(31)
    laptop.start()
    assert told(31) == ""


def test_unfiled_drops_are_mentioned_when_filing_is_off(laptop):
    laptop.write("inbox/idea.md", "an idea")
    assert Talk(laptop).say() == ""
    talk = Talk(laptop, fileInbox=False)
    assert "[inbox/idea]" in talk.say()
    assert talk.say() == ""


def test_a_conflict_a_held_file_and_a_failing_sync_are_each_told_once(fleet, family):
    laptop, phone = family
    talk = Talk(phone, remindEvery=0)
    laptop.write("notes/y.md", block(laptop="vim", desktop="emacs"))
    fleet.settle(laptop, phone)
    assert "notes/y.md holds more than one version" in talk.say()
    phone.append("notes/x.md", "four\n")
    phone.sync()
    held = talk.say()
    assert "held: notes/x.md" in held
    assert "y.md" not in held
    fleet.go_offline()
    told = []
    for _ in range(4):
        with suppress(MemsyncError):
            phone.sync()
        told.append(talk.say())
    assert [bool(text) for text in told] == [False, False, True, False]
    assert "memory is not syncing" in told[2]


def test_a_move_to_another_project_or_out_of_one_is_told_once(laptop):
    laptop.write("notes/build.md", note("Build", project="shop"))
    talk = Talk(laptop)
    assert ids_in(talk.say(project="shop")) == ["build"]
    assert talk.say(project="shop") == ""
    assert "in the project blog." in talk.say(project="blog")
    assert [talk.say(), talk.say()] == ["The working directory is now in no project.", ""]


def test_a_projects_notes_that_came_too_late_for_the_prompt_follow_the_first_message(laptop):
    laptop.write("notes/build.md", note("Build", project="shop"))
    talk = Talk(laptop)
    with talk.access() as access:
        access.work_in("shop")
        talk.state = access.ask(lambda _: conversation.begin(access, 0))  # the index is busy meanwhile
    texts = [talk.state.memory, talk.say(project="shop"), talk.say(project="shop")]
    assert list(map(ids_in, texts)) == [[], ["build"], []]


def test_a_conversation_that_the_last_release_stored_goes_on_and_learns_its_project(laptop):
    talk, folder = Talk(laptop), Folder(laptop.config)
    conversation.save(folder, "old", talk.state)
    [file] = laptop.dir.glob(".memsync/conversations/*")
    stored = {"soul": "", "memory": "As it was.", "core": [], "recalled": [], "told": []}
    file.write_text(json.dumps(stored | {"generation": "", "quiet_messages": 0}))
    talk.state = conversation.load(folder, "old")
    assert "in the project shop." in talk.say(project="shop")
    assert talk.state.memory == "As it was."
