"""The map of where each paper's mechanism helps: its cases, their gains from the records, and its figure."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import pandas as pd
from matplotlib.lines import Line2D

from dglab.papers import current_records
from dglab.papers.mechanisms import conflict_label
from dglab.plots import Figure
from dglab.plots.theme import ACCENT, INK, MUTED, SECOND, themed
from dglab.sweeps.verdicts import Gain, t_interval

CIFAR_NOISE = ("gaussian_noise_5", "shot_noise_5")
WOVEN_NOISE = ("noise_0.05", "noise_0.1", "noise_0.15")
REAL_DIGITS = ("svhn", "mnist_m", "usps")


@cache
def accuracies(study: str) -> pd.DataFrame:
    """Return accuracies (%): a row for each label and seed, and a column for each domain and strongest shift."""
    rows = []
    for record in current_records(study):
        scores = {name: score["accuracy"] for name, score in record["scores"].items()}
        if record["target"]:
            scores = {record["target"]: scores[record["target"]]}
        if "stress" in record:
            strongest = pd.DataFrame(record["stress"]).query("strength == 1")
            scores |= dict(zip(strongest["shift"], strongest["accuracy"], strict=True))
        rows += [(record["label"], record["seed"], test, 100 * accuracy) for test, accuracy in scores.items()]
    table = pd.DataFrame(rows, columns=["label", "seed", "test", "accuracy"])
    return table.pivot_table("accuracy", ["label", "seed"], "test", sort=False)


def by_seed(study: str, label: str, tests: str | Sequence[str]) -> pd.Series:
    return accuracies(study).loc[label][[tests] if isinstance(tests, str) else list(tests)].mean(axis=1, skipna=False)


def score(study: str, label: str, tests: str | Sequence[str]) -> float:
    return by_seed(study, label, tests).mean()


def gain(study: str, method: str, control: str, tests: str | Sequence[str]) -> Gain:
    return t_interval((by_seed(study, method, tests) - by_seed(study, control, tests)).dropna().tolist())


def best_blur(study: str, tests: str | Sequence[str]) -> str:
    """Return the label of the blur that scores best on these very tests, which favours the blur."""
    blurs = [label for label in accuracies(study).index.unique("label") if label.startswith("blur")]
    return max(blurs, key=lambda label: score(study, label, tests))


class Case(NamedTuple):
    text: str
    study: str
    tests: str | Sequence[str]
    method: str
    control: str
    rival: str | None = None  # the label of a blur, which might do as well

    def gain_of(self, label: str) -> Gain:
        return gain(self.study, label, self.control, self.tests)

    def finding(self) -> str:
        ours = self.gain_of(self.method)
        if ours.high < 0:
            return "harms"
        if ours.low <= 0:
            return "can't tell" if abs(ours.mean) > 3 else "level"
        if self.rival:
            return "helps; so does a blur" if self.gain_of(self.rival).low > 0 else "helps; no blur does"
        return "helps"


def bomf_case(text: str, study: str, tests: str | Sequence[str]) -> Case:
    return Case(text, study, tests, "MetaCNN", "plain", best_blur(study, tests))


def conflict_case(text: str, network: str, decoys: float, model: str = "DSFG") -> Case:
    """Compare with the plain network that has as many filters as all the groups."""
    labels = (conflict_label(network, decoys, name) for name in (model, "plain, 4 times the filters"))
    return Case(text, "digits_in_conflict", "orange", *labels)


def cases() -> dict[str, list[Case]]:
    bundled = ("mnist", "optical", "blended", "printed")
    return {
        "MetaCNN's BoMF layers": [
            bomf_case("MNIST under strong noise", "mnist_shifts", "noise"),
            bomf_case("CIFAR-10 under noise", "metacnn_table3", CIFAR_NOISE),
            bomf_case("Woven digits under noise*", "woven_digits", WOVEN_NOISE),
            Case("MNIST to other digits", "metacnn_table2", REAL_DIGITS, "MetaCNN, none", "plain, none"),
            bomf_case("Clean CIFAR-10", "metacnn_table3", "cifar10"),
            bomf_case("MNIST in red ink", "mnist_shifts", "colour"),
        ],
        "DSFG's filter groups": [
            conflict_case("Digits in conflict*", "4 filters", 1.0),
            conflict_case("The same, without the meta step*", "4 filters", 1.0, "DSFG, no meta step"),
            conflict_case("The same digits, with no conflict*", "4 filters", 0.0),
            Case("Four kinds of digits", "all_methods", bundled, "dsfg", "erm"),
        ],
    }


@themed
def map_figure() -> Figure:
    """Draw each case's gain over the plain network, for the mechanism and for its rival."""
    rows = [row for heading, group in cases().items() for row in (heading, *group)]
    height = 0.33 * len(rows)
    figure = Figure("Where BoMF and DSFG gain over a plain network, and where they lose.", height + 1.3)
    axes = figure.panel(3.2, 0.45, 4.7, height, xlabel="gain over the plain network (points of accuracy)", yticks=[])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=MUTED, lw=1)
    beside = {"transform": axes.get_yaxis_transform(), "va": "center"}
    for place, row in enumerate(rows):
        if isinstance(row, str):
            axes.text(-0.66, place, row, weight="bold", **beside)
            continue
        ours, finding = row.gain_of(row.method), row.finding()
        axes.axhline(place, color="#eeeeee", lw=1, zorder=0)
        axes.plot([ours.low, ours.high], [place, place], color=SECOND, solid_capstyle="butt")
        axes.plot(ours.mean, place, "o", ms=8, color=SECOND)
        if row.rival:
            axes.plot(row.gain_of(row.rival).mean, place, "D", ms=8, mfc="none", mew=1.8, color=ACCENT)
        axes.text(-0.63, place, row.text, **beside)
        axes.text(1.03, place, finding, color=INK if finding.startswith("h") else MUTED, **beside)
    keys = [Line2D([], [], marker="o", ms=8, color=SECOND)]
    keys.append(Line2D([], [], marker="D", ms=8, mfc="none", mew=1.8, ls="", color=ACCENT))
    names = ["the mechanism, with its 95% interval over three seeds", "the best blur"]
    figure.legend(keys, names, loc="upper center", ncols=2)
    figure.text(0.01, 0.02, "* a problem that we built for the method", color=MUTED, size=10)
    return figure
