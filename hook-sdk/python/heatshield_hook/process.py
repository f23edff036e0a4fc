"""Native programs. The hook's policy must say ``exec = "confined"`` or ``exec = "host"``.

``argv`` is the program and its arguments. No shell is involved, so they stay text.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from ._command import Command, Denied, Finished, NotFound, Output, RunError, TimedOut
from ._host import host

__all__ = ["Denied", "Finished", "NotFound", "RunError", "TimedOut", "capture", "run", "tee"]

_Word = str | os.PathLike[str]


class _Settings(TypedDict, total=False):
    env: Mapping[str, str]
    """Added to the environment that the host provides."""
    cwd: _Word
    """The config dir when absent."""
    stdin: str | bytes
    timeout: float
    """Seconds, after which the program is killed."""


def run(argv: Sequence[_Word], **settings: Unpack[_Settings]) -> int:
    """Runs a program and returns its status. Its output goes to the log and to Heat."""
    return _run(argv, "stream", **settings).code


def capture(argv: Sequence[_Word], **settings: Unpack[_Settings]) -> Finished:
    """Runs a program and returns its output, which goes nowhere else."""
    return _run(argv, "capture", **settings)


def tee(argv: Sequence[_Word], **settings: Unpack[_Settings]) -> Finished:
    """Like `run`, and also returns the last 4 MiB of each stream."""
    return _run(argv, "tee", **settings)


def _run(
    argv: Sequence[_Word],
    output: Output,
    *,
    env: Mapping[str, str] | None = None,
    cwd: _Word | None = None,
    stdin: str | bytes = b"",
    timeout: float | None = None,
) -> Finished:
    if isinstance(argv, str) or not argv:
        raise TypeError('give the program and its arguments as a list, such as ["ls", "-l"]')
    command = Command(
        argv=[os.fspath(word) for word in argv],
        env=dict(env or {}),
        cwd=None if cwd is None else os.fspath(cwd),
        stdin=stdin.encode() if isinstance(stdin, str) else stdin,
        timeout=timeout,
    )
    return host.run(command, output)
