"""A save against a stale revision."""

import pytest

from tests.fleet import block, note, topic

X = "notes/x.md"


def test_a_stale_save_is_merged_with_what_another_device_sent(routes_of, pair):
    laptop, desktop = pair
    api = routes_of(laptop)
    opened = api.get("file", path=X)
    desktop.write(X, "ONE\ntwo\nthere\n")
    for device in (desktop, laptop):
        device.sync()
    saved = api.post("file", path=X, content="one\ntwo\nhere\nfour\n", revision=opened["revision"])
    assert (saved["merged"], saved["conflict"], saved["text"]) == (True, True, laptop.read(X))
    assert saved["text"] == "ONE\ntwo\n" + block(**{"desktop": "there", "laptop (page)": "here"}) + "four\n"
    laptop.sync()
    assert laptop.git("log", "-1", "--format=%s") == "memory: page"


def test_a_committed_revision_outlives_the_server(routes_of, pair):
    laptop, _ = pair
    revision = routes_of(laptop).get("file", path=X)["revision"]
    laptop.write(X, "ONE\ntwo\nthree\n")
    assert (
        routes_of(laptop).post("file", path=X, content="one\ntwo\n", revision=revision)["text"]
        == "ONE\ntwo\n"
    )


@pytest.mark.parametrize("revision", ["", "0" * 40, "--help"])
def test_with_a_revision_that_nobody_knows_both_texts_stay(api, revision):
    saved = api.post("file", path=X, content="one\nfour\n", revision=revision)
    assert sorted(saved["text"].splitlines()) == ["four", "one", "three", "two"]


def test_typing_on_after_a_merged_save_keeps_what_was_merged(api, plain):
    revision = api.get("file", path=X)["revision"]
    plain.write(X, "ONE\ntwo\nthree\n")
    first = api.post("file", path=X, content="one\ntwo\nthree\nfo\n", revision=revision)
    second = api.post("file", path=X, content="one\ntwo\nthree\nfour\n", revision=first["sentRevision"])
    assert second["text"] == "ONE\ntwo\nthree\nfour\n"


@pytest.mark.parametrize("place", [None, "notes/archive/x.md"])
def test_a_save_outlives_a_deletion_and_follows_a_note_into_the_archive(api, plain, place):
    revision = api.get("note", path=X)["revision"]
    plain.move(X, place) if place else plain.delete(X)
    saved = api.post("note", action="update", path=X, content="one\n2\nthree", revision=revision)
    assert plain.live() == {place or X: "one\n2\nthree\n"}
    assert api.get("note", path=X)["path"] == saved["path"] == (place or X)


@pytest.mark.parametrize("route", ["note", "file"])
@pytest.mark.parametrize("place", ["notes/trips/x.md", "notes/renamed.md"])
def test_a_save_follows_a_note_that_another_device_moved(routes_of, pair, route, place):
    laptop, desktop = pair
    api = routes_of(laptop)
    revision = api.get(route, path=X)["revision"]
    desktop.move(X, place)
    desktop.append(place, "four\n")
    for device in (desktop, laptop):
        device.sync()
    assert api.get("note", path=X)["path"] == place
    action = {"action": "update"} if route == "note" else {}
    saved = api.post(route, path=X, content="ONE\ntwo\nthree\n", revision=revision, **action)
    assert (saved["path"], saved["merged"]) == (place, True)
    assert laptop.live() == {place: "ONE\ntwo\nthree\nfour\n"}


def test_a_save_whose_revision_is_lost_follows_the_note_too(api, plain):
    plain.move(X, "notes/archive/x.md")
    api.post("file", path=X, content="one\ntwo\nthree\nfour\n", revision="0" * 40)
    assert plain.live() == {"notes/archive/x.md": "one\ntwo\nthree\nfour\n"}


def test_a_form_changes_only_its_own_fields(api, plain):
    plain.write(X, note("Old", "one\ntwo", mood="calm"))
    revision = api.get("note", path=X)["revision"]
    plain.write(X, note("Theirs", "one\ntwo\nthree", mood="calm"))
    saved = api.post("note", action="update", path=X, content="ONE\ntwo", tags=["c"], revision=revision)
    assert (saved["title"], saved["tags"], saved["content"]) == ("Theirs", ["c"], "ONE\ntwo\nthree")
    assert "created: 2026-10-25T02:49:12.000Z\n" in plain.read(X)
    assert "updated: 2026-10-25T02:49:12.000Z\n" not in plain.read(X)
    assert "mood: calm\n" in plain.read(X)

    plain.write("topics/tea.md", topic("tea", "green"))
    saved = api.post("note", action="update", path="topics/tea.md", title="Tea: kinds", type="preference")
    assert (saved["title"], saved["type"], saved["content"]) == ("Tea: kinds", "preference", "- green")
    assert 'name: "Tea: kinds"\n' in plain.read("topics/tea.md")


@pytest.mark.parametrize(("bom", "newline"), [("", "\r\n"), ("\ufeff", "\n"), ("\ufeff", "\r")])
def test_a_file_keeps_its_line_ends_and_its_bom(api, plain, bom, newline):
    def spelled(text):
        return bom + text.replace("\n", newline)

    plain.write("soul.md", spelled("one\ntwo\n"))
    opened = api.get("file", path="soul.md")
    assert opened["text"].startswith("one")
    plain.append("soul.md", "three" + newline)
    api.post("file", path="soul.md", content="ONE\ntwo\n", revision=opened["revision"])
    assert plain.read("soul.md") == spelled("ONE\ntwo\nthree\n")
    plain.write(X, spelled("one\ntwo\n"))
    assert api.get("note", path=X)["content"] == "one\ntwo"
    api.post("note", action="update", path=X, content="one\n2")
    assert plain.read(X) == spelled("one\n2\n")


def test_a_file_that_is_not_utf8_is_named_and_left_alone(api, plain):
    plain.write("soul.md", "简短".encode("gbk"))
    assert "not UTF-8" in api.post("file", 422, path="soul.md", content="x")
    assert "not UTF-8" in api.get("state")["soul"]["error"]
    assert (plain.dir / "soul.md").read_bytes() == "简短".encode("gbk")
