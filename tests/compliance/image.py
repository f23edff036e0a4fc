"""A fresh image for each case, with either implementation at the standard paths."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

PYTHON, HEATSHIELD = "python", "heatshield"
SUBJECT = os.environ.get("AGENT_UNDER_TEST", HEATSHIELD)
OTHER = {PYTHON: HEATSHIELD, HEATSHIELD: PYTHON}[SUBJECT]
BINARY = Path(os.environ["HEATSHIELD_BINARY"])
PEER = Path(os.environ["PYTHON_AGENT"])
assert os.readlink("/proc/self/ns/mnt") != os.environ["OUTER_MOUNTS"], "use tests/compliance/run"

BIN = "/usr/local/bin"
PARTS = "/usr/libexec/os-refresh-config"
TEMPLATES = "/usr/libexec/os-apply-config/templates"
HOOKS = "/usr/libexec/heat-config/hooks"
DEPLOYED = "/var/lib/heat-config/deployed"
LIST = "/var/run/heat-config/heat-config"
CACHE = "/var/lib/os-collect-config"
SETTINGS = "/etc/os-collect-config.conf"
BOOT_DATA = "/var/lib/heat-cfntools/cfn-init-data"

GROUPS = ["script", "puppet", "hiera", "json-file", "apply-config", "ansible", "cfn-init"]
GROUPS += ["docker-cmd", "docker-compose"]
AGENTS = PEER / "heat-agents"
# Each piece of the chain: where it goes, and the Python program that goes there.
PIECES = {
    **{
        name: {f"{BIN}/{name}": PEER / "bin" / name}
        for name in ["os-collect-config", "os-refresh-config", "os-apply-config"]
    },
    **{
        name: {f"{BIN}/{name}": AGENTS / "heat-config/bin" / name}
        for name in ["heat-config-notify", "heat-config-rebuild-deployed"]
    },
    **{
        name: {f"{BIN}/{name}": AGENTS / element / "os-refresh-config/configure.d" / name}
        for element, name in [
            ("heat-config", "55-heat-config"),
            ("heat-config-docker-cmd", "50-heat-config-docker-cmd"),
            ("heat-config-docker-compose", "50-heat-config-docker-compose"),
        ]
    },
    "hooks": {
        f"{HOOKS}/{group}": AGENTS / f"heat-config-{group}/install.d/hook-{group}.py"
        for group in GROUPS
    },
}

MANUAL = Path(__file__).parents[2].joinpath("docs/migrating.md").read_text()
COMPILED = tempfile.TemporaryDirectory()


def write(path, content="", mode=0o644):
    """Text and bytes go as they are, anything else as JSON."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
    return str(path)


def program(path, lines):
    return write(path, f"#!/bin/sh\n{lines}\n", 0o755)


def read(path):
    return Path(path).read_bytes().decode() if Path(path).exists() else None


def mode(path):
    return os.stat(path).st_mode & 0o7777


def trace(word):
    """A shell line that adds to what traced() returns."""
    return f"echo {word} >> /run/trace"


def traced():
    return (read("/run/trace") or "").split()


def wait_until(check):
    deadline = time.monotonic() + 180
    while not check():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def environment(extra):
    return {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": "/run", "LC_ALL": "C", **extra}


def run(*words, stdin="", **env):
    """Keywords in capitals are environment variables."""
    stdin = stdin if isinstance(stdin, str) else json.dumps(stdin)
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 300}
    return subprocess.run(
        words, input=stdin, env=environment(env), cwd="/run", check=False, **options
    )


def install(agent, pieces=PIECES):
    for piece in pieces:
        for path, source in PIECES[piece].items():
            if agent == PYTHON:
                text = source.read_text().replace("/usr/bin/env python3", f"{PEER}/bin/python", 1)
                write(path, text, 0o755)
            else:
                Path(write(path)).unlink()
                os.symlink(BINARY, path)


def install_element():
    """The parts and templates with which heat-agents joins the programs up."""
    element = AGENTS / "heat-config"
    shutil.copytree(element / "os-apply-config", TEMPLATES, dirs_exist_ok=True)
    program(f"{PARTS}/configure.d/20-os-apply-config", "exec os-apply-config")
    os.symlink(f"{BIN}/55-heat-config", f"{PARTS}/configure.d/55-heat-config")


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        layers = self.enterContext(tempfile.TemporaryDirectory())
        self.mount("tmpfs", layers, "mode=755")
        for tree in ["etc", "opt", "usr", "var"]:
            upper, work = f"{layers}/{tree}", f"{layers}/{tree}.work"
            os.mkdir(upper)
            os.mkdir(work)
            self.mount("overlay", f"/{tree}", f"lowerdir=/{tree},upperdir={upper},workdir={work}")
        self.mount("tmpfs", "/run", "mode=755")

        shutil.rmtree("/etc/puppet", ignore_errors=True)
        install(SUBJECT)
        write(f"{BIN}/dib-run-parts", read(PEER / "bin/dib-run-parts"), 0o755)
        grants = [f"[hook.{group}]\nexec = 'host'\n" for group in ["script", "puppet", "hiera"]]
        write("/etc/heatshield/policy.toml", "".join(grants))
        os.makedirs("/var/lib/heatshield")
        os.symlink(COMPILED.name, "/var/lib/heatshield/compiled")

    def mount(self, kind, target, options):
        subprocess.run(["mount", "-n", "-t", kind, "-o", options, kind, target], check=True)
        self.addCleanup(subprocess.run, ["umount", "-n", "--lazy", target], check=True)

    def ok(self, ran):
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        return ran.stdout

    def differs(self, topic, seen, **expected):
        """Pins both sides of a row in docs/migrating.md, so it fails if the two come to agree."""
        self.assertNotEqual(expected[PYTHON], expected[HEATSHIELD])
        self.assertTrue(f"\n| {topic} |" in MANUAL, f"docs/migrating.md has no row {topic!r}")
        self.assertEqual(seen, expected[SUBJECT], topic)
