"""An OpenAI-compatible server on loopback that answers by a script, for benchmarks and tests."""

import json
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from ...curriculum.llm.wire import to_wire
from ...curriculum.storage import Json
from ...curriculum.trajectories.record import Trajectory


class Response(NamedTuple):
    body: Json | bytes
    status: int = 200
    headers: dict[str, str] = {}


Script = Callable[[Json], Response | None]
"""From a request's body to its response, or to None to drop the connection."""


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Json] = []
        self.headers: list[dict[str, str]] = []


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        if (response := self.server.script(request)) is None:
            self.close_connection = True
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        with suppress(ConnectionError):  # the client has stopped waiting
            self.send_response(response.status)
            headers = {"Content-Type": "application/json", "Content-Length": str(len(body))} | response.headers
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet."""


def free_port() -> int:
    """For a server in another process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(script: Script) -> Iterator[Server]:
    with Server(script) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def reference_script(tasks: Iterable[Trajectory]) -> Callable[[Json], Response]:
    """A model that plays each task's reference solution."""

    def place(messages: list[Json]) -> str:
        return json.dumps([message["content"] for message in messages])

    replies = {
        place(messages[:at]): message
        for messages in (to_wire(task.messages) for task in tasks)
        for at, message in enumerate(messages)
        if message["role"] == "assistant"
    }

    def script(request: Json) -> Response:
        message = replies.get(place(request["messages"]), {"role": "assistant", "content": "Done."})
        choice = {"message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return Response({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}})

    return script
