"""The module `ssl` in a hook: what HTTP clients need to describe a connection that the host makes.

The host always checks a server's certificate. A context can neither loosen nor replace that.
"""

import os
from enum import IntEnum
from typing import Any, NoReturn

OPENSSL_VERSION = "none; heatshield makes the connections"
HAS_SNI = HAS_NEVER_CHECK_COMMON_NAME = False
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLS_CLIENT = 16
OP_NO_COMPRESSION = OP_NO_TICKET = OP_NO_SSLv2 = OP_NO_SSLv3 = OP_NO_TLSv1 = OP_NO_TLSv1_1 = 0
VERIFY_X509_PARTIAL_CHAIN = VERIFY_X509_STRICT = 0

Purpose = IntEnum("Purpose", "SERVER_AUTH CLIENT_AUTH")
TLSVersion = IntEnum(
    "TLSVersion", "MINIMUM_SUPPORTED SSLv3 TLSv1 TLSv1_1 TLSv1_2 TLSv1_3 MAXIMUM_SUPPORTED"
)


class SSLError(OSError):
    """The TLS handshake failed."""


class SSLCertVerificationError(SSLError, ValueError):
    """Never raised, since the host does not say why a handshake failed."""


CertificateError = SSLCertVerificationError
SSLEOFError = SSLSyscallError = SSLWantReadError = SSLWantWriteError = SSLZeroReturnError = type(
    "SSLSocketError", (SSLError,), {}
)


class SSLSocket:
    """A hook has none. Libraries name it in annotations and tests of types."""


SSLObject = SSLSocket


class SSLContext:
    check_hostname = True
    verify_mode = CERT_REQUIRED
    options = verify_flags = 0
    post_handshake_auth = None

    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT) -> None:
        self.protocol = protocol

    def load_verify_locations(
        self, cafile: Any = None, capath: Any = None, cadata: Any = None
    ) -> None:
        check_trust(cafile, capath or cadata)

    def load_cert_chain(self, certfile: Any, *_: object, **__: object) -> None:
        check_trust(None, certfile)

    def load_default_certs(self, *_: object, **__: object) -> None:
        """The host has chosen these."""

    set_alpn_protocols = set_ciphers = set_default_verify_paths = load_default_certs

    def wrap_socket(self, *_: object, **__: object) -> NoReturn:
        raise SSLError("a hook has TLS only as HTTPS, by urllib, requests or httpx")

    wrap_bio = wrap_socket


def create_default_context(purpose: object = None, **locations: Any) -> SSLContext:
    context = SSLContext()
    context.load_verify_locations(**locations)
    return context


_create_default_https_context = _create_unverified_context = _create_stdlib_context = SSLContext


def check_trust(ca_file: Any, *others: object) -> None:
    """To go on would trust servers that the author meant to shut out."""
    is_usual = ca_file in (None, True, False) or os.fsdecode(ca_file).endswith("certifi/cacert.pem")
    if not is_usual or any(others):
        raise SSLError(
            "heatshield makes the TLS connection, so a hook cannot bring CAs or a client "
            "certificate; a private CA goes in the system's store or the agent's `ca_file`"
        )
