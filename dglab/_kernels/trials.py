"""Compare the Triton kernel, or CUDA graphs, with the ordinary way: first their results, and then their times.

`verdicts.py` runs this as `python -m dglab._kernels.trials PART DEVICE`, and reads the JSON on its last line.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from statistics import median
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from dglab.bomf import BoMF, collect_reconstruction_losses
from dglab.methods import ERM

from .graphs import GraphedUpdate
from .verdicts import FallbackWarning, Verdict

# The paper's second layer, with the default settings of `BoMF`, receives features of this shape in training.
FEATURES = (32, 64, 14, 14)
N_STEPS = 8  # that are compared, with and without a graph
N_TIMINGS = 9
# Rounding makes a few patches choose other atoms, and a GPU adds in varying order. A real fault differs far more.
TOLERANCE = {"kernel": 0.02, "graphs": 0.1}


def try_kernel(device: torch.device) -> Verdict:
    """Compare the outputs and the gradients under OMP and ISTA, and time both passes under ISTA."""
    features = torch.randn(FEATURES).to(device)
    weights = torch.randn(FEATURES).to(device)
    layers = [BoMF(addressing="omp").to(device).eval(), BoMF(addressing="ista").to(device).eval()]
    for layer in layers:
        actual = both_passes(layer, "triton", features, weights)
        expected = both_passes(layer, "reference", features, weights)
        for name in expected:
            error = relative_error(actual[name], expected[name])
            if not error <= TOLERANCE["kernel"]:  # NaN fails too
                return Verdict("wrong", f"under {layer.settings.addressing}, {name} differs by {error:.1%}")
    fast = partial(both_passes, layers[-1], "triton", features, weights)
    ordinary = partial(both_passes, layers[-1], "reference", features, weights)
    return race(fast, ordinary, device)


def both_passes(layer: BoMF, implementation: Any, features: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Return all that a training step gets from the layer."""
    layer.implementation = implementation
    features = features.detach().requires_grad_()
    with collect_reconstruction_losses() as losses:
        output = layer(features)
    to_features, to_atoms = torch.autograd.grad((output * weights).sum() + losses[0], [features, layer.atoms])
    return {
        "the output": output.detach(),
        "the reconstruction loss": losses[0].detach(),
        "the features' gradient": to_features,
        "the atoms' gradient": to_atoms,
    }


def try_graphs(device: torch.device) -> Verdict:
    """Train a small network twice, with and without a graph. Compare how its weights moved, and time a step."""
    training: Any = SimpleNamespace(optimizer="adam", learning_rate=1e-3, atom_learning_rate=1e-3, weight_decay=0.0)
    start = nn.utils.parameters_to_vector(small_network().parameters()).to(device)
    ordinary = ERM().build(small_network().to(device), training)
    graphed = ERM().build(small_network().to(device), training)
    replay = GraphedUpdate(graphed, device)

    generator = torch.Generator()
    for step in range(N_STEPS):
        batches = [(torch.rand(32, 3, 32, 32).to(device), torch.randint(10, (32,)).to(device))]
        ordinary.update(batches, step / N_STEPS, generator)
        replay(batches, step / N_STEPS, generator)

    expected = nn.utils.parameters_to_vector(ordinary.model.parameters()) - start
    actual = nn.utils.parameters_to_vector(graphed.model.parameters()) - start
    error = relative_error(actual, expected)
    if not error <= TOLERANCE["graphs"]:
        return Verdict("wrong", f"the weights' change in {N_STEPS} steps differs by {error:.1%}")
    return race(partial(replay, batches, 1.0, generator), partial(ordinary.update, batches, 1.0, generator), device)


def small_network() -> nn.Module:
    """Build the same network at each call."""
    torch.manual_seed(0)
    block = [nn.Conv2d(3, 16, 5), nn.MaxPool2d(4), nn.ReLU()]
    return nn.Sequential(*block, nn.Flatten(), nn.Linear(16 * 7 * 7, 10))


@torch.no_grad()
def relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual - expected).norm() / expected.norm())


def race(fast: Callable[[], object], ordinary: Callable[[], object], device: torch.device) -> Verdict:
    ours = milliseconds(fast, device)
    theirs = milliseconds(ordinary, device)
    detail = f"right, and {theirs / ours:.2g} times the ordinary speed ({ours:.3g} ms against {theirs:.3g} ms)"
    return Verdict("faster" if ours < theirs else "slower", detail)


def milliseconds(call: Callable[[], object], device: torch.device) -> float:
    """Return the median time of a call, with the wait for the device's work."""
    times = []
    for _ in range(N_TIMINGS):
        started = time.perf_counter()
        call()
        torch.get_device_module(device).synchronize(device)
        times.append(1000 * (time.perf_counter() - started))
    return median(times)


if __name__ == "__main__":
    warnings.simplefilter("error", FallbackWarning)  # or else the ordinary way would be compared with itself
    torch.manual_seed(0)
    trial = {"kernel": try_kernel, "graphs": try_graphs}[sys.argv[1]]
    print(json.dumps(asdict(trial(torch.device(sys.argv[2])))))
