"""Notes that other tools wrote, and whole vaults: found, read and changed without damage."""

import json

import pytest

from dsh_memsync.errors import MemsyncError, NotFoundError, UsageError
from tests.fleet import git

VAULT = {
    "Lisbon.md": "Hilly, good trams. See [[Ann Example|Ann]].\n\n## Visits\n\n- May\n",
    "people/Ann Example.md": "---\naliases: [Annie]\nemployer: '[[Fjord Bank]]'\n---\nLikes the café.\n",
    "projects/roof.md": "# Roof\n\nNew tiles.\n",
    "inbox/idea.md": "A kite with lights.\n",
    ".obsidian/app.json": "{}",
}


def found(device, query):
    return [hit["id"] for hit in json.loads(device.run("search", query, "--json").stdout)]


def listed(device):
    return {note["id"]: note for note in json.loads(device.run("list", "--json").stdout)}


@pytest.fixture
def vault(fleet):
    device = fleet.device("laptop", sync=False, include=["*.md"])
    for path, text in VAULT.items():
        device.write(path, text)
    device.sync()
    return device


def test_a_vault_syncs_with_nothing_moved_and_drops_are_still_filed(fleet, vault):
    desktop, phone = fleet.device("desktop", include=["*.md"]), fleet.device("phone", role="child")
    desktop.write("inbox/later.md", "Another idea.\n")
    phone.call("memory_inbox", title="Bins", content="Bins go out on Tuesday.")
    fleet.settle(phone, desktop, vault)
    for device in (vault, desktop, phone):
        assert all(device.read(path) == text for path, text in VAULT.items() if path[0] != ".")
        assert device.read("inbox/later.md")
        assert len(device.notes_with("Tuesday")) == 1
        assert device.search("kite") == ["inbox/idea"]
        assert device.search("trams") == ["Lisbon.md"]
    assert vault.status()["state"] == "synced"


def test_a_vaults_inbox_stays_when_include_is_set_only_after_the_first_sync(laptop):
    laptop.write("Lisbon.md", "Trams.\n")
    laptop.write("inbox/idea.md", "A kite.\n")
    laptop.sync()
    assert laptop.read("inbox/idea.md")
    assert laptop.search("trams") == []
    laptop.configure(include=["*.md"])
    assert found(laptop, "trams") == ["Lisbon.md"]


def test_a_memory_that_has_filed_drops_goes_on_filing_them_when_include_is_set(laptop):
    for name in ("first", "second"):
        laptop.write(f"inbox/{name}.md", f"The {name} drop.\n")
        laptop.sync()
        assert len(laptop.notes_with(f"{name} drop")) == 1
        laptop.configure(include=["*.md"])


@pytest.mark.parametrize("query", ["example", "people", "Annie", "Fjord", "cafe"])
def test_search_covers_the_name_the_folders_aliases_and_values_without_accents(vault, query):
    assert vault.search(query)[0] == "people/Ann Example"


def test_a_wiki_links_name_is_an_id(vault):
    vault.write("notes/other.md", "---\ntitle: Ann Example\n---\nA namesake.\n")
    for link in ("Ann Example", "[[Ann Example|Ann]]", "![[people/ann example#Work]]", "[[Annie]]"):
        assert "Likes the café" in vault.call("memory_read", id=link)
    assert "trams" in vault.call("memory_read", id="[[Lisbon]]")
    assert "people/Ann Example" in vault.call("memory_update", id="[[Annie]]", tags=["friend"])


def test_two_notes_with_one_id_are_told_apart_by_their_paths(vault):
    vault.write("notes/projects/roof.md", "The shed's.\n")
    with pytest.raises(UsageError, match=r"\[notes/projects/roof\.md\]"):
        vault.call("memory_read", id="projects/roof")
    assert "tiles" in vault.call("memory_read", id="projects/roof.md")
    assert "shed" in vault.call("memory_read", id="notes/projects/roof.md")


def test_a_vaults_note_is_updated_forgotten_and_restored_in_its_own_place(vault):
    vault.call("memory_update", id="roof", content="Gutters too.", append=True)
    vault.call("memory_forget", id="projects/roof")
    assert vault.search("gutters") == []
    vault.call("memory_forget", id="projects/roof", mode="restore")
    assert vault.read("projects/roof.md") == "# Roof\n\nNew tiles.\nGutters too.\n"


def test_whatever_text_syncs_is_found_and_read_and_nothing_else_is(laptop):
    laptop.sync()
    laptop.configure(coreExclude=["[home]"])
    shown = ["notes/a.markdown", "notes/b.MD", "notes/c.txt", "skills/x/SKILL.md", "skills/x/run.py"]
    hidden = ["notes/archive/d.md", "inbox/done/e.md", "private/f.md", "outside/g.md", "skills/x/key.ini"]
    for path in (*shown, *hidden):
        laptop.write(path, "spokes\n")
    laptop.write(".gitignore", "*.ini\n")
    laptop.write("notes/h.png", b"\x89PNG\0\0spokes")
    laptop.write("MEMORY.md", "- oils the spokes\n- [home] saddle\n")
    ids = laptop.search("spokes", limit=20)
    assert sorted(ids) == ["MEMORY.md", "a.markdown", "b.MD", "c.txt", "skills/x/SKILL", "skills/x/run.py"]
    assert all("spokes" in laptop.call("memory_read", id=name) for name in ids)
    assert laptop.search("saddle") == []
    assert "saddle" not in laptop.call("memory_search", query="oils")
    assert "saddle" not in laptop.call("memory", op="search", query="saddle")
    with pytest.raises(NotFoundError):
        laptop.call("memory_read", id="skills/x/key.ini")
    laptop.delete(".gitignore")
    laptop.configure(coreExclude=[])
    assert found(laptop, "saddle") == ["MEMORY.md"]
    assert found(laptop, "key") == ["skills/x/key.ini"]


