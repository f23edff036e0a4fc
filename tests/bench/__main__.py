"""Measures heatshield and the Python agent on the same work, in one run. Needs root.

usage: cargo xtask bench [NAME...]
"""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import cloud
import local
import peaks
import tenants
from agents import Bench

MEASUREMENTS = {
    "script": local.scripts,
    "json-file": local.json_files,
    "isolated": local.isolated,
    "whole-chain": local.whole_chain,
    "memory": local.idle_memory,
    "peak-memory": peaks.peak_memory,
    "idle-poll": local.idle_poll,
    "size": local.installed_size,
    "growth": local.growth,
    "commit-growth": local.commit_growth,
    "tenants": tenants.side_by_side,
    "idle-tenants": tenants.idle,
    "chain10": cloud.chain10,
    "fleet": cloud.fleet,
}


def main(binary: str, scratch: str, *names: str) -> None:
    if unknown := set(names) - MEASUREMENTS.keys():
        sys.exit(f"no such measurement: {', '.join(unknown)}; there are {', '.join(MEASUREMENTS)}")
    if os.geteuid():
        sys.exit("run this as root: the Python agent needs a mount namespace")
    shutil.rmtree(scratch, ignore_errors=True)
    Path(scratch).mkdir(parents=True)
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")
    print(f"{os.cpu_count()} x {model}, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")
    print("Times are medians.")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        bench = Bench(Path(binary), Path(scratch), Path(memory))
        for name in names or MEASUREMENTS:
            print(f"\n{name}: {MEASUREMENTS[name].__doc__}", flush=True)
            MEASUREMENTS[name](bench)
    shutil.rmtree(scratch)


main(*sys.argv[1:])
