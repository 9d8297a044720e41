"""The shipped runs on the digits in conflict, with a dial for the conflict."""

from dglab.data import digits_in_conflict
from dglab.data.benchmarks.made_digits import DECOYS
from dglab.experiments.sweeps.studies.mechanisms import conflict_scores
from dglab.plots.conflict import conflict_results
from dglab.plots.theme import Figure

from .base import Explorer, menu, stops


def conflict_dial() -> Explorer:
    """Show DSFG and its controls on the digits in conflict, as the decoys brighten and as the network widens."""
    images = {}
    for decoys in DECOYS.values():
        domains = digits_in_conflict(decoys, size=16)
        images[decoys] = {name: domain.images[domain.labels == 3][:4] for name, domain in domains.items()}
    scores = {turned: conflict_scores(turned) for turned in ("decoys", "network")}

    def draw(decoys: float, turned: str) -> Figure:
        return conflict_results(images[decoys], scores[turned], decoys, turned)

    return Explorer(draw, decoys=stops("decoys", list(images)), turned=menu("plot against", scores))
