"""The host's functions outside the sandbox, so that hooks can be unit-tested natively."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ._command import Command, Finished, NotFound, Output, RunError, TimedOut
from ._failure import Failure

# A unit test must not restart the services of the machine that it runs on.
_NO_HOST = "units can be reached only under heatshield; use `heatshield hook run`"


def document() -> dict[str, Any] | None:
    """No Heat has sent one."""
    return None


def set_mode(path: str, mode: int) -> None:
    os.chmod(path, mode)


def set_owner(path: str, user: str | None, group: str | None) -> None:
    os.stat(path)


def write(path: str, content: bytes, mode: int, user: str | None, group: str | None) -> None:
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".heatshield-") as private:
        draft = Path(private, "draft")
        draft.write_bytes(content)
        draft.chmod(mode)
        draft.replace(path)


def symlink(target: str, path: str) -> None:
    if os.path.islink(path):
        os.unlink(path)
    os.symlink(target, path)


def host_name() -> str:
    return socket.gethostname()


def control(action: str, unit: str) -> None:
    raise Failure(_NO_HOST)


def daemon_reload() -> None:
    raise Failure(_NO_HOST)


def is_active(unit: str) -> bool:
    raise Failure(_NO_HOST)


def is_enabled(unit: str) -> bool:
    raise Failure(_NO_HOST)


def run(command: Command, output: Output) -> Finished:
    try:
        done = subprocess.run(
            command.argv,
            env=os.environ | command.env,
            cwd=command.cwd,
            input=command.stdin,
            timeout=command.timeout,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise NotFound(f"{command.argv[0]} is not installed") from None
    except subprocess.TimeoutExpired:
        raise TimedOut from None
    except OSError as error:
        raise RunError(f"failed to run {command.argv[0]}: {error}") from None
    if output != "capture":
        sys.stdout.write(done.stdout.decode(errors="replace"))
        sys.stderr.write(done.stderr.decode(errors="replace"))
    return Finished(done.returncode, done.stdout, done.stderr)
