"""Measurements that need no cloud."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from agents import CHECKOUT, PEER, Agent, Bench, Heatshield, Python, both, write
from listener import Json, Listener

BATCH = 20
ISOLATED = "exec = 'isolated'\nwrite = ['{root}/srv']\nfiles = 20000"


def compare(values: list[float], unit: str, floor: str = "") -> None:
    python, ours = values
    line = f"  Python {python:.1f} {unit}, heatshield {ours:.1f} {unit}: {python / ours:.1f}x"
    print(line + (f"; floor {floor}" if floor else ""), flush=True)


def run_list(agent: Agent, make: Callable[[Listener], Json], count: int) -> tuple[float, float]:
    """Milliseconds for `55-heat-config` on new deployments, and its largest process in MiB."""
    heat = Listener()
    listed = write(agent.home / "list.json", json.dumps([make(heat) for _ in range(count)]))
    peak = agent.home / "peak"
    # A child of this process would inherit its peak.
    command: list[str | Path] = ["/usr/bin/time", "-f", "%M", "-o", peak, agent.heat_config]
    env = agent.env | {"HEAT_SHELL_CONFIG": str(listed)}
    os.sync()
    started = time.perf_counter()
    subprocess.run(command, env=env, check=True, stderr=subprocess.DEVNULL)
    elapsed = time.perf_counter() - started
    heat.expect_successes(count)
    return elapsed * 1000, int(peak.read_text()) / 1024


def each_of_batch(agent: Agent, make: Callable[[Listener], Json]) -> float:
    run_list(agent, make, 1)
    rounds = 15 if isinstance(agent, Heatshield) else 3
    return median(run_list(agent, make, BATCH)[0] for _ in range(rounds)) / BATCH


def floor(bench: Bench) -> str:
    """A bare exec of a script, and a file that is durably written."""
    home = bench.directory()
    script = write(home / "script", "#!/bin/sh\n")
    script.chmod(0o700)

    def store() -> None:
        with (home / str(time.time_ns())).open("wb", buffering=0) as file:
            file.write(b"x" * 2000)
            os.fsync(file.fileno())

    def timed(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) * 1000

    bare = median(timed(lambda: subprocess.run([script], check=True)) for _ in range(100))
    return f"{bare:.1f} ms an exec, {median(timed(store) for _ in range(100)):.1f} ms an fsync"


def scripts(bench: Bench) -> None:
    """each of 20 new script deployments with signals, through 55-heat-config"""
    times = [each_of_batch(agent, Listener.deployment) for agent in both(bench)]
    compare(times, "ms", floor(bench))


def json_files(bench: Bench) -> None:
    """each of 20 new json-file deployments with signals, through 55-heat-config"""

    def measure(agent: Agent) -> float:
        config = {str(agent.home / "out/app.json"): {"workers": 4, "debug": False}}
        return each_of_batch(agent, lambda heat: heat.deployment(group="json-file", config=config))

    compare([measure(agent) for agent in both(bench)], "ms")


def in_srv(agent: Agent, lines: str) -> Callable[[Listener], Json]:
    """Scripts that work in a directory of the agent's, each with a number of its own in $N."""
    (agent.home / "srv").mkdir(exist_ok=True)
    start = f"#!/bin/sh\nset -e\ncd {agent.home}/srv\n"
    return lambda heat: heat.deployment(config=f"{start}N={time.time_ns()}\n{lines}\n")


def isolated(bench: Bench) -> None:
    """each of 20 new scripts that change one file, in a private copy and on the host"""
    agents = [Python(bench), Heatshield(bench, ISOLATED), Heatshield(bench)]
    python, copy, host = (each_of_batch(one, in_srv(one, "echo $N >file")) for one in agents)
    compare([python, copy], "ms")
    print(f"  on the host {host:.1f} ms: the copy costs {copy / host:.1f} times that")


def commit_growth(bench: Bench) -> None:
    """one script that replaces many files, in a private copy and on the host"""
    for count in [100, 1000, 10_000]:
        times = []
        for agent in [Heatshield(bench, ISOLATED), Heatshield(bench)]:
            make = in_srv(agent, f"for name in $(seq {count}); do echo $N >$name; done")
            times.append(median([run_list(agent, make, 1)[0] for _ in range(4)][1:]))
        copy, host = times
        each = f"{copy / count:.2f} ms each"
        print(f"  {count:6} files: {copy:.0f} ms, {each}; on the host {host:.0f} ms", flush=True)


def deploy(heat: Listener, deployment: Json) -> float:
    """Lists it for a running daemon. Milliseconds from the poll that sees it to its signal."""
    heat.wait_for_polls(2)
    heat.signals.clear()
    heat.list([deployment])
    heat.expect_successes(1)
    seen = next(when for when, metadata in heat.polls if metadata is heat.metadata)
    return (heat.signals[0][0] - seen) * 1000


