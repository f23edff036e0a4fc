"""Measurements of a lab: tenants that each keep a workspace, under one table."""

from pathlib import Path

from agents import Agent, Bench, Heatshield
from listener import Json, Listener
from local import counter, run_list

SLOTS = 8
POLICY = f"""
parallel = {SLOTS}
[hook."student-*"]
source = "builtin:script"
exec = "isolated"
changes = "keep"
disk = "1GiB"
"""


def lab(bench: Bench) -> Heatshield:
    agent = Heatshield(bench)
    agent.policy.write_text(POLICY)
    return agent


def work(heat: Listener, tenant: int, lines: str) -> Json:
    return heat.deployment(group=f"student-{tenant}", config=f"#!/bin/sh\n{lines}\n")


def deploy_all(heat: Listener, listed: list[Json]) -> float:
    """Lists them for a running daemon. Seconds from the poll that sees them to the last signal."""
    heat.wait_for_polls(2)
    heat.signals.clear()
    heat.list(listed)
    heat.expect_successes(len(listed))
    seen = next(when for when, metadata in heat.polls if metadata is heat.metadata)
    return heat.signals[-1][0] - seen


def side_by_side(bench: Bench) -> None:
    """64 deployments of `sleep 1` over 16 new tenants with parallel = 8, against the ideal 8 s"""
    count = 64
    # Heat lists by name, so each tenant's deployments come together.
    tenants = [number // 4 for number in range(count)]
    each = iter(tenants)
    by_hand = run_list(lab(bench), lambda heat: work(heat, next(each), "sleep 1"), count)[0] / 1000
    heat = Listener()
    with lab(bench).daemon(heat.settings):
        polled = deploy_all(heat, [work(heat, tenant, "sleep 1") for tenant in tenants])
    for how, seconds in [("through 55-heat-config", by_hand), ("under the agent", polled)]:
        print(f"  {how}: {seconds:.2f} s, {seconds / (count / SLOTS):.2f} times that", flush=True)


def processes(agent: Agent) -> int:
    """The agent and its passes. A run's processes end with its pass."""
    mark = f"HEATSHIELD_ROOT={agent.home}".encode()

    def is_marked(file: Path) -> bool:
        try:
            return mark in file.read_bytes().split(b"\0")
        except OSError:
            return False

    return sum(is_marked(file) for file in Path("/proc").glob("[0-9]*/environ"))


def idle(bench: Bench) -> None:
    """what is left on the server when tenants have deployed and are idle"""
    agent, heat = lab(bench), Listener()
    with agent.daemon(heat.settings) as pid:
        for count in [1, 16, 64]:
            deploy_all(heat, [work(heat, tenant, "date >/etc/used") for tenant in range(count)])
            heat.list([])
            heat.wait_for_polls(15)
            images = Path("/sys/block").glob("loop*/loop/backing_file")
            loops = sum(str(agent.home) in file.read_text() for file in images)
            resident = counter(pid, "status", "VmRSS") / 1024
            left = f"{processes(agent)} process of {resident:.1f} MiB, {loops} loop devices"
            print(f"  {count:3} tenants: {left}", flush=True)
