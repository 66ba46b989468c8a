"""Whatever the model answers, and whatever happens while it does."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.endpoint import completion, fact, facts
from tests.fleet import COMMAND, KEY, topic, turns, wait_for
from tests.killing import die, run_with_points

DAY = "inbox/2026-10-27.md"
OSLO = "Ann runs the Oslo office."
SAID = turns(f"Between us: **Ann** runs the “Oslo”\noffice. 她吃素。{KEY}")
GOOD = fact("ann", OSLO)


@pytest.fixture
def alone(alone):
    alone.write(DAY, SAID)
    return alone


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ("Sure! Ann seems to run an office.", 'no JSON list of facts, but "Sure! Ann'),
        (facts(GOOD)[:-3], "no JSON"),
        ("{}", "no JSON"),
        ('{"facts": "none"}', "no JSON"),
        ("[] is all that I can say", "no JSON"),
        ("[" * 100_000, "no JSON"),
        (f"I saw {KEY}", "I saw sk-[secret]"),
        (facts(*[GOOD] * 201), "over 200"),
        (completion(facts(GOOD), "length"), "cut off"),
        (completion(facts(GOOD), "content_filter"), "cut off"),
        ("\n   ", "empty"),
        (completion(None, reasoning_content=facts(GOOD)), "empty"),
        (f"<think>{facts(GOOD)}", "empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_answer_of_no_use_changes_nothing_and_the_next_run_tries_again(alone, endpoint, answer, told):
    endpoint.script = [answer, facts(GOOD)]
    error = alone.distill().error
    assert told in error
    assert DAY in error
    assert alone.files() == {DAY: SAID}
    assert alone.distill().facts == 1


@pytest.mark.parametrize(
    "answer",
    [
        f"```json\n{facts(GOOD)}\n```",
        f"Here you are:\n```\n{facts(GOOD)}\n```\nAnything else?",
        f'<think>Perhaps {{"facts": []}}?</think>\n\n{facts(GOOD)}',
        f'Perhaps {{"facts": []}}?\n</think>\n{facts(GOOD)}',
        json.dumps([GOOD]),
        json.dumps({"note": "x", "facts": [GOOD | {"replaces": None, "more": 1}]}, indent=2),
        completion(facts(GOOD), reasoning_content=facts()),
        completion([{"type": "thinking"}, {"type": "text", "text": facts(GOOD)}]),
        facts(fact("topics/ann.md", f"- {OSLO}", "她吃素")),
        facts(fact("people/ann.md", OSLO)),
        facts(fact("person", OSLO, name="Ann")),
    ],
    ids=range(11),
)
def test_a_good_answer_is_read_however_it_is_wrapped(alone, endpoint, answer):
    endpoint.script = [answer]
    assert (alone.distill().remarks, alone.read("topics/ann.md").split("\n\n")[1]) == ([], f"- {OSLO}\n")


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (fact("bo", "Bo is rich."), '"Bo is rich.": its quote is not in the transcript'),
        (fact("bo", "Bo is rich.", "Ann"), "too short"),
        (fact("bo", "Bo is rich.", "10:15 · turn 1"), "not in the transcript"),
        (
            fact("bo", f"The key is {KEY}", OSLO),
            '"The key is sk-[secret]": it holds what looks like a secret',
        ),
        (fact(KEY, "Bo is rich.", OSLO), "secret"),
        (fact("bo", "Bo is rich.", OSLO, description="password: hunter2x9"), "secret"),
        (fact("bo", "word " * 300, OSLO), "over 1000 characters"),
        (fact("bo", "2026-10-27 10:15", OSLO), "no words"),
        ({"topic": "bo", "fact": OSLO}, "it must contain ['quote']"),
        (fact(["bo"], OSLO), "it.topic must be string"),
        (OSLO, "it must be object"),
        (fact("bo", "Bo is rich.", OSLO, keywords=["money", KEY]), "secret"),
        (fact("bo", "Bo is rich.", OSLO, keywords=["word " * 300]), "over 1000 characters"),
        (fact("bo", "Bo is rich.", OSLO, keywords=[{"en": "money"}]), "it.keywords[0] must be string"),
    ],
    ids=range(14),
)
def test_a_fact_that_fails_a_check_is_dropped_and_the_others_are_kept(alone, endpoint, bad, told):
    endpoint.script = [facts(bad, GOOD)]
    report = alone.distill()
    assert (report.error, len(report.remarks)) == (None, 1)
    assert told in report.remarks[0]
    assert list(alone.files()) == ["MEMORY.md", "inbox/archive/2026-10-27.md", "topics/ann.md"]
    assert KEY not in alone.read(".memsync/ledger.json")


def test_a_piece_with_only_invented_facts_gets_three_tries(alone, endpoint):
    endpoint.otherwise = facts(fact("bo", "Bo is rich."))
    assert [bool(alone.distill().error) for _ in range(3)] == [True, True, False]
    assert alone.files() == {"inbox/archive/2026-10-27.md": SAID}


def test_no_topic_name_leads_out_of_topics(fleet, alone, endpoint):
    outside = fleet.root / "outside.md"
    outside.write_text("mine")
    alone.write("topics/gbk.md", "中文".encode("gbk"))
    (alone.dir / "topics/link.md").symlink_to(outside)
    names = [
        "../soul.md",
        str(outside),
        "topics/../../x",
        ".git/hooks/y",
        "..\\z",
        "..",
        "con",
        "MEMORY.md",
        "link",
        "gbk",
    ]
    endpoint.script = [facts(*(fact(name, OSLO) for name in names))]
    report = alone.distill()
    assert report.facts == len(names)
    assert (
        'The model named "../soul.md", which is not in topics/, so its facts go to topics/soul.md.'
        in report.remarks
    )
    written = set(alone.files()) - {"MEMORY.md", "inbox/archive/2026-10-27.md"}
    assert {path.rpartition("/")[0] for path in written} == {"topics"}
    assert (outside.read_text(), (alone.dir / "topics/gbk.md").read_bytes()) == ("mine", "中文".encode("gbk"))


def test_the_models_text_stays_one_line_of_text(alone, endpoint):
    wild = fact(
        "ann", "a\n## b\n<!-- conflict: x -->\0 \ud800", OSLO, name="[A](b)\n---", description="c\ntype: x"
    )
    endpoint.script = [json.dumps({"facts": [wild]})]
    alone.distill()
    assert alone.read("topics/ann.md").split("\n")[1:4] == [
        'name: "[A](b) ---"',
        'description: "c type: x"',
        "type: note",
    ]
    assert alone.read("topics/ann.md").endswith("\n\n- a ## b <!-- conflict: x --> ?\n")
    assert alone.read("MEMORY.md").split("\n")[1:] == ["- [A(b) ---](topics/ann.md) — c type: x", ""]


def test_an_edit_a_pull_and_a_new_turn_during_the_call_are_all_kept(pair, endpoint):
    laptop, desktop = pair
    laptop.configure(model=endpoint.settings, coreLimit=150)
    laptop.write("topics/ann.md", topic("Ann", "works in Bergen"))
    laptop.write("MEMORY.md", "- drinks green tea\n" * 9)
    laptop.write(DAY, SAID)
    laptop.sync()

    def while_distilling(_):
        laptop.write("topics/ann.md", topic("Ann", "works in Bergen on Mondays"))
        laptop.append(DAY, turns("one more"))
        return facts(GOOD | {"replaces": "works in Bergen"})

    def while_shortening(text):
        desktop.sync()
        desktop.append("MEMORY.md", "- plays chess\n")
        desktop.sync()
        laptop.sync()
        return "\n".join(dict.fromkeys(text.split("\n")))

    endpoint.script = [while_distilling, while_shortening]
    assert "MEMORY.md is not shortened: it changed while the model worked." in laptop.distill().remarks
    assert laptop.read("topics/ann.md").endswith(f"- works in Bergen on Mondays\n- {OSLO}\n")
    assert laptop.read("MEMORY.md").startswith("- drinks green tea\n" * 9 + "- plays chess\n")
    assert "topics/ann.md" in laptop.read("MEMORY.md")
    assert laptop.files("inbox/**/*") == {DAY: turns("one more"), "inbox/archive/2026-10-27.md": SAID}


def test_a_transcript_that_is_edited_during_the_call_stays_as_edited(alone, endpoint):
    endpoint.script = [lambda _: alone.write(DAY, turns("something else") * 5) or facts(GOOD)]
    assert "left as it is" in alone.distill().remarks[0]
    assert alone.files("inbox/**/*") == {DAY: turns("something else") * 5}


@pytest.mark.parametrize("role", ["primary", "child"])
def test_a_kill_at_any_step_loses_no_transcript_and_no_fact(fleet, alone, endpoint, role):
    alone.configure(role=role)
    alone.write("topics/ann.md", topic("Ann", "works in Bergen"))
    said = turns(OSLO, "word " * 9700 + "the end")
    alone.write(DAY, said)
    endpoint.otherwise = lambda text: (
        facts(GOOD | {"replaces": "works in Bergen"}) if OSLO in text else "prose"
    )
    alone.distill(is_dry=True)  # or each process would load the code
    saved = shutil.copytree(alone.dir, fleet.root / "saved")
    for point in range(0, 1000, 2):  # after a step is the same as before the next
        shutil.rmtree(alone.dir)
        shutil.copytree(saved, alone.dir)
        if not run_with_points(alone.distill, lambda number, at=point: number == at and die()):
            break
        assert alone.status()["inbox"] == len(alone.files("inbox/laptop-*"))  # no transcript became a drop
        alone.distill()
        assert all(line in "".join(alone.files("inbox/**/2026*").values()) for line in (OSLO, "the end"))
        assert any(
            OSLO in text for text in (alone.files("topics/*") | alone.files("inbox/laptop-*")).values()
        )
        assert any("works in Bergen" in text for text in alone.files("**/ann.md").values())
    assert point > 10


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_long_run_shows_progress_and_can_be_stopped_in_a_call(alone, endpoint, stop):
    alone.write("inbox/2026-10-28.md", turns("later"))
    endpoint.script = [facts(GOOD), endpoint.hang]
    with subprocess.Popen([*COMMAND, "distill"], env=alone.environment(), stderr=subprocess.PIPE) as process:
        wait_for(lambda: b"Distilling inbox/2026-10-28.md, 7" in process.stderr.readline())
        wait_for(lambda: len(endpoint.requests) == 2)
        process.send_signal(stop)
    assert process.returncode in (1, -signal.SIGKILL)
    assert alone.read("inbox/2026-10-28.md") == turns("later")
    assert (bool(alone.read("topics/ann.md")), alone.read(DAY)) == (
        (True, None) if stop == signal.SIGINT else (False, SAID)
    )
    assert json.loads(alone.read(".memsync/ledger.json"))["calls"] == 2
