"""`os` and `open` with modes and owners, which WASI lacks, and with the bundle's files."""

import builtins
import errno
import io
import os
import stat as kinds
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from types import SimpleNamespace
from typing import Any, Self

from componentize_py_types import Err
from wit_world.imports import files, permissions

from . import bundle, patching

# What the host takes from the mode of every new file.
_HOST_UMASK = 0o022
# The host's words for an error end in Linux's number, which is not WASI's.
_ERRORS = {
    "not granted": errno.EPERM,
    "(os error 1)": errno.EPERM,
    "(os error 2)": errno.ENOENT,
    "(os error 13)": errno.EACCES,
    "(os error 17)": errno.EEXIST,
}

_wasi = SimpleNamespace(**vars(os), open_file=io.open)
_umask = _HOST_UMASK
# The path of each descriptor, since the host changes files only by their paths.
_opened: dict[int, str] = {}


def install() -> None:
    for function in (open, mkdir, stat, lstat, fstat, access, listdir, scandir, umask):
        for supported in (os.supports_dir_fd, os.supports_follow_symlinks):
            if getattr(os, function.__name__, None) in supported:
                supported.add(function)
        setattr(os, function.__name__, function)
    patching.replace(os, chmod=chmod, fchmod=chmod, chown=chown, fchown=chown, lchown=lchown)
    patching.replace(os, DirEntry=DirEntry)
    patching.replace(io, open=open_file)
    patching.replace(builtins, open=open_file)
    patching.when_imported("tokenize", lambda it: patching.replace(it, _builtin_open=open_file))


def _call(function: Callable[..., None], path: str, *arguments: object) -> None:
    patching.need_host("set a mode or an owner")
    try:
        function(path, *arguments)
    except Err as error:
        for ending, number in _ERRORS.items():
            if error.value.endswith(ending):
                raise OSError(number, os.strerror(number), path) from None
        raise OSError(f"{path}: {error.value}") from None


def _absolute(path: Any, dir_fd: int | None = None) -> str:
    """It keeps each `..`, since where that leads depends on the links before it."""
    if not isinstance(path, int):
        base = os.getcwd() if dir_fd is None else _absolute(dir_fd)
        return str(PurePosixPath(base, os.fsdecode(path)))
    held = _wasi.fstat(path)
    with suppress(KeyError, OSError):
        if _wasi.stat(_opened[path]).st_ino == held.st_ino:
            return _opened[path]
    raise OSError("the file has moved since it was opened; change it by its new path")


def _followed(path: str) -> str:
    """The file that a path leads to, since the host changes nothing through a link."""
    # To read a link outside the grants would advise a grant that is not the one needed.
    if patching.is_running and permissions.look_up(path, False):
        with suppress(OSError):
            for _ in range(40):
                path = os.path.join(os.path.dirname(path), os.readlink(path))
    return path


def umask(mask: int, /) -> int:
    global _umask
    old, _umask = _umask, mask & 0o777
    return old


