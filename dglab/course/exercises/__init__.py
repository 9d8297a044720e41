"""The exercises, a module for each lesson: solutions, test inputs, and typical mistakes with their hints."""

from . import (
    addressing,
    domain_shift,
    field,
    filter_groups,
    learning_atoms,
    meta_learning,
    own_domains,
    replication,
    shortcuts,
    tokens,
    visual_words,
)
from .base import EXERCISES, Exercise, exercise, integer, uniform

__all__ = [
    "EXERCISES",
    "Exercise",
    "addressing",
    "domain_shift",
    "exercise",
    "field",
    "filter_groups",
    "integer",
    "learning_atoms",
    "meta_learning",
    "own_domains",
    "replication",
    "shortcuts",
    "tokens",
    "uniform",
    "visual_words",
]
