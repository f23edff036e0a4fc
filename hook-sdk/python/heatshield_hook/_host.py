"""The host's functions: the real ones in the sandbox, and stand-ins for native tests."""

import sys

if sys.platform == "wasi":
    from . import _wasm as host
else:
    from . import _native as host

__all__ = ["host"]
