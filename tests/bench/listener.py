"""Stands in for Heat where Heat's own time would drown the agent's."""

import copy
import json
import threading
import time
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agents import CHECKOUT

Json = dict[str, Any]
RECORDED = json.loads((CHECKOUT / "tests/fixtures/heat/metadata-chain.json").read_text())


def wait_until(check: Callable[[], object], pause: float = 0.02) -> None:
    deadline = time.monotonic() + 900
    while not check():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, body: bytes, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler: type[Handler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Agents are killed in mid-request."""


class Listener:
    """Like Heat's API, it sends no ETag."""

    def __init__(self) -> None:
        self.metadata = b'{"deployments": []}'
        #: When each poll was answered, and with what.
        self.polls: list[tuple[float, bytes]] = []
        self.signals: list[tuple[float, Json]] = []
        heat = self

        class Requests(Handler):
            def do_HEAD(self) -> None:
                self.answer(b"")

            def do_GET(self) -> None:
                heat.polls.append((time.perf_counter(), metadata := heat.metadata))
                self.answer(metadata)

            def do_POST(self) -> None:
                heat.signals.append((time.perf_counter(), json.loads(self.body())))
                self.answer(b"")

        self.url = Server(Requests).url
        self.settings = (
            "[DEFAULT]\ncollectors = request\npolling_interval = 0.2\nmin_polling_interval = 0.2\n"
            f"[request]\nmetadata_url = {self.url}\n"
        )

    def deployment(self, **changes: object) -> Json:
        """One that Heat really sent, with a new id and its signal pointed here."""
        entry: Json = copy.deepcopy(RECORDED["deployments"][0])
        for item in entry["inputs"]:
            item["value"] = item["value"].replace("http://127.0.0.1:18502", self.url)
        return entry | {"id": str(uuid.uuid4())} | changes

    def list(self, deployments: list[Json]) -> None:
        self.metadata = json.dumps({"deployments": deployments}).encode()

    def wait_for_polls(self, more: int) -> None:
        wanted = len(self.polls) + more
        wait_until(lambda: len(self.polls) >= wanted)

    def expect_successes(self, count: int) -> None:
        wait_until(lambda: len(self.signals) >= count)
        assert [body["deploy_status_code"] for _, body in self.signals] == [0] * count
