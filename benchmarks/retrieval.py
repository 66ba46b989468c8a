"""How well search and automatic recall find the right note, beside dsh-memory-github's scoring rule.

Run: python benchmarks/retrieval.py DATA [--model NAME_OR_FOLDER]. Each folder in DATA is a set.
"""

import argparse
import heapq
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import yaml
from stores import Store, opened, stores

from dsh_memsync.agent.prompt import recalled
from dsh_memsync.agent.tools import call_tool

QUIET = yaml.safe_load(Path(__file__).with_name("quiet_prompts.yml").read_text(encoding="utf-8"))
PLUGIN_MIN_SCORE = 4


class Plugin:
    """Its rule: for each word of the query, 6 if the title holds it, and 1 for each of five in the body."""

    def __init__(self, notes: list[dict]) -> None:
        self._notes = [(note["id"], note["title"].lower(), note["content"].lower()) for note in notes]

    def best(self, query: str, least: int) -> list[str]:
        words = re.findall(r"[^\s,，、;；]+", query.lower())
        scores = {
            name: sum(6 * (word in title) + min(body.count(word), 5) for word in words)
            for name, title, body in self._notes
        }
        return [name for name in heapq.nlargest(5, scores, key=scores.get) if scores[name] >= least]


def measure(store: Store, results: dict[str, list], model: str | None) -> None:
    """Adds our result and the plugin's for each query."""
    plugin = Plugin(store.notes)
    with closing(opened(store.home, model)) as access:
        for number, query in enumerate(store.queries):
            if number % 500 == 0:
                print(f"{store.home.name}: query {number} of {len(store.queries)}", file=sys.stderr)
            text, relevant = query["text"], set(query["relevant"])
            hits = call_tool(access, "memory_search", {"query": text, "limit": 5}).data
            found = {hit["id"] for hit in hits}, {*plugin.best(text, 1)}
            name = ", ".join(filter(None, ("search, recall@5", query.get("kind"))))
            results[name].append([len(relevant & ids) / len(relevant) for ids in found])
            shown = {hit.entry.id for hit in recalled(access, text)}, {*plugin.best(text, PLUGIN_MIN_SCORE)}
            results["automatic recall shows a right note"].append([bool(relevant & ids) for ids in shown])
        for kind, languages in QUIET.items():
            for language, prompts in languages.items():
                for text in prompts:
                    fired = bool(recalled(access, text)), bool(plugin.best(text, PLUGIN_MIN_SCORE))
                    results[f"fires on {kind}"].append(fired)
                    results[f"fires on {kind}, {language} only"].append(fired)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="as search.model")
    options = parser.parse_args()
    data = options.data
    sets = sorted(file.parent for file in data.glob("*/queries.jsonl"))
    if not sets:
        sys.exit(f"No folder in {data} holds a queries.jsonl.")
    for folder in sets:
        results: dict[str, list] = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch:
            for store in stores(folder, Path(scratch)):
                measure(store, results, options.model)
        print(f"{folder.name:44} {'ours':>6} {'plugin':>6} {'n':>6}")
        for name, pairs in results.items():
            ours, theirs = (statistics.fmean(column) for column in zip(*pairs, strict=True))
            print(f"  {name:42} {ours:6.3f} {theirs:6.3f} {len(pairs):6}", flush=True)


if __name__ == "__main__":
    main()
