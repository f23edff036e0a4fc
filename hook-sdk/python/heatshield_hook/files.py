"""Writes in one step, modes, owners and links. For the rest, use `pathlib`.

A user or group is a name or a number. A native test leaves owners alone, so it needs no root.
"""

import os
from pathlib import Path

from ._host import host

__all__ = ["create_dir", "set_mode", "set_owner", "symlink", "write"]

_Account = str | int | None


def set_mode(path: str | os.PathLike[str], mode: int) -> None:
    """Changes the mode of a file or directory inside a writable grant."""
    host.set_mode(os.path.abspath(path), mode & 0o777)


def set_owner(path: str | os.PathLike[str], user: _Account = None, group: _Account = None) -> None:
    """Changes the owner of one of the hook's own files or directories. None changes nothing."""
    host.set_owner(os.path.abspath(path), _spelt(user), _spelt(group))


def write(
    path: str | os.PathLike[str],
    content: str | bytes,
    mode: int,
    *,
    user: _Account = None,
    group: _Account = None,
) -> None:
    """Replaces a file in one step, so that no reader sees half of it or a wider mode.

    It keeps its user and its group, unless they are given.
    """
    data = content.encode() if isinstance(content, str) else bytes(memoryview(content))
    host.write(os.path.abspath(path), data, mode & 0o777, _spelt(user), _spelt(group))


def symlink(target: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Makes ``path`` a symbolic link to ``target``. Both must lie inside ``write`` in policy.

    Unlike `os.symlink`, it replaces a link that is there, in one step.
    """
    host.symlink(os.fspath(target), os.path.abspath(path))


def create_dir(path: str | os.PathLike[str], mode: int) -> None:
    """Makes a directory with ``mode``, and its ancestors. One that exists stays as it is."""
    if not os.path.isdir(path):
        Path(path).mkdir(parents=True)
        set_mode(path, mode)


def _spelt(account: _Account) -> str | None:
    return None if account is None else str(account)
