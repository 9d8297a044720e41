"""The GPU kernel against the reference and `torch.compile`, and a training step with and without a CUDA graph.

python benchmarks/gpu_speed.py --device cuda

On a CPU it tries the same code on one small image, with the CPU's kernel.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from bomf_speed import both_passes
from timing import median_seconds, ms, parse_options, print_table
from torch import Tensor

import dglab
from dglab.bomf import BoMF, reference

PAPER_STEPS = 37_500


def measure(call: Callable[[], Tensor], features: Tensor, energy: float) -> list[str]:
    """The first call's time, the median time, the error, and the peak memory beyond what was held before."""
    first = median_seconds({"": call}, 1, warm_up=0)[""]
    seconds, memory = median_seconds({"": call}, 15)[""], ""
    if features.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        call()
        memory = f"{(torch.cuda.max_memory_allocated() - held) / 1e6:.0f} MB"
    return [f"{first:.1f} s", ms(seconds), f"{float(call()) / energy:.1%}", memory]


def layer_table(title: str, layer: BoMF, features: Tensor) -> None:
    patches = layer._windows(features).unfold(features)
    energy, call = float(patches.square().sum(dim=1).mean()), partial(both_passes, layer, features)
    floor = ms(median_seconds({"": lambda: patches @ layer.atoms.detach().T}, 15)[""])
    rows = {}
    if features.is_cuda:
        from dglab._kernels.triton import launch

        layer.implementation, usual = "triton", launch.TILE
        for launch.TILE in (usual // 4, usual // 2, 2 * usual, usual):
            rows[f"triton, TILE = {launch.TILE}{' (used)' * (usual == launch.TILE)}"] = measure(call, features, energy)
    else:
        rows["fused"] = measure(call, features, energy)
    layer.implementation, eager = "reference", (reference.forward, reference.backward)
    rows["reference"] = measure(call, features, energy)
    reference.forward, reference.backward = map(torch.compile, eager)
    rows["reference, under `torch.compile`"] = measure(call, features, energy)
    reference.forward, reference.backward = eager
    header = ["", "First call", "Both passes", "Error", "Extra memory", "The floor, `patches @ atoms.T`"]
    print_table(f"{title}: {len(patches):,} patches", header, [[name, *row, floor] for name, row in rows.items()])


def seconds_per_step(recipe: str, device: torch.device) -> float:
    """Between two validations of a real run, so that the whole loop counts, and starting up does not."""
    steps, times = 1000 if device.type == "cuda" else 4, []
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"steps": steps, "n_validations": 2, "device": device, "progress": False}
        mnist = dglab.load_domains(only=["mnist"])["mnist"]
        data = {"mnist": mnist if device.type == "cuda" else mnist.first(mnist.n_train + 8)}
        dglab.train(recipe, data, source="mnist", out=folder, watch=lambda _: times.append(time.monotonic()), **options)
    return (times[1] - times[0]) / (steps / 2)


def step_table(device: torch.device) -> None:
    ways, rows = {"0": "reference, eager", "1": "kernel and graph"} if device.type == "cuda" else {"0": "CPU"}, []
    for trusted, how in ways.items():
        os.environ["DGLAB_GPU_KERNEL"] = trusted
        plain, metacnn = seconds_per_step("erm", device), seconds_per_step("metacnn", device)
        rows.append([how, ms(plain), ms(metacnn), f"{metacnn / plain:.1f}", f"{PAPER_STEPS * metacnn / 60:.1f} min"])
    print_table("A training step at batch 32", ["", "Plain", "MetaCNN", "Ratio", f"{PAPER_STEPS:,} steps"], rows)


if __name__ == "__main__":
    device = parse_options(__doc__).device
    torch.manual_seed(0)
    empty_cache = tempfile.TemporaryDirectory()  # so that a first call includes compiling
    os.environ["TRITON_CACHE_DIR"] = empty_cache.name
    if device.type == "cuda":
        tokens = BoMF((384, 1, 1), n_atoms=2048, addressing="omp").to(device).eval()
        layer_table("The second layer, ISTA", BoMF().to(device).eval(), torch.randn(32, 64, 14, 14, device=device))
        layer_table("384 × 1 × 1, 2,048 atoms, OMP", tokens, torch.randn(32, 384, 16, 16, device=device))
    else:
        layer_table("The second layer, ISTA", BoMF(n_iterations=1).eval(), torch.randn(1, 8, 14, 14))
    step_table(device)
