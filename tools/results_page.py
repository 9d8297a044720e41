"""Fill the tables of docs/results.md, and write docs/tables.md and three figures: `python tools/results_page.py`.

All come from the records in data/results. In results.md, a comment such as `<!-- claims -->` names the table below it.
The words around the tables are not generated, so read those again when the records change.
"""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pandas as pd
from matplotlib.lines import Line2D

from dglab.data import SHIFTS
from dglab.explorers import long_training
from dglab.papers.mechanisms import CONFLICT_MODELS, conflict_label
from dglab.plots import Figure
from dglab.plots.theme import ACCENT, INK, MUTED, SECOND, themed
from dglab.sweeps import STUDIES, get_study, paired_gain, summarise, tidy, verdict
from dglab.sweeps.shipped import PUBLISHED, comparable, current_records, published_mean, recorded_studies
from dglab.sweeps.tables import as_grid
from dglab.sweeps.verdicts import MAX_SHORTFALL, Gain, t_interval

DOCS = Path(__file__).parents[1] / "docs"
CIFAR_NOISE = ("gaussian_noise_5", "shot_noise_5")
WOVEN_NOISE = ("noise_0.05", "noise_0.1", "noise_0.15")
REAL_DIGITS = ("svhn", "mnist_m", "usps")
_, AS_MANY, NO_META, DSFG = CONFLICT_MODELS
OPENING = """\
# The studies' tables

[Results](results.md) says what these mean. A cell is the accuracy (%) on a target, as mean ± standard deviation over
seeds. *Most dead* is the largest share of dead channels in any layer of any seed. The `bag_` studies use
[a pretrained backbone](results.md#on-a-foundation-model).
"""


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
_WITH_RANDCONV = ("MetaCNN, randconv", "plain, randconv", ("metacnn_table2", "MetaCNN, none", "plain, randconv"))
CLAIMS = [
    Claim("MetaCNN: BoMF helps on Digits", *_TABLE_2),
    Claim("MetaCNN beats RandConv", "metacnn_table2", "MetaCNN, none", "plain, randconv"),
    Claim("BoMF with RandConv beats RandConv", "metacnn_table2", *_WITH_RANDCONV),
    Claim(
        "Addressing helps, under RandConv",
        "metacnn_table2",
        "MetaCNN, randconv",
        "no addressing, randconv",
        ("metacnn_table5", "ista", "none"),
    ),
    Claim("BoMF helps on Digits, in 120 epochs", "metacnn_full", *_TABLE_2[1:]),
    Claim("BoMF with RandConv beats RandConv, in 120 epochs", "metacnn_full", *_WITH_RANDCONV),
    Claim("RandConv helps on Digits", "digits_controls", "randconv", "erm"),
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
    Claim("A rival: ADA helps on Digits", "rivals_from_mnist", "ADA", "plain"),
    Claim("A rival: JiGen helps on Digits", "rivals_from_mnist", "JiGen", "plain"),
    Claim("A rival: CrossGrad helps on Digits", "rivals_left_out", "CrossGrad", "baseline"),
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
    """Judge a claim from the records. Return None if it has no runs."""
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


@themed
def gains_figure(claims: Mapping[str, tuple[float, Gain, str]]) -> Figure:
    """Draw a row for each claim: the published gain, our gain with its 95% interval, and the verdict."""
    height = 0.42 * len(claims)
    figure = Figure("Each published gain beside ours, with our 95% interval and the verdict.", height + 1.1)
    axes = figure.panel(3.7, 0.45, 4.1, height, xlabel="gain over the control (points)", ylim=(len(claims) - 0.5, -0.5))
    axes.axvline(0, color=MUTED, lw=1)
    for row, (published, gain, words) in enumerate(claims.values()):
        colour = MUTED if words == "inconclusive" else SECOND
        if gain.bounded:
            axes.plot([gain.low, gain.high], [row, row], color=colour, solid_capstyle="butt")
        axes.plot(gain.mean, row, "o", color=colour)
        axes.plot(published, row, "*", ms=13, color=ACCENT, zorder=1)
        axes.text(1.03, row, words, transform=axes.get_yaxis_transform(), va="center", color=colour, size=10)
    axes.set_yticks(range(len(claims)), list(claims))
    keys = [Line2D([], [], marker="*", ms=13, ls="", color=ACCENT), Line2D([], [], marker="o", color=SECOND)]
    axes.legend(keys, ["published", "ours, with its 95% interval"], loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    figure.numbers = [
        {"claim": name, "published": published, **gain._asdict(), "verdict": verdict}
        for name, (published, gain, verdict) in claims.items()
    ]
    return figure


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def claims_table() -> str:
    rows = []
    for claim in CLAIMS:
        found = judge(claim)
        cells = (
            [f"{found.published:+.1f}", found.gain, found.control, found.verdict] if found else ["", "", "", "not run"]
        )
        rows.append([claim.text, f"`{claim.study}`", *cells])
    return markdown(["Claim", "Study", "Published gain", "Our gain (interval)", "Our control", "Verdict"], rows)


def controls_table() -> str:
    rows = []
    for text, (study, label) in CONTROLS.items():
        published = published_mean(study, label, on_targets(study)["domain"].unique())
        rows.append([text, f"{published:.1f}", f"{mean_score(study, label):.1f}"])
    return markdown(["Control", "Published", "Ours"], rows)


def gains_table(study: str, rivals: Sequence[str], columns: Mapping[str, str | Sequence[str]]) -> str:
    """Give the plain network's accuracy, each model's gain over it, and MetaCNN's gain over the last rival."""
    pairs = {label: (label, "plain") for label in ("MetaCNN", *rivals)}
    pairs[f"MetaCNN over {rivals[-1]}"] = ("MetaCNN", rivals[-1])
    rows = [["plain network (%)", *(f"{score(study, 'plain', tests):.1f}" for tests in columns.values())]]
    rows += [[text, *(gain(study, *pair, tests) for tests in columns.values())] for text, pair in pairs.items()]
    return markdown(["", *columns], rows)


def length_table() -> str:
    """Set the pair with RandConv, in short runs and in long ones, beside the published figures."""
    metacnn, plain, (paper, *in_the_paper) = _WITH_RANDCONV
    rows = []
    for text, study in {"1,500 steps": "metacnn_table2", "37,500 steps": "metacnn_full"}.items():
        scores = [f"{mean_score(study, label):.1f}" for label in (plain, metacnn)]
        rows.append([text, *scores, paired_gain(on_targets(study), metacnn, plain)])
    method, control = (published_mean(paper, label, REAL_DIGITS) for label in in_the_paper)
    rows.append(["Published", f"{control:.1f}", f"{method:.1f}", f"{method - control:+.1f}"])
    return markdown(["", "Plain network with RandConv", "MetaCNN (with RandConv in our runs)", "MetaCNN's gain"], rows)


def sizes_table() -> str:
    """Set the paper's windows and its numbers of atoms against smaller and larger ones."""
    sizes = {
        "First window: 9, against 5 and 13": ("first window 5", "first window 13"),
        "Second window: 5, against 3 and 7": ("second window 3", "second window 7"),
        "First layer's atoms: 100, against 50 and 200": ("first atoms 50", "first atoms 200"),
        "Second layer's atoms: 200, against 100 and 400": ("second atoms 100", "second atoms 400"),
    }
    rows = []
    for text, others in sizes.items():
        rows.append([text, *(paired_gain(on_targets("metacnn_figure7"), "unchanged", other) for other in others)])
    return markdown(["The paper's size", "Its gain over the smaller", "Over the larger"], rows)


def conflict_table() -> str:
    settings = [("4 filters", decoys) for decoys in (0.0, 0.5, 0.8, 1.0)]
    settings += [(network, 1.0) for network in ("2 filters", "16 filters", "wide")]
    study, rows = "digits_in_conflict", []
    for network, decoys in settings:
        control, *labels = (conflict_label(network, decoys, model) for model in (AS_MANY, DSFG, NO_META))
        gains = [gain(study, label, control, "orange") for label in labels]
        on_red = [fmean(record["target_weights"][1] for record in records_of(study, label)) for label in labels]
        weights = "; ".join(f"{weight:.2f}" for weight in on_red)
        rows.append([network, f"{decoys:g}", f"{score(study, control, 'orange'):.1f}", *gains, weights])
    header = ["Network", "Decoys", "Plain network (%)", "DSFG", "Without the meta step"]
    return markdown([*header, "Weight on the red group: with; without"], rows)


def bags_table() -> str:
    rows = []
    for label in ("bag of atoms", "class token", "mean token", "k-means words", "random atoms"):
        row: list[object] = [label]
        for study in ("bag_pacs", "bag_from_photos"):
            lead = "" if label == "bag of atoms" else paired_gain(on_targets(study), "bag of atoms", label)
            row += [f"{mean_score(study, label):.1f}", lead]
        rows.append(row)
    return markdown(["", "PACS, leaving one out", "The bag's gain", "PACS, from photos", "The bag's gain"], rows)


def results_page() -> str:
    """Return docs/results.md, with each of its named tables made anew."""
    shifts = {"Clean": "mnist"} | {name.capitalize(): name for name in ("noise", "salt and pepper", "colour")}
    corruptions = [name for name in accuracies("metacnn_table3").columns if name != "cifar10"]
    blurs = ("gaussian_blur_5", "motion_blur_5")
    others = [name for name in corruptions if name not in (*CIFAR_NOISE, *blurs)]
    kinds = {"Clean": "cifar10", "Noise (2)": CIFAR_NOISE, "Blur (2)": blurs, "Others (6)": others, "All": corruptions}
    levels = {"Clean": "clean", **{name.replace("noise_", "Noise "): name for name in WOVEN_NOISE}}
    levels["All noise"] = WOVEN_NOISE
    woven_rivals = ["40 atoms, no addressing", best_blur("woven_digits", WOVEN_NOISE)]
    tables = {
        "claims": claims_table(),
        "length": length_table(),
        "sizes": sizes_table(),
        "controls": controls_table(),
        "mnist": gains_table("mnist_shifts", ["no addressing", "greyscale", "blur 0.8", "blur 1.6"], shifts),
        "cifar": gains_table("metacnn_table3", ["no addressing", "blur"], kinds),
        "woven": gains_table("woven_digits", woven_rivals, levels),
        "conflict": conflict_table(),
        "bags": bags_table(),
    }
    page = (DOCS / "results.md").read_text(encoding="utf-8")
    return re.sub(r"<!-- (\w+) -->\n\n(\|.*\n)+", lambda found: f"<!-- {found[1]} -->\n\n{tables[found[1]]}", page)


def records_of(study: str, label: str) -> list[dict]:
    return [record for record in current_records(study) if record["label"] == label]


def most_dead(records: list[dict]) -> str:
    shares = [share for record in records for share in record.get("dead", {}).get("channels", {}).values()]
    return f"{max(shares):.1%}" if shares else ""


def image_counts(targets: pd.DataFrame) -> str:
    counts = {
        row.domain: f"{row.n:,}" + (f" of {row.published_n:,}" if pd.notna(row.published_n) else "")
        for row in targets.itertuples()
    }
    if len(counts) > 1 and len(distinct := set(counts.values())) == 1:
        return f"{distinct.pop()} for each target"
    return ", ".join(f"{domain} {count}" for domain, count in counts.items())


def study_section(study: str) -> str:
    records = current_records(study)
    rows, targets = tidy(records), on_targets(study).drop_duplicates("domain")
    labels = list(rows["label"].unique())
    table = as_grid(summarise(rows)) if len(targets) else pd.DataFrame(index=labels)
    scored = ([[domain] for domain in targets["domain"]] + [targets["domain"]])[: table.shape[1]]
    table["source validation"] = (100 * rows.groupby("label")["validation"].mean()).map("{:.1f}".format)
    table["most dead"] = [most_dead(records_of(study, label)) for label in table.index]
    lines = [[label, *cells] for label, cells in table.iterrows()]
    for label in PUBLISHED.get(study, ()):
        if label in labels and comparable(study, targets["domain"]):
            figures = [f"*{published_mean(study, label, domains):.1f}*" for domains in scored]
            lines.append([f"*published: {label}*", *figures, "", ""])

    n_jobs = len(get_study(study))
    done = f"{n_jobs} runs" if len(records) == n_jobs else f"**Unfinished: {len(records)} of {n_jobs} runs**"
    seeds = " or ".join(map(str, sorted(set(rows.groupby("label")["seed"].nunique()))))
    hardware = " and ".join(sorted({name.split(",")[0].replace("cpu", "CPU") for name in rows["hardware"]}))
    text = f"## `{study}`\n\n{inspect.getdoc(STUDIES[study])}\n\n{markdown(['', *table.columns], lines)}\n"
    text += f"{done} of up to {rows['steps'].max():,} steps, {seeds} seed{'s' * (seeds != '1')}, on {hardware}.\n"
    if len(targets):
        text += f"Images scored: {image_counts(targets)}.\n"
    if get_study(study)[0].n_stressed:
        by_label = accuracies(study)[list(SHIFTS)].groupby("label", sort=False)
        cells = by_label.mean().map("{:.1f}".format) + by_label.std().map(" ± {:.1f}".format)
        text += f"\nOn {records[0]['n_stressed']} test images of the source, under each shift at full strength:\n\n"
        text += markdown(["", *SHIFTS], [[label, *row] for label, row in cells.iterrows()])
    return text


def tables_page() -> str:
    return "\n".join([OPENING, *map(study_section, recorded_studies())])


if __name__ == "__main__":
    (DOCS / "results.md").write_text(results_page(), encoding="utf-8")
    (DOCS / "tables.md").write_text(tables_page(), encoding="utf-8")
    (DOCS / "images/map.png").write_bytes(map_figure().png())
    (DOCS / "images/long.png").write_bytes(long_training.view().figure().png())
    judged = {claim.text: found[:3] for claim in CLAIMS if (found := judge(claim))}
    (DOCS / "images/gains.png").write_bytes(gains_figure(judged).png())
