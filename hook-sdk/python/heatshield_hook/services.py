"""systemd's units. The hook's policy must name each one that it changes in ``services``.

Each call waits until it is done, and raises `Failure` with what systemctl said. A refused call
fails the deployment, even if the hook goes on. In a native test there is no host, so every call
fails and the machine is left alone.
"""

from ._host import host

__all__ = [
    "daemon_reload",
    "disable",
    "enable",
    "is_active",
    "is_enabled",
    "reload",
    "reload_or_restart",
    "restart",
    "start",
    "stop",
    "try_restart",
]


def start(unit: str) -> None:
    """Starts a unit, such as ``nginx.service``, unless it is running."""
    host.control("START", unit)


def stop(unit: str) -> None:
    """Stops a unit."""
    host.control("STOP", unit)


def restart(unit: str) -> None:
    """Stops a unit if it is running, and starts it."""
    host.control("RESTART", unit)


def try_restart(unit: str) -> None:
    """Restarts a unit only if it is running."""
    host.control("TRY_RESTART", unit)


def reload(unit: str) -> None:
    """Has a unit read its config again."""
    host.control("RELOAD", unit)


def reload_or_restart(unit: str) -> None:
    """Reloads a unit if it can be reloaded, and restarts it otherwise."""
    host.control("RELOAD_OR_RESTART", unit)


def enable(unit: str) -> None:
    """Has a unit start at boot."""
    host.control("ENABLE", unit)


def disable(unit: str) -> None:
    """Keeps a unit from starting at boot."""
    host.control("DISABLE", unit)


def daemon_reload() -> None:
    """Has systemd read its unit files again. Any ``services`` grant allows it."""
    host.daemon_reload()


def is_active(unit: str) -> bool:
    """Whether a unit is running. It need not be a granted one."""
    return host.is_active(unit)


def is_enabled(unit: str) -> bool:
    """Whether a unit starts at boot. It need not be a granted one."""
    return host.is_enabled(unit)
