"""What the training loop asks of a method. docs/extending.md shows how to write one."""

import json
import math
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Protocol, Self, dataclass_transform

import torch
from torch import Generator, Tensor, nn
from torch.optim import Optimizer

from dglab._utils.errors import DglabError
from dglab._utils.registry import Registry
from dglab._utils.settings import NonNegative, Settings, plain, values_of
from dglab.bomf import bomf_layers, collect_reconstruction_losses

from .batches import Batch, split_batches
from .classifier import Classifier

OptimizerName = Literal["adam", "sgd"]


class Training(Protocol):
    """The part of a recipe that a method reads."""

    batch_size: int
    optimizer: OptimizerName
    learning_rate: float
    atom_learning_rate: float
    weight_decay: float


@dataclass_transform()
@dataclass(unsafe_hash=True)
class Method(Settings):
    """Derive from this, or from `ERM`, and write `loss`. Annotated attributes are settings.

    A recipe holds the settings alone. Training works on a copy, which `build` ties to a model.
    """

    l2_penalty: NonNegative = field(default=0.0, kw_only=True)  # weighs the sum of the model's squared parameters
    kind: str = field(default="", kw_only=True)  # the name that it is registered under

    min_sources: ClassVar[int] = 1
    second_order: ClassVar[bool] = False  # whether it differentiates through a gradient
    splits_batches: ClassVar[bool] = False  # whether a step is S + 1 updates, on parts of the batches, as in DSFG

    def __init_subclass__(cls) -> None:
        for inherited in fields(cls):
            if inherited.name in vars(cls) and inherited.name not in cls.__annotations__:  # a new default
                cls.__annotations__[inherited.name] = inherited.type
        if bare := [name for name in cls.__annotations__ if not hasattr(cls, name)]:
            raise DglabError(f"An annotated attribute is a setting, so give {bare[0]} of {cls.__name__} a default.")
        dataclass(unsafe_hash=True)(cls)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in values_of(self).items():
            if plain(json.loads(json.dumps(value, default=repr))) != value:
                raise DglabError(f"A setting is saved, so {name} must be a number, text or a list, got {value!r}.")
        self.kind = self.kind if METHODS.get(self.kind) is type(self) else METHODS.name_for(type(self))

    # What a method writes

    def loss(self, model: Classifier, batches: list[Batch], progress: float) -> Tensor | dict[str, Tensor]:
        """What to minimise, `progress` (0 to 1) of the way through the run. Or terms to log, with "loss"."""
        raise DglabError(f"The method {self.kind} must define loss(self, model, batches, progress), or update.")

    def setup(self, model: Classifier, n_sources: int) -> None:
        """Make any state. Numbers, tensors and modules kept on `self` are saved, and the modules are trained too."""

    def update(self, batches: list[Batch], progress: float, generator: Generator) -> dict[str, Tensor]:
        """Take one step, and return scalars to log, with "loss". Replace this to step in another way."""
        rows = []
        for part in split_batches(batches) if self.splits_batches else [batches]:
            rows.append(self.losses(part, progress, generator))
            descend(self.optimizers[0], rows[-1]["loss"])
            for layer in bomf_layers(self.model):
                layer.normalize_atoms()
        return {name: torch.stack([row[name] for row in rows]).sum() / len(rows) for name in rows[0]}

    def parameter_groups(self, training: Training) -> list[list[dict[str, Any]]]:
        """A list of torch's parameter groups for each optimizer. The loop schedules their learning rates."""
        atoms = [layer.atoms for layer in bomf_layers(self.model)]
        modules = [self.model, *(value for value in self.state().values() if isinstance(value, nn.Module))]
        others = [p for p in nn.ModuleList(modules).parameters() if not any(p is a for a in atoms)]
        others += [value for value in self.state().values() if isinstance(value, nn.Parameter)]
        return [[{"params": others}, {"params": atoms, "lr": training.atom_learning_rate, "weight_decay": 0.0}]]

    def adapt(self, model: nn.Module, n_sources: int) -> nn.Module:
        """The network to train: `model` itself, or a changed copy. Raise an error if the method can't train it."""
        if self.second_order and bomf_layers(model):
            raise DglabError(f"{self.kind} needs a network with a second derivative, and BoMF layers have none.")
        return model

    def snapshot(self) -> dict[str, Tensor]:
        """Small tensors to keep at intervals, for a time-lapse."""
        return {f"atoms{number}": layer.atoms for number, layer in enumerate(bomf_layers(self.model), start=1)}

    # What the loop calls

    def check(self, training: Training, n_sources: int) -> None:
        if n_sources < self.min_sources:
            wanted = "two" if self.min_sources == 2 else self.min_sources
            raise DglabError(f"{self.kind} needs at least {wanted} source domains, got {n_sources}. Name a target.")
        if self.splits_batches and (size := training.batch_size) <= n_sources:
            raise DglabError(f"With {n_sources} sources, batch_size must be at least {n_sources + 1}, got {size}.")

    def build(self, model: Any, training: Training, n_sources: int = 1) -> Self:
        """A copy that trains `model`, with its state on the model's device."""
        method = copy(self)
        method._start(model, training, n_sources)
        return method

    def _start(self, model: Any, training: Training, n_sources: int) -> None:
        self.model, device = model, next(model.parameters()).device
        self.setup(model, n_sources)
        for name, value in self.state().items():
            if isinstance(value, nn.Parameter):
                value.data = value.data.to(device)
            elif isinstance(value, Tensor | nn.Module):
                setattr(self, name, value.to(device))
        self.optimizers = [make_optimizer(groups, training, device) for groups in self.parameter_groups(training)]

    def state(self) -> dict[str, Any]:
        """What a resumed run needs, beside the model and the optimizers."""
        kinds = (int, float, Tensor, nn.Module)
        return {name: value for name, value in vars(self).items() if name != "model" and isinstance(value, kinds)}

    def losses(self, batches: list[Batch], progress: float, generator: Generator) -> dict[str, Tensor]:
        """The terms of `loss`, with the L2 penalty. If the model has BoMF layers, the total is MetaCNN's Eq. 3."""
        self.rng = generator
        with collect_reconstruction_losses() as errors:
            result = self.loss(self.model, batches, progress)
        terms = dict(result) if isinstance(result, dict) else {"loss": result}
        if "loss" not in terms or not all(isinstance(term, Tensor) and term.ndim == 0 for term in terms.values()):
            raise DglabError(f'The loss of {self.kind} must be a scalar tensor, or a dict of them that has "loss".')
        if self.l2_penalty:
            terms["loss"] = terms["loss"] + self.l2_penalty * sum(p.square().sum() for p in self.model.parameters())
        if errors:
            n_passes, (alpha_1, alpha_2) = len(errors) / len(bomf_layers(self.model)), loss_weights(progress)
            terms["reconstruction"] = torch.stack(errors).sum() / n_passes
            terms["loss"] = alpha_1 * terms["reconstruction"] + alpha_2 * terms["loss"]
        return terms


