"""`subprocess.run` and what is built on it. The host runs a program to its end in one call."""

import errno
import io
import os
import sys
from typing import Any, NoReturn

from .. import _wasm
from .._command import Command, Denied, NotFound, RunError, TimedOut
from . import patching

# It runs where the programs do, which see other files than the hook.
_WHICH = """
IFS=:; set -f
case $0 in */*) set -- "$0";; *) for dir in $PATH; do set -- "$@" "${dir:-.}/$0"; done;; esac
for file; do if [ -f "$file" ] && [ -x "$file" ]; then printf %s "$file"; break; fi; done
"""
# These make no difference to a program that has run to its end.
_IGNORED = {"bufsize", "close_fds", "restore_signals", "start_new_session", "process_group"}

_first_environment: dict[str, str] = {}


def install() -> None:
    patching.when_imported("subprocess", _patch_subprocess)
    patching.when_imported("shutil", lambda shutil: patching.replace(shutil, which=_which))
    patching.replace(os, system=_system)


def note_environment() -> None:
    _first_environment.update(os.environ)


def _patch_subprocess(subprocess: Any) -> None:
    def refuse(popen: Any, *_: object, **__: object) -> NoReturn:
        raise OSError("a hook cannot go on while a program runs; use subprocess.run, not Popen")

    def call(args: Any, **named: Any) -> int:
        return int(_run(args, **named).returncode)

    patching.replace(subprocess, run=_run, call=call)
    patching.replace(subprocess.Popen, __init__=refuse)


def _system(command: str) -> int:
    """Returns a wait status."""
    code = int(_run(command, shell=True).returncode)
    return code << 8 if code >= 0 else -code


def _which(cmd: Any, mode: int = os.X_OK, path: Any = None) -> str | None:
    env = None if path is None else {"PATH": os.fsdecode(path)}
    return _find(cmd, env, None)


def _find(program: Any, env: dict[str, str] | None, cwd: Any) -> str | None:
    found = _run(["/bin/sh", "-c", _WHICH, program], capture_output=True, env=env, cwd=cwd).stdout
    return os.fsdecode(found) or None


def _not_found(program: str) -> OSError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)


def _run(
    args: Any,
    *,
    input: Any = None,
    stdin: Any = None,
    stdout: Any = None,
    stderr: Any = None,
    capture_output: bool = False,
    shell: bool = False,
    executable: Any = None,
    cwd: Any = None,
    env: Any = None,
    timeout: float | None = None,
    check: bool = False,
    text: bool | None = None,
    universal_newlines: bool | None = None,
    encoding: str | None = None,
    errors: str | None = None,
    **others: object,
) -> Any:
    import subprocess

    patching.need_host("run a program")
    for name, value in others.items():
        if name not in _IGNORED and value not in (None, ()):
            raise ValueError(f"a hook's program cannot have `{name}`; policy says how it runs")
    if capture_output:
        stdout = stderr = subprocess.PIPE
    words = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
    words = ["/bin/sh", "-c", *words] if shell else words
    argv = [os.fsdecode(word) for word in (executable or words[0], *words[1:])]
    if isinstance(input, str):
        input = input.encode(encoding or "utf-8", errors or "strict")
    elif input is None and stdin not in (None, subprocess.PIPE, subprocess.DEVNULL, sys.stdin):
        with open(_descriptor(stdin), "rb", closefd=False) as file:
            input = file.read()
    # The host gives a program its own environment, to which the hook's changes are added.
    variables = os.environ.items() - _first_environment.items() if env is None else env.items()
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in variables}
    # The host looks only on its own PATH.
    if "/" not in argv[0] and variables.get("PATH") not in (None, _first_environment.get("PATH")):
        if not (found := _find(argv[0], {"PATH": variables["PATH"]}, cwd)):
            raise _not_found(argv[0])
        argv[0] = found
    command = Command(argv, variables, os.path.abspath(cwd or "."), bytes(input or b""), timeout)

    try:
        done = _wasm.run(command, "stream" if stdout is None and stderr is None else "capture")
    except NotFound:
        raise _not_found(argv[0]) from None
    except TimedOut:
        raise subprocess.TimeoutExpired(args, timeout or 0) from None
    except RunError as error:
        raise (PermissionError if isinstance(error, Denied) else OSError)(str(error)) from None

    def deliver(output: bytes, to: Any, own: Any) -> Any:
        if to == subprocess.PIPE:
            if text or universal_newlines or encoding or errors:
                return io.TextIOWrapper(io.BytesIO(output), encoding or "utf-8", errors).read()
            return output
        if to != subprocess.DEVNULL and output:
            with open(_descriptor(own if to is None else to), "wb", closefd=False) as file:
                file.write(output)
        return None

    if stderr == subprocess.STDOUT:
        streams = deliver(done.stdout + done.stderr, stdout, 1), None
    else:
        streams = deliver(done.stdout, stdout, 1), deliver(done.stderr, stderr, 2)
    completed = subprocess.CompletedProcess(args, done.code, *streams)
    if check:
        completed.check_returncode()
    return completed


def _descriptor(file: Any) -> int:
    return file if isinstance(file, int) else int(file.fileno())
