import json
import re

from dsh_memsync.config.keys import KEYS
from dsh_memsync.failures import HostError
from dsh_memsync.formats.topics import TYPES
from dsh_memsync.search.searched import Kind
from dsh_memsync.status.report import State
from dsh_memsync.sync.holds import Hold
from dsh_memsync.web.server import STATIC

MESSAGES = json.loads((STATIC / "messages.json").read_text(encoding="utf-8"))


def test_both_languages_fill_in_the_same_values():
    for key, (english, chinese) in MESSAGES.items():
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", chinese)), key


def test_all_that_the_server_or_a_script_names_has_a_message():
    named = {"key": KEYS, "hold": Hold, "state": State, "kind": Kind, "kinds": Kind, "type": TYPES}
    wanted = {f"{group}.{name}" for group, names in named.items() for name in names}
    wanted |= {f"cause.{kind.cause}{end}" for kind in HostError.__subclasses__() for end in ("", ".about")}
    scripts = "".join(file.read_text(encoding="utf-8") for file in STATIC.rglob("*.js"))
    wanted |= set(re.findall(r'\b(?:t\(|card\(|empty\(|(?:say|button)\("[\w.]*", )"([\w.]+)"', scripts))
    assert "trash.purge.ask" in wanted
    assert wanted - MESSAGES.keys() == set()
