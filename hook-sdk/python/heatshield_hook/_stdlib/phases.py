"""What is done as the component is built, and what as it starts on a server."""

import os
import sys
from pathlib import Path
from typing import Any

from . import accounts, bundle, coroutines, files, imports, machine, patching, programs, tls, web


def install() -> None:
    """Called as the component is built, before the hook is imported and binds any names."""
    bundle.pack()
    imports.install()
    sys.modules["ssl"] = tls
    for part in (files, accounts, machine, programs, web, coroutines):
        part.install()
    patching.when_imported("zoneinfo", _find_time_zones)


def start() -> None:
    """Called on the server, before the hook's function."""
    patching.is_running = True
    programs.note_environment()
    if zoneinfo := sys.modules.get("zoneinfo"):
        _find_time_zones(zoneinfo)


def is_ours(file: str) -> bool:
    """Whether a frame in this file stands in for one of Python's built-in functions."""
    return Path(file).parent == Path(__file__).parent


def _find_time_zones(zoneinfo: Any) -> None:
    """The hook would be refused the other places where Python looks."""
    zoneinfo.reset_tzpath([os.environ["TZDIR"]] if "TZDIR" in os.environ else [])
