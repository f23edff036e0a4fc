"""The host's functions outside the sandbox, so that hooks can be unit-tested natively."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from ._command import Command, Finished, NotFound, Output, RunError, TimedOut


def document() -> dict[str, Any] | None:
    """No Heat has sent one."""
    return None


def set_mode(path: str, mode: int) -> None:
    os.chmod(path, mode)


def create(path: str, mode: int) -> None:
    Path(path).touch(mode, exist_ok=False)
    os.chmod(path, mode)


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
