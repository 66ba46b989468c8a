import pytest

from dsh_memsync.formats.conflicts import settle
from dsh_memsync.merge import Sides, merge_files, merge_markdown
from tests.fleet import block, note

SIDES = Sides(ours="phone", theirs="laptop")


def merge(base, ours, theirs):
    return merge_markdown(base, ours, theirs, lambda: SIDES)


def files(base, ours, theirs):
    encoded = ({path: text.encode() for path, text in side.items()} for side in (base, ours, theirs))
    return {path: data.decode() for path, data in merge_files(*encoded, lambda _: SIDES).items()}


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        pytest.param("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n", id="adjacent lines"),
        pytest.param("a\nb\n", "b\n", "a\nB\n", "B\n", id="deletion next to an edit"),
        pytest.param("a\nb\n", "b\n", "A\nb\n", "A\nb\n", id="edit beats deletion"),
        pytest.param("a\nb\n", "\nb\n", "A\nb\n", "A\n\nb\n", id="edit beats blanking"),
        pytest.param("a\n", "a\nours\n", "a\ntheirs\n", "a\ntheirs\nours\n", id="appends"),
        pytest.param("a", "a\nours", "a\ntheirs", "a\ntheirs\nours\n", id="no final newline"),
        pytest.param(
            "tea\n", "green tea\nours\n", "tea\nmore\n", "green tea\nmore\nours\n", id="edit and append"
        ),
        pytest.param("a\n", "a\n- o\n- x\n", "a\n- x\n- t\n", "a\n- x\n- t\n- o\n", id="shared item"),
        pytest.param(
            "- a\n- b\n", "- x\n- a\n- b\n", "- a\n- b\n- x\n", "- x\n- a\n- b\n", id="item at both ends"
        ),
        pytest.param("a\n", "a\np\nq\n", "a\np\nq\nr\n", "a\np\nq\nr\n", id="shared run"),
        pytest.param(
            "a\n", "a\n\nours\n", "a\n\ntheirs\n", "a\n\ntheirs\n\nours\n", id="blank is no duplicate"
        ),
        pytest.param(
            "", "```\no\n```\n", "```\nt\n```\n", "```\nt\n```\n```\no\n```\n", id="fence is no duplicate"
        ),
        pytest.param(
            "```\n```\n", "```\n- a\no\n```\n", "```\n- a\nt\n```\n", "```\n- a\nt\n- a\no\n```\n", id="code"
        ),
        pytest.param("", "B\nDone.\n", "A\nDone.\n", "A\nDone.\nB\nDone.\n", id="prose is no item"),
        pytest.param(
            "", "## B\n- x\n", "## A\n- x\n", "## A\n- x\n## B\n- x\n", id="item under two headings"
        ),
        pytest.param(
            "", "Tue:\n- gym\n", "Mon:\n- gym\n", "Mon:\n- gym\nTue:\n- gym\n", id="item under two labels"
        ),
        pytest.param(
            "- a\n", "- a\n- o\n", "- a\n\n## T\n- t\n", "- a\n- o\n\n## T\n- t\n", id="keeps its section"
        ),
        pytest.param(
            None,
            "# Memory\n\n## Food\n- tea\n\n## Work\n- o\n",
            "# Memory\n\n## Work\n- t\n\n## Home\n- h\n",
            "# Memory\n\n## Work\n- t\n- o\n\n## Home\n- h\n\n## Food\n- tea\n",
            id="both created",
        ),
        pytest.param(
            None, note("T", "ours"), note("T", "theirs"), note("T", "theirs\n\nours"), id="one header"
        ),
        pytest.param("a\nb\n", "\ufeffa\r\nB\r\n", "A\nb\n", "\ufeffA\r\nB\r\n", id="resaved on Windows"),
    ],
)
def test_changes_that_need_no_block(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged


def test_the_same_line_changed_twice_gives_a_block_with_the_remote_first():
    merged = merge("a\n- editor: nano\nz\n", "a\n- editor: emacs\nz\n", "a\n- editor: vim\nz\n")
    assert merged == "a\n" + block(laptop="- editor: vim", phone="- editor: emacs") + "z\n"


def test_only_the_disputed_line_of_a_larger_edit_goes_in_the_block():
    merged = merge("city: Rome\nfood: rice\n", "new\ncity: Oslo\nfood: soup\n", "city: Rome\nfood: fish\n")
    assert merged == "new\ncity: Oslo\n" + block(laptop="food: fish", phone="food: soup")


def test_neighbouring_disputes_are_one_block():
    assert merge("a1\nb1\n", "a2\nb2\n", "a3\nb3\n") == block(laptop="a3\nb3", phone="a2\nb2")


@pytest.mark.parametrize("name", ["laptop", "end", "both", "a --> b", ""])
def test_arms_stay_distinct_whatever_the_devices_are_called(name):
    merged = merge_markdown("a\n", "ours\n", "theirs\n", lambda: Sides(name, name))
    assert settle(merged, "both") == "theirs\nours\n"


DISPUTE = block(laptop="vim", tablet="nano")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        pytest.param(
            "ed\n", "emacs\n", DISPUTE, block(laptop="vim", tablet="nano", phone="emacs"), id="third arm"
        ),
        pytest.param("ed\n", "vim\n", DISPUTE, DISPUTE, id="arm already there"),
        pytest.param(
            DISPUTE,
            "vim\n",
            block(laptop="vim", tablet="micro"),
            block(tablet="micro", phone="vim"),
            id="edited arm",
        ),
        pytest.param(
            DISPUTE,
            "vim\nnano\n",
            block(laptop="vim", tablet="nano", tv="ed"),
            block(tv="ed", phone="vim\nnano"),
            id="added arm",
        ),
        pytest.param(DISPUTE, "vim\n", "nano\n", block(laptop="nano", phone="vim"), id="two choices"),
        pytest.param(DISPUTE, "vim\n", DISPUTE + "more\n", "vim\nmore\n", id="untouched block"),
        pytest.param(
            DISPUTE,
            block(laptop="neovim", tablet="nano"),
            block(laptop="vim", tablet="micro"),
            block(tablet="micro", laptop="neovim"),
            id="two arms edited",
        ),
    ],
)
def test_a_block_merges_as_one_unit(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged


def test_the_header_merges_by_key():
    base = "---\ntags: a, b\nrelated: r\nupdated: 2026-01-01\n---\nbody\n"
    ours = "---\ntags: a, b, o\nrelated: r, s\nupdated: 2026/3/1\nmood: calm\n---\nbody\n"
    theirs = "---\ntags: b, t\nrelated: q\nupdated: 2026-02-01T00:00:00Z\nmood: calm\n---\nbody\n"
    merged = "---\ntags: b, t, o\nrelated: q, s\nupdated: 2026/3/1\nmood: calm\n---\nbody\n"
    assert merge(base, ours, theirs) == merged


def test_obsidians_tag_list_stays_a_list():
    merged = merge("---\ntags: a\n---\n", "---\ntags: a, o\n---\n", "---\ntags:\n  - a\n  - t\n---\n")
    assert merged == "---\ntags:\n  - a\n  - t\n  - o\n---\n"


@pytest.mark.parametrize(
    "form",
    [
        "---\nmetadata:\n  type: {}\n  rank: {}\n  modified: 2026-10-0{}\n---\nbody\n",
        "---\nmetadata: {{type: {}, rank: {}, modified: 2026-10-0{}}}\n---\nbody\n",
        '+++\n[extra]\ntype = "{}"\nrank = {}\nlastmod = 2026-10-0{}\n+++\nbody\n',
    ],
)
def test_headers_merge_by_key_at_any_depth_and_the_later_stamp_wins(form):
    base, ours, theirs = form.format("a", 1, 1), form.format("b", 1, 3), form.format("a", 2, 2)
    assert merge(base, ours, theirs) == merge(base, theirs, ours) == form.format("b", 2, 3)


def test_date_is_an_events_and_conflicts_like_any_other_key():
    base, ours, theirs = (f"---\ndate: 2026-10-0{day}\n---\nbody\n" for day in "123")
    merged = merge(base, ours, theirs)
    assert "conflict" in merged
    assert "2026-10-02" in merged
    assert "2026-10-03" in merged


def test_a_displaced_header_value_goes_in_a_block_and_can_be_chosen():
    merged = merge(note("old"), note("ours"), note("theirs"))
    assert merged == note("theirs", block(laptop="title: theirs", phone="title: ours") + "text")
    assert settle(merged, "phone") == note("ours")
    assert settle(merged, "laptop") == note("theirs")
    assert settle(merged, "both") == note("theirs\n# title: ours")


def test_the_notebook_keeps_each_line_at_its_time():
    def lines(*entries):
        return {"notebook.md": "".join(f"2026-01-0{entry}\n" for entry in entries)}

    base = lines("1T00:00:00Z | - | old", "2T00:00:00Z | - | edited")
    ours = lines("2T00:00:00Z | - | ours", "3T00:00:00Z | a | early", "6T00:00:00Z | a | same")
    theirs = lines(
        "1T00:00:00Z | - | old",
        "2T00:00:00Z | - | theirs",
        "4T00:00:00Z | a | same",
        "5T00:00:00Z | b | same",
    )
    assert files(base, ours, theirs) == lines(
        "2T00:00:00Z | - | theirs",
        "2T00:00:00Z | - | ours",
        "3T00:00:00Z | a | early",
        "4T00:00:00Z | a | same",
        "5T00:00:00Z | b | same",
        "6T00:00:00Z | a | same",
    )


def test_the_notebook_keeps_repeats_that_nobody_touched_and_typed_lines_under_their_headings():
    pills = "".join(f"2026-01-0{day}T00:00:00Z | - | took pill\n" for day in (1, 2))
    base, late = f"## Ann\n- paid\n## Bob\n{pills}", "2026-01-03T00:00:00Z | - | late\n"
    ours = base.replace("Bob\n", "Bob\n- paid\n")
    assert files(*({"notebook.md": text} for text in (base, ours, base + late))) == {
        "notebook.md": ours + late
    }


PILL, PAID = "- took pill\n", "- paid\n"
LONG = "The invoice was sent, and it has been paid in full.\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2026-12-01\n", "2026-12-02\n"),
        ("12月1日\n", "12月2日\n"),
        ("- Monday\n", "- Tuesday\n"),
        ("Ann\n", "Bob\n"),
        ("**Ann**\n\n", "**Bob**\n\n"),
        ("Ann\n2026-12-01\n", "Bob\n2026-12-01\n"),
        ("Ann:\nMonday\n", "Bob:\nMonday\n"),
        ("Monday\nAnn:\n", "Tuesday\nAnn:\n"),
        ("I met Ann.\n\nTo do:\n", "I met Bob.\n\nTo do:\n"),
        ("## Ann\n### Health\n", "## Bob\n### Health\n"),
    ],
)
@pytest.mark.parametrize("line", [PILL, "took pill\n", f"\n{LONG}"])
def test_equal_lines_under_different_lines_both_stay(first, second, line):
    ours, theirs = f"\n{second}{line}", f"\n{first}{line}"
    merged = merge("# Log\n", f"# Log\n{ours}", f"# Log\n{theirs}")
    assert merged == f"# Log\n{theirs}{ours}"


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        pytest.param("", PAID, f"Bob:\n{PAID}", f"{PAID}Bob:\n{PAID}", id="a run inside the other's label"),
        pytest.param("", f"## Bob\n{PAID}", PAID, f"{PAID}## Bob\n{PAID}", id="inside the other's section"),
        pytest.param("a\n", "a\nq\n", "a\np\nq\nr\n", "a\np\nq\nr\n", id="a run inside the other's"),
        pytest.param("", f"Mon:\n- o\n{PILL}", f"Mon:\n{PILL}- t\n", f"Mon:\n{PILL}- t\n- o\n", id="one day"),
        pytest.param(
            "- Ann\n",
            f"- Ann\n  {PAID}",
            f"- Ann\n- Bob\n  {PAID}",
            f"- Ann\n  {PAID}- Bob\n  {PAID}",
            id="under two items",
        ),
        pytest.param(
            "Mon:\n- a\nMon:\n- b\n",
            f"Mon:\n- a\n{PILL}Mon:\n- b\n",
            f"Mon:\n- a\nMon:\n- b\n{PILL}",
            f"Mon:\n- a\n{PILL}Mon:\n- b\n{PILL}",
            id="two lists of one name",
        ),
        pytest.param(
            f"{PILL}- a\n",
            f"{PILL}- a\n- b\n{PILL}",
            f"{PILL}- A\n",
            f"{PILL}- A\n- b\n{PILL}",
            id="a repeat in one list",
        ),
        pytest.param(
            "- a\n- b\n", "- ok\n- b\n", "- a\n- ok\n", "- ok\n- ok\n", id="two edits that read alike"
        ),
        pytest.param(
            f"x\n\nMon\n{PILL}",
            f"y\n\nMon\n{PILL}Tue\n{PILL}",
            "x\n\nMon\n- forgot\n",
            f"y\n\nMon\n- forgot\nTue\n{PILL}",
            id="an edit stays on its day",
        ),
        pytest.param(
            "- todo\n", f"Tue\n{PILL}", f"Mon\n{PILL}", f"Mon\n{PILL}Tue\n{PILL}", id="in place of one line"
        ),
        pytest.param(
            "## Ann\n- a\n## Bob\n- b\n",
            f"## Ann\n- a\n## Bob\n- b\n{PAID}",
            "## Ann\n- a\n",
            f"## Ann\n- a\n## Bob\n{PAID}",
            id="added to a deleted section",
        ),
        pytest.param(
            f"x\n\nMon\n{PILL}", f"x\n\nTue\n{PILL}", "x\n\n", f"x\n\nTue\n{PILL}", id="another day"
        ),
        pytest.param(
            f"Mon\n{PILL}", f"Mon\nTue\n{PILL}", "Mon\n", f"Mon\nTue\n{PILL}", id="now under a new day"
        ),
        pytest.param("- a\n- b\n", "## New\n- a\n- b\n", "- a\n", "## New\n- a\n", id="a heading on top"),
        pytest.param("## A\n- a\n- b\n", "## B\n- a\n- b\n", "## A\n- a\n", "## B\n- a\n", id="new heading"),
        pytest.param(
            "",
            f"\n---\n\nTue\n{PILL}",
            f"\n***\n\nMon\n{PILL}",
            f"\n***\n\nMon\n{PILL}\n---\n\nTue\n{PILL}",
            id="entries after rules",
        ),
    ],
)
def test_a_line_keeps_its_place_and_is_folded_only_there(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged


def test_a_note_in_both_places_is_two_files():
    base = {"notes/x.md": "live\n", "notes/archive/x.md": "old\n"}
    ours, theirs = base | {"notes/x.md": "live\nmore\n"}, base | {"notes/archive/x.md": "older\n"}
    assert files(base, ours, theirs) == {"notes/x.md": "live\nmore\n", "notes/archive/x.md": "older\n"}


def test_a_restored_note_takes_an_edit_to_its_archived_copy():
    merged = files({"notes/archive/x.md": "a\n"}, {"notes/x.md": "a\n"}, {"notes/archive/x.md": "a\nb\n"})
    assert merged == {"notes/x.md": "a\nb\n"}


def test_a_long_file_of_repeated_lines_merges():
    base = "- same\n\n" * 20_000
    assert merge(base, f"ours\n{base}end\n", f"{base[:80_000]}mid\n{base[80_000:]}") == (
        f"ours\n{base[:80_000]}mid\n{base[80_000:]}end\n"
    )