def loss_weights(progress: float | Tensor) -> tuple[Any, Any]:
    """The alpha_1 and alpha_2 of MetaCNN's Eq. 3, as its Sec. 4.2 schedules them over 120 epochs."""
    angle, ramp = math.pi * progress, 0.1 + 0.9 * progress * 120 / 10
    if isinstance(angle, Tensor) and isinstance(ramp, Tensor):  # in a CUDA graph
        return 1 + angle.cos(), ramp.clamp(max=1.0)
    return 1 + math.cos(angle), min(1.0, ramp)


def make_optimizer(groups: list[dict[str, Any]], training: Training, device: torch.device) -> Optimizer:
    options: dict[str, Any] = {"lr": training.learning_rate, "weight_decay": training.weight_decay}
    if training.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, **options)
    return torch.optim.Adam(groups, decoupled_weight_decay=True, fused=device.type in ("cpu", "cuda"), **options)


def descend(optimizer: Optimizer, loss: Tensor, only: list[nn.Parameter] | None = None) -> None:
    """One update. With `only`, other parameters get no gradient, so not even momentum moves them."""
    optimizer.zero_grad()
    loss.backward(inputs=only)
    optimizer.step()


def _check_class(name: str, cls: object) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Method)):
        raise DglabError(f"The method {name!r} must be a class that derives from dglab.ERM or dglab.Method.")


METHODS = Registry("method", _check_class)
register_method = METHODS.register


def as_method(given: Any) -> Any:
    """A method's settings, from themselves, their stored record, a name or a class."""
    if isinstance(given, Method) and METHODS.get(given.kind, type(given)) is not type(given):
        given = values_of(given) | {"kind": given.kind}  # its class has been registered anew
    if hasattr(given, "build") and not isinstance(given, type):
        return given
    if not isinstance(given, dict):
        given = {"kind": given if isinstance(given, str) else METHODS.name_for(given)}
    kind = given.get("kind", "")
    cls = METHODS["erm" if kind == "supervised" else kind]  # its name in version 0.1
    return cls(**{each.name: given[each.name] for each in fields(cls) if each.name in given})
