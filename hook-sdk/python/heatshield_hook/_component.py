"""The component's exports, which call the author's `hook` module.

A component is a snapshot that is taken once this module has been imported.
"""

import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from io import TextIOWrapper
from pathlib import Path
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world.imports import host, types

from . import _place, _wasm
from ._deployment import DeclaredOutput, Deployment
from ._failure import Failure, Outputs
from ._stdlib import phases

T = TypeVar("T")

phases.install()
hook = importlib.import_module("hook")
if not callable(getattr(hook, "apply", None)):
    raise TypeError("hook.py must define apply(deployment)")


class Handler:
    def apply(self, deployment: types.Deployment) -> list[types.Entry]:
        try:
            return _within(deployment.config_dir, lambda: _encode(hook.apply(_decode(deployment))))
        except Failure as failure:
            message, status, outputs = _valid(str(failure)), failure.status, failure.outputs
        try:
            entries = _encode(outputs)
        except Failure as bad_output:
            message, entries = f"{message}\n{bad_output}", []
        raise Err(types.Failure(message, status, entries))


class Pruner:
    def prune(self, config_dir: str, current: list[types.Deployment]) -> None:
        try:
            _within(config_dir, lambda: hook.prune(Path(config_dir), list(map(_decode, current))))
        except Failure as failure:
            raise Err(_valid(str(failure))) from None


def _within(config_dir: str, work: Callable[[], T]) -> T:
    """Calls ``work`` in the config dir, and makes whatever it raises a `Failure`."""
    try:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):
                # By line, so that the log shows what was printed before a timeout.
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
        os.chdir(config_dir)
        phases.start()
        _place.follow(Path(str(hook.__file__)).parent)
        return work()
    except Failure:
        raise
    except BaseException as error:  # noqa: BLE001 - even sys.exit must not trap
        _print_frames(error)
        raise Failure(f"{type(error).__name__}: {error}") from None
    finally:
        _wasm.flush()


def _print_frames(error: BaseException) -> None:
    """Leaves out the SDK's own frames, and the directories that exist only in a build."""
    print("Traceback (most recent call last):", file=sys.stderr)
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if code.co_filename != __file__ and not phases.is_ours(code.co_filename):
            name = Path(code.co_filename).name
            print(f'  File "{name}", line {line}, in {code.co_name}', file=sys.stderr)


def _valid(text: str) -> str:
    """A lone surrogate cannot cross to the host."""
    return text.encode(errors="replace").decode()


def _decode(deployment: types.Deployment) -> Deployment:
    def members(entries: list[types.Entry]) -> dict[str, Any]:
        return {entry.name: json.loads(entry.value) for entry in entries}

    return Deployment(
        id=deployment.id,
        key=host.key_of(deployment.id) or "",
        name=deployment.name,
        group=deployment.group,
        action=deployment.action,
        config=json.loads(deployment.config),
        options=members(deployment.options),
        inputs=members(deployment.inputs),
        outputs=[DeclaredOutput(each.name, each.error_output) for each in deployment.outputs],
        config_dir=Path(deployment.config_dir),
    )


def _encode(outputs: Outputs | None) -> list[types.Entry]:
    if not isinstance(outputs, Mapping | None):
        raise Failure("outputs must be a dict, or None")
    entries = []
    for name, value in (outputs or {}).items():
        try:
            text = json.dumps(value, allow_nan=False, default=os.fspath)
        except (TypeError, ValueError):
            raise Failure(f"the output `{name}` cannot be written as JSON") from None
        entries.append(types.Entry(_valid(str(name)), text))
    return entries
