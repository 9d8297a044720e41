"""A recipe is everything that decides a run, apart from the data and the seed."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dglab._utils.settings import Count, Names, NonNegative, Settings, Share, Switch
from dglab.data.augment import AUGMENTERS, parse_augmentation
from dglab.methods import ERM, METHODS
from dglab.methods.base import OptimizerName, as_method
from dglab.models import NETWORKS, DigitNetSettings
from dglab.models.networks import as_network

Schedule = Literal["two_drops", "one_drop", "late_drop", "cosine", "constant"]
ClassWeights = Annotated[
    Literal["balanced"] | tuple[Annotated[NonNegative, Field(gt=0)], ...] | None,
    Field(description='"balanced", or a positive number for each class'),
]
REGISTRIES = {registry.kind: registry for registry in (METHODS, NETWORKS, AUGMENTERS)}


def _as_augmentation(given: Any) -> Any:
    given = AUGMENTERS.name_for(given) if callable(given) else given
    parse_augmentation(given)
    return given


@dataclass(frozen=True)
class Recipe(Settings):
    """`network`, `method` and `augmentation` may be given by name. Schedules stretch to fit `steps`.

    The defaults are what the MetaCNN paper prints, and they train badly. They stay, because a stored run that lacks
    a setting means its default. Start from a named recipe instead: `get_recipe("erm", steps=500)`.
    """

    name: str
    network: Annotated[Any, BeforeValidator(as_network)] = field(default=DigitNetSettings())
    method: Annotated[Any, BeforeValidator(as_method)] = field(default=ERM())
    augmentation: Annotated[str, BeforeValidator(_as_augmentation)] = "none"
    steps: Count = 37_500  # 120 epochs of 10,000 images
    batch_size: Count = 32  # from each source
    learning_rate: NonNegative = 3.5e-3
    atom_learning_rate: NonNegative = 1e-3
    schedule: Schedule = "two_drops"
    optimizer: OptimizerName = "adam"
    image_size: Count = 32  # that named data, folders and archives are resized to
    weight_decay: NonNegative = 0.0  # AdamW's with Adam, and an L2 penalty with SGD; never on atoms
    warmup: Share = 0.0  # the share of the steps over which the learning rates rise from zero
    frozen_batch_norm: Switch = False  # BatchNorm keeps the statistics that it starts with
    frozen_layers: Names = ()  # modules that aren't trained, such as ("stem", "body.0")
    class_weights: ClassWeights = None  # how much more often each class is drawn
    precision: Literal["float32", "bfloat16"] = "float32"  # of training; scores are always taken in float32
    weight_averaging: Annotated[float, Field(ge=0, le=1)] = 0.0  # the share of the steps, at the end, to average over
    n_validations: Count | None = None  # checkpoints to choose among; 1 keeps the last. By default, 10 in most runs.

    def learning_rate_factor(self, progress: float) -> float:
        """What the learning rates are multiplied by, `progress` (0 to 1) of the way through the run."""
        if progress < self.warmup:
            return min(1.0, (progress + 1 / self.steps) / self.warmup)
        progress = (progress - self.warmup) / (1 - self.warmup)  # the schedule has the rest of the run
        if self.schedule == "two_drops":  # MetaCNN's: a tenth at epoch 50 of 120, and again at epoch 100
            return 0.1 ** ((progress >= 50 / 120) + (progress >= 100 / 120))
        if self.schedule == "one_drop":  # DSFG's: a tenth at epoch 50 of 100
            return 0.1 ** (progress >= 0.5)
        if self.schedule == "late_drop":  # MetaCNN's on PACS: a tenth at epoch 24 of 30
            return 0.1 ** (progress >= 0.8)
        return (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1.0

    def validation_steps(self) -> set[int]:
        """Evenly spaced and ending at `steps`. By default at least 25 steps apart, and 10 in runs up to 5,000 steps."""
        n = self.n_validations or max(1, min(self.steps // 25, 10), min(self.steps // 500, 120))
        return {self.steps * i // n for i in range(1, n + 1)} - {0}

    def users_code(self) -> dict[str, dict[str, str]]:
        """The origin of each part that is not dglab's own, under a key such as "method worst_source"."""
        parts = [(METHODS, vars(self.method).get("kind")), (NETWORKS, vars(self.network).get("kind"))]
        parts += [(AUGMENTERS, name) for name in parse_augmentation(self.augmentation)]
        return {f"{r.kind} {name}": r.origin(name) for r, name in parts if name in r and not r.is_built_in(name)}
