"""A recipe is everything that decides a run, apart from the data and the seed."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, get_args

from dglab.data import AUGMENTATIONS, Augmentation
from dglab.errors import DglabError, unknown_name
from dglab.models import CLASSROOM, TABLE_1, DigitNetSettings, metacnn

from .methods import SupervisedSettings

Schedule = Literal["paper", "cosine", "constant"]


@dataclass(frozen=True)
class Recipe:
    """The defaults are the MetaCNN paper's, for its plain network. Schedules stretch to fit `steps`."""

    name: str
    network: DigitNetSettings = field(default=TABLE_1.plain())
    method: SupervisedSettings = field(default=SupervisedSettings())
    augmentation: Augmentation = "none"
    steps: int = 37_500  # 120 epochs of 10,000 images
    batch_size: int = 32  # from each source
    learning_rate: float = 3.5e-3
    atom_learning_rate: float = 1e-3
    schedule: Schedule = "paper"

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size"):
            if not isinstance(value := getattr(self, name), int) or value < 1:
                raise DglabError(f"{name} must be a positive integer, got {value!r}.")
        for name in ("learning_rate", "atom_learning_rate"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise DglabError(f"{name} must be finite and at least 0, got {value!r}.")
        if self.augmentation not in AUGMENTATIONS:
            raise unknown_name("augmentation", self.augmentation, AUGMENTATIONS)
        if self.schedule not in get_args(Schedule):
            raise unknown_name("schedule", self.schedule, get_args(Schedule))

    def learning_rate_factor(self, progress: float) -> float:
        """What the learning rates are multiplied by, `progress` (0 to 1) of the way through the run."""
        if self.schedule == "paper":  # a tenth at epoch 50 of 120, and again at epoch 100
            return 0.1 ** ((progress >= 50 / 120) + (progress >= 100 / 120))
        return (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1.0


_RANDCONV = Recipe("randconv", steps=10_000, learning_rate=1e-4, schedule="constant")
_CLASSROOM = Recipe(
    "metacnn_classroom", CLASSROOM, steps=1500, learning_rate=2e-3, atom_learning_rate=1e-2, schedule="cosine"
)

RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("erm"),
        replace(_RANDCONV, method=SupervisedSettings(consistency=10.0), augmentation="randconv"),
        replace(_RANDCONV, name="pro_randconv", augmentation="pro_randconv"),
        Recipe("metacnn", TABLE_1),
        *(Recipe(f"metacnn_{n_bomf}", metacnn(n_bomf)) for n_bomf in (1, 3, 4)),
        _CLASSROOM,
        replace(_CLASSROOM, name="erm_classroom", network=CLASSROOM.plain()),
    )
}


def get_recipe(recipe: str | Recipe, **changes: Any) -> Recipe:
    """A named recipe with some fields changed: `get_recipe("metacnn", augmentation="randconv")`."""
    if not isinstance(recipe, Recipe):
        if recipe not in RECIPES:
            raise unknown_name("recipe", recipe, RECIPES)
        recipe = RECIPES[recipe]
    settings = [setting.name for setting in fields(Recipe)]
    for name in changes:
        if name not in settings:
            raise unknown_name("recipe setting", name, settings)
    return replace(recipe, **changes)
