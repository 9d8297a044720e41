"""How an exercise is declared."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

Function = Callable[..., Any]
NO_RETURN = "your function returned None. Is a `return` missing?"


class Misuse(Exception):
    """An answer ran, but can't be compared. The message is for the learner."""


def call(function: Function, *inputs: Any) -> Any:
    return function(*inputs)


def integer(low: int, high: int) -> int:
    """From `low` to `high`, both included. Draw the numbers of a case too, so that an answer can't assume them."""
    return int(torch.randint(low, high + 1, ()))


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


@dataclass(frozen=True)
class Exercise:
    solution: Function
    inputs: Callable[[], tuple[Any, ...]]  # draws one case from torch's generator, which the checker seeds
    mistakes: Mapping[str, Function]  # a hint, and a wrong answer that earns it
    crashes: Mapping[str, str] = field(default_factory=dict)  # a pattern in an error's message, and its hint
    observe: Function = call  # turns an answer and its inputs into what is compared, such as gradients
    may_use: tuple[Function, ...] = ()  # dglab's functions and classes that an answer may call and still earn credit


EXERCISES: dict[str, Exercise] = {}


def exercise(
    inputs: Callable[[], tuple[Any, ...]], mistakes: Mapping[str, Function], **options: Any
) -> Callable[[Any], Any]:
    """Register the decorated function as the solution of the exercise of its name."""

    def register(solution: Function) -> Function:
        EXERCISES[solution.__name__] = Exercise(solution, inputs, mistakes, **options)
        return solution

    return register


TRANSPOSED = {
    "cannot be multiplied|size mismatch|inconsistent tensor size": (
        "The dictionary is probably transposed. `atoms` is (atom, dim): `codes @ atoms` rebuilds patches, "
        "and `patches @ atoms.T` correlates them."
    )
}
