"""The host's functions inside the sandbox. componentize-py generates `wit_world` as it builds."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from componentize_py_types import Err
from wit_world.imports import files, host, process, services

from ._command import Command, Denied, Finished, NotFound, Output, RunError, TimedOut
from ._failure import Failure


@contextmanager
def _raising(kind: type[Exception], context: str = "") -> Iterator[None]:
    """Turns the host's error into an exception of this kind."""
    try:
        yield
    except Err as error:
        raise kind(f"{context}{error.value}") from None


def document() -> dict[str, Any] | None:
    return dict(json.loads(host.document()))


def host_name() -> str:
    with _raising(OSError, "failed to get the host name: "):
        return host.host_name()


def set_mode(path: str, mode: int) -> None:
    with _raising(OSError, f"failed to set the mode of {path!r}: "):
        files.set_mode(path, mode)


def set_owner(path: str, user: str | None, group: str | None) -> None:
    with _raising(OSError, f"failed to set the owner of {path!r}: "):
        files.set_owner(path, files.Owner(user, group))


def write(path: str, content: bytes, mode: int, user: str | None, group: str | None) -> None:
    with _raising(OSError, f"failed to write {path!r}: "):
        files.write(path, content, mode, files.Owner(user, group))


def symlink(target: str, path: str) -> None:
    with _raising(OSError, f"failed to make the link {path!r}: "):
        files.symlink(target, path)


def control(action: str, unit: str) -> None:
    with _raising(Failure):
        services.control(services.Action[action], unit)


def daemon_reload() -> None:
    with _raising(Failure):
        services.daemon_reload()


def is_active(unit: str) -> bool:
    with _raising(Failure):
        return services.is_active(unit)


def is_enabled(unit: str) -> bool:
    with _raising(Failure):
        return services.is_enabled(unit)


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
