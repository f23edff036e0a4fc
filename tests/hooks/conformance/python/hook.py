"""The conformance hook in Python. ../suite.rs says what each case must do."""

import os
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from heatshield_hook import Deployment, Failure, Outputs, files, host_name, process, services


@dataclass
class Typed:
    text: str
    whole: int
    fraction: float
    flag: bool
    ports: list[int]
    anything: Any
    optional: int | None


def apply(deployment: Deployment) -> Outputs:
    text = deployment.input("text", str, "")
    result: object = None
    match deployment.option("case", str):
        case "types":
            result = asdict(deployment.inputs_as(Typed))
        case "describe":
            result = {
                "identity": [deployment.id, deployment.name, deployment.group, deployment.action],
                "config": deployment.config_as(dict),
                "outputs": [[one.name, one.error_output] for one in deployment.outputs],
                "config_dir": deployment.config_dir,
                "created": deployment.document()["creation_time"],
                "variable": os.environ["HEAT_CONFORMANCE"],
            }
        case "print":
            print(text, file=sys.stderr)
            print(text, end="")
        case "fail":
            raise Failure(text, status=7, outputs={"result": "partial"})
        case "panic":
            raise ValueError("as asked")
        case "write":
            files.write(deployment.input("path", Path), text, 0o600)
        case "read":
            result = deployment.input("path", Path).read_text()
        case "tree":
            files.create_dir("a/b", 0o750)
            files.write("a/b/tool", "", 0o600)
            files.set_mode("a/b/tool", 0o755)
            result = os.listdir("a/b")
        case "identify":
            result = [deployment.key, host_name()]
        case "own":
            inside = deployment.input("path", Path)
            user, group = deployment.input("user", int), deployment.input("group", str)
            files.write(inside / "written", "", 0o640, user=user, group=group)
            files.write(inside / "kept", b"", 0o640, user=user, group=group)
            files.create_dir(inside / "given", 0o750)
            files.set_owner(inside / "given", group=group)
            files.set_owner(inside / "given", user)
        case "link":
            files.symlink(text, deployment.input("path", Path))
        case "temporary":
            with tempfile.TemporaryDirectory() as inner, tempfile.TemporaryFile(dir=inner) as file:
                file.write(b"x")
            with tempfile.NamedTemporaryFile() as named:
                result = named.name
        case "zone":
            noon = datetime(2026, 7, 1, 12, tzinfo=UTC)
            result = noon.astimezone(ZoneInfo("Europe/Warsaw")).isoformat()
        case "get-stuck":
            stuck(deployment.input("how", str))
        case "http":
            from libraries import by_urllib

            result = by_urllib("POST", deployment.input("url", str), text.encode(), None)
        case "library":
            # So that all which it imports is late too.
            import libraries

            result = libraries.perform(deployment)
        case "units":
            result = units(text)
        case "run":
            result = run(deployment)
    return {"result": result}


def stuck(how: str) -> None:
    kept = []
    while True:
        match how:
            case "crash":
                os.abort()
            case "grow":
                kept.append(bytes(8 << 20))
            case "sleep":
                time.sleep(600)
            case "run":
                process.run(["sleep", "600"])


def units(unit: str) -> object:
    services.start(unit)
    services.stop(unit)
    services.restart(unit)
    services.try_restart(unit)
    services.reload(unit)
    services.reload_or_restart(unit)
    services.enable(unit)
    services.disable(unit)
    services.daemon_reload()
    return [services.is_active(unit), services.is_enabled(unit)]


def run(deployment: Deployment) -> object:
    argv, how = deployment.input("argv", list[str]), deployment.input("how", str)
    print("before ", end="")
    if how == "run":
        return [process.run(argv, env={"WORD": "é"}, stdin="in", cwd="/")]
    start = partial(process.tee if how == "tee" else process.capture, argv)
    if milliseconds := deployment.input("timeout", int, None):
        start = partial(start, timeout=milliseconds / 1000)
    try:
        done = start(env={"WORD": "é"}, stdin="in", cwd="/")
    except process.Denied:
        return "denied"
    except process.NotFound:
        return "not found"
    except process.TimedOut:
        return "timed out"
    return [done.code, done.stdout.decode(), done.stderr.decode()]


def prune(config_dir: Path, current: list[Deployment]) -> None:
    (config_dir / "kept").write_text("".join(one.input("text", str) for one in current))
