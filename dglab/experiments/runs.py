"""A run is a folder: `run.json`, `weights.safetensors` and `snapshots.safetensors`. See docs/training.md."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json
from torch import Tensor, nn

import dglab
from dglab._utils.errors import DglabError, unknown_name
from dglab._utils.files import DATA, write_atomically
from dglab._utils.randomness import globally_seeded
from dglab._utils.registry import NO_MODULE
from dglab._utils.settings import without_defaults
from dglab.methods import Classifier, Method, as_classifier

from .recipes import REGISTRIES, Recipe
from .storage import load_tensors, save_tensors, under_prefix

FORMAT_VERSION = 1


RECORD, WEIGHTS, SNAPSHOTS, CHECKPOINT = (
    "run.json",
    "weights.safetensors",
    "snapshots.safetensors",
    "checkpoint.safetensors",
)


SHIPPED = DATA / "runs"


@dataclass(frozen=True)
class RunSettings:
    """All that decides a run's result. Two runs with equal settings are the same run."""

    recipe: Recipe
    seed: int
    sources: tuple[str, ...]
    classes: tuple[str, ...]
    image_size: tuple[int, int]
    data_digest: str  # of the sources' training and validation splits
    code: dict[str, dict[str, str]] = field(default_factory=dict, hash=False)  # `recipe.users_code()`, in training

    def digest(self) -> str:
        return hashlib.sha256(to_json(without_defaults(self))).hexdigest()

    def build_model(self, pretrained: bool = False) -> Classifier:
        """The untrained network. Its weights come from the seed, and torch's global generator is left alone."""
        network, method, n_sources = self.recipe.network, self.recipe.method, len(self.sources)
        with globally_seeded(self.seed):
            model = as_classifier(network.build(len(self.classes), n_sources, pretrained))
            model = as_classifier(method.adapt(model, n_sources) if isinstance(method, Method) else model)
        model.classes, model.sources, model.image_size = self.classes, self.sources, self.image_size
        return model


@dataclass
class Run:
    """A run's record. `history` has a row per validation: the step, the mean losses since, and the accuracy."""

    settings: RunSettings
    history: list[dict[str, float]] = field(default_factory=list)
    finished: bool = False
    best_step: int | None = None  # the step whose weights are kept, chosen on source validation
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)  # of shipped runs: data -> domain -> score
    environment: dict[str, str] = field(default_factory=dict)
    data: str | None = field(default=None, compare=False)  # the name or the path of what it was trained on
    weights_sha256: str | None = None
    format_version: int = FORMAT_VERSION
    folder: Path = field(default=Path(), compare=False)
    dead: dict[str, dict[str, float]] = field(default_factory=dict)  # `collapse.dead_shares` of the kept weights
    seen: tuple[int, ...] = ()  # the fingerprints of a few training images, if they came from files
    threshold: dict[str, float] = field(default_factory=dict)  # `estimates.threshold_on` the sources' validation
    switched_off: tuple[int, ...] = ()  # atoms whose votes `concepts.switch_off` removed after training

    def __repr__(self) -> str:
        settings, step = self.settings, int(self.history[-1]["step"]) if self.history else 0
        score = f", {self.validation_accuracy:.1%} on source validation" if self.history else ""
        sources = " + ".join(settings.sources)
        return f"Run({settings.recipe.name} on {sources}, step {step} of {settings.recipe.steps}{score})"

    @property
    def validation_accuracy(self) -> float:
        return max(row["validation_accuracy"] for row in self.history)

    def model(self, device: str | torch.device = "cpu") -> Classifier:
        """The network with the chosen weights, in eval mode."""
        if not self.finished:
            raise DglabError(f"The run {self.folder} is unfinished. Repeat the same training call to resume it.")
        model, weights = self.settings.build_model(), load_tensors(self.folder / WEIGHTS)
        if _sha256(self.folder / WEIGHTS) != self.weights_sha256:
            raise DglabError(f"The run {self.folder} is damaged: {WEIGHTS} does not match the checksum in {RECORD}.")
        part, then, now = f"network {vars(self.settings.recipe.network).get('kind')}", self.settings.code, {}
        if part in then:
            now = self.settings.recipe.users_code()
        edited = part in then and then[part]["fingerprint"] != now[part]["fingerprint"]
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            cause = f"was made before the {part} was edited" if edited else "is damaged"
            raise DglabError(f"The run {self.folder} {cause}: {WEIGHTS} does not fit its recipe. {error}") from error
        if edited:
            warnings.warn(f"The code of the {part} is not what it was when {self.folder} was trained.", stacklevel=2)
        model.trained_on, model.seen = self.data or ("bundled" if self.folder.parent == SHIPPED else None), self.seen
        return model.to(device).eval()

    def snapshots(self, name: str) -> dict[int, Tensor]:
        """A tensor at intervals through training, by step. "atoms1" is the first BoMF layer's atoms."""
        saved = load_tensors(self.folder / SNAPSHOTS) if (self.folder / SNAPSHOTS).exists() else {}
        return dict(sorted((int(step), tensor.float()) for step, tensor in under_prefix(name, saved).items()))

    def save_weights(self, weights: dict[str, Tensor]) -> None:
        save_tensors(self.folder / WEIGHTS, weights)
        self.weights_sha256 = _sha256(self.folder / WEIGHTS)

    def save(self) -> None:
        record = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_atomically(self.folder / RECORD, json.dumps(record, indent=1, default=vars).encode() + b"\n")


