"""Where each paper's mechanism helps, and what simpler thing does as well."""

from dataclasses import replace
from typing import Any

from ..jobs import Job
from .catalogue import study
from .metacnn import ablation


@study
def mnist_shifts(paper: bool) -> list[Job]:
    """MetaCNN and its controls, trained on clean MNIST, under each of the shifts of `dglab.stress`."""
    rows: dict[str, dict[str, Any]] = {
        "plain": {"recipe": "erm"},
        "MetaCNN": {"recipe": "metacnn"},
        "MetaCNN, OMP": {"recipe": "metacnn", "addressing": "omp"},
        "no addressing": {"recipe": "metacnn", "addressing": "none"},
        # The first blur changes the source's validation images by as much as the first BoMF layer does.
        "blur 0.8": {"recipe": "erm", "blur": 0.8},
        "blur 1.6": {"recipe": "erm", "blur": 1.6},
    }
    return [replace(job, n_stressed=300) for job in ablation(rows, paper=False)]
