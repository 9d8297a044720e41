"""A recipe is everything that decides a run, apart from the data and the seed."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from dglab.data import Augmentation
from dglab.errors import DglabError, unknown_name
from dglab.models import CLASSROOM, TABLE_1, ConvNetSettings, NetworkSettings, metacnn

from .methods import (
    BaselineSettings,
    DannSettings,
    DsfgSettings,
    MethodSettings,
    MldgSettings,
    OptimizerName,
    SupervisedSettings,
)
from .methods.base import check_non_negative

Schedule = Literal["two_drops", "one_drop", "cosine", "constant"]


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
            if not isinstance(value := getattr(self, name), int) or value < 1:
                raise DglabError(f"{name} must be a positive integer, got {value!r}.")
        if not (hasattr(self.network, "build") and hasattr(self.method, "build")):
            raise DglabError(f"network and method must be settings objects, got {self.network!r} and {self.method!r}.")
        check_non_negative(self, "learning_rate", "atom_learning_rate")
        for name, choices in (
            ("augmentation", Augmentation),
            ("schedule", Schedule),
            ("optimizer", OptimizerName),
        ):
            if getattr(self, name) not in get_args(choices):
                raise unknown_name(name, getattr(self, name), get_args(choices))

    def learning_rate_factor(self, progress: float) -> float:
        """What the learning rates are multiplied by, `progress` (0 to 1) of the way through the run."""
        if self.schedule == "two_drops":  # MetaCNN's: a tenth at epoch 50 of 120, and again at epoch 100
            return 0.1 ** ((progress >= 50 / 120) + (progress >= 100 / 120))
        if self.schedule == "one_drop":  # DSFG's: a tenth at epoch 50 of 100
            return 0.1 ** (progress >= 0.5)
        return (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1.0


_RANDCONV = Recipe("randconv", steps=10_000, learning_rate=1e-4, schedule="constant")
_CLASSROOM = Recipe(
    "metacnn_classroom", CLASSROOM, steps=1500, learning_rate=2e-3, atom_learning_rate=1e-2, schedule="cosine"
)
_BASELINE = Recipe(
    "baseline",
    ConvNetSettings(),
    BaselineSettings(),
    steps=600,
    batch_size=48,
    learning_rate=2e-3,
    schedule="cosine",
)
_DSFG = replace(_BASELINE, name="dsfg", network=ConvNetSettings(filter_groups=True), method=DsfgSettings())
_PAPER_DSFG = DsfgSettings(alpha=50.0, beta=0.002, look_ahead=0.01)
_BARS_NETWORK = ConvNetSettings(channels=(4,), first_kernel=3, pooled_size=1, filter_groups=True)
_BARS = Recipe(
    "dsfg_bars",
    _BARS_NETWORK,
    DsfgSettings(alpha=1.0, beta=0.0, look_ahead=0.1),
    steps=100,
    batch_size=16,
    learning_rate=0.01,
    schedule="constant",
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
        _DSFG,
        replace(_DSFG, name="dsfg_no_meta", method=DsfgSettings(stages="no_meta")),
        replace(_DSFG, name="baseline_fconv", method=DsfgSettings(stages="in_domain")),
        replace(_DSFG, name="dsfg_paper", method=_PAPER_DSFG, optimizer="sgd", schedule="one_drop", steps=10_000),
        _BASELINE,
        replace(_BASELINE, name="dann", method=DannSettings()),
        replace(_BASELINE, name="mldg", method=MldgSettings()),
        _BARS,
        replace(
            _BARS, name="baseline_bars", network=replace(_BARS_NETWORK, filter_groups=False), method=BaselineSettings()
        ),
    )
}


def get_recipe(recipe: str | Recipe, **changes: Any) -> Recipe:
    """A named recipe with some settings changed. They may be its own, its method's, or those of all its BoMF layers.

    >>> get_recipe("metacnn", augmentation="randconv", addressing="omp")
    >>> get_recipe("dsfg", alpha=1.0, steps=200)
    """
    if not isinstance(recipe, Recipe):
        if recipe not in RECIPES:
            raise unknown_name("recipe", recipe, RECIPES)
        recipe = RECIPES[recipe]

    def changed(settings: Any) -> Any:
        return replace(settings, **{name: value for name, value in changes.items() if name in vars(settings)})

    recipe = changed(recipe)
    layers = getattr(recipe.network, "bomf", ())
    known = [name for settings in (recipe, recipe.method, *layers[:1]) for name in vars(settings) if name != "kind"]
    for name in changes:
        if name not in known:
            raise unknown_name(f"setting of {recipe.name},", name, known)
    try:
        network = replace(recipe.network, bomf=tuple(map(changed, layers))) if layers else recipe.network
    except (ValueError, TypeError) as error:
        raise DglabError(str(error)) from error
    return replace(recipe, network=network, method=changed(recipe.method))
