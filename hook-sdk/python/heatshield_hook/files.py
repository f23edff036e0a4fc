"""Files with modes, which `os` cannot set in the sandbox. For the rest, use `pathlib`."""

import os
from contextlib import suppress
from pathlib import Path

from ._host import host

__all__ = ["create_dir", "set_mode", "write"]


def set_mode(path: str | os.PathLike[str], mode: int) -> None:
    """Changes the mode of a file or directory inside a writable grant."""
    host.set_mode(os.path.abspath(path), mode & 0o777)


def write(path: str | os.PathLike[str], content: str | bytes, mode: int) -> None:
    """Replaces a file in one step, so that no reader sees half of it or a wider mode."""
    draft = Path(os.path.abspath(path)).with_name(".heatshield-draft")
    # An interrupted run may have left one. If it stays, creating fails.
    with suppress(OSError):
        draft.unlink()
    created_with = mode & 0o755 | 0o200
    host.create(str(draft), created_with)
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    if mode != created_with:
        set_mode(draft, mode)
    draft.replace(path)


def create_dir(path: str | os.PathLike[str], mode: int) -> None:
    """Makes a directory with ``mode``, and its ancestors. One that exists stays as it is."""
    if not os.path.isdir(path):
        Path(path).mkdir(parents=True)
        set_mode(path, mode)
