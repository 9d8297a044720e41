"""`dglab doctor`: try each thing that the lessons need, and say how to mend what fails."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

REINSTALL = "Install dglab again, in a new virtual environment."
FIND_DATA = "Set DGLAB_DATA to the folder that holds mnist/, svhn/ and so on, or unset it to have them downloaded."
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
    "ipykernel",
    "jupyterlab",
)
EXTENSIONS = ("@jupyter-widgets/jupyterlab-manager", "anywidget")
ROOM = 500  # MB of free disk space that the lessons need
PYTHON = "python" if " " in sys.executable else sys.executable  # shells disagree on how to quote a path


def _packages() -> str:
    for module in MODULES:
        import_module(module)
    versions = [f"{name} {version(name)}" for name in ("torch", "numba", "ipywidgets")]
    return ", ".join([f"Python {sys.version.split()[0]}", *versions])


def _device() -> str:
    import torch

    from dglab.experiments import pick_device

    device = pick_device()
    torch.nn.Conv2d(1, 1, 1, device=device)(torch.ones(1, 1, 2, 2, device=device)).sum().item()
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type != "cpu":
        return str(device)
    return f"CPU with {torch.get_num_threads()} threads; the lessons need no GPU"


def _gpu_trials() -> str:
    """Give the verdicts on the Triton kernel and on CUDA graphs. A bad verdict is no failure, since both are extras."""
    import torch

    from dglab._kernels import triton, verdicts
    from dglab.bomf import BoMFSettings
    from dglab.experiments import pick_device

    device = pick_device()
    if device.type != "cuda":
        return "none, since they need an NVIDIA GPU"
    lines = [verdicts.describe_machine(device)]
    reasons = {"kernel": triton.why_unsupported(BoMFSettings(), torch.zeros(1).to(device)), "graphs": None}
    for part, name in verdicts.NAMES.items():
        if reasons[part]:
            found = f"not used: {reasons[part]}"
        elif verdicts.switch_of(part):
            found = (
                f"switched {'on' if verdicts.is_approved(part, device) else 'off'} by the environment, with no trial"
            )
        else:
            found = str(verdicts.verdict_on(part, device, retry_failures=True))
        lines.append(f"{name}: {found}")
    return "\n        ".join(lines)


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

    kernel = get_kernel_spec("python3")
    python = Path(kernel.argv[0])
    if python.is_absolute() and python.parent != Path(sys.executable).parent:
        raise RuntimeError(f"the kernel in {kernel.resource_dir} runs {python}, and dglab is in {sys.executable}")
    return f"notebooks run this Python. In another editor, choose {sys.executable}"


def _widgets() -> str:
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_page_config

    page = get_page_config(jupyter_path("labextensions"))
    installed = [extension["name"] for extension in page["federated_extensions"]]
    for name in EXTENSIONS:
        if name not in installed:
            raise RuntimeError(f"JupyterLab lacks the extension {name}, so explorers won't respond")
        if name in page["disabledExtensions"]:
            raise RuntimeError(f"the extension {name} is disabled, so explorers won't respond")
    return "JupyterLab can show the explorers"


def _folder() -> str:
    with tempfile.TemporaryFile(dir=Path.cwd()):
        return f"runs can be saved in {Path.cwd()}"


def _space() -> str:
    free = shutil.disk_usage(Path.cwd()).free / 1e6
    if free < ROOM:
        raise OSError(f"only {free:.0f} MB are free")
    return f"{free / 1000:,.1f} GB are free"


def _file_names() -> str:
    taken = {"dglab", "numpy", "matplotlib", *MODULES, *sys.stdlib_module_names}
    clashes = [path.name for path in Path.cwd().glob("*.py") if path.stem in taken]
    if clashes:
        raise RuntimeError(f"a notebook in this folder would import your {', '.join(clashes)} instead of the library")
    return "none hides a library"


def _scale() -> str:
    from .checking import scaled

    return f"1,000 steps of a lesson become {scaled(1000):,}"


def _benchmarks() -> str:
    from dglab._utils.names import join_first
    from dglab.data.benchmarks import data_root

    root = data_root()
    if not os.environ.get("DGLAB_DATA"):
        return f"not set, so benchmarks are downloaded to {root}"
    folders = sorted(path.name for path in root.iterdir() if path.is_dir()) if root.exists() else []
    if folders:
        return f"{root} holds {join_first(folders)}"
    return (
        f"the lessons don't need it, but no benchmark will load: {root} is missing or holds no folders.\n"
        f"        {FIND_DATA}"
    )


CHECKS: dict[str, tuple[Callable[[], str], str]] = {
    "packages": (_packages, REINSTALL),
    "device": (_device, "Update the GPU's driver, or set DGLAB_DEVICE to cpu."),
    "GPU speed-ups": (_gpu_trials, "Set DGLAB_GPU_KERNEL to 0 to go without them."),
    "bundled data": (_data, REINSTALL),
    "fused kernel": (_kernel, "Set NUMBA_CACHE_DIR to a new, empty folder. If it still fails, upgrade numba."),
    "Jupyter": (_jupyter, f"Move that kernel's folder away, and run: {PYTHON} -m ipykernel install --sys-prefix"),
    "widgets": (
        _widgets,
        f"If it is disabled, run: {PYTHON} -m jupyter labextension enable NAME\n"
        f"        If it is missing: {PYTHON} -m pip install --force-reinstall --no-deps jupyterlab_widgets anywidget",
    ),
    "this folder": (_folder, "Work in a folder that you can write to."),
    "disk space": (_space, f"Free {ROOM} MB. The lessons' runs/ folder is safe to delete; they will train again."),
    "file names": (_file_names, "Rename your file."),
    "DGLAB_SCALE": (_scale, "Set it to such a number, or unset it."),
    "DGLAB_DATA": (_benchmarks, FIND_DATA),
}


def doctor(brief: bool = False) -> bool:
    """Print a line for each check, and return whether all passed. With `brief`, only a failure gets its details."""
    healthy = True
    for name, (attempt, remedy) in CHECKS.items():
        try:
            found = attempt()
            print(f"ok      {name}" if brief else f"ok      {name}: {found}", flush=True)
        except Exception as error:  # a broken install can fail in any way
            healthy = False
            print(f"FAILED  {name}: {type(error).__name__}: {error}\n        {remedy}", flush=True)
            if attempt is _packages:
                break  # the others would fail too, and give the wrong advice
    return healthy
