"""An exercise's cases vary in size and in sign, so that an answer which is right for only one of them fails."""

import inspect
from collections import defaultdict

import pytest
import torch
from torch.utils._pytree import tree_leaves

from dglab.course.exercises.base import EXERCISES
from dglab.course.grading.gradebook import FIRST_SEED
from dglab.course.judging import N_CASES, _outcome, methods_of

# Lengths that the task itself fixes, or that only the model in the case depends on.
FIXED = {"SmallNet": {32}, "slope_by_hand": {2}, "MyDsfg": {4}}
FIXED |= {name: {4} for name in ("MyMldg", "MyGroupDro", "MyIrm", "source_risks")}
# Arguments that are never negative in a lesson.
NEVER_NEGATIVE = set(
    """images ink paper mix learning_rate ridge bags bag penalty threshold c usage weights generated in_domain alpha
    beta w step_size eps method control validation target factor confidence new_confidence label_noise flip progress
    rate votes source_bags site_bags""".split()  # noqa: SIM905
)
SIGNED_ALL_THE_SAME = {("change_contrast", "factor"), ("rebuild_images", "images"), ("bag_accuracy", "weights")}


def arguments_of(exercise, first_seed):
    """Each argument's values, as the answer receives them in all the cases."""
    values = defaultdict(list)

    def spy_on(function):
        def spy(*inputs):
            for name, value in inspect.signature(function).bind(*inputs).arguments.items():
                values[name] += tree_leaves(value)
            return function(*inputs)

        return spy

    solution = exercise.solution
    if isinstance(solution, type):
        methods = {name: spy_on(method) for name, method in methods_of(solution).items()}
        spy = type(solution.__name__, (solution,), methods)
    else:
        spy = spy_on(solution)
    for seed in range(first_seed, first_seed + N_CASES):
        _outcome(exercise, spy, seed)
    return values


@pytest.mark.parametrize("name", EXERCISES)
@pytest.mark.parametrize("first_seed", [0, FIRST_SEED])
def test_every_axis_and_number_varies_and_takes_each_sign_that_it_can(name, first_seed):
    faults = []
    for argument, values in arguments_of(EXERCISES[name], first_seed).items():
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        numbers = [value for value in values if isinstance(value, int | float)]
        for axis, lengths in enumerate(map(set, zip(*(tensor.shape for tensor in tensors), strict=False))):
            is_rgb = lengths == {3} and (axis == 1 or argument == "weight")
            if len(lengths) == 1 and not is_rgb and not lengths <= FIXED.get(name, set()):
                faults.append(f"axis {axis} of {argument} is always {lengths}")
        if len(set(numbers)) == 1 and (name, argument) != ("MyMldg", "progress"):
            faults.append(f"{argument} is always {numbers[0]}")
        floats = [
            each.detach().flatten() for each in map(torch.as_tensor, tensors + numbers) if each.is_floating_point()
        ]
        is_signed = argument not in NEVER_NEGATIVE or (name, argument) in SIGNED_ALL_THE_SAME
        if floats and is_signed and not torch.cat(floats).min() < 0 < torch.cat(floats).max():
            faults.append(f"{argument} has one sign")
    assert not faults
