"""The two implementations, each laid out in a directory of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LAB = Path(os.environ.get("HEAT_LAB_DIR") or CACHE / "heat-lab")
PEER = LAB / "peer"


@dataclass
class Bench:
    binary: Path
    scratch: Path
    memory: Path

    def directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Agent:
    name: str
    home: Path
    env: dict[str, str]
    #: What runs the list in HEAT_SHELL_CONFIG.
    heat_config: Path

    def daemon_command(self, settings: str) -> list[str | Path]:
        raise NotImplementedError

    def deployed(self) -> Path:
        """Where the daemon keeps its records."""
        return self.home / "var/lib/heat-config/deployed"

    @contextlib.contextmanager
    def daemon(self, settings: str) -> Iterator[int]:
        """Yields its pid. The settings must name the collectors, so that ec2 is not asked."""
        assert "collectors" in settings and "ec2" not in settings
        with (self.home / "log").open("a") as log:
            command = self.daemon_command(settings)
            process = subprocess.Popen(
                command, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        try:
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Heatshield(Agent):
    name = "heatshield"

    def __init__(self, bench: Bench, script_table: str = "exec = 'host'") -> None:
        self.binary, self.home = bench.binary, bench.directory()
        self.env = {"PATH": "/usr/bin:/bin", "HEATSHIELD_ROOT": str(self.home)}
        policy = f"[hook.script]\n{script_table}\n[hook.json-file]\nwrite = ['{{root}}/out']\n"
        self.policy = write(self.home / "etc/heatshield/policy.toml", policy)
        # /run is in memory on a server, and in the Python agent's namespace.
        (self.home / "var").mkdir()
        (self.home / "var/run").symlink_to(tempfile.mkdtemp(dir=bench.memory))
        self.run("links", self.home / "bin")
        self.run("hook", "precompile", "script", "json-file")
        self.heat_config = self.home / "bin/55-heat-config"

    def run(self, *args: str | Path) -> None:
        subprocess.run([self.binary, *args], env=self.env, check=True, stdout=subprocess.DEVNULL)

    def daemon_command(self, settings: str) -> list[str | Path]:
        write(self.home / "etc/os-collect-config.conf", settings)
        return [self.binary, "agent"]


class Python(Agent):
    name = "Python"

    def __init__(self, bench: Bench) -> None:
        self.home = bench.directory()
        self.env = {
            "PATH": f"{PEER}/bin:{self.home}/bin:/usr/bin:/bin",
            "HEAT_CONFIG_HOOKS": str(self.home / "bin"),
            "HEAT_CONFIG_DEPLOYED": str(self.deployed()),
            "HEAT_CONFIG_DEPLOYED_OLD": str(self.home / "absent"),
            "HEAT_SCRIPT_WORKING": str(self.home / "working"),
            "HEAT_SCRIPT_OUTPUTS": tempfile.mkdtemp(dir=bench.memory),
        }
        programs = {
            "55-heat-config": "heat-config/os-refresh-config/configure.d/55-heat-config",
            "heat-config-notify": "heat-config/bin/heat-config-notify",
            "script": "heat-config-script/install.d/hook-script.py",
            "json-file": "heat-config-json-file/install.d/hook-json-file.py",
        }
        (self.home / "bin").mkdir()
        for name, source in programs.items():
            shutil.copy(PEER / "heat-agents" / source, self.home / "bin" / name)
            (self.home / "bin" / name).chmod(0o755)
        self.heat_config = self.home / "bin/55-heat-config"

    def deployed(self) -> Path:
        # Not below `var`, which becomes a layer of the daemon's overlay.
        return self.home / "deployed"

    def daemon_command(self, settings: str) -> list[str | Path]:
        write(self.home / "os-collect-config.conf", settings)
        guest = CHECKOUT / "tests/lab/peer-guest.sh"
        return ["unshare", "--mount", "--propagation", "private", "sh", guest, PEER, self.home]


def both(bench: Bench) -> list[Agent]:
    return [Python(bench), Heatshield(bench)]
