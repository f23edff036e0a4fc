"""The machine's name, and the truth about sockets."""

import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from .. import _wasm
from . import patching

NO_SOCKETS = (
    "a hook has no sockets or DNS; use urllib, requests or httpx with the `http` grant, "
    "or run a program"
)
# These modules unpack the whole tuple, and make no use of the name.
_UNPACKERS = ("platform", "sysconfig")


class _Uname(tuple[str, ...]):
    """Asks for the name only when that is read, since the rest needs no grant."""

    _fields: tuple[str, ...] = ("sysname", "nodename", "release", "version", "machine")

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(name)
        return self[self._fields.index(name)]

    def __getitem__(self, key: Any) -> Any:
        at = range(len(self))[key]
        if isinstance(at, range):
            return tuple(self[index] for index in at)
        return _host_name() if at == 1 else super().__getitem__(at)

    def __iter__(self) -> Iterator[str]:
        if sys._getframe(1).f_globals.get("__name__") in _UNPACKERS:
            return super().__iter__()
        return iter(tuple(self[:]))

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in self._asdict().items())
        return f"uname_result({', '.join(fields)})"

    def _asdict(self) -> dict[str, str]:
        return dict(zip(self._fields, self, strict=True))


class _PlatformUname(_Uname):
    _fields = ("system", "node", "release", "version", "machine", "processor")


def install() -> None:
    system, _, *rest = os.uname()
    of_os, of_platform = _Uname((system, "", *rest)), _PlatformUname((system, "", *rest, ""))
    patching.replace(os, uname=lambda: of_os)
    patching.when_imported("platform", lambda it: patching.replace(it, uname=lambda: of_platform))
    patching.when_imported("socket", _patch_socket)


def _host_name() -> str:
    patching.need_host("get the host name")
    return _wasm.host_name()


def _patch_socket(socket: Any) -> None:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise OSError(NO_SOCKETS)

    patching.replace(socket.socket, __init__=refuse)
    patching.replace(socket, gethostname=_host_name, getaddrinfo=refuse, getnameinfo=refuse)
    patching.replace(socket, gethostbyname=refuse, gethostbyname_ex=refuse, gethostbyaddr=refuse)
