"""Write heatshield hooks in Python.

A hook is the function ``apply`` in ``hook.py``::

    from heatshield_hook import Deployment, Outputs

    def apply(deployment: Deployment) -> Outputs:
        name = deployment.input("name", str)
        return {"greeting": f"Hello, {name}!"}

The package also works natively, so a test can call ``apply(Deployment(inputs={...}))``.
"""

from . import files, process
from ._deployment import DeclaredOutput, Deployment
from ._failure import Failure, Outputs

__all__ = ["DeclaredOutput", "Deployment", "Failure", "Outputs", "files", "process"]
