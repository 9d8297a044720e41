"""BoMF against its peers on the paper's second layer, and how its time and memory grow.

python benchmarks/bomf_speed.py [--device cuda] [--threads N]
"""

import json
import math
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from peers import BAD_CODE
from timing import median_seconds, ms, parse_options, print_table, watch_memory
from torch import Tensor

import dglab
from dglab.bomf import BoMF, Windows, collect_reconstruction_losses
from dglab.models import input_of

PLAIN = "plain PyTorch ISTA, forward and backward"
MATCHED = "dglab ISTA, forward, with atoms enough for the lasso's error"


def forward(layer: BoMF, features: Tensor) -> Tensor:
    """Returns the mean squared error of a patch."""
    with torch.no_grad(), collect_reconstruction_losses() as losses:
        layer(features)
    return losses[0]


def both_passes(layer: BoMF, features: Tensor) -> Tensor:
    features = features.detach().requires_grad_()
    with collect_reconstruction_losses() as losses:
        output = layer(features)
    torch.autograd.grad(output.square().mean() + losses[0], (features, layer.atoms))
    return losses[0].detach()


def plain_pytorch(atoms: Tensor, features: Tensor) -> Tensor:
    """The layer as one would first write it: 5 iterations, the top 8, autograd. It is even spared the fold."""
    features = features.detach().requires_grad_()
    patches = features.unfold(1, 4, 1).unfold(2, 5, 1).unfold(3, 5, 1).reshape(-1, 100)
    with torch.no_grad():
        gram, correlations = atoms @ atoms.T, patches @ atoms.T
        c, codes = float(torch.linalg.eigvalsh(gram)[-1]), torch.zeros_like(correlations)
        threshold = 0.3 * float(correlations[::100].abs().amax(dim=1).mean()) / c
        for _ in range(5):
            codes = F.softshrink(codes + (correlations - codes @ gram) / c, threshold)
    chosen = atoms[codes.abs().topk(8).indices]
    fixed = chosen.detach()
    beta = torch.linalg.solve(fixed @ fixed.mT + 1e-4 * torch.eye(8, device=atoms.device), fixed @ patches[:, :, None])
    composed = (beta * chosen).sum(dim=1)
    error = (composed - patches.detach()).square().sum(dim=1).mean()
    torch.autograd.grad(composed.square().mean() + error, (features, atoms))
    return error.detach()


def run_peers(patches: Tensor, atoms: Tensor, support: float) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problem.npz")
        np.savez(path, patches=patches.cpu().numpy(), atoms=atoms.detach().cpu().numpy(), support=support)
        for _ in range(10):
            command = [sys.executable, Path(__file__).with_name("peers.py"), path, str(torch.get_num_threads())]
            result = subprocess.run(command, stdout=subprocess.PIPE)
            if result.returncode != BAD_CODE:
                break
            print("(SPAMS returned empty codes; trying again in a new process)")
        result.check_returncode()
    return json.loads(result.stdout)


def at_most_error(error: float, layer: BoMF, features: Tensor, energy: float) -> dict[str, float]:
    """Raise `n_active` until the layer composes with at most this error."""
    while (reached := float(forward(layer, features)) / energy) > error:
        layer = layer.variant(n_active=layer.settings.n_active + 1)
    seconds = median_seconds({"": partial(forward, layer, features)}, 15)[""]
    return {"seconds": seconds, "error": reached, "support": layer.settings.n_active}


