import json
import re
import tracemalloc
from datetime import date

import pytest

from dsh_memsync.errors import RoleError
from dsh_memsync.formats import header
from dsh_memsync.formats.dates import local_now
from tests.endpoint import completion, fact, facts, refusal
from tests.fleet import KEY, topic, turns

DAY = "inbox/2026-10-27.md"
OSLO, MAIL = "Ann runs the Oslo office.", "Ann prefers mail to calls."
ANN = fact("ann", OSLO, name="Ann", type="person", description="Oslo: the boss")


def today():
    return local_now().date().isoformat()


def long_talk(characters):
    return turns(*(f"item {n:06} {'闲聊 and words ' * 30}" for n in range(characters // 450)))


def items_in(*texts):
    return sorted(re.findall(r"item \d{6}", "".join(texts)))


def test_one_run_files_the_facts_indexes_their_topics_and_is_one_commit(fleet, laptop, endpoint):
    laptop.configure(model=endpoint.settings)
    laptop.write("MEMORY.md", "## User\n- tea\n")
    laptop.sync()
    start = laptop.head
    laptop.write(DAY, said := turns(f"Between us: {OSLO}"))
    laptop.write("inbox/2026-10-28.md", turns("王工是后端负责人"))
    endpoint.script = [facts(ANN), facts(fact("王工", "王工负责后端。", "王工是后端负责人"))]
    assert "2 model calls, 30 tokens. 2 new facts." in laptop.run("distill").stdout
    assert fleet.git("log", "--format=%s", f"{start}..") == "memory: distill"
    assert laptop.read("topics/ann.md") == (
        f'---\nname: Ann\ndescription: "Oslo: the boss"\ntype: person\nupdated: {today()}\n---\n\n- {OSLO}\n'
    )
    assert fleet.pushed("MEMORY.md") == (
        f"## User\n- tea\n\n## 从对话提炼（{today()}）\n"
        "- [Ann](topics/ann.md) — Oslo: the boss\n- [王工](topics/王工.md)"
    )
    assert (laptop.read(DAY), laptop.read("inbox/archive/2026-10-27.md")) == (None, said)
    assert "Between us" not in fleet.text_ever_pushed()
    assert "- tea" in endpoint.asked[0]


def test_a_second_run_skips_what_is_there_and_adds_to_the_days_section(alone, endpoint):
    for said, answer in (
        (OSLO, [ANN]),
        (f"{OSLO} {MAIL} Bo sings.", [ANN, fact("Ann", MAIL), fact("bo", "Bo sings.")]),
    ):
        alone.write(DAY, turns(said))
        endpoint.script = [facts(*answer)]
        report = alone.distill()
    assert report.facts == 2
    assert alone.read("topics/ann.md").endswith(f"\n\n- {OSLO}\n- {MAIL}\n")
    assert alone.read("MEMORY.md") == (
        f"## From conversations ({today()})\n- [Ann](topics/ann.md) — Oslo: the boss\n- [bo](topics/bo.md)\n"
    )
    stamped, first = alone.files("inbox/archive/*").items()
    assert re.fullmatch(r"inbox/archive/2026-10-27-\d\d-\d\d-\d\d\.md", stamped[0])
    assert first == ("inbox/archive/2026-10-27.md", turns(OSLO))


def test_the_model_sees_the_related_topics_and_no_secret(alone, endpoint):
    alone.write("topics/ann.md", topic("Ann", f"her key is {KEY}"))
    alone.write("topics/tomatoes.md", topic("Tomatoes", "need sun"))
    alone.write(DAY, turns(f"{OSLO} dsh-mm masked nothing: {KEY}"))
    alone.distill()
    assert "her key is sk-[secret]" in endpoint.asked[0]
    assert "need sun" not in endpoint.asked[0]
    assert KEY not in endpoint.asked[0]


def test_a_fact_replaces_only_the_line_that_it_outdates_and_the_old_text_is_kept(alone, endpoint):
    alone.write(
        "topics/Ann.md", old := "\ufeff" + topic("Ann", "works in Bergen", "sings").replace("\n", "\r\n")
    )
    alone.write(DAY, turns(f"{OSLO} {MAIL}"))
    endpoint.script = [
        facts(fact("ann", OSLO, replaces="- works in Bergen"), fact("ann", MAIL, replaces="sing"))
    ]
    alone.distill()
    expected = old.replace("works in Bergen", OSLO).replace("2026-10-27", today()) + f"- {MAIL}\r\n"
    assert alone.files("topics/*") == {"topics/Ann.md": expected}
    assert list(alone.files(".trash/*/topics/*").values()) == [old]


@pytest.mark.parametrize(("plain", "typed"), [("\n", "\r"), ("\n", "\r\n"), (" ", "\xa0")])
def test_other_line_ends_and_spaces_give_the_same_facts(alone, endpoint, plain, typed):
    alone.write("topics/ann.md", f"- works in Bergen\n- {MAIL}\n".replace(plain, typed))
    alone.write(DAY, turns(f"{OSLO} {MAIL}").replace(plain, typed))
    endpoint.script = [facts(fact("ann", OSLO, replaces="works in Bergen"), fact("ann", MAIL))]
    assert alone.distill().facts == 1
    assert alone.read("topics/ann.md").replace(typed, plain) == f"- {OSLO}\n- {MAIL}\n"


def test_two_primaries_that_distil_apart_end_with_both_sets_of_facts_and_no_conflict(fleet, pair, endpoint):
    for device, own in zip(pair, (OSLO, MAIL), strict=True):
        device.configure(model=endpoint.settings)
        device.write(DAY, turns(own))
        endpoint.script = [
            facts(fact("ann", own, description="a colleague"), fact(device.config.device, own))
        ]
        device.distill()
    fleet.settle(*pair)
    laptop = pair[0]
    assert (laptop.status()["conflicts"], laptop.read("MEMORY.md").count("## ")) == ([], 1)
    assert all(f"- {own}" in laptop.read("topics/ann.md") for own in (OSLO, MAIL))


def test_a_child_sends_drops_and_the_primary_files_and_indexes_them(fleet, family, endpoint):
    laptop, phone = family
    phone.configure(model=endpoint.settings)
    start = phone.head
    phone.write(DAY, turns(f"Between us: {OSLO} {MAIL} Bo sings."))
    endpoint.script = [facts(ANN, fact("ann", MAIL), fact("bo", "Bo can sing.", "Between us"))]
    assert len(phone.distill().changed) == 2
    assert (phone.files("topics/*"), phone.read("MEMORY.md")) == ({}, None)
    phone.sync()
    assert fleet.git("log", "--format=%s", f"{start}..") == "memory: distill"
    laptop.sync()
    assert laptop.read("topics/ann.md").endswith(
        f"type: person\nupdated: {today()}\n---\n\n- {OSLO}\n- {MAIL}\n"
    )
    assert laptop.distill().error is None  # with nothing waiting, it needs no model
    assert "- [Ann](topics/ann.md) — Oslo: the boss\n- [bo]" in laptop.read("MEMORY.md")
    assert "Between us" not in fleet.text_ever_pushed()


def test_a_topic_that_stays_on_the_device_or_is_linked_already_gets_no_line(laptop):
    laptop.configure(exclude=["topics/illness.md"])
    laptop.write(".gitignore", "topics/affair.md\n")
    laptop.write("topics/.gitignore", "debts.md\n")
    for name in ("illness", "affair", "debts", "my ann", "bo", "cy"):
        laptop.write(f"topics/{name}.md", topic(name, "a fact"))
    laptop.write("topics/held.md", topic("held", KEY))
    laptop.write("MEMORY.md", core := "[Ann](./topics/my%20ann.md) and [[topics/Bo]]\n")
    laptop.commit()
    laptop.distill()
    assert (
        laptop.read("MEMORY.md")
        == f"{core}\n## From conversations ({today()})\n- [cy](topics/cy.md) — about cy\n"
    )
    assert laptop.distill().changed == []


def test_core_memory_that_goes_over_budget_is_shortened_in_the_same_run(alone, endpoint):
    alone.configure(coreLimit=200)
    alone.write("MEMORY.md", old := "## User\n" + "- drinks green tea\n" * 9)
    alone.write(DAY, turns(OSLO))
    endpoint.script = [facts(ANN), lambda text: "\n".join(dict.fromkeys(text.split("\n")))]
    assert alone.distill().calls == 2
    assert alone.read("MEMORY.md").count("green tea") == 1
    assert "topics/ann.md" in alone.call("memory", op="read", path="MEMORY.md")
    assert list(alone.files(".trash/*/*").values()) == [old]


def test_a_dry_run_shows_the_diff_and_changes_nothing(alone, endpoint):
    alone.write(DAY, turns(OSLO))
    before, endpoint.script = alone.files(), [facts(ANN)]
    shown = alone.run("distill", "--dry-run").stdout
    assert "+++ b/topics/ann.md\n" in shown
    assert f"\n+- {OSLO}\n" in shown
    assert "\n+- [Ann](topics/ann.md)" in shown
    assert alone.files() == before


def test_a_read_only_device_does_not_distil(alone):
    alone.configure(readOnly=True)
    with pytest.raises(RoleError, match="readOnly"):
        alone.distill()


def test_what_dsh_mm_left_half_done_is_distilled_and_a_dated_drop_is_not(alone, endpoint):
    alone.write("inbox/.processing-2026-10-25.md", "\n" + turns("first"))
    alone.write("inbox/2026-10-26-rest-20261026-101500.md", "## 10:15 · 续（上次提炼剩余）\n\nsecond\n")
    alone.write(DAY, ("\ufeff\r\n" + turns("third").replace("\n", "\r\n")).encode() + b"\xe4\xb8")
    alone.write("inbox/2026-10-28.md", "Buy milk.\n")
    assert alone.distill().archived == [
        f"inbox/archive/2026-10-{name}.md" for name in ("25", "26-rest-20261026-101500", "27")
    ]
    assert [re.search("first|second|third", text)[0] for text in endpoint.asked] == [
        "first",
        "second",
        "third",
    ]
    assert alone.files("inbox/*") == {"inbox/2026-10-28.md": "Buy milk.\n"}


def test_ten_times_the_transcript_takes_ten_times_the_calls_and_each_turn_is_sent_once(alone, endpoint):
    alone.configure(distill={"maxCallsPerDay": 100})
    calls = []
    for characters in (90_000, 900_000):
        alone.write(DAY, text := long_talk(characters))
        endpoint.requests.clear()
        calls.append(alone.distill().calls)
        assert items_in(*endpoint.asked) == items_in(text)
        assert all(len(asked) < 48_100 and "\n## 10:15" in asked[:40] for asked in endpoint.asked)
    assert calls in ([2, 19], [2, 20])


def test_a_run_holds_no_more_than_twice_the_transcript_in_memory(alone, endpoint):
    alone.configure(distill={"maxCallsPerDay": 3})
    alone.write(DAY, turns(OSLO))
    alone.distill()  # to load the code
    alone.write(DAY, long_talk(3_500_000))
    size = (alone.dir / DAY).stat().st_size
    tracemalloc.start()
    assert alone.distill().calls == 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.3 * size


def test_the_daily_cap_stops_a_run_and_the_rest_is_still_a_transcript(fleet, laptop, endpoint):
    laptop.configure(model=endpoint.settings, distill={"maxCallsPerDay": 1})
    laptop.write(DAY, text := turns(" ".join(f"item {n:06}" for n in range(7000))))
    report = laptop.distill()
    assert (report.calls, "used up" in report.error) == (1, True)
    assert laptop.distill().calls == 0
    heading, _, rest = laptop.read(DAY).partition("\n\n")
    assert heading.endswith("· continued")
    assert laptop.read("inbox/archive/2026-10-27.md") + rest == text
    laptop.sync()
    assert "item" not in fleet.text_ever_pushed()
    assert any("maxCallsPerDay" in warning for warning in laptop.status()["warnings"])

    ledger = json.loads(laptop.read(".memsync/ledger.json"))
    laptop.write(".memsync/ledger.json", json.dumps(ledger | {"day": date(2026, 1, 1).isoformat()}))
    assert laptop.distill().pending == 0
    assert laptop.status()["warnings"] == []


def test_only_the_pieces_that_were_distilled_leave(alone, endpoint):
    alone.write(DAY, text := long_talk(130_000))
    endpoint.script = [facts(), "prose", facts(fact("x", "It goes on.", "and words"))]
    report = alone.distill()
    assert (report.facts, "no JSON" in report.error) == (1, True)
    assert items_in(alone.read(DAY)) == items_in(endpoint.asked[1])
    assert items_in(*alone.files("inbox/**/*").values()) == items_in(text)


@pytest.mark.parametrize("failure", [completion("{", "length"), refusal(400, "Content Exists Risk")])
def test_a_piece_that_fails_is_tried_last_and_in_halves(alone, endpoint, failure):
    alone.write(DAY, long_talk(40_000))
    endpoint.otherwise = lambda text: failure if len(text) > 25_000 else facts()
    assert f"That part of {DAY} stays." in alone.distill().error
    alone.write("inbox/2026-10-28.md", turns(OSLO))
    assert (alone.distill().error, alone.files("inbox/*")) == (None, {})
    assert OSLO in endpoint.asked[1]


@pytest.mark.parametrize(
    "too_long",
    [
        refusal(
            400, "request (9000 tokens) exceeds the available context size (4096 tokens), try increasing it"
        ),
        refusal(400, "This model's maximum context length is 4096 tokens."),
        completion(facts(), read=2050),
    ],
    ids=["llama.cpp", "DeepSeek", "Ollama, which cuts the question and says nothing"],
)
def test_pieces_shrink_to_the_models_context(alone, endpoint, too_long):
    alone.write(DAY, text := long_talk(40_000))
    endpoint.otherwise = lambda text: too_long if len(text) > 12_000 else facts()
    assert alone.distill().error is None
    assert items_in(*(asked for asked in endpoint.asked if len(asked) <= 12_000)) == items_in(text)


def test_a_context_that_is_too_small_for_any_piece_is_named(alone, endpoint):
    alone.write(DAY, text := long_talk(40_000))
    endpoint.otherwise = refusal(400, "exceeds the available context size")
    assert "larger context" in alone.distill().error
    assert (alone.read(DAY), len(endpoint.requests)) == (text, 6)


@pytest.mark.parametrize("body", ["## Ann\n- in Bergen\n\n## Bo\n- in Bergen\n", "2026-01-05\n- in Bergen\n"])
def test_a_fact_replaces_no_line_that_is_in_two_places_or_under_a_date(alone, endpoint, body):
    alone.write("topics/ann.md", body)
    alone.write(DAY, turns(OSLO))
    endpoint.script = [facts(fact("ann", OSLO, replaces="in Bergen"))]
    alone.distill()
    assert alone.read("topics/ann.md").removeprefix(f"- {OSLO}").lstrip() == body


def test_shortening_core_memory_keeps_a_fact_that_the_model_leaves_out(alone, endpoint):
    alone.configure(coreLimit=100)
    alone.write("MEMORY.md", "## User\n" + "- drinks green tea\n" * 9 + "- blood type 0\n")
    endpoint.script = ["## User\n- drinks green tea\n- blood"]
    remarks = alone.distill().remarks
    assert alone.read("MEMORY.md") == "## User\n- drinks green tea\n- blood\n- blood type 0\n"
    assert "The earlier text of MEMORY.md is in .trash/" in remarks[-1]


def test_the_models_keywords_find_a_fact_in_other_words(alone, endpoint):
    alone.write(DAY, turns(f"{OSLO} {MAIL}"))
    many = [f"word{number}" for number in range(20)]
    endpoint.script = [
        facts(
            fact("ann", OSLO, keywords=["manager", "经理\ntype: x", "Oslo"]),
            fact("ann", MAIL, keywords=", ".join(["Manager", *many])),
        )
    ]
    alone.distill()
    assert "English and Chinese" in endpoint.requests[0]["messages"][0]["content"]
    ann = header.parse(alone.read("topics/ann.md"))
    assert (ann.items("keywords"), ann.value("type")) == (("manager", "经理 type: x", *many[:9]), "note")
    assert alone.search("经理") == ["topics/ann"]


def test_a_childs_keywords_reach_a_new_topic_and_an_old_one(fleet, family, endpoint):
    laptop, phone = family
    laptop.write("topics/ann.md", "---\nname: Ann\nkeywords: [colleague]\n---\n- sings\n")
    fleet.settle(laptop, phone)
    phone.configure(model=endpoint.settings)
    phone.write(DAY, turns(f"{OSLO} Bo sings."))
    endpoint.script = [
        facts(fact("ann", OSLO, keywords=["经理"]), fact("bo", "Bo sings.", keywords=["唱歌"]))
    ]
    phone.distill()
    fleet.settle(phone, laptop)
    found = [header.parse(text).items("keywords") for text in laptop.files("topics/*").values()]
    assert found == [("colleague", "经理"), ("唱歌",)]


def test_a_replaced_fact_leaves_no_copy_in_the_description(alone, endpoint):
    alone.write("topics/ann.md", "---\nname: Ann\ndescription: works in Bergen\n---\n- works in Bergen\n")
    alone.write(DAY, turns(OSLO))
    endpoint.script = [facts(fact("ann", OSLO, replaces="works in Bergen"))]
    alone.distill()
    assert "Bergen" not in str(alone.live())
