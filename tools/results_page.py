"""Write docs/results.md from the records in data/results: `python tools/results_page.py`."""

import inspect
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dglab.experiments import load_records
from dglab.experiments.published import PUBLISHED, published_mean
from dglab.experiments.results import recorded_studies
from dglab.experiments.sweeps import STUDIES, get_study, summarise, tidy
from dglab.experiments.sweeps.tables import as_grid

PAGE = Path(__file__).parents[1] / "docs" / "results.md"


class Claim(NamedTuple):
    text: str
    study: str
    better: str  # the label that the paper says scores higher
    worse: str
    level: bool = False  # the paper says instead that `better` adds nothing


CLAIMS = [
    Claim("MetaCNN, Table 2: BoMF helps on Digits", "metacnn_table2", "MetaCNN, none", "plain, none"),
    Claim("The same, with Table 1's exact network", "metacnn_exact", "MetaCNN", "plain"),
    Claim("Table 2: MetaCNN beats RandConv", "metacnn_table2", "MetaCNN, none", "plain, randconv"),
    Claim("Table 2: RandConv helps", "metacnn_table2", "plain, randconv", "plain, none"),
    Claim("Table 3: BoMF helps under corruptions", "metacnn_table3", "MetaCNN", "plain"),
    Claim("Table 4: BoMF helps on PACS", "metacnn_table4", "MetaCNN", "plain"),
    Claim("Table 5: addressing helps", "metacnn_table5", "ista", "none"),
    Claim("Table 6: three BoMF layers beat one", "metacnn_table6", "3 BoMF", "1 BoMF"),
    Claim("Figure 7: a medium window beats a small one", "metacnn_figure7", "unchanged", "first window 5"),
    Claim("Figure 7: a medium window beats a large one", "metacnn_figure7", "unchanged", "first window 13"),
    Claim("Figure 7: 100 first atoms suffice", "metacnn_figure7", "first atoms 200", "unchanged", level=True),
    Claim("Figure 7: 200 second atoms suffice", "metacnn_figure7", "second atoms 400", "unchanged", level=True),
    Claim("DSFG, Table 1: it helps on Digits", "dsfg_table1", "dsfg", "baseline"),
    Claim("Table 1: the meta step helps", "dsfg_table1", "dsfg", "dsfg_no_meta"),
    Claim("Table 1: filter groups help without a generator", "dsfg_table1", "baseline_fconv", "baseline"),
    Claim("Table 1: DSFG beats DANN", "dsfg_table1", "dsfg", "dann"),
    Claim("Table 2: DSFG helps on VLCS", "dsfg_table2", "dsfg", "baseline"),
    Claim("Table 3: DSFG helps on PACS", "dsfg_table3", "dsfg", "baseline"),
    Claim("Table 4: α = 60 beats 40", "dsfg_table4", "α = 60, β = 0.002", "α = 40, β = 0.002"),
    Claim("Table 4: β = 0.002 beats 0.0005", "dsfg_table4", "α = 60, β = 0.002", "α = 60, β = 0.0005"),
]

RIVALS = {
    "patches": "Its matched control: the same preprocessing of each patch, and no atoms",
    "skewed_patches": "That control, with each patch's sign set by its skewness",
    "edges": "The fixed front end of `robust`",
}

_SMALL = "600 steps for 37,500, the classroom's narrower network and learning rates, no SYN"
_SHORT = "1,500 steps for 37,500, other learning rates, a channel stride of 4 in later BoMF layers, no SYN"
DIFFERENCES = {
    "metacnn_table2": f"{_SHORT}; RandConv without its consistency loss",
    "metacnn_exact": "17,500 steps for 37,500, one seed, no SYN",
    "metacnn_table3": "400 steps for 187,500, one seed, ten stand-in corruptions for CIFAR-10-C",
    "metacnn_table4": "ResNet-18 at 64 pixels for AlexNet at 224, 150 steps",
    "metacnn_table5": _SMALL,
    "metacnn_table6": _SMALL,
    "metacnn_figure7": f"{_SMALL}; our own values; one seed for the numbers of atoms",
    "dsfg_table1": "300 iterations for 100 epochs, Adam, α = 0.1; USPS for SYN; SVHN is never a source",
    "dsfg_table2": "ResNet-18 at 64 pixels for AlexNet at 224, 100 iterations, one seed",
    "dsfg_table3": "64 pixels for 224, 100 iterations, Adam, α = 0.1, other pretrained weights, two seeds",
    "dsfg_table4": "as Table 3's, but the paper's α and δ, three seeds, and one target of four",
}
WHY_NOT_RUN = {"dsfg_table2": "we had only a sample of VLCS, to try its reader"}

OPENING = """\
# Results

`python tools/results_page.py` writes this page from the records in `data/results`. [Studies](studies.md) says how to
run them, and how `robust` was made. Every checkpoint was chosen on source validation. Published figures are those of
Wan et al. (MetaCNN) and Yuan et al. (DSFG).

## The papers' claims

A gain is in points of accuracy, on the mean of the targets. Ours is paired by seed, ± its standard error. A claim
*holds* if our gain is at least half the published one, and over two standard errors; with one seed, over 3 points.
A number of atoms *suffices* if doubling it gains no more than that noise. With so few seeds these bars are low, and a
claim can pass them by luck. Nor is a claim false because it doesn't hold at our scale: the runs are short, and a point
of gain is within their noise. Our plain network comes near its published figure only in the short single-source Digits
studies. Elsewhere, `metacnn_exact` included, it falls far short, which makes those comparisons weaker evidence.
"""

