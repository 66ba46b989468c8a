"""A scripted language model on loopback, speaking the part of the Messages API that DSH needs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (model.requests if request.get("tools") else model.questions).append(request)
        reason, deltas = "end_turn", []
        if not request.get("tools"):
            answer = model.answers.pop(0)
            if isinstance(answer, int):
                self._refuse(answer)
                return
            text, reason = answer
            block = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": part} for part in (text[:9], text[9:])]
        elif model.script:
            reason = "tool_use"
            name, arguments = model.script.pop(0)
            block = {
                "type": "tool_use",
                "id": f"call-{len(model.requests)}",
                "name": name,
                "input": arguments,
            }
        else:
            block = {"type": "text", "text": "done"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        events = [
            {"type": "message_start", "message": {"id": "m", "role": "assistant", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _refuse(self, status):
        body = json.dumps({"type": "error", "error": {"type": "error", "message": "refused"}}).encode()
        self.send_response(status)
        self.send_header("Retry-After", "3600")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    """Makes the tool calls in `script`, one per request, and then says "done".

    A request with no tools is ours. It gets the next of `answers`: a status, or a text and a stop reason.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = []
        self.questions = []
        self.answers = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