def compare(title: str, ista: BoMF, features: Tensor) -> None:
    omp, reference = ista.variant(addressing="omp"), ista.variant()
    reference.implementation = "reference"
    patches = Windows(features.shape[1:], (4, 5, 5), (1, 1, 1), features.device).unfold(features)
    energy, support = float(patches.square().sum(dim=1).mean()), float(ista.count_uses(features).sum()) / len(patches)
    atoms, products = ista.atoms.detach(), patches.new_empty(len(patches), 200)
    size = 2048 if features.is_cpu else len(patches)  # in pieces that stay in a CPU's cache

    ours = {
        "dglab OMP, forward": partial(forward, omp, features),
        "dglab ISTA, forward": partial(forward, ista, features),
        "dglab ISTA, forward and backward": partial(both_passes, ista, features),
    }
    slow = {
        "dglab's reference ISTA, forward and backward": partial(both_passes, reference, features),
        PLAIN: partial(plain_pytorch, ista.atoms, features),
    }
    floor = {"floor": lambda: [torch.mm(part, atoms.T, out=products[: len(part)]) for part in patches.split(size)]}
    seconds = median_seconds(ours, 15) | median_seconds(floor, 15) | median_seconds(slow, 3)
    rows = {
        name: {"seconds": seconds[name], "error": float(call()) / energy, "support": support}
        for name, call in (ours | slow).items()
    }
    rows[PLAIN]["support"] = 8
    rows["dglab OMP, forward"]["support"] = float(omp.count_uses(features).sum()) / len(patches)
    rows |= run_peers(patches, atoms, support)
    if "spams.lasso" in rows and rows["spams.lasso"]["error"] < rows["dglab ISTA, forward"]["error"]:
        rows[MATCHED] = at_most_error(rows["spams.lasso"]["error"], ista, features, energy)
        seconds[MATCHED] = rows[MATCHED]["seconds"]
    print_table(
        f"{title}: {len(patches):,} patches",
        ["", "Time", "Error", "Atoms per patch"],
        [
            [name, "" if math.isnan(r["seconds"]) else ms(r["seconds"]), f"{r['error']:.1%}", f"{r['support']:.1f}"]
            for name, r in rows.items()
        ]
        + [["the floor: `patches @ atoms.T` by `torch.mm`", ms(seconds["floor"]), "", ""]],
    )
    omp_name, ista_name, both_name = ours
    print()
    pairs = [("spams.omp", omp_name), ("spams.lasso", ista_name), ("spams.lasso", MATCHED)]
    for peer, own in pairs + [(name, both_name) for name in slow]:
        if peer in rows and own in rows:
            print(f"- {own}: {rows[peer]['seconds'] / seconds[own]:.1f} times faster than {peer}")
    for own in (omp_name, ista_name):
        print(f"- {own}: {seconds[own] / seconds['floor']:.1f} times the floor")


def grow(shape: tuple[int, ...], settings: dict[str, Any], device: torch.device, threads: int) -> list[str]:
    """Time and extra peak memory of both passes. It runs in a fresh process, so that no freed memory is reused."""
    torch.set_num_threads(threads)
    layer, features = BoMF(**settings).to(device), torch.randn(shape, device=device)
    both_passes(layer, features[:1, :4, :17, :17])
    held = torch.cuda.memory_allocated() if device.type == "cuda" else 0
    with watch_memory() as samples:
        both_passes(layer, features)
    extra = torch.cuda.max_memory_allocated() - held if device.type == "cuda" else max(samples) - samples[0]
    repeats = 1 if "implementation" in settings else 3
    seconds = median_seconds({"": partial(both_passes, layer, features)}, repeats)[""]
    n = shape[0] * len(Windows(shape[1:], layer.settings.window, layer.settings.stride).origins)
    return [
        f"{n:,}",
        ms(seconds),
        f"{1e6 * seconds / n:.2f} µs",
        f"{features.nbytes / 1e6:.0f} MB",
        f"{extra / 1e6:.0f} MB",
    ]


def main() -> None:
    options = parse_options(__doc__)
    torch.manual_seed(0)
    compare("Random input and atoms", BoMF().to(options.device).eval(), torch.randn(32, 64, 14, 14).to(options.device))
    model = dglab.load_model("metacnn", options.device)
    images = dglab.load_domains(only=["mnist"])["mnist"].test.first(32).floats().to(options.device)
    compare(
        "The shipped MetaCNN's features and atoms", model.features.bomf2, input_of(model.features.bomf2, model, images)
    )

    large = {"window": (3, 17, 17), "stride": (1, 4, 4), "n_atoms": 100, "n_active": 4}
    cases: dict[str, Any] = {
        "second layer, batch 32": ((32, 64, 14, 14), {}),
        "second layer, batch 320": ((320, 64, 14, 14), {}),
        "second layer, 1,000 atoms": ((32, 64, 14, 14), {"n_atoms": 1000}),
        "224 pixels, 17×17 window, batch 8": ((8, 3, 224, 224), large),
        "224 pixels, 17×17 window, batch 80": ((80, 3, 224, 224), large),
        "reference, second layer, batch 16": ((16, 64, 14, 14), {"implementation": "reference"}),
        "reference, second layer, batch 160": ((160, 64, 14, 14), {"implementation": "reference"}),
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [
            [name, *pool.submit(grow, *case, options.device, options.threads).result()] for name, case in cases.items()
        ]
    print_table(
        "Growth, forward and backward", ["", "Patches", "Time", "Per patch", "Input", "Extra peak memory"], rows
    )


if __name__ == "__main__":
    main()
