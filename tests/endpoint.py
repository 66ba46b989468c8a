"""A scripted language model on loopback, speaking OpenAI's chat completions."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "plain-words-that-open-the-door"
"""It looks like no key, so only knowing it can keep it out of a message."""


def fact(topic, text, quote=None, **more):
    return {"topic": topic, "fact": text, "quote": quote or text, **more}


def facts(*items):
    return json.dumps({"facts": items}, ensure_ascii=False)


@dataclass
class Reply:
    body: object
    """JSON, bytes, or an iterator of bytes."""
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content, finish="stop", read=10, **more):
    choice = {"message": {"role": "assistant", "content": content, **more}, "finish_reason": finish}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": 5}})


def refusal(status, message="refused", **headers):
    return Reply(
        {"error": {"message": message}}, status, {k.replace("_", "-"): v for k, v in headers.items()}
    )


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        endpoint.requests.append({**request, "path": self.path, "headers": dict(self.headers)})
        reply = endpoint.script.pop(0) if endpoint.script else endpoint.otherwise
        reply = reply(endpoint.asked[-1]) if callable(reply) else reply
        reply = completion(reply) if isinstance(reply, str) else reply
        body = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
        with contextlib.suppress(OSError):  # the caller has given up, or been killed
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """Gives the replies of `script`, and then `otherwise`. Each is a text, a Reply, or a function for one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings = {"baseUrl": f"{self.url}/v1", "name": "scripted", "apiKeyEnv": "MODEL_TOKEN"}
        self.requests = []
        self.script = []
        self.otherwise = facts()
        self.released = threading.Event()

    @property
    def asked(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def hang(self, _):
        self.released.wait()
        return facts()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()
