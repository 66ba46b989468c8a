"""The real DeepSeek Harness on a device, talking to the scripted model."""

import contextlib
import json

from deepseek_harness import DeepSeekHarness

from tests.fleet import PROJECT
from tests.model import ScriptedModel

# These would call the model, or DeepSeek, by themselves.
QUIET_ROWS = "".join(
    f"- {{id: {name}, disabled: true}}\n"
    for name in ("session-log-deepseek", "plugin-package-inventory-deepseek", "session-title-llm")
)


def texts_of(content):
    return [content] if isinstance(content, str) else [b["text"] for b in content if b["type"] == "text"]


class Dsh:
    def __init__(self, harness, model):
        self.harness = harness
        self.model = model

    def say(self, text, *calls, conversation="first"):
        """One turn, in which the model makes `calls`. Fails unless the turn completes."""
        self.model.script[:] = calls
        start = len(self.model.requests)
        result = self.harness.run(text, session_id=conversation)
        assert result.finish_reason == "completed", json.dumps(result.events[-3:])
        return Turn(self.model.requests[start:], result.events)

    @property
    def stderr(self):
        return "\n".join(self.harness.client._stderr_lines)


class Turn:
    def __init__(self, requests, events):
        [self.system] = {"\n".join(texts_of(request["system"])) for request in requests}
        self.tools = {tool["name"]: tool for tool in requests[0]["tools"]}
        self.sent = "\n".join(texts_of(requests[0]["messages"][-1]["content"]))
        self.results = [request["messages"][-1]["content"][0] for request in requests[1:]]
        messages = (event["data"] for event in events if event["type"] == "user/message")
        self.added = [m["content"][0]["text"] for m in messages if m["source"]["kind"] == "memsync"]


@contextlib.contextmanager
def running_dsh(device, answers=(), project=None):
    # The project holds a module that the bridge must not take for the real one.
    project = project or device.home / "project"
    project.mkdir(parents=True, exist_ok=True)
    (project / "click.py").write_text("raise SystemExit('imported from the project')")
    (device.home / "quiet.yml").write_text(QUIET_ROWS)
    model = ScriptedModel()
    model.answers += answers
    with (
        model,
        DeepSeekHarness(
            dsh_home=str(device.home),
            cwd=str(project),
            patches=(str(device.home / "quiet.yml"),),
            model="deepseek-flash",
            base_url=model.url,
            api_key="not-a-real-key",
            env={"DSH_TELEMETRY_DISABLED": "1", "PYTHONPATH": str(PROJECT)},
            initialize_timeout_seconds=120,
        ) as harness,
    ):
        yield Dsh(harness, model)
