"""How well search and recall serve the made-up memories in `everyday/` (see docs/search.md).

Run: python benchmarks/everyday.py [--tuning] [--model NAME_OR_FOLDER]
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from pathlib import Path
from unittest import mock

import yaml
from stores import opened

from dsh_memsync.agent.prompt import recalled
from dsh_memsync.agent.tools import call_tool
from dsh_memsync.service.access import Access

TUNING = ("shenzhen", "berlin", "student")
HELD_OUT = ("chengdu", "toronto", "founder")
Results = dict[str, list[bool]]


def write_memory(home: Path, notes: list[dict]) -> None:
    (folder := home / "memory" / "notes").mkdir(parents=True)
    for note in notes:
        date = datetime.fromisoformat(f"{note['date']}T12:00").astimezone().isoformat()
        keys = {key: note[key] for key in ("title", "tags", "project") if key in note}
        header = yaml.safe_dump(keys | {"created": date, "updated": date}, allow_unicode=True, width=1000)
        (folder / f"{note['id']}.md").write_text(f"---\n{header}---\n\n{note['content']}\n", encoding="utf-8")


def recall_for(access: Access, message: dict, totals: Results) -> list[str]:
    access.project = message.get("project", "")
    entries = [hit.entry for hit in recalled(access, message["text"])]
    if access.project:
        others = {entry.project for entry in entries} - {"", access.project}
        totals["another project's note, unasked"].append(any(name not in message["text"] for name in others))
    return [entry.id for entry in entries]


def measure(access: Access, memory: dict, search: Results, recall: Results, totals: Results) -> None:
    for question in memory["questions"]:
        shown = recall_for(access, question, totals)
        hits = call_tool(access, "memory_search", {"query": question["text"], "limit": 5}).data
        for results, ids in ((search, [hit["id"] for hit in hits]), (recall, shown)):
            for kind in ("all", question["kind"]):
                results[kind].append(not set(question["relevant"]).isdisjoint(ids))
            either = [name for name in ids if name in (*question["relevant"], *question.get("outdated", ()))]
            if "outdated" in question and either:
                results["changed fact: the later is first"].append(either[0] in question["relevant"])
    for message in memory["quiet"]:
        fired = bool(recall_for(access, message, totals))
        for name in ("messages that should recall nothing", message["kind"]):
            totals[f"fires on: {name}"].append(fired)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="the half that may be tuned on")
    parser.add_argument("--model", help="as search.model")
    options = parser.parse_args()
    search, recall, totals = (defaultdict(list) for _ in range(3))
    with tempfile.TemporaryDirectory() as scratch:
        for name in TUNING if options.tuning else HELD_OUT:
            file = Path(__file__).with_name("everyday") / f"{name}.yml"
            memory = yaml.safe_load(file.read_text(encoding="utf-8"))
            write_memory(home := Path(scratch, name), memory["notes"])
            now = datetime.fromisoformat(f"{memory['today']}T18:00").astimezone()
            with (
                mock.patch("dsh_memsync.service.access.local_now", return_value=now),
                closing(opened(home, options.model)) as access,
            ):
                measure(access, memory, search, recall, totals)
    print(f"{'':50} {'search':>6} {'recall':>6} {'n':>5}")
    for kind, found in search.items():
        print(
            f"{kind:50} {statistics.fmean(found):6.3f} {statistics.fmean(recall[kind]):6.3f} {len(found):5}"
        )
    for name, fired in totals.items():
        print(f"{name:50} {'':6} {statistics.fmean(fired):6.3f} {len(fired):5}")


if __name__ == "__main__":
    main()
