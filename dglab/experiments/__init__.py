"""Recipes, the training loop, runs on disk, and evaluation."""

from . import methods as methods  # version 0.1's names
from .devices import pick_device
from .evaluation import accuracy, evaluate, group_accuracies, group_names, group_weights, predict
from .named_recipes import RECIPES, get_recipe, register_recipe
from .recipes import Recipe
from .results import load_records, load_results
from .runs import Run, load_model, load_run, shipped_runs
from .training import train

__all__ = [
    "RECIPES",
    "Recipe",
    "Run",
    "accuracy",
    "evaluate",
    "get_recipe",
    "group_accuracies",
    "group_names",
    "group_weights",
    "load_model",
    "load_records",
    "load_results",
    "load_run",
    "pick_device",
    "predict",
    "register_recipe",
    "shipped_runs",
    "train",
]
