"""Show one line, and not a long traceback, when a student stops a cell of a lesson."""

import traceback
from types import TracebackType
from typing import Any

from dglab._utils.errors import Stopped


def shorten_interruptions() -> None:
    """Set the handler in the running notebook, unless the notebook has a handler already.

    Only `dglab.check` calls this function, so a notebook without exercises keeps its usual tracebacks.
    """
    from IPython import get_ipython

    shell = get_ipython()
    if shell is not None and not shell.custom_exceptions:
        shell.set_custom_exc((KeyboardInterrupt,), _show_one_line)


def _show_one_line(shell: Any, kind: type, error: BaseException, trace: TracebackType, **_: Any) -> None:
    if not isinstance(error, Stopped):  # `dglab.train` has its own message, which says how to resume
        place = ""
        for frame, line in traceback.walk_tb(trace):
            name = frame.f_code.co_name
            if frame.f_globals is shell.user_global_ns and name.isidentifier():  # a function of the notebook
                place = f" It was in `{name}`, at line {line} of that function's cell."
        error = Stopped(f"You stopped this cell.{place} Run the cell again to start it from the top.")
    shell.showtraceback((Stopped, error, trace))
