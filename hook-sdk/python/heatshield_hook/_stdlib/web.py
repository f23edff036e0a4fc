"""HTTP clients hand their requests to the host, which checks the grant and makes the connection.

`urllib` and `requests` rest on `http.client`, whose socket is replaced. `httpx` has its own.
"""

import io
import warnings
from collections.abc import Callable, Iterable
from math import ceil
from typing import Any

from componentize_py_types import Err
from wit_world.imports import http as host

from . import machine, patching, tls


def install() -> None:
    patching.when_imported("http.client", _patch_http_client)
    patching.when_imported("urllib.request", _patch_urllib)
    patching.when_imported("urllib3.connection", _patch_urllib3)
    patching.when_imported("requests.adapters", _patch_requests)
    patching.when_imported("httpx", _patch_httpx)
    # To look for ~/.netrc would be a refusal in every request.
    patching.when_imported("requests.utils", lambda utils: patching.replace(utils, NETRC_FILES=()))
    warnings.filterwarnings("ignore", "urllib3 v2 only supports OpenSSL")


def _send(
    method: str, url: str, headers: Iterable[tuple[bytes, bytes]], body: bytes, timeout: object
) -> host.Response:
    import socket
    from urllib.parse import urlsplit

    def site(address: str) -> bytes:
        return (urlsplit(address).hostname or "").rstrip(".").encode("idna")

    patching.need_host("send a request")
    fields = [host.Header(name.decode("latin-1"), value) for name, value in headers]
    for field in fields:
        if field.name.lower() == "host" and site("//" + field.value.decode("latin-1")) != site(url):
            raise OSError("a hook cannot send another Host than that of the URL")
    # Python's default is an object that stands for no timeout.
    timeout_ms = ceil(timeout * 1000) if isinstance(timeout, int | float) else None
    try:
        return host.send(host.Request(method, url, fields, body, timeout_ms))
    except Err as error:
        kinds: dict[host.Cause, type[OSError]] = {
            host.Cause.DENIED: PermissionError,
            host.Cause.DNS: socket.gaierror,
            host.Cause.CONNECTION: ConnectionRefusedError,
            host.Cause.TLS: tls.SSLError,
            host.Cause.TIMED_OUT: TimeoutError,
        }
        raise kinds.get(error.value.cause, OSError)(error.value.message) from None


class _Socket:
    """Takes one request as HTTP/1.1, and has the host send it when the reply is read."""

    def __init__(self, connection: Any, scheme: str) -> None:
        # The host's requests go through no proxy.
        name = connection._tunnel_host or connection.host
        port = connection._tunnel_port if connection._tunnel_host else connection.port
        name = f"[{name.strip('[]')}]" if ":" in name else name
        self.origin = f"{scheme}://{name}:{port}"
        self.timeout: object = connection.timeout
        self.written = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self.written.write(data)

    def settimeout(self, timeout: float | None) -> None:
        self.timeout = timeout

    def makefile(self, *_: object) -> io.BufferedReader:
        return io.BufferedReader(_Deferred(self._exchange))

    def close(self) -> None:
        """There is nothing to release."""

    def _exchange(self) -> bytes:
        from http.client import responses

        method, target, headers, body = _parse(self.written.getvalue())
        url = self.origin + target if target.startswith("/") else target
        reply = _send(method, url, headers, body, self.timeout)
        lines = [f"HTTP/1.1 {reply.status} {responses.get(reply.status, '')}".encode()]
        for header in reply.headers:
            if header.name not in ("connection", "transfer-encoding"):
                lines.append(header.name.title().encode() + b": " + header.value)
        return b"\r\n".join([*lines, b"Connection: close", b"", reply.body])


class _Deferred(io.RawIOBase):
    """Fails at the first read, where a client is ready for a socket to fail."""

    def __init__(self, produce: Callable[[], bytes]) -> None:
        self.produce = produce
        self.content: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.content = self.content or io.BytesIO(self.produce())
        return self.content.readinto(buffer)


