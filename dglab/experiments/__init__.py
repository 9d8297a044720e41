"""Recipes, the training loop, runs on disk, and evaluation."""

from .devices import pick_device
from .evaluation import accuracy, evaluate, predict
from .recipes import RECIPES, Recipe, get_recipe
from .runs import Run, load_model, load_run, shipped_runs
from .training import train

__all__ = [
    "RECIPES",
    "Recipe",
    "Run",
    "accuracy",
    "evaluate",
    "get_recipe",
    "load_model",
    "load_run",
    "pick_device",
    "predict",
    "shipped_runs",
    "train",
]
