"""A recipe is everything that decides a run, apart from the data and the seed."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

from dglab.data.augment import Augmentation, parse_augmentation
from dglab.errors import DglabError, check_count, unknown_name
from dglab.models import TABLE_1, NetworkSettings

from .methods import MethodSettings, OptimizerName, SupervisedSettings
from .methods.base import check_non_negative

Schedule = Literal["two_drops", "one_drop", "late_drop", "cosine", "constant"]


@dataclass(frozen=True)
class Recipe:
    """The defaults are the MetaCNN paper's, for its plain network. Schedules stretch to fit `steps`."""

    name: str
    network: NetworkSettings = field(default=TABLE_1.plain())
    method: MethodSettings = field(default=SupervisedSettings())
    augmentation: Augmentation = "none"
    steps: int = 37_500  # 120 epochs of 10,000 images
    batch_size: int = 32  # from each source
    learning_rate: float = 3.5e-3
    atom_learning_rate: float = 1e-3
    schedule: Schedule = "two_drops"
    optimizer: OptimizerName = "adam"
    image_size: int = 32  # that named data, folders and archives are resized to

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "image_size"):
            check_count(name, getattr(self, name))
        if not isinstance(self.name, str):
            raise DglabError(f"name must be text, got {self.name!r}.")
        if not (hasattr(self.network, "build") and hasattr(self.method, "build")):
            raise DglabError(f"network and method must be settings objects, got {self.network!r} and {self.method!r}.")
        check_non_negative(self, "learning_rate", "atom_learning_rate")
        parse_augmentation(self.augmentation)
        for name, choices in (("schedule", Schedule), ("optimizer", OptimizerName)):
            if getattr(self, name) not in get_args(choices):
                raise unknown_name(name, getattr(self, name), get_args(choices))

    def learning_rate_factor(self, progress: float) -> float:
        """What the learning rates are multiplied by, `progress` (0 to 1) of the way through the run."""
        if self.schedule == "two_drops":  # MetaCNN's: a tenth at epoch 50 of 120, and again at epoch 100
            return 0.1 ** ((progress >= 50 / 120) + (progress >= 100 / 120))
        if self.schedule == "one_drop":  # DSFG's: a tenth at epoch 50 of 100
            return 0.1 ** (progress >= 0.5)
        if self.schedule == "late_drop":  # MetaCNN's on PACS: a tenth at epoch 24 of 30
            return 0.1 ** (progress >= 0.8)
        return (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1.0