def whole_chain(bench: Bench) -> None:
    """from metadata fetched to signal sent, for one script"""

    def measure(agent: Agent) -> float:
        heat = Listener()
        with agent.daemon(heat.settings):
            return median([deploy(heat, heat.deployment()) for _ in range(10)][1:])

    compare([measure(agent) for agent in both(bench)], "ms")


def counter(pid: int, file: str, name: str) -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def python_language_hook(bench: Bench) -> Path:
    """The packaged binary cannot build hooks, so this takes the one from `cargo run`."""
    home = bench.directory()
    manifest = f"--manifest-path={CHECKOUT / 'runtime/Cargo.toml'}"
    hook = ["cargo", "run", "--quiet", "--locked", manifest, "--", f"--root={home}/root", "hook"]
    for words, place in [(["new", "greet", "--lang=python"], home), (["build"], home / "greet")]:
        subprocess.run([*hook, *words], cwd=place, check=True, stdout=subprocess.DEVNULL)
    return next((home / "greet").glob("*.wasm"))


def settled_memory(heat: Listener, pid: int) -> tuple[float, float]:
    """Resident MiB, and those that no file backs, once a stack no longer counts as moving."""
    time.sleep(15)
    heat.wait_for_polls(5)
    return counter(pid, "status", "VmRSS") / 1024, counter(pid, "status", "RssAnon") / 1024


def evict(file: Path) -> None:
    """The kernel maps more of a file that has just been written than of one read after a boot."""
    with file.open("rb") as opened:
        os.fsync(opened)
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def idle_memory(bench: Bench) -> None:
    """the idle daemon's resident memory after a script; heatshield also after a Python hook"""
    hook, most = python_language_hook(bench), []
    for agent in both(bench):
        heat = Listener()
        evict(bench.binary)
        with agent.daemon(heat.settings) as pid:
            deploy(heat, heat.deployment())
            sizes = [settled_memory(heat, pid)]
            if isinstance(agent, Heatshield):
                # Not precompiled, so that compiling counts too.
                hooks = agent.home / "var/lib/heat-config/hooks"
                hooks.mkdir()
                hook.rename(hooks / "greet.wasm")
                greeting = heat.deployment(group="greet")
                greeting["inputs"].append({"name": "name", "value": "world"})
                deploy(heat, greeting)
                sizes.append(settled_memory(heat, pid))
            most.append(max(sizes))
    compare([resident for resident, _ in most], "MiB")
    compare([own for _, own in most], "MiB that no file backs")


def idle_poll(bench: Bench) -> None:
    """CPU for one idle poll, with 1,000 finished deployments"""
    cpu, written = [], []
    for agent in both(bench):
        heat = Listener()
        finished = [heat.deployment() for _ in range(1000)]
        for deployment in finished:
            write(agent.deployed() / f"{deployment['id']}.json", "")
        heat.list(finished)
        with agent.daemon(heat.settings) as pid:
            heat.wait_for_polls(10)
            # The kernel's clock of that process's CPU time, as clock_getcpuclockid(3) makes it.
            clock = (~pid << 3) | 2
            before = time.clock_gettime(clock), counter(pid, "io", "write_bytes"), len(heat.polls)
            heat.wait_for_polls(40)
            polls = len(heat.polls) - before[2]
            cpu.append((time.clock_gettime(clock) - before[0]) * 1000 / polls)
            written.append((counter(pid, "io", "write_bytes") - before[1]) // polls)
    compare(cpu, "ms")
    print(f"  bytes written for each: Python {written[0]}, heatshield {written[1]}")


def installed_size(bench: Bench) -> None:
    """what is installed on a node; Python's own interpreter is not counted"""
    packages = PEER / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
    size = sum(file.stat().st_size for file in packages.rglob("*") if file.is_file())
    compare([size / 1e6, bench.binary.stat().st_size / 1e6], "MB")
    print(f"  {len(list(packages.glob('*.dist-info')))} packages against one file")


def growth(bench: Bench) -> None:
    """heatshield alone, as the work grows"""
    for count in [100, 1000, 10_000]:
        elapsed, peak = run_list(Heatshield(bench), Listener.deployment, count)
        print(f"  {count:6} deployments: {elapsed / count:.1f} ms each, peak {peak:.0f} MiB")
    agent = Heatshield(bench)
    for megabytes in [1, 10, 100]:
        config = f"#!/bin/sh\nyes {'x' * 79} | head -c {megabytes}000000\n"

        def printing(heat: Listener, config: str = config) -> Json:
            return heat.deployment(config=config)

        elapsed, peak = sorted(run_list(agent, printing, 1) for _ in range(3))[1]
        print(f"  {megabytes:3} MB of output: {elapsed:.0f} ms, peak {peak:.0f} MiB", flush=True)
