"""Tells the host which of the author's lines is running, for the message of a timeout or a crash.

The host sees only the interpreter's own stack.
"""

import sys
from collections import Counter
from pathlib import Path
from types import CodeType
from typing import Any

from wit_world.imports import host

# A line goes quiet after so many runs, so that a long loop is as fast as ever. The last line that
# was noted is then one of that loop's.
_RUNS_NOTED = 100
# One of the ids that Python has not set aside for debuggers and profilers.
_TOOL = 4


def follow(project: Path) -> None:
    """Notes the lines of the modules below ``project``, but for this package's."""
    # Type checkers for Python 3.11 do not know it. The component's interpreter is newer.
    monitoring: Any = vars(sys)["monitoring"]
    theirs, ours = f"{project}/", f"{Path(__file__).parent}/"
    runs: Counter[tuple[str, int]] = Counter()

    def on_line(code: CodeType, line: int) -> object:
        file = code.co_filename
        if not file.startswith(theirs) or file.startswith(ours):
            return monitoring.DISABLE
        host.note_place(f"{file.removeprefix(theirs)}:{line} in {code.co_qualname}")
        runs[file, line] += 1
        return monitoring.DISABLE if runs[file, line] >= _RUNS_NOTED else None

    monitoring.use_tool_id(_TOOL, "heatshield")
    monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
    monitoring.set_events(_TOOL, monitoring.events.LINE)
