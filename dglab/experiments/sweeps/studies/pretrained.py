"""The bag of atoms and its controls, on a frozen DINOv2-small."""

from typing import Any

from ..jobs import Job, Variants, grid
from .catalogue import study

CONTROLS: Variants = {
    "bag of atoms": {"recipe": "bag_of_atoms"},
    "class token": {"recipe": "probe"},
    "mean token": {"recipe": "probe", "pooling": "mean_token"},
    "k-means words": {"recipe": "bag_of_atoms", "pooling": "words"},
    "random atoms": {"recipe": "bag_of_atoms", "atom_learning_rate": 0.0},
}


@study
def bag_search(paper: bool) -> list[Job]:
    """The search for the settings of `bag_of_atoms` and `probe`: from the three coloured styles of `drawings`."""
    rows: dict[str, dict[str, Any]] = {
        f"{label}, rate {rate}": CONTROLS[label] | {"learning_rate": rate}  # type: ignore[operator]
        for label in ("bag of atoms", "class token")
        for rate in (0.001, 0.003, 0.01)
    }
    changes: dict[str, dict[str, Any]] = {
        "atoms' rate 0.003": {"atom_learning_rate": 0.003},
        "4 active": {"n_active": 4},
        "both of those": {"atom_learning_rate": 0.003, "n_active": 4},
        "256 atoms": {"n_atoms": 256},
        "non-negative codes": {"addressing": "positive"},
        "layer 9 of 12": {"layer": 9},
        "layer 11 of 12": {"layer": 11},
    }
    rows |= {label: {"recipe": "bag_of_atoms", **change} for label, change in changes.items()}
    start = {"learning_rate": 0.003, "atom_learning_rate": 0.01, "n_atoms": 512, "n_active": 8}
    rows = {label: start | row for label, row in rows.items()}
    return grid(rows, "drawings", source=("flat", "painted", "shaded"), seeds=(0,), steps=150, n_validations=1)


@study
def bag_pacs(paper: bool) -> list[Job]:
    """The bag of atoms and four controls on the same backbone: PACS, leaving each domain out in turn."""
    return grid(CONTROLS, "pacs")


@study
def bag_from_photos(paper: bool) -> list[Job]:
    """The same, trained on PACS's photos alone."""
    return grid(CONTROLS, "pacs", source="photo", batch_size=36)