def _parse(request: bytes) -> tuple[str, str, list[tuple[bytes, bytes]], bytes]:
    head, _, body = request.partition(b"\r\n\r\n")
    first, *lines = head.replace(b"\r\n\t", b" ").replace(b"\r\n ", b" ").split(b"\r\n")
    method, target, _version = first.decode().split(" ")
    headers = [(name, value.strip()) for name, _, value in (line.partition(b":") for line in lines)]
    if any(
        (name.lower(), value.lower()) == (b"transfer-encoding", b"chunked")
        for name, value in headers
    ):
        chunks, pieces = io.BytesIO(body), []
        while size := int(chunks.readline(), 16):
            pieces.append(chunks.read(size))
            chunks.readline()
        body = b"".join(pieces)
    return method, target, headers, body


def _connect_plain(connection: Any) -> None:
    connection.sock = _Socket(connection, "http")


def _connect_secure(connection: Any) -> None:
    connection.sock = _Socket(connection, "https")


def _patch_http_client(client: Any) -> None:
    client.HTTPConnection.connect = _connect_plain
    client.HTTPSConnection.connect = _connect_secure


def _patch_urllib(request: Any) -> None:
    do_open = request.AbstractHTTPHandler.do_open

    def open_or_explain(*arguments: object, **named: object) -> Any:
        """urllib expects a connection to fail before the reply is read."""
        try:
            return do_open(*arguments, **named)
        except (request.URLError, TimeoutError):
            raise
        except OSError as error:
            raise request.URLError(error) from None

    request.AbstractHTTPHandler.do_open = open_or_explain


def _patch_urllib3(module: Any) -> None:
    def connect(connection: Any) -> None:
        others = ("ca_cert_dir", "ca_cert_data", "cert_file", "assert_fingerprint")
        tls.check_trust(connection.ca_certs, *(getattr(connection, name) for name in others))
        _connect_secure(connection)
        connection.is_verified = connection.proxy_is_verified = True

    module.HTTPConnection.connect = _connect_plain
    module.HTTPSConnection.connect = connect


def _patch_requests(adapters: Any) -> None:
    """The originals look for the CAs' files, which would advise a grant that cannot help."""
    send = adapters.HTTPAdapter.send

    def send_checked(
        adapter: object,
        request: Any,
        stream: bool = False,
        timeout: object = None,
        verify: object = True,
        cert: object = None,
        proxies: object = None,
    ) -> Any:
        if request.url.lower().startswith("https"):
            tls.check_trust(verify, cert)
        return send(adapter, request, stream, timeout, True, None, proxies)

    patching.replace(adapters.HTTPAdapter, send=send_checked, cert_verify=lambda *_: None)


def _patch_httpx(httpx: Any) -> None:
    def create(_: object, verify: object = True, cert: object = None, **others: object) -> None:
        if others.get("uds"):
            raise OSError(machine.NO_SOCKETS)
        tls.check_trust(None if isinstance(verify, tls.SSLContext) else verify, cert)

    def handle_request(_: object, request: Any) -> Any:
        timeout = request.extensions.get("timeout", {}).get("read")
        url = str(request.url.copy_with(userinfo=b""))
        try:
            reply = _send(request.method, url, request.headers.raw, request.read(), timeout)
        except OSError as error:
            kind = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ConnectError
            raise kind(str(error), request=request) from None
        headers = [(header.name.encode(), header.value) for header in reply.headers]
        return httpx.Response(reply.status, headers=headers, stream=httpx.ByteStream(reply.body))

    def do_nothing(*_: object) -> None:
        """There is no pool to close."""

    patching.replace(httpx.HTTPTransport, __init__=create, handle_request=handle_request)
    patching.replace(httpx.HTTPTransport, __enter__=lambda it: it, __exit__=do_nothing)
    patching.replace(httpx.HTTPTransport, close=do_nothing)
