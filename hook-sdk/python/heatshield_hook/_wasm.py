"""The host's functions inside the sandbox. componentize-py generates `wit_world` as it builds."""

import json
import sys
from typing import Any

from componentize_py_types import Err
from wit_world.imports import files, host, process

from ._command import Command, Denied, Finished, NotFound, Output, RunError, TimedOut


def document() -> dict[str, Any] | None:
    return dict(json.loads(host.document()))


def set_mode(path: str, mode: int) -> None:
    try:
        files.set_mode(path, mode)
    except Err as error:
        raise OSError(f"failed to set the mode of {path!r}: {error.value}") from None


def create(path: str, mode: int) -> None:
    try:
        files.create(path, mode)
    except Err as error:
        raise OSError(f"failed to create {path!r}: {error.value}") from None


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def run(command: Command, output: Output) -> Finished:
    # The program's output must follow what the hook has printed so far.
    flush()
    request = process.Command(
        program=command.argv[0],
        args=command.argv[1:],
        env=list(command.env.items()),
        cwd=command.cwd,
        stdin=command.stdin,
        capture=output == "capture",
        timeout_ms=None if command.timeout is None else round(command.timeout * 1000),
    )
    try:
        done = process.tee(request) if output == "tee" else process.run(request)
    except Err as error:
        match error.value:
            case process.RunError_Denied(why):
                raise Denied(why) from None
            case process.RunError_NotFound(why):
                raise NotFound(why) from None
            case process.RunError_TimedOut():
                raise TimedOut from None
        raise RunError(error.value.value) from None
    return Finished(done.code, done.stdout, done.stderr)
