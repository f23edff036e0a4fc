"""Heat's side, on loopback: serves metadata, takes signals, and makes up deployments."""

import json
import threading
import uuid
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Request = namedtuple("Request", "method path headers body")


class Heat:
    """`pages` maps a path to its body. `statuses` are used up by signals; after them comes 200."""

    def __init__(self, case):
        self.pages, self.statuses, self.requests = {}, [], []
        heat = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                heat.requests.append(Request(self.command, self.path, self.headers, body))
                status, page = heat.reply(self.command, self.path.split("?")[0])
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(page)))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else page)

            do_GET = do_HEAD = do_POST = do_PUT = answer

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        case.addCleanup(server.server_close)
        case.addCleanup(server.shutdown)

    def reply(self, method, path):
        if method in ("POST", "PUT"):
            return self.statuses.pop(0) if self.statuses else 200, b""
        page = self.pages.get(path)
        if page is None:
            return 404, b""
        return 200, (page if isinstance(page, str) else json.dumps(page)).encode()

    def awaiting(self, deployment, verb="POST"):
        url = f"{self.url}/signal/{deployment['id']}?Signature=sesame"
        deployment["inputs"] += inputs(deploy_signal_id=url, deploy_signal_verb=verb)
        return deployment

    def signals(self, deployment):
        sent = [one for one in self.requests if deployment["id"] in one.path]
        return [json.loads(one.body) for one in sent]

    def codes(self, deployment):
        return [signal.get("deploy_status_code") for signal in self.signals(deployment)]


def inputs(kind="String", **values):
    return [{"name": name, "type": kind, "value": value} for name, value in values.items()]


def deployment(group, config="", **members):
    return {
        "id": str(uuid.uuid4()),
        "name": "sample",
        "group": group,
        "creation_time": "2026-01-02T03:04:05Z",
        "config": config,
        "options": {},
        "inputs": [],
        "outputs": [{"name": "result"}],
        **members,
    }


def script(lines, **members):
    return deployment("script", f"#!/bin/sh\n{lines}\n", **members)


def result(stdout="", stderr="", code=0, **outputs):
    return {"deploy_stdout": stdout, "deploy_stderr": stderr, "deploy_status_code": code, **outputs}
