from collections.abc import Mapping

Outputs = Mapping[str, object]
"""The values that a hook hands back to the template. Each is sent as JSON."""


class Failure(Exception):
    """Fails the deployment on purpose. Any other exception fails it too, with a traceback.

    The message ends ``deploy_stderr`` and fills the first error output, so keep secrets out of
    it. Leave it empty when a program's own output says it all.
    """

    def __init__(self, message: str = "", *, status: int = 1, outputs: Outputs | None = None):
        super().__init__(message)
        self.status = status
        self.outputs: Outputs = outputs or {}
