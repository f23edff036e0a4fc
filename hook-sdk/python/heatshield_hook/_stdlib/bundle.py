"""The files that the component carries: Python's library, the packages, and the project's own.

They are on disk only while the component is built. On a server, no grant could lead to them.
"""

import errno
import importlib.util
import os
import sys
import zlib
from contextlib import suppress
from pathlib import Path

from . import patching

# These need a screen, or only serve to install packages.
_UNUSED = {
    *("curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtledemo", "venv", "_pyrepl"),
    *("componentize_py", "pip", "setuptools", "config-3.14-wasm32-wasi"),
}

_roots: set[str] = set()
_files: dict[str, bytes] = {}
_dirs: dict[str, set[str]] = {}


def pack() -> None:
    hook = importlib.util.find_spec("hook")
    project = os.path.dirname(hook.origin) if hook and hook.origin else None
    for root in sys.path:
        if os.path.dirname(root) == "/" and os.path.isdir(root):
            _roots.add(root)
            _pack(Path(root), with_data=root != project, is_project=root == project)


def _pack(directory: Path, *, with_data: bool, is_project: bool) -> None:
    """A project may hold keys and recorded deployments, so not all of its data is taken."""
    names = _dirs[str(directory)] = set()
    for entry in directory.iterdir():
        name = entry.name
        if name.startswith(".") or name == "__pycache__":
            continue
        if is_project and (name in ("tests", "node_modules") or name.startswith("test_")):
            continue
        if entry.is_dir():
            is_unused = not is_project and str(directory) in _roots and name in _UNUSED
            if is_unused or (entry / "pyvenv.cfg").exists() or (is_project and entry.is_symlink()):
                continue
            has_data = with_data or name == "templates" or (entry / "__init__.py").exists()
            _pack(entry, with_data=has_data, is_project=is_project)
            names.add(name)
        elif name.endswith(".py") or (with_data and not name.endswith((".so", ".a", ".pyi"))):
            # A link that leads out of the project cannot be read.
            with suppress(OSError):
                _files[str(entry)] = zlib.compress(entry.read_bytes())
                names.add(name)


def place(path: object) -> str | None:
    """The path's normal form, if the bundle and not the host must answer for it."""
    if not patching.is_running or not isinstance(path, str | bytes | os.PathLike):
        return None
    normal = os.path.normpath(os.fsdecode(path))
    return normal if is_within(normal) else None


def is_within(path: str) -> bool:
    return "/".join(path.split("/", 2)[:2]) in _roots


def is_file(path: str) -> bool:
    return path in _files


def is_dir(path: str) -> bool:
    return path in _dirs


def read(path: str) -> bytes:
    if path not in _files:
        raise _missing(path)
    return zlib.decompress(_files[path])


def names(path: str) -> list[str]:
    if path not in _dirs:
        raise _missing(path)
    return sorted(_dirs[path])


def stat(path: str) -> os.stat_result:
    mode, size = (0o040755, 0) if is_dir(path) else (0o100644, len(read(path)))
    times = {f"st_{which}time_ns": 0 for which in "amc"}
    return os.stat_result((mode, hash(path), 0, 1, 0, 0, size, 0, 0, 0), times)


def _missing(path: str) -> OSError:
    why = (
        "The component has no such file; of a project's data, it holds what is in a package "
        "or in templates/"
    )
    return FileNotFoundError(errno.ENOENT, why, path)
