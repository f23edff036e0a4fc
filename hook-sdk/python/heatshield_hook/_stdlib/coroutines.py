"""An event loop that has only timers. Python's own needs a pair of sockets to wake itself."""

import time
from typing import Any

from . import patching


class _Selector:
    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            raise RuntimeError("every task is waiting, and a hook has nothing that could wake one")
        time.sleep(timeout)
        return []


def install() -> None:
    patching.when_imported("asyncio", _patch_asyncio)


def _patch_asyncio(asyncio: Any) -> None:
    def do_nothing(*_: object) -> None:
        """There are no events, and no other thread to hear from."""

    members = {
        "_selector": _Selector(),
        "_process_events": do_nothing,
        "_write_to_self": do_nothing,
    }
    loop = type("EventLoop", (asyncio.BaseEventLoop,), members)
    asyncio.new_event_loop = asyncio.events.new_event_loop = loop