def shipped_runs() -> list[str]:
    """The names of the trained models that come with dglab."""
    return sorted(record.parent.name for record in SHIPPED.glob(f"*/{RECORD}"))


def load_run(run: str | Path) -> Run:
    """Open a shipped run by name, or a run folder. A folder called `erm` is `./erm`, or `Path("erm")`."""
    folder = SHIPPED / run if isinstance(run, str) and run in shipped_runs() else Path(run).expanduser()
    if folder.parent == SHIPPED and Path(run, RECORD).exists() and Path(run).absolute() != folder:
        warnings.warn(f"Opening the shipped model {run}. For the folder of that name, write ./{run}.", stacklevel=2)
    if not folder.exists():
        raise unknown_name("run folder or shipped model", str(run), shipped_runs())
    if not (folder / RECORD).is_file():
        raise DglabError(f"{folder} is not a run: a run is a folder that holds {RECORD}.")
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format_version"] > FORMAT_VERSION:
            raise DglabError(
                f"The run {folder} has format {record['format_version']}, and this dglab reads up to "
                f"{FORMAT_VERSION}. Upgrade dglab."
            )
        check_registered(record["settings"].get("code", {}), f"The run {folder}")
        return TypeAdapter(Run).validate_python(record | {"folder": folder.absolute()})
    except ValidationError as error:
        causes = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
        raise DglabError(f"The run {folder} is damaged: {RECORD} has a bad entry ({causes}).") from error
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
        raise DglabError(f"The run {folder} is damaged: {RECORD} is not a run's record ({error}).") from error


def check_registered(code: dict[str, dict[str, str]], user: str) -> None:
    """Say which module to import. dglab never imports one because a file names it."""
    for part, origin in code.items():
        kind, _, name = part.partition(" ")
        if name not in REGISTRIES[kind]:
            module = origin["module"]
            remedy = {
                "__main__": "First run the cell or the script that registers it, outside of any `if __name__` guard.",
                NO_MODULE: f'It was passed to `train` as an object. Register that with register_{kind}("{name}").',
            }.get(module, f"First `import {module}`, or on the command line add --import {module}.")
            raise DglabError(f"{user} needs the {kind} {name!r}, which is not registered. {remedy}")


def load_model(run: str | Path, device: str | torch.device = "cpu") -> Classifier:
    """A shipped model by name, or a run folder's, in eval mode. It takes float images in [0, 1]."""
    return load_run(run).model(device)


Model = nn.Module | Run | str | Path  # a network, a run, its folder or a shipped name


def as_run(model: Model) -> Run | None:
    if not isinstance(model, Model):
        raise DglabError(
            f"Expected a run, its folder, a shipped model's name or a network, got {type(model).__name__}."
        )
    return None if isinstance(model, nn.Module) else model if isinstance(model, Run) else load_run(model)


def open_model(model: Model, device: str | torch.device | None = None) -> Classifier:
    """Return any kind of model as a `Classifier`. A run is loaded onto `device`, and a network stays where it is."""
    run = as_run(model)
    return as_classifier(model) if run is None else run.model(pick_device(device))


def name_of(model: Model) -> str:
    if (run := as_run(model)) is None:
        return type(model).__name__
    return run.folder.name if run.folder.parent == SHIPPED else run.settings.recipe.name


def by_name(models: Model | Mapping[str, Model]) -> Mapping[str, Model]:
    return models if isinstance(models, Mapping) else {name_of(models): models}


def describe_environment(device: torch.device) -> dict[str, str]:
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    packages = {name: version(name) for name in ("torch", "torchvision", "numpy", "numba")}
    return {
        "dglab": dglab.__version__,
        **packages,
        "device": hardware,
        "threads": str(torch.get_num_threads()),
    }


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """CUDA where present, else the CPU. Apple's "mps" lacks some solvers, so it is used only on request."""
    if device is None or device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise DglabError(f"The device {str(device)!r} can't be used: {cause}. Try 'cpu'.") from error
