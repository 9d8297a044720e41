"""Compile the GPU kernel for named cards, which needs no GPU, and print what it takes of each.

python benchmarks/triton_compile.py [--capability 75 80 90] [--json]
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton
from timing import print_table
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from dglab._kernels.triton import launch
from dglab.bomf import BoMFSettings, Dictionary, Windows

LAYERS = {
    "first layer, OMP": (BoMFSettings((3, 9, 9), (1, 2, 2), 100, 4, "omp"), (3, 32, 32)),
    "second layer, ISTA": (BoMFSettings(), (64, 14, 14)),
    "384 × 1 × 1, 2,048 atoms, OMP": (BoMFSettings((384, 1, 1), (1, 1, 1), 2048, 8, "omp"), (384, 16, 16)),
}


def launches(settings: BoMFSettings, shape: tuple[int, ...]) -> list[tuple[Any, dict[str, Any]]]:
    """Each kernel of both passes, with the arguments that `launch` gives it."""
    features, windows = torch.zeros(1, *shape), Windows(shape, settings.window, settings.stride)
    arguments = features, windows, Dictionary(torch.randn(settings.n_atoms, len(windows.offsets))), settings
    with patch.object(launch, "_launch") as recorder:
        *_, supports = launch.forward(*arguments)
        launch.backward(*arguments, supports, features, torch.ones(()), True)
    return [(call.args[0], call.kwargs) for call in recorder.call_args_list]


def compile_for(capability: int, kernel: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    constants = {name: value for name, value in arguments.items() if name.isupper()}
    pointers = {n: "*fp32" if v.is_floating_point() else "*i32" for n, v in arguments.items() if torch.is_tensor(v)}
    signature = {name: "constexpr" if name in constants else pointers.get(name, "i32") for name in kernel.arg_names}
    aligned = {(kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in pointers}  # as torch allocates
    source, start = ASTSource(kernel, signature, constants, aligned), time.perf_counter()
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": arguments["num_warps"]})
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        (binary := Path(folder, "kernel.cubin")).write_bytes(compiled.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True)
    registers, spilled = (int(re.findall(rf"{name}:(\d+)", usage)[0]) for name in ("REG", "STACK"))
    return {
        "seconds": round(seconds, 1),
        "registers": registers,
        "spilled": spilled,
        "shared": compiled.metadata.shared,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capability", type=int, nargs="+", default=[75, 80, 90])
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = [
        {"capability": capability, "layer": name, "kernel": kernel.__name__} | compile_for(capability, kernel, given)
        for capability in options.capability
        for name, layer in LAYERS.items()
        for kernel, given in launches(*layer)
    ]
    if options.json:
        print(json.dumps(rows))
    else:
        title = "Registers of a thread, and bytes spilled from them; bytes of shared memory"
        print_table(title, list(rows[0]), [[str(value) for value in row.values()] for row in rows])
