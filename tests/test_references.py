import re

import pytest

from docs import references
from docs.references import COMMAND, DOCS, PAGES, refreshed


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_the_page_says_what_the_code_does(name):
    assert page(name) == refreshed(name, page(name)), f"docs/{name} is stale. Run `{COMMAND}`."


def test_each_role_is_offered_the_tools_that_the_page_gives_it(fleet):
    roles = re.findall(r"(?m)^\| `(\w+)` \| (primary|child|both) \|", page("tools.md"))
    listed = {role: {name for name, who in roles if who in (role, "both")} for role in ("primary", "child")}

    def offered(name, **settings):
        return {tool["name"] for tool in fleet.device(name, sync=False, **settings).open().tools()}

    assert offered("laptop") == listed["primary"]
    assert offered("phone", role="child") == listed["child"]
    assert offered("kiosk", readOnly=True) == listed["child"] - {"memory_inbox"}


def test_a_page_that_has_lost_its_markers_does_not_pass_for_fresh():
    with pytest.raises(ValueError, match="needs one pair of markers"):
        refreshed("routes.md", page("routes.md").replace("<!-- end -->", ""))


def test_a_key_with_no_comment_in_the_example_is_named(tmp_path, monkeypatch):
    example = tmp_path / "config.example.yml"
    text = references.EXAMPLE.read_text(encoding="utf-8")
    example.write_text(re.sub(r"(?m)^ *#.*\n(?= *keepDays:)", "", text), encoding="utf-8")
    monkeypatch.setattr(references, "EXAMPLE", example)
    with pytest.raises(ValueError, match=r"trash\.keepDays in config\.example\.yml has no description"):
        refreshed("configuration.md", page("configuration.md"))
