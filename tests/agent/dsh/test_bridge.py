"""The bridge, asked as the shim asks it."""

import json
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from tests.fleet import COMMAND, ids_in, note, repository


@pytest.mark.parametrize(("project", "recent"), [("shop", 0), ("", 5)])
def test_a_prompt_does_not_wait_for_an_index_that_another_process_writes(fleet, laptop, project, recent):
    laptop.configure(recentLimit=recent)
    laptop.write("MEMORY.md", "- tea\n")
    laptop.write("notes/build.md", note("Build", project="shop"))
    laptop.search("build")
    [index] = laptop.dir.glob(".memsync/search-*.sqlite")
    directory, pipe = str(repository(fleet.root / project) if project else fleet.root), subprocess.PIPE

    def begin(name):
        request = {"id": name, "op": "begin", "conversation": name, "directory": directory}
        print(json.dumps(request), file=bridge.stdin, flush=True)
        replies = map(json.loads, bridge.stdout)
        return next(reply for reply in replies if reply.get("id") == name)["value"]["memory"]

    with (
        subprocess.Popen(
            [*COMMAND, "bridge"], stdin=pipe, stdout=pipe, env=laptop.environment(), text=True
        ) as bridge,
        closing(sqlite3.connect(index, check_same_thread=False)) as writer,
    ):
        assert any(ids_in(begin(f"early-{number}")) == ["build"] for number in range(10))
        writer.execute("BEGIN IMMEDIATE")
        laptop.write("notes/pulled.md", note("Pulled"))
        (release := threading.Timer(15, writer.rollback)).start()
        prompt = begin("late")
        release.cancel()
    assert ("- tea" in prompt, ids_in(prompt)) == (True, [])
