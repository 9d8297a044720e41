"""`dglab.check`: run an answer on fresh inputs, and name the likely mistake if it is wrong."""

import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

import torch
from torch import Tensor

from dglab.errors import unknown_name
from dglab.experiments.randomness import globally_seeded

from .exercises import EXERCISES
from .exercises.base import NO_RETURN, Exercise, Misuse

N_CASES = 3
MARKS = {"passed": "✓", "blank": "○", "wrong": "✗"}
# Drawing and importing solve no exercise.
FREE_TO_CALL = ("dglab.plots.", "importlib.", "dglab.__getattr__.", "dglab.course.__getattr__.")


@dataclass(frozen=True)
class Verdict:
    """It is true if the answer passed, so that a cell can go on with `if dglab.check(answer):`."""

    status: Literal["passed", "blank", "wrong"]
    message: str

    def __bool__(self) -> bool:
        return self.status == "passed"

    def _ipython_display_(self) -> None:
        """`check` has already printed it."""


class Watched:
    """An answer that notes when it calls into dglab, by whatever name and through whatever helper.

    It may call what is in `may_use`, and what it is handed as an argument.
    """

    def __init__(self, answer: Callable[..., Any], may_use: Iterable[Callable[..., Any]]) -> None:
        self.answer, self.may_use = answer, tuple(may_use)
        self.borrowed: str | None = None  # the first of dglab's functions that it should not have called

    def __call__(self, *inputs: Any) -> Any:
        allowed = (*FREE_TO_CALL, *map(_dotted_name, (*self.may_use, *inputs)))
        inside: FrameType | None = None  # an allowed call that is under way; what it calls is allowed too

        def watch(frame: FrameType, event: str, _: Any) -> None:
            nonlocal inside
            if event == "return" and frame is inside:
                inside = None
            elif event == "call" and inside is None and self.borrowed is None:
                name = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
                if f"{name}.".startswith(allowed):
                    inside = frame
                elif name.startswith("dglab."):
                    self.borrowed = name

        previous = sys.getprofile()
        sys.setprofile(watch)
        try:
            return self.answer(*inputs)
        finally:
            sys.setprofile(previous if callable(previous) else None)  # cProfile's can't be put back


def _dotted_name(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}."


def check(answer: Callable[..., Any]) -> Verdict:
    """Check the answer to an exercise, which is found by the function's name, and print the verdict."""
    name = getattr(answer, "__name__", None)
    if not callable(answer) or name is None:
        raise TypeError("Pass the function itself, without calling it, as in dglab.check(soft_threshold).")
    if name not in EXERCISES:
        raise unknown_name("exercise", name, EXERCISES)
    watched = Watched(answer, EXERCISES[name].may_use)
    verdict = judge(EXERCISES[name], watched)
    print(f"{MARKS[verdict.status]} {name}: {verdict.message}")
    if verdict and watched.borrowed:
        print(f"  But it calls {watched.borrowed}. To earn credit when it is graded, do that work yourself.")
    return verdict


def judge(exercise: Exercise, answer: Callable[..., Any], first_seed: int = 0) -> Verdict:
    for seed in range(first_seed, first_seed + N_CASES):
        expected = _outcome(exercise, exercise.solution, seed)
        try:
            actual = _outcome(exercise, answer, seed)
        except NotImplementedError:
            return Verdict("blank", "not answered yet. Replace the `raise` line with your code.")
        except Misuse as error:
            return Verdict("wrong", str(error))
        except Exception as error:
            hints = [hint for pattern, hint in exercise.crashes.items() if re.search(pattern, str(error))]
            return Verdict("wrong", "\n  ".join([f"your code raised {type(error).__name__}: {error}", *hints[:1]]))
        if not _close(actual, expected):
            for hint, mistake in exercise.mistakes.items():
                if _close(actual, _outcome(exercise, mistake, seed)):
                    return Verdict("wrong", hint)
            return Verdict("wrong", _describe(actual, expected))
    return Verdict("passed", "correct.")


def _outcome(exercise: Exercise, function: Callable[..., Any], seed: int) -> list[Tensor]:
    """What `function` returns on the inputs for `seed`, as a list of tensors."""
    with globally_seeded(seed), torch.enable_grad():
        inputs = exercise.inputs()
        before = [value.clone() if isinstance(value, Tensor) else None for value in inputs]
        result = exercise.observe(function, *inputs)
    if any(old is not None and not torch.equal(old, new) for old, new in zip(before, inputs, strict=True)):
        raise Misuse("your function changed one of its arguments. Build a new tensor, or work on a `.clone()`.")
    parts = result if isinstance(result, tuple) else (result,)
    if any(part is None for part in parts):
        raise Misuse(NO_RETURN)
    return [torch.as_tensor(part).detach().cpu().double() for part in parts]


def _close(actual: list[Tensor], expected: list[Tensor]) -> bool:
    return len(actual) == len(expected) and all(
        a.shape == e.shape and torch.allclose(a, e, rtol=2e-3, atol=2e-4, equal_nan=True)
        for a, e in zip(actual, expected, strict=True)
    )


def _describe(actual: list[Tensor], expected: list[Tensor]) -> str:
    if len(actual) != len(expected):
        return f"expected {len(expected)} returned value(s), got {len(actual)}."
    got, wanted = next((a, e) for a, e in zip(actual, expected, strict=True) if not _close([a], [e]))
    if got.shape != wanted.shape:
        swapped = " Are two axes swapped?" if sorted(got.shape) == sorted(wanted.shape) else ""
        return f"expected shape {tuple(wanted.shape)} on the test input, got {tuple(got.shape)}.{swapped}"
    if not got.abs().max() < 1e4 * max(1.0, float(wanted.abs().max())):
        return "the values blow up or are not finite. Look for a step that diverges, or a division by zero."
    worst = int((got - wanted).abs().argmax())
    return (
        f"a value is {got.flatten()[worst]:.4g} where {wanted.flatten()[worst]:.4g} "
        "was expected. Try a tiny example by hand, or open the hint."
    )
