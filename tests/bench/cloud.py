"""Measurements on the lab's real Heat."""

import contextlib
import json
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import Any

from agents import CHECKOUT, LAB, Agent, Bench, Heatshield, Python
from listener import Handler, Json, Server, wait_until

HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
FLEET = 50


class Stack:
    def __init__(self, template: str, **parameters: object) -> None:
        subprocess.run([CHECKOUT / "tests/lab/heat-lab", "up"], check=True, capture_output=True)
        port = int((LAB / "state/port").read_text())
        demo = {"name": "demo", "domain": {"id": "default"}}
        password = {"user": demo | {"password": "lab-password"}}
        auth = {"identity": {"methods": ["password"], "password": password}}
        self.token = ""
        login = {"auth": auth | {"scope": {"project": demo}}}
        with self.open(f"http://127.0.0.1:{port}/v3/auth/tokens", login) as reply:
            self.token = reply.headers["X-Subject-Token"]
            project = json.load(reply)["token"]["project"]["id"]
        self.stacks = f"http://127.0.0.1:{port + 1}/v1/{project}/stacks"
        name = f"bench-{uuid.uuid4().hex}"
        text = (CHECKOUT / f"tests/lab/templates/{template}.yaml").read_text()
        body: Json = {"stack_name": name, "template": text, "parameters": parameters}
        with self.open(self.stacks, body) as reply:
            self.url = f"{self.stacks}/{name}/{json.load(reply)['stack']['id']}"

    def open(self, url: str, body: Json | None = None) -> Any:
        headers = {"X-Auth-Token": self.token, "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        return HTTP.open(urllib.request.Request(url, data, headers), timeout=300)

    def get(self, url: str) -> Any:
        with self.open(url) as reply:
            return json.load(reply)

    def metadata(self, resource: str = "") -> Any:
        return self.get(f"{resource or self.url + '/resources/server'}/metadata")["metadata"]

    def settings(self, resource: str = "") -> str:
        """The agent's settings, all at their defaults but for where Heat is."""
        wait_until(lambda: self.metadata(resource).get("os-collect-config"), 0.3)
        cfn = self.metadata(resource)["os-collect-config"]["cfn"]
        lines = [f"{key} = {value}" for key, value in cfn.items()]
        return "\n".join(["[DEFAULT]", "collectors = cfn", "[cfn]", *lines, ""])

    def is_complete(self) -> bool:
        stack = self.get(f"{self.url}?resolve_outputs=false")["stack"]
        assert "FAILED" not in stack["stack_status"], stack["stack_status_reason"]
        return bool(stack["stack_status"] == "CREATE_COMPLETE")


def with_agent(agent: Agent) -> float:
    stack = Stack("chain10")
    settings, started = stack.settings(), time.monotonic()
    with agent.daemon(settings):
        wait_until(stack.is_complete, 0.5)
        return time.monotonic() - started


def heats_own_share() -> float:
    """With a driver that polls every 0.1 s and answers at once."""
    stack = Stack("chain10")
    stack.settings()
    started = time.monotonic()
    answered: set[str] = set()
    while len(answered) < 10:
        for deployment in stack.metadata()["deployments"]:
            if deployment["id"] not in answered:
                answered.add(deployment["id"])
                inputs = {item["name"]: item["value"] for item in deployment["inputs"]}
                stack.open(inputs["deploy_signal_id"], {"result": "x"}).close()
        time.sleep(0.1)
    wait_until(stack.is_complete, 0.5)
    return time.monotonic() - started


def chain10(bench: Bench) -> None:
    """ten dependent steps on the real Heat, with default settings; one run of Python"""
    runs = [(heats_own_share(), with_agent(Heatshield(bench))) for _ in range(3)]
    floor, ours = (median(times) for times in zip(*runs, strict=True))
    print(f"  heatshield {ours:.1f} s, floor {floor:.1f} s: {ours / floor:.2f} times", flush=True)
    python = with_agent(Python(bench))
    print(f"  Python {python:.1f} s: {python / floor:.2f} times the floor")


def counting_proxy() -> tuple[str, Callable[[], int]]:
    """A proxy to the lab, and how many requests have passed through it."""
    requests: Counter[str] = Counter()

    class Forward(Handler):
        def forward(self) -> None:
            assert self.path.startswith("http://127.0.0.1:")
            requests[self.command] += 1
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(self.path, self.body() or None, headers)
            try:
                with HTTP.open(request, timeout=300) as reply:
                    self.answer(reply.read())
            except urllib.error.HTTPError as error:
                self.answer(error.read(), error.code)

        do_GET = do_POST = forward

    return Server(Forward).url, requests.total


def fleet(bench: Bench) -> None:
    """one SoftwareDeploymentGroup over 50 agents on the real Heat"""
    stack = Stack("fleet", count=FLEET)

    def servers() -> list[str]:
        query = "nested_depth=1&type=OS::Heat::DeployedServer&status=COMPLETE"
        found = stack.get(f"{stack.url}/resources?{query}")["resources"]
        return [link["href"] for one in found for link in one["links"] if link["rel"] == "self"]

    wait_until(lambda: len(servers()) == FLEET, 3)
    proxy, requests = counting_proxy()
    nodes = [(Heatshield(bench), stack.settings(server)) for server in servers()]
    with contextlib.ExitStack() as running:
        started = time.monotonic()
        for agent, settings in nodes:
            agent.env["http_proxy"] = proxy
            running.enter_context(agent.daemon(settings))
        wait_until(stack.is_complete, 2)
        elapsed = time.monotonic() - started
        outputs = stack.get(f"{stack.url}/outputs/results")["output"]["output_value"]
        assert list(outputs.values()) == ["done"] * FLEET
        print(f"  complete in {elapsed:.0f} s, with {requests() / FLEET:.1f} requests a node")
        time.sleep(75)
        settled = requests()
        print(f"  by 75 s later, when polls have slowed: {settled / FLEET:.1f}", flush=True)
        time.sleep(90)
        print(f"  idle: {(requests() - settled) / FLEET / 1.5:.2f} requests a node a minute")
