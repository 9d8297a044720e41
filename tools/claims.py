"""The papers' claims and the controls under them, each judged from the records in data/results."""

from functools import cache
from typing import NamedTuple

import pandas as pd

from dglab.papers import current_records
from dglab.papers.records import comparable, published_mean
from dglab.sweeps import paired_gain, tidy, verdict
from dglab.sweeps.verdicts import MAX_SHORTFALL, Gain


class Claim(NamedTuple):
    text: str
    study: str
    method: str  # the label that the paper says scores higher
    control: str
    in_the_paper: tuple[str, str, str] | None = None  # the published study and rows, if they have other names


class Judged(NamedTuple):
    published: float
    gain: Gain
    verdict: str
    control: str  # how it stands to its published figure


_TABLE_2 = ("metacnn_table2", "MetaCNN, none", "plain, none")
CLAIMS = [
    Claim("MetaCNN: BoMF helps on Digits", *_TABLE_2),
    Claim("MetaCNN beats RandConv", "metacnn_table2", "MetaCNN, none", "plain, randconv"),
    Claim(
        "BoMF with RandConv beats RandConv",
        "metacnn_table2",
        "MetaCNN, randconv",
        "plain, randconv",
        ("metacnn_table2", "MetaCNN, none", "plain, randconv"),
    ),
    Claim(
        "Addressing helps, under RandConv",
        "metacnn_table2",
        "MetaCNN, randconv",
        "no addressing, randconv",
        ("metacnn_table5", "ista", "none"),
    ),
    Claim("BoMF helps on Digits, in 120 epochs", "metacnn_full", *_TABLE_2[1:]),
    Claim("RandConv helps on Digits", "metacnn_table2", "plain, randconv", "plain, none"),
    Claim("BoMF helps under corruptions", "metacnn_table3", "MetaCNN", "plain"),
    Claim("BoMF helps on PACS", "metacnn_table4", "MetaCNN", "plain"),
    Claim("Addressing helps, without augmentation", "metacnn_table5", "ista", "none"),
    Claim("Three BoMF layers beat one", "metacnn_table6", "3 BoMF", "1 BoMF"),
    Claim("DSFG helps on Digits", "dsfg_table1", "dsfg", "baseline"),
    Claim("DSFG's meta step helps", "dsfg_table1", "dsfg", "dsfg_no_meta"),
    Claim("Filter groups help without a generator", "dsfg_table1", "baseline_fconv", "baseline"),
    Claim("DSFG beats DANN", "dsfg_table1", "dsfg", "dann"),
    Claim("DSFG helps on VLCS", "dsfg_table2", "dsfg", "baseline"),
    Claim("DSFG helps on PACS", "dsfg_table3", "dsfg", "baseline"),
    Claim("DSFG helps on PACS, at 224 pixels", "dsfg_full", "dsfg", "baseline"),
    Claim("DSFG's α = 60 beats 40", "dsfg_table4", "α = 60, β = 0.002", "α = 40, β = 0.002"),
    Claim("DSFG's β = 0.002 beats 0.0005", "dsfg_table4", "α = 60, β = 0.002", "α = 60, β = 0.0005"),
]
CONTROLS = {
    "Table 1's plain network, from MNIST": ("digits_controls", "erm"),
    "RandConv, with its consistency loss": ("digits_controls", "randconv"),
    "Pro-RandConv": ("digits_controls", "pro_randconv"),
    "ResNet-18 on PACS, leaving one out": ("dsfg_table3", "baseline"),
}


@cache
def on_targets(study: str) -> pd.DataFrame:
    return tidy(current_records(study)).query("role == 'target'")


def mean_score(study: str, label: str) -> float:
    rows = on_targets(study)
    return 100 * rows[rows["label"] == label].groupby("domain")["accuracy"].mean().mean()


def judge(claim: Claim) -> Judged | None:
    """None if the claim has no sound runs."""
    rows = on_targets(claim.study)
    if rows.empty or not (gain := paired_gain(rows, claim.method, claim.control)):
        return None
    study, method, control = claim.in_the_paper or claim[1:4]
    targets = list(rows["domain"].unique())
    if not comparable(study, targets):  # a control that can't be checked counts as one that falls short
        published = published_mean(study, method) - published_mean(study, control)
        return Judged(published, gain, verdict(gain, published, MAX_SHORTFALL + 1), "can't be compared")
    theirs, ours = published_mean(study, control, targets), mean_score(claim.study, claim.control)
    published = published_mean(study, method, targets) - theirs
    return Judged(published, gain, verdict(gain, published, theirs - ours), f"{ours:.1f}, published {theirs:.1f}")
