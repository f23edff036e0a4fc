"""How and when the library's functions are replaced."""

import sys
from collections.abc import Callable
from typing import Any

is_running = False
"""False while the component is built, when there is no host to call."""

_patches: dict[str, list[Callable[[Any], None]]] = {}


def replace(owner: object, /, **members: object) -> None:
    for name, member in members.items():
        setattr(owner, name, member)


def when_imported(name: str, patch: Callable[[Any], None]) -> None:
    """Patches a module now if it is there, and otherwise once something imports it."""
    _patches.setdefault(name, []).append(patch)
    if name in sys.modules:
        patch(sys.modules[name])


def imported(name: str, module: object) -> None:
    for patch in _patches.get(name, []):
        patch(module)


def need_host(job: str) -> None:
    if not is_running:
        raise OSError(
            f"cannot {job} at the top of a module, which runs as the hook is built; "
            "do it inside `apply`"
        )