PICTURES = """\
Claims that are pictures are redrawn in the lessons, on the bundled domains, and judged by eye.

| Claim | Lesson | Verdict |
| --- | --- | --- |
| MetaCNN, Figures 4 and 5: atoms become strokes, arcs and dots, and only with addressing | 4 | holds |
| Figure 6: larger patches are more alike | 2 | holds in part: their distances bunch, but the nearest patch moves away |
| Figure 8: composition makes other digits look like MNIST | 4 | doesn't hold at this scale: only colour goes |
| DSFG, Figure 4: a coloured MNIST leans on MNIST's filters | 5 | doesn't hold at this scale: it leans on the coloured source |
"""


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def paired_gains(claim: Claim) -> pd.Series:
    """By seed, in points. It is empty unless every run of both labels is recorded."""
    labels = (claim.better, claim.worse)
    records = load_records(claim.study) if claim.study in recorded_studies() else []
    records = [record for record in records if record["label"] in labels]
    if len(records) < sum(job.label in labels for job in get_study(claim.study)):
        return pd.Series(dtype=float)
    by_seed = 100 * tidy(records).query("role == 'target'").pivot_table("accuracy", "seed", "label")
    return (by_seed[claim.better] - by_seed[claim.worse]).dropna()


def claim_row(claim: Claim) -> list[str]:
    better, worse = (published_mean(claim.study, label) for label in (claim.better, claim.worse))
    published = better - worse if better and worse else 0.0
    row = [claim.text, f"{published:+.1f}" if published else "a graph"]
    if (gains := paired_gains(claim)).empty:
        return [*row, "", WHY_NOT_RUN.get(claim.study, ""), "not run"]
    noise = 2 * gains.sem() if len(gains) > 1 else 3.0
    holds = gains.mean() <= noise if claim.level else gains.mean() >= published / 2 and gains.mean() > noise
    return [*row, with_error(gains), DIFFERENCES[claim.study], "holds" if holds else "doesn't hold at this scale"]


def with_error(gains: pd.Series) -> str:
    return f"{gains.mean():+z.1f}" + (f" ± {gains.sem():.1f}" if len(gains) > 1 else "")


def variant_section() -> str:
    rows = [
        [text, with_error(paired_gains(Claim(text, "strokes", "strokes", label)))] for label, text in RIVALS.items()
    ]
    opening = (
        "## Our variant of BoMF\n\n[`strokes`](studies.md#a-bomf-that-earns-its-place) was meant to gain 3 points."
    )
    return f"{opening}\n\n{markdown(['Against', 'Its gain'], rows)}"


def image_counts(targets: pd.DataFrame) -> str:
    counts = {
        row.domain: f"{row.n:,}" + (f" (of the published {row.published_n:,})" if pd.notna(row.published_n) else "")
        for row in targets.itertuples()
    }
    if len(counts) > 1 and len(distinct := set(counts.values())) == 1:
        return f"{distinct.pop()} for each target"
    return ", ".join(f"{domain} {count}" for domain, count in counts.items())


def study_section(study: str) -> str:
    records, n_jobs = load_records(study), len(get_study(study))
    rows = tidy(records)
    table, targets = as_grid(summarise(rows)), rows[rows["role"] == "target"].drop_duplicates("domain")
    lines = [[label, *cells] for label, cells in table.iterrows()]
    for label in (label for label in PUBLISHED.get(study, ()) if label in table.index):
        columns = [[domain] for domain in targets["domain"]] + [targets["domain"]]
        figures = [published_mean(study, label, domains) for domains in columns[: table.shape[1]]]
        if any(figures):
            lines.append([f"*published: {label}*", *(f"*{figure:.1f}*" if figure else "" for figure in figures)])
    hardware = sorted({name.split(",")[0].replace("cpu", "CPU") for name in rows["hardware"]})
    done = f"{n_jobs} runs" if len(records) == n_jobs else f"**Unfinished: {len(records)} of {n_jobs} runs**"
    seeds = " or ".join(map(str, sorted(set(rows.groupby("label")["seed"].nunique()))))
    return (
        f"### `{study}`\n\n{inspect.getdoc(STUDIES[study])}\n\n{markdown(['', *table.columns], lines)}\n"
        f"{done} of {rows['steps'].max():,} steps, {seeds} seed{'s' * (seeds != '1')}, on {' and '.join(hardware)}.\n"
        f"Images scored: {image_counts(targets)}.\n"
    )


def page() -> str:
    header = ["Claim", "Published gain", "Our gain", "How our protocol differs", "Verdict"]
    parts = [OPENING, markdown(header, [claim_row(claim) for claim in CLAIMS]), PICTURES, variant_section()]
    parts.append("## The studies\n\nAccuracy (%) on the targets, as mean ± standard deviation over seeds.\n")
    return "\n".join(parts + [study_section(study) for study in STUDIES if study in recorded_studies()])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
