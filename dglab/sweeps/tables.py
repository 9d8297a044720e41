"""A sweep's records as tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dglab._utils.errors import DglabError
from dglab._utils.files import waiting_for, write_csv
from dglab._utils.names import join_first
from dglab.experiments.collapse import describe_collapse
from dglab.experiments.scores import interval

from .tasks import RESULT, RUNS, missing_domains, read_versioned

if TYPE_CHECKING:
    import pandas as pd


Record = Mapping[str, Any]
MANIFEST, TABLES_LOCK = "sweep.json", ".tables.lock"
MEAN = "mean of targets"
_OF_A_RUN = ["label", "recipe", "data", "seed", "best_step", "validation", "selection", "hardware", "name"]


def read_records(folder: str | Path) -> list[Record]:
    """The record of each finished run in the folder's latest plan, in the plan's order."""
    folder = Path(folder).expanduser()
    if not (folder / MANIFEST).is_file():
        raise DglabError(f"{folder} is not a sweep: a sweep is a folder that holds {MANIFEST}.")
    paths = (folder / RUNS / name / RESULT for name in read_versioned(folder / MANIFEST)["runs"])
    return [read_versioned(path) for path in paths if path.exists()]


def tidy(records: Iterable[Record]) -> "pd.DataFrame":
    """A row for each run and domain. `role` says whether the run trained on that domain."""
    import pandas as pd

    rows = [
        {key: record[key] for key in _OF_A_RUN}
        | {"sources": " + ".join(record["n_train"]), "steps": record["settings"]["steps"], "domain": domain}
        | {"role": "source" if domain in record["n_train"] else "target" if _aimed_at(record, domain) else "other"}
        | dict(zip(("low", "high"), score.get("interval") or interval(score["accuracy"], score["n"]), strict=True))
        | score
        for record in records
        for domain, score in record["scores"].items()
    ]
    first = ["label", "sources", "seed", "domain", "role", "accuracy", "n", "published_n", "steps"]
    last = ["low", "high", "balanced_accuracy", "calibration_error", "worst_class"]
    table = pd.DataFrame(rows, columns=list(dict.fromkeys(first + _OF_A_RUN + last)))
    return table.astype({"accuracy": float, "published_n": "Int64"})


def _aimed_at(record: Record, domain: str) -> bool:
    return record["target"] in (None, domain)


def summarise(rows: "pd.DataFrame") -> "pd.DataFrame":
    """From `tidy`'s rows: each label's mean and standard deviation over seeds, on each target and on their mean.

    Only seeds that have every target count toward the mean of the targets.
    """
    import pandas as pd

    targets = rows[rows["role"] == "target"]
    by_seed = targets.groupby(["label", "seed"], sort=False, as_index=False).agg(
        accuracy=("accuracy", "mean"), n=("n", "sum"), n_targets=("domain", "nunique")
    )
    whole = by_seed[by_seed["n_targets"] == targets["domain"].nunique()].assign(domain=MEAN)
    both = pd.concat([targets, whole] if targets["domain"].nunique() > 1 and len(whole) else [targets])
    return both.groupby(["label", "domain"], sort=False, as_index=False).agg(
        mean=("accuracy", "mean"), std=("accuracy", "std"), seeds=("seed", "nunique"), n=("n", "first")
    )


def as_grid(summary: "pd.DataFrame") -> "pd.DataFrame":
    """`summarise`'s rows as text such as "71.2 ± 0.8", with a row for each label and a column for each target."""
    cells = [f"{100 * r.mean:.1f}" + (f" ± {100 * r.std:.1f}" if r.seeds > 1 else "") for r in summary.itertuples()]
    table = summary.assign(cell=cells).pivot(index="label", columns="domain", values="cell")
    return (
        table.loc[summary["label"].unique(), summary["domain"].unique()]
        .fillna("")
        .rename_axis(None)
        .rename_axis(None, axis=1)
    )


def describe(records: Iterable[Record]) -> str:
    if (summary := summarise(tidy(records))).empty:
        return "Every domain was a source, so there is no accuracy on a target. results.csv has the sources' scores."
    table = as_grid(summary)
    return f"Accuracy on the targets (%), as mean ± standard deviation over seeds:\n{table.to_string()}"


def caveats(records: Sequence[Record]) -> list[str]:
    """What a reader of the tables must know: runs that lacked a domain, and networks that collapsed."""
    notes = []
    if short := [record for record in records if missing_domains(record)]:
        names = join_first(dict.fromkeys(name for record in short for name in missing_domains(record)))
        notes.append(
            f"{len(short)} of {len(records)} runs lack images of {names}, to train on or to score. "
            "Once those are there, repeating the sweep makes these runs again."
        )
    for name, score in {n: s for r in records for n, s in r["scores"].items() if "unknown_classes" in s}.items():
        notes.append(
            f"The images of {join_first(score['unknown_classes'])} in {name} count as errors: no source has any."
        )
    if labels := dict.fromkeys(record["label"] for record in records if describe_collapse(record.get("dead", {}))):
        notes.append(f"Most of a layer is dead in runs of {join_first(labels, separator='; ')}.")
    return notes


def write_tables(folder: Path) -> None:
    with waiting_for(folder / TABLES_LOCK, f"another sweep to write in {folder}"):
        rows = tidy(read_records(folder))
        write_csv(folder / "results.csv", rows)
        write_csv(folder / "summary.csv", summarise(rows))
