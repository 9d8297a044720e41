"""`dglab doctor`: try each thing that the lessons need, and say how to mend what fails."""

import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

REINSTALL = "Install dglab again, in a new virtual environment."
MODULES = (
    "torch",
    "torchvision",
    "numba",
    "sklearn",
    "cv2",
    "pandas",
    "seaborn",
    "ipywidgets",
    "anywidget",
    "jupyterlab",
)


def _packages() -> str:
    for module in MODULES:
        import_module(module)
    return ", ".join(
        [f"Python {sys.version.split()[0]}", *(f"{name} {version(name)}" for name in ("torch", "numba", "ipywidgets"))]
    )


def _device() -> str:
    import torch

    from dglab.experiments import pick_device

    device = pick_device()
    torch.nn.Conv2d(1, 1, 1, device=device)(torch.ones(1, 1, 2, 2, device=device)).sum().item()
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU with {torch.get_num_threads()} threads; no CUDA GPU, which the lessons don't need"


def _data() -> str:
    from dglab.data import load_domains
    from dglab.experiments import load_model, shipped_runs

    for name in {"erm", "metacnn", "dsfg", *shipped_runs()}:
        load_model(name)
    return f"{', '.join(load_domains())}; {len(shipped_runs())} trained models"


def _kernel() -> str:
    import torch

    from dglab.bomf import BoMF

    layer = BoMF(implementation="fused").eval()
    features = torch.randn(1, 4, 6, 6, generator=torch.Generator().manual_seed(0))
    output = layer(features)
    output.sum().backward()
    torch.testing.assert_close(output, layer.steps(features).output, atol=1e-3, rtol=0)
    return "compiled, and equal to the reference"


def _jupyter() -> str:
    from jupyter_client.kernelspec import get_kernel_spec

    python = Path(get_kernel_spec("python3").argv[0])
    if python.is_absolute() and python.parent != Path(sys.executable).parent:
        raise RuntimeError(f"notebooks would run {python}, and dglab is installed for {sys.executable}")
    return "notebooks run this Python"


def _folder() -> str:
    with tempfile.TemporaryFile(dir=Path.cwd()):
        return "runs can be saved here"


CHECKS: dict[str, tuple[Callable[[], str], str]] = {
    "packages": (_packages, REINSTALL),
    "device": (_device, "Update the GPU's driver, or set CUDA_VISIBLE_DEVICES to nothing to use the CPU."),
    "bundled data": (_data, REINSTALL),
    "fused kernel": (_kernel, "Upgrade numba, and set NUMBA_CACHE_DIR to a folder that you can write to."),
    "Jupyter": (_jupyter, f"Run: {sys.executable} -m ipykernel install --sys-prefix"),
    "this folder": (_folder, "Work in a folder that you can write to."),
}


def doctor() -> bool:
    """Print a line for each check, and return whether all passed."""
    healthy = True
    for name, (attempt, remedy) in CHECKS.items():
        try:
            print(f"ok      {name}: {attempt()}")
        except Exception as error:  # a broken install can fail in any way
            healthy = False
            print(f"FAILED  {name}: {type(error).__name__}: {error}\n        {remedy}")
    return healthy
