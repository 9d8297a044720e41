"""From a model's answers to its scores: accuracies with their intervals, balanced accuracy, and calibration."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Any

import numpy as np

N_BINS = 10  # of confidence, equally wide
N_UNSEEN = 3  # the "rule of three": what n draws never showed may still occur 3 times in n


def score_answers(
    right: np.ndarray, confidence: np.ndarray, labels: np.ndarray, classes: Sequence[str], groups: Sequence[str] | None
) -> dict[str, Any]:
    """Each array has an entry for each image. An image whose group is "" is a group of its own.

    The calibration error is the mean gap between confidence and accuracy, over images binned by their confidence.
    """
    units = _group_numbers(groups, len(right))
    bins = np.minimum((N_BINS * confidence).astype(int), N_BINS - 1)

    def accuracy_of(chosen: np.ndarray) -> dict[str, Any]:
        hits = right[chosen]
        return {"accuracy": float(hits.mean()), "n": len(hits), "interval": grouped_interval(hits, units[chosen])}

    per_class = {classes[label]: accuracy_of(labels == label) for label in np.unique(labels)}
    reliability = [
        {"confidence": float(confidence[bins == number].mean()), **accuracy_of(bins == number)}
        for number in np.unique(bins)
    ]
    return accuracy_of(np.ones_like(right)) | {
        **({"n_groups": len(set(units))} if groups else {}),
        "per_class": per_class,
        "worst_class": min(per_class, key=lambda name: per_class[name]["accuracy"]),
        "balanced_accuracy": fmean(score["accuracy"] for score in per_class.values()),
        "calibration_error": sum(b["n"] * abs(b["accuracy"] - b["confidence"]) for b in reliability) / len(right),
        "reliability": reliability,
    }


def accuracy_with_interval(right: np.ndarray, groups: Sequence[str] | None) -> dict[str, Any]:
    """Return the accuracy, the number of images and the interval alone."""
    reach = grouped_interval(right, _group_numbers(groups, len(right)))
    return {"accuracy": float(right.mean()), "n": len(right), "interval": reach}


def _group_numbers(groups: Sequence[str] | None, n_images: int) -> np.ndarray:
    numbers: dict[str | int, int] = {}
    names = groups or [""] * n_images
    return np.array([numbers.setdefault(name or image, len(numbers)) for image, name in enumerate(names)])


def interval(accuracy: float, n: float) -> list[float]:
    """Wilson's 95% interval for an accuracy on `n` independent images. It has a width even at 0% and 100%.

    SciPy's `binomtest` gives the same, but only for a whole `n`.
    """
    weight = NormalDist().inv_cdf(0.975) ** 2 / n
    centre, reach = accuracy + weight / 2, math.sqrt(weight * accuracy * (1 - accuracy) + weight**2 / 4)
    low, high = (centre - reach) / (1 + weight), (centre + reach) / (1 + weight)
    return [min(max(low, 0.0), accuracy), max(min(high, 1.0), accuracy)]  # against rounding


def grouped_interval(right: np.ndarray, groups: np.ndarray) -> list[float]:
    """Images of one group tend to be right or wrong together, so they count for fewer than they are.

    The *design effect* is how many times more the accuracy varies than that of independent images would. It lies from 1
    to the size of a group, and is measured on the groups that have the rarer outcome. A few of those can't rule out
    groups that fail whole, so we count some such groups among them.
    """
    from scipy.stats import t

    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    accuracy, n, n_groups = float(right.mean()), len(right), len(sizes)
    worst_effect = float(np.square(sizes).sum() / n)
    if n_groups in (1, n) or accuracy in (0, 1):
        return interval(accuracy, n / worst_effect)
    variance = n_groups / (n_groups - 1) * np.square(np.bincount(group, right - accuracy)).sum() / n**2
    measured, n_telling = max(1, n * variance / (accuracy * (1 - accuracy))), len(set(group[right != (accuracy > 0.5)]))
    for_few_groups = (t.ppf(0.975, n_groups - 1) / t.ppf(0.975, n - 1)) ** 2
    effect = for_few_groups * (n_telling * measured + N_UNSEEN * worst_effect) / (n_telling + N_UNSEEN)
    return interval(accuracy, n / min(float(effect), worst_effect))
