from dataclasses import MISSING, asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar, overload

from . import _lenient
from ._host import host

T = TypeVar("T")
D = TypeVar("D")


@dataclass(frozen=True)
class DeclaredOutput:
    """An output that the template asks for."""

    name: str
    error_output: bool = False
    """Whether Heat fails the deployment when it is present."""


@dataclass(kw_only=True)
class Deployment:
    """One piece of work from Heat. The defaults are for tests."""

    id: str = "test-id"
    """New for every action and update. Safe to use as a file name."""
    key: str = "test-key"
    """The same for every action and update of one resource of one stack. Safe as a file name."""
    name: str = "test"
    """It lasts across updates only if the template sets it. Check it before use in a path."""
    group: str = "test"
    action: str = "CREATE"
    """CREATE, UPDATE, DELETE, SUSPEND or RESUME."""
    config: Any = field(default=None, repr=False)
    """A string or a dict."""
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    inputs: dict[str, Any] = field(default_factory=dict, repr=False)
    outputs: list[DeclaredOutput] = field(default_factory=list)
    config_dir: Path = Path()
    """The directory that the hook may always write. In the sandbox it is the current one."""

    @overload
    def input(self, name: str, kind: type[T]) -> T: ...
    @overload
    def input(self, name: str, kind: type[T], default: D) -> T | D: ...
    def input(self, name: str, kind: Any, default: Any = MISSING) -> Any:
        """One input as a ``kind``, or ``default`` if it is absent or unset.

        Heat does not hold values to their declared type, so "8080" reads as an int, "true" as a
        bool, "a,b" as a ``list[str]``, and anything as a str.
        """
        with _lenient.reading("input"):
            return _lenient.member(self.inputs, name, kind, default)

    def inputs_as(self, kind: type[T]) -> T:
        """All inputs as a dataclass, with the conversions of `input`."""
        return _lenient.whole("input", self.inputs, kind)

    @overload
    def option(self, name: str, kind: type[T]) -> T: ...
    @overload
    def option(self, name: str, kind: type[T], default: D) -> T | D: ...
    def option(self, name: str, kind: Any, default: Any = MISSING) -> Any:
        """One option as a ``kind``, or ``default`` if it is absent or unset."""
        with _lenient.reading("option"):
            return _lenient.member(self.options, name, kind, default)

    def options_as(self, kind: type[T]) -> T:
        """All options as a dataclass."""
        return _lenient.whole("option", self.options, kind)

    def config_as(self, kind: type[T]) -> T:
        """The config as a ``kind``. Unless that is str, text that holds JSON reads as that JSON."""
        return _lenient.whole("config", self.config, kind)

    def document(self) -> dict[str, Any]:
        """The deployment as Heat sent it, less withheld inputs."""
        return host.document() or {
            **{key: getattr(self, key) for key in ("id", "name", "group", "config", "options")},
            "inputs": [{"name": name, "value": value} for name, value in self.inputs.items()],
            "outputs": [asdict(output) for output in self.outputs],
        }
