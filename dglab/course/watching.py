"""Notice when an answer leaves its work to dglab, by whatever name and through whatever helper."""

import inspect
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from .exercises.base import Exercise, Function

# Drawing and importing solve no exercise.
FREE_TO_CALL = ("dglab.plots.", "importlib.", "dglab.__getattr__.", "dglab.course.__getattr__.")


class Watched:
    """`answer` is the given one, watched. It may call what the exercise allows, `also`, and its own arguments.

    Of a class, the methods that the solution defines are watched.
    """

    def __init__(self, exercise: Exercise, answer: Any, also: Iterable[Function] = ()) -> None:
        self.may_use = (*exercise.may_use, *also)
        self.borrowed: str | None = None  # the first of dglab's functions that it should not have called
        if isinstance(answer, type):
            names = [name for name in methods_of(exercise.solution) if hasattr(answer, name)]
            self.answer: Any = type(answer.__name__, (answer,), {n: self._watch(getattr(answer, n)) for n in names})
        else:
            self.answer = self._watch(answer)

    def _watch(self, function: Function) -> Function:
        def watched(*inputs: Any) -> Any:
            previous = sys.getprofile()
            sys.setprofile(self._profile((*FREE_TO_CALL, *map(_dotted_name, (*self.may_use, *inputs)))))
            try:
                return function(*inputs)
            finally:
                sys.setprofile(previous if callable(previous) else None)  # cProfile's can't be put back

        return watched

    def _profile(self, allowed: tuple[str, ...]) -> Callable[[FrameType, str, Any], None]:
        inside: FrameType | None = None  # an allowed call that is under way; what it calls is allowed too

        def on_event(frame: FrameType, event: str, _: Any) -> None:
            nonlocal inside
            if event == "return" and frame is inside:
                inside = None
            elif event == "call" and inside is None and self.borrowed is None:
                name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
                if f"{name}.".startswith(allowed):
                    inside = frame
                elif name.startswith("dglab."):
                    self.borrowed = name

        return on_event


def methods_of(cls: Any) -> dict[str, Function]:
    """Those that the class itself defines: `__init__`, and any with a plain name."""
    functions = {name: value for name, value in vars(cls).items() if inspect.isfunction(value)}
    return {name: value for name, value in functions.items() if name == "__init__" or not name.startswith("__")}


def _dotted_name(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}."
