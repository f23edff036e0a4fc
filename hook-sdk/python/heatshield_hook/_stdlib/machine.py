"""The machine's name, and the truth about sockets."""

import os
from typing import Any, NoReturn

from .. import _wasm
from . import patching

_NO_SOCKETS = (
    "a hook has no sockets or DNS; use urllib, requests or httpx with the `http` grant, "
    "or run a program"
)


class _Uname(tuple[str, ...]):
    """Asks for the name only when that is read, since libraries unpack this for the rest."""

    sysname = property(lambda self: self[0])
    nodename = property(lambda _: _host_name())
    release = property(lambda self: self[2])
    version = property(lambda self: self[3])
    machine = property(lambda self: self[4])


def install() -> None:
    system, _, *rest = os.uname()
    patching.replace(os, uname=lambda: _Uname((system, "", *rest)))
    patching.when_imported("platform", lambda platform: patching.replace(platform, node=_host_name))
    patching.when_imported("socket", _patch_socket)


def _host_name() -> str:
    patching.need_host("get the host name")
    return _wasm.host_name()


def _patch_socket(socket: Any) -> None:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise OSError(_NO_SOCKETS)

    patching.replace(socket.socket, __init__=refuse)
    patching.replace(socket, gethostname=_host_name, getaddrinfo=refuse, getnameinfo=refuse)
    patching.replace(socket, gethostbyname=refuse, gethostbyname_ex=refuse, gethostbyaddr=refuse)
