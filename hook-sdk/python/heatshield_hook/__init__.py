"""Write heatshield hooks in Python.

A hook is the function ``apply`` in ``hook.py``::

    from heatshield_hook import Deployment, Outputs

    def apply(deployment: Deployment) -> Outputs:
        name = deployment.input("name", str)
        return {"greeting": f"Hello, {name}!"}

The package also works natively, so a test can call ``apply(Deployment(inputs={...}))``.
"""

from . import files, process, services
from ._deployment import DeclaredOutput, Deployment
from ._failure import Failure, Outputs
from ._host import host as _host_functions

__all__ = [
    "DeclaredOutput",
    "Deployment",
    "Failure",
    "Outputs",
    "files",
    "host_name",
    "process",
    "services",
]


def host_name() -> str:
    """The machine's host name. Policy must grant ``exec``, or ``read = ["/etc/hostname"]``."""
    return _host_functions.host_name()
