"""`pwd`, `grp` and the hook's own ids, which Python for WASI leaves out."""

import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from . import files, patching


class _User(NamedTuple):
    pw_name: str
    pw_passwd: str
    pw_uid: int
    pw_gid: int
    pw_gecos: str
    pw_dir: str
    pw_shell: str


class _Group(NamedTuple):
    gr_name: str
    gr_passwd: str
    gr_gid: int
    gr_mem: list[str]


def install() -> None:
    pwd = sys.modules["pwd"] = ModuleType("pwd")
    grp = sys.modules["grp"] = ModuleType("grp")
    patching.replace(pwd, struct_passwd=_User, getpwall=_users, getpwnam=_user, getpwuid=_user)
    patching.replace(grp, struct_group=_Group, getgrall=_groups, getgrnam=_group, getgrgid=_group)
    patching.replace(os, getuid=_uid, geteuid=_uid, getgid=_gid, getegid=_gid)
    patching.replace(
        Path,
        owner=lambda path, **named: _user(path.stat(**named).st_uid).pw_name,
        group=lambda path, **named: _group(path.stat(**named).st_gid).gr_name,
    )
    patching.when_imported("shutil", lambda shutil: patching.replace(shutil, chown=_chown))


def _own_file() -> os.stat_result:
    """The run's temporary directory belongs to the hook's user. A build has none."""
    return os.stat(os.environ["TMPDIR"] if patching.is_running else __file__)


def _uid() -> int:
    return _own_file().st_uid


def _gid() -> int:
    return _own_file().st_gid


def _chown(path: Any, user: int | str | None = None, group: Any = None, **named: Any) -> None:
    """The host looks up the names, so this needs no grant to read them."""
    if user is None and group is None:
        raise ValueError("give a user, a group or both")
    files.chown(path, -1 if user is None else user, -1 if group is None else group, **named)


def _rows(file: str, width: int) -> list[list[str]]:
    try:
        patching.need_host("look up an account")
        lines = Path(file).read_text(errors="replace").splitlines()
    except OSError as error:
        # Libraries that can do without a name catch only this.
        raise KeyError(str(error)) from None
    rows = (line.split(":") for line in lines)
    return [row for row in rows if len(row) == width and row[2].isdigit()]


def _users() -> list[_User]:
    return [
        _User(name, password, int(uid), int(gid), comment, home, shell)
        for name, password, uid, gid, comment, home, shell in _rows("/etc/passwd", 7)
    ]


def _groups() -> list[_Group]:
    return [
        _Group(name, password, int(gid), members.split(",") if members else [])
        for name, password, gid, members in _rows("/etc/group", 4)
    ]


def _user(key: int | str) -> _User:
    for user in _users():
        if key in (user.pw_name, user.pw_uid):
            return user
    raise KeyError(f"there is no user {key!r} in /etc/passwd")


def _group(key: int | str) -> _Group:
    for group in _groups():
        if key in (group.gr_name, group.gr_gid):
            return group
    raise KeyError(f"there is no group {key!r} in /etc/group")
