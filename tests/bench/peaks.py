"""The most memory that any process takes, against a bound that follows the metadata's size."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from agents import Bench, Heatshield, write
from listener import Json, Listener, wait_until
from local import counter

MIB = 1 << 20
NUMBERS = [7] * 3_333_333


def ordinary(heat: Listener) -> Json:
    return {"deployments": [heat.deployment() for _ in range(5000)]}


def in_an_input(heat: Listener) -> Json:
    large = heat.deployment()
    large["inputs"].append({"name": "numbers", "type": "Json", "value": NUMBERS})
    return {"deployments": [large, heat.deployment()]}


def in_a_config(heat: Listener) -> Json:
    large = heat.deployment(group="os-apply-config", config={"numbers": NUMBERS})
    return {"deployments": [large, heat.deployment()]}


def elsewhere(heat: Listener) -> Json:
    return {"numbers": NUMBERS, "deployments": [heat.deployment()]}


CASES: dict[str, Callable[[Listener], Json]] = {
    "5,000 deployments": ordinary,
    "numbers in an input": in_an_input,
    "numbers in a config": in_a_config,
    "numbers elsewhere": elsewhere,
}


def server(bench: Bench) -> Heatshield:
    """One whose image has a template that goes through the whole list."""
    agent = Heatshield(bench)
    template = agent.home / "usr/libexec/os-apply-config/templates/etc/names"
    write(template, "{{#deployments}}{{name}}\n{{/deployments}}")
    return agent


def peak_of(agent: Heatshield, *args: str | Path) -> int:
    """In bytes, of the largest among a command and all the processes that it waits for."""
    report = agent.home / "peak"
    # A child of this process would inherit its peak.
    command: list[str | Path] = ["/usr/bin/time", "-qf", "%M", "-o", report, agent.binary, *args]
    quiet = subprocess.DEVNULL
    subprocess.run(command, env=agent.env, stdout=quiet, stderr=quiet, check=False)
    return int(report.read_text()) * 1024


def measure(bench: Bench, make: Callable[[Listener], Json]) -> tuple[int, dict[str, int]]:
    """The metadata's size and each process's peak, in bytes."""
    heat = Listener()
    document = make(heat)
    count = len(document["deployments"])
    heat.metadata = json.dumps(document).encode()

    agent, peaks = server(bench), {}
    write(agent.home / "etc/os-collect-config.conf", heat.settings)
    peaks["first run"] = peak_of(agent, "agent", "--once")
    assert len(heat.signals) == count, "not every deployment was answered"
    with agent.daemon(heat.settings) as pid:
        # An update, so that the agent holds the old metadata beside the new.
        heat.wait_for_polls(2)
        document["deployments"].append(heat.deployment())
        heat.metadata = json.dumps(document).encode()
        wait_until(lambda: len(heat.signals) > count)
        peak_of(agent, "status", "--wait")
        heat.wait_for_polls(3)
        peaks["daemon"] = counter(pid, "status", "VmHWM") * 1024
        peaks["status"] = peak_of(agent, "status", "--json")

    agent = server(bench)
    file = write(agent.home / "metadata.json", heat.metadata.decode())
    peaks["apply"] = peak_of(agent, "apply", "--json", file)
    assert len(heat.signals) == 2 * (count + 1), "not every deployment was answered"
    return len(heat.metadata), peaks


def peak_memory(bench: Bench) -> None:
    """peaks as shares of 6 x the metadata + 20 MiB; a first run is agent, pass and workers"""
    for name, make in CASES.items():
        size, peaks = measure(bench, make)
        bound = 6 * size + 20 * MIB
        shares = [f"{who} {peak / MIB:.0f} MiB ({peak / bound:.2f})" for who, peak in peaks.items()]
        print(f"  {name}, {size / 1e6:.1f} MB: {', '.join(shares)}", flush=True)
