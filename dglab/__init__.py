"""A hands-on course in domain generalization, and the small PyTorch library under it."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dglab.moved import MovedModules

__version__ = "0.3.0"
sys.meta_path.append(MovedModules())

if TYPE_CHECKING:
    from dglab.bomf import BoMF as BoMF
    from dglab.course import check as check
    from dglab.course.exercises import exercise as exercise
    from dglab.data import Domain as Domain
    from dglab.data import audit as audit
    from dglab.data import load_domains as load_domains
    from dglab.data import register_augmentation as register_augmentation
    from dglab.dsfg import FConv as FConv
    from dglab.errors import DglabError as DglabError
    from dglab.experiments import Recipe as Recipe
    from dglab.experiments import evaluate as evaluate
    from dglab.experiments import get_recipe as get_recipe
    from dglab.experiments import load_model as load_model
    from dglab.experiments import load_run as load_run
    from dglab.experiments import register_recipe as register_recipe
    from dglab.experiments import train as train
    from dglab.experiments.predictions import predict as predict
    from dglab.experiments.stressing import stress as stress
    from dglab.experiments.sweeps import compare as compare
    from dglab.experiments.sweeps import grid as grid
    from dglab.experiments.sweeps import sweep as sweep
    from dglab.methods import ERM as ERM
    from dglab.methods import Method as Method
    from dglab.methods import register_method as register_method
    from dglab.models import add_filter_groups as add_filter_groups
    from dglab.models import register_network as register_network
    from dglab.reports import report as report

# Importing torch takes seconds, so each name is imported when it is first used.
_HOMES = {
    "BoMF": "bomf",
    "DglabError": "errors",
    "Domain": "data",
    "ERM": "methods",
    "FConv": "dsfg",
    "Method": "methods",
    "Recipe": "experiments",
    "add_filter_groups": "models",
    "audit": "data",
    "check": "course",
    "compare": "experiments.sweeps",
    "evaluate": "experiments",
    "exercise": "course.exercises",
    "get_recipe": "experiments",
    "grid": "experiments.sweeps",
    "load_domains": "data",
    "load_model": "experiments",
    "load_run": "experiments",
    "predict": "experiments.predictions",
    "register_augmentation": "data",
    "register_method": "methods",
    "register_network": "models",
    "register_recipe": "experiments",
    "report": "reports",
    "stress": "experiments.stressing",
    "sweep": "experiments.sweeps",
    "train": "experiments",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("explorers", "plots"):
        return import_module(f"dglab.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'dglab' has no attribute {name!r}")
    return getattr(import_module(f"dglab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