def test_core_memory_is_recalled_only_when_the_prompt_cuts_it(laptop):
    laptop.write("MEMORY.md", "- " + "filler " * 100 + "\n- The boiler service is booked with Nordvarme.\n")
    question = ("recall", "Who does the boiler service, Nordvarme?")
    assert "MEMORY.md" not in laptop.run(*question).stdout
    laptop.configure(coreLimit=500)
    assert "MEMORY.md" in laptop.run(*question).stdout


def test_a_file_outside_is_found_once_git_tracks_it(pair):
    laptop, _ = pair
    laptop.write("docs/plan.md", "spokes\n")
    assert laptop.search("spokes") == []
    laptop.git("add", "docs/plan.md")
    laptop.git("commit", "-m", "Track the plan")
    assert laptop.search("spokes") == ["docs/plan"]


@pytest.mark.parametrize("count", [2, 120])
def test_an_undated_note_has_the_date_of_its_last_commit_on_every_device(fleet, pair, count):
    plain = fleet.plain_clone()
    for day, names in (("2024-03-01", range(count)), ("2025-04-02", [1])):
        for name in names:
            plain.write(f"notes/n{name}.md", f"Written on {day}, number {name}.\n")
        plain.git("add", "-A")
        plain.git("commit", "-m", "By hand", "--date", f"{day}T12:00:00Z")
    git(plain.dir, "push")
    pair[0].sync()
    for device in (pair[0], fleet.device("new")):
        dates = {
            n["id"]: n["updated"] for n in json.loads(device.run("list", "--json", "--limit", "200").stdout)
        }
        assert (dates["n0"], dates["n1"]) == ("2024-03-01T12:00:00.000Z", "2025-04-02T12:00:00.000Z")


def test_a_note_that_was_listed_before_its_commit_takes_that_commits_date(pair):
    laptop, _ = pair
    laptop.write("notes/n.md", "text\n")
    assert listed(laptop)["n"]["updated"] > "2025"
    laptop.git("add", "notes/n.md")
    laptop.git("commit", "-m", "By hand", "--date", "2024-03-01T12:00:00Z")
    assert listed(laptop)["n"]["updated"] == "2024-03-01T12:00:00.000Z"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_note_from_powershell_is_found_updated_and_merged_in_its_own_encoding(fleet, pair, encoding):
    laptop, desktop = pair
    laptop.write("notes/n.md", "\ufeff- 路由器 upstairs\r\n".encode(encoding))
    fleet.settle(laptop, desktop)
    assert desktop.search("路由器") == ["n"]
    laptop.call("memory_update", id="n", content="- from the laptop", append=True)
    desktop.call("memory_update", id="n", content="- from the desktop", append=True)
    fleet.settle(laptop, desktop)
    merged = "\ufeff- 路由器 upstairs\r\n- from the laptop\r\n- from the desktop\r\n"
    assert (laptop.dir / "notes/n.md").read_bytes() == merged.encode(encoding)


@pytest.mark.parametrize(
    "text",
    [
        "---\naliases:\n  - modem # old\n---\nupstairs\n",
        '+++\ntitle = "Router"\n[extra]\nfloor = 2\n+++\n\nupstairs\n',
        "\ufeff---\r\ntitle: 'Router'\r\n---\r\n\r\nupstairs\r\n",
    ],
)
def test_a_note_that_is_read_and_sent_back_changes_in_that_word_alone(laptop, text):
    laptop.write("notes/n.md", text.encode())
    laptop.call("memory_update", id="n", content=laptop.call("memory_read", id="n").replace("up", "down"))
    assert (laptop.dir / "notes/n.md").read_bytes() == text.replace("up", "down").encode()


def test_a_note_that_cannot_be_read_is_named_with_the_cause(laptop):
    laptop.write("notes/n.md", "路由器".encode("gbk"))
    with pytest.raises(MemsyncError, match=r"n\.md is not UTF-8: it may be in a Windows code page"):
        laptop.call("memory_read", id="n")


def test_the_advice_for_a_linked_notes_folder_works(fleet, laptop, tmp_path):
    laptop.sync()
    (real := tmp_path / "vault").mkdir()
    (real / "n.md").write_text("hello\n")
    (notes := laptop.dir / "notes").rmdir()
    notes.symlink_to(real)
    laptop.sync()
    assert any(f"move the real folder to {notes}" in warning for warning in laptop.status()["warnings"])
    notes.unlink()
    real.rename(notes)
    real.symlink_to(notes)
    laptop.sync()
    assert fleet.pushed("notes/n.md")
    assert not laptop.status()["warnings"]
