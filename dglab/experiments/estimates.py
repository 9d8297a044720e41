"""Estimating a new site's accuracy without its labels, by average thresholded confidence (Garg et al., ICLR 2022).

On source validation, choose a threshold so that the number of images with a lower confidence equals the number of
errors. At the new site, the estimate is the share of images above the threshold. The estimate fails where a shift
makes the model confidently wrong.
"""

import json
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dglab._utils.files import DATA
from dglab.data import Domain

from .evaluation import predict_logits

MEASURED = DATA / "estimates.json"  # written by `tools/estimates.py`


class TrackRecord(NamedTuple):
    """The estimate's errors in points of accuracy, over each shipped model on each domain that the model never saw."""

    n_cases: int
    mean_error: float
    worst_error: float
    source_error: float  # the mean error of quoting the accuracy on source validation
    share_too_high: float

    @property
    def useful(self) -> bool:
        return self.mean_error < self.source_error


def threshold_on(model: nn.Module, sources: list[Domain]) -> dict[str, float]:
    """Return the threshold, and the accuracy that the threshold reproduces on the sources' pooled validation images."""
    parts = [source.validation for source in sources]
    logits = torch.cat([predict_logits(model, part.images) for part in parts])
    confidence, answers = probabilities(logits).max(dim=1)
    right = answers == torch.cat([part.labels_for(model) for part in parts])
    accuracy = float(right.double().mean())
    return {"confidence": float(confidence.quantile(1 - accuracy)), "accuracy": accuracy, "n": len(right)}


def probabilities(logits: Tensor) -> Tensor:
    """Return the softmax in float64, because float32 rounds many confidences to exactly 1."""
    return logits.double().softmax(dim=1)


def track_record() -> TrackRecord:
    cases = json.loads(MEASURED.read_bytes())
    errors = [100 * (case["estimate"] - case["accuracy"]) for case in cases]
    source_error = fmean(100 * abs(case["source"] - case["accuracy"]) for case in cases)
    absolute_errors = [abs(error) for error in errors]
    return TrackRecord(
        n_cases=len(cases),
        mean_error=fmean(absolute_errors),
        worst_error=max(absolute_errors),
        source_error=source_error,
        share_too_high=fmean(error > 0 for error in errors),
    )


def describe_estimate(estimate: float, source: float) -> str:
    record = track_record()
    cases = f"Over {record.n_cases} pairs of a shipped digit model and an unseen domain"
    if not record.useful:
        return (
            f"No estimate of the accuracy is given. {cases}, estimates from confidences did no better than quoting "
            f"the source accuracy, here {source:.0%}, which was off by {record.source_error:.0f} points on average."
        )
    text = (
        f"Estimated accuracy: {estimate:.0%}, against {source:.0%} on source validation.\n"
        f"{cases}, this estimate was off by {record.mean_error:.0f} points on average and {record.worst_error:.0f} "
        f"at worst, and too high in {record.share_too_high:.0%} of them. Quoting the source accuracy was off by "
        f"{record.source_error:.0f}."
    )
    if 100 * abs(source - estimate) < record.mean_error:
        text += "\nHere the two differ by less than that error, so the estimate says no more than the source accuracy."
    return text