def open(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    """The host creates the file, so that it is never open to more users than ``mode`` says."""
    if not patching.is_running or not path:
        return int(_wasi.open(path, flags, mode, dir_fd=dir_fd))
    full, mode, is_new = _absolute(path, dir_fd), mode & 0o777 & ~_umask, False
    if full == os.devnull:
        return _unnamed(b"")
    if place := bundle.place(full):
        if flags & os.O_WRONLY:
            raise OSError(errno.EROFS, "The component's own files cannot be written", place)
        return _unnamed(bundle.read(place))
    if flags & os.O_CREAT and mode != 0o666 & ~_HOST_UMASK:
        try:
            # Its owner must be able to open it below.
            _call(files.create, full, mode | 0o600)
            is_new = True
        except FileExistsError:
            if flags & os.O_EXCL:
                raise
        flags &= ~(os.O_CREAT | os.O_EXCL)
    fd: int = _wasi.open(path, flags, mode, dir_fd=dir_fd)
    _opened[fd] = full
    if is_new and mode != (mode | 0o600) & ~_HOST_UMASK:
        _call(files.set_mode, full, mode)
    return fd


def _unnamed(content: bytes) -> int:
    """A descriptor of a temporary file that nothing else can reach."""
    path = os.path.join(os.environ["TMPDIR"], f".{os.urandom(8).hex()}")
    fd: int = _wasi.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    os.unlink(path)
    with _wasi.open_file(fd, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return fd


def open_file(file: Any, *arguments: Any, **named: Any) -> Any:
    # The opener comes seventh after the file.
    if len(arguments) < 7 and named.get("opener") is None:
        named["opener"] = lambda path, flags: open(path, flags, 0o666)
    return _wasi.open_file(file, *arguments, **named)


def mkdir(path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    _wasi.mkdir(path, mode, dir_fd=dir_fd)
    if patching.is_running and mode & ~_umask != 0o777 & ~_HOST_UMASK:
        try:
            chmod(path, mode & ~_umask, dir_fd=dir_fd)
        except OSError:
            os.rmdir(path, dir_fd=dir_fd)
            raise


def chmod(path: Any, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    if mode & 0o7000:
        raise PermissionError(
            "a hook cannot set the setuid, setgid or sticky bit; with `exec`, run chmod"
        )
    full = _absolute(path, dir_fd)
    _call(files.set_mode, _followed(full) if follow_symlinks else full, mode & 0o777)


def chown(
    path: Any,
    uid: int | str,
    gid: int | str,
    *,
    dir_fd: int | None = None,
    follow_symlinks: bool = True,
) -> None:
    """It takes names too, for `shutil.chown`."""
    full = _absolute(path, dir_fd)
    target = _followed(full)
    if target != full and not follow_symlinks:
        raise PermissionError(
            "a hook cannot change the owner of a symbolic link; with `exec`, run chown -h"
        )
    user, group = (None if account == -1 else str(account) for account in (uid, gid))
    _call(files.set_owner, target, files.Owner(user, group))


def lchown(path: Any, uid: int, gid: int) -> None:
    chown(path, uid, gid, follow_symlinks=False)


def stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    if place := bundle.place(path):
        return bundle.stat(place)
    found: os.stat_result = _wasi.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
    if not patching.is_running:
        return found
    known = None
    with suppress(OSError, UnicodeError):
        full = _absolute(path, dir_fd).encode().decode()
        known = permissions.look_up(full, follow_symlinks)
    # Where the mode is unknown, a copy must be neither unusable nor open to others.
    known = known or permissions.Stat(0o700 if kinds.S_ISDIR(found.st_mode) else 0o600, 0, 0)
    reduced: Any = found.__reduce__()
    fields, more = reduced[1]
    mode = found.st_mode | known.mode
    return os.stat_result((mode, *fields[1:4], known.uid, known.gid, *fields[6:]), more)


def lstat(path: Any, *, dir_fd: int | None = None) -> os.stat_result:
    return stat(path, dir_fd=dir_fd, follow_symlinks=False)


def fstat(fd: int) -> os.stat_result:
    return stat(fd)


def access(path: Any, mode: int, **named: Any) -> bool:
    if place := bundle.place(path):
        return (bundle.is_file(place) or bundle.is_dir(place)) and not mode & os.W_OK
    if not _wasi.access(path, mode, **named):
        return False
    # WASI takes every file for a program.
    return not mode & os.X_OK or bool(stat(path, dir_fd=named.get("dir_fd")).st_mode & 0o111)


def listdir(path: Any = ".") -> list[Any]:
    return bundle.names(place) if (place := bundle.place(path)) else list(_wasi.listdir(path))


class DirEntry(os.PathLike[Any]):
    """Python's own would give `shutil.copytree` a mode of zero for each file."""

    def __init__(self, directory: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(directory, name)

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return lstat(self.path).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return kinds.S_ISDIR(self._kind(follow_symlinks))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return kinds.S_ISREG(self._kind(follow_symlinks))

    def is_symlink(self) -> bool:
        return kinds.S_ISLNK(self._kind(False))

    def is_junction(self) -> bool:
        return False

    def _kind(self, follow_symlinks: bool) -> int:
        try:
            return self.stat(follow_symlinks=follow_symlinks).st_mode
        except FileNotFoundError:
            return 0


class _Listing(Iterator[DirEntry]):
    def __init__(self, directory: Any) -> None:
        self.directory, self.names = directory, iter(listdir(directory))

    def __next__(self) -> DirEntry:
        return DirEntry(self.directory, next(self.names))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.names = iter(())


def scandir(path: Any = None) -> Any:
    if isinstance(path, int):
        return _wasi.scandir(path)
    return _Listing("." if path is None else os.fspath(path))
