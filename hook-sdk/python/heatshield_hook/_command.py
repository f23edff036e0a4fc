"""What `process` and the two hosts share."""

from dataclasses import dataclass
from typing import Literal

from ._failure import Failure

Output = Literal["stream", "capture", "tee"]


@dataclass(frozen=True)
class Command:
    argv: list[str]
    env: dict[str, str]
    cwd: str | None
    stdin: bytes
    timeout: float | None


@dataclass(frozen=True)
class Finished:
    """A program that has exited."""

    code: int
    """The exit status, or minus the number of the signal that ended it."""
    stdout: bytes
    stderr: bytes


class RunError(Failure):
    """A program did not run to its end."""


class Denied(RunError):
    """Policy does not grant ``exec``."""


class NotFound(RunError):
    """The program is not installed."""


class TimedOut(RunError):
    """The program outlasted its timeout."""

    def __init__(self) -> None:
        super().__init__("the program did not finish in time")
