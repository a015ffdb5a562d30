"""OpenAI-compatible servers on loopback that behave as a test tells them to."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.server import serve

TEMPLATE_TOKENS = 11
HANG_UP = object()


def text_of(body):
    return body["prompt"] if "prompt" in body else body["messages"][-1]["content"]


def count_words(text):
    return len(text.split())


def chunk(text="", finish_reason=None):
    return {"choices": [{"text": text, "delta": {"content": text}, "finish_reason": finish_reason}]}


def usage(prompt_tokens, output_tokens):
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens}
    return {"choices": [], "usage": counts}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def is_allowed(self):
        given = self.headers["Authorization"]
        if given == (self.server.key and f"Bearer {self.server.key}"):
            return True
        self.answer(401, {"error": {"message": f"Wrong key: {given}"}})
        return False

    def do_GET(self):
        if self.path != "/v1/models" or not self.server.model:
            self.answer(404, {"detail": "Not Found"})
        elif self.is_allowed():
            self.answer(200, {"data": [{"id": self.server.model}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != ("/v1/completions" if "prompt" in body else "/v1/chat/completions"):
            self.answer(404, {"detail": "Not Found"})
        elif self.is_allowed():
            self.server.bodies.append(body)
            reply = self.server.reply(body)
            if isinstance(reply, tuple):
                self.answer(*reply)
            else:
                with suppress(ConnectionError):
                    self.stream(reply)

    def stream(self, payloads):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for payload in payloads:
            if payload is HANG_UP:
                self.close_connection = True
                return
            data = payload if isinstance(payload, str) else json.dumps(payload)
            event = f": ping\n\ndata: {data}\n\n".replace("\n", self.server.newline).encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")


class MockServer(ThreadingHTTPServer):
    """`reply` maps a body to the payloads to stream, or to a status and a JSON body."""

    request_queue_size = 128

    def __init__(self, model="mock", key=None, newline="\n", count=count_words, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.model, self.key, self.newline, self.count = model, key, newline, count
        self.reply = self.plain_reply
        self.bodies = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def prompt_tokens(self, body):
        return self.count(text_of(body)) + (1 if "prompt" in body else TEMPLATE_TOKENS)

    def plain_reply(self, body, pause_s=0):
        for _ in range(body["max_tokens"]):
            time.sleep(pause_s)
            yield chunk("a")
        yield chunk(finish_reason="length")
        yield usage(self.prompt_tokens(body), body["max_tokens"])
        yield "[DONE]"

    def silence(self):
        self.closing.wait()
        yield HANG_UP


@contextmanager
def websocket_server(handler, tls=None):
    """Gives the URL."""
    with serve(handler, "127.0.0.1", 0, ssl=tls, close_timeout=0.1) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"{'wss' if tls else 'ws'}://127.0.0.1:{server.socket.getsockname()[1]}"


def respond(socket, create):
    tokens = json.loads(create)["max_output_tokens"]
    socket.send(json.dumps({"type": "response.created"}))
    for _ in range(tokens):
        socket.send(['{"type": "response.output_text.delta",', '"delta": "a"}'])  # In fragments.
    counts = {"input_tokens": 128, "output_tokens": tokens}
    socket.send(json.dumps({"type": "response.incomplete", "response": {"usage": counts}}))
