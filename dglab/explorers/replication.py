"""Explorers of a sweep's records: against the published figures, and under two rules of selection."""

from collections.abc import Mapping, Sequence
from typing import Any

from dglab.errors import DglabError
from dglab.experiments.published import PUBLISHED, comparable, published_mean
from dglab.experiments.selection import best_checkpoint
from dglab.experiments.sweeps import current_records, tidy
from dglab.experiments.sweeps.tables import MEAN
from dglab.plots import replication as plot
from dglab.plots.theme import MUTED, Figure, domain_colour

from .base import Explorer, menu


def published_and_measured() -> Explorer:
    """Our shipped runs on the real benchmarks, seed by seed, beside the papers' figures."""
    views = {}
    for study in PUBLISHED:
        rows = tidy(current_records(study)).query("role == 'target'")
        if rows.empty or not comparable(study, rows["domain"].unique()):
            continue
        table = 100 * rows.pivot_table("accuracy", ["label", "seed"], "domain", sort=False).droplevel("seed")
        if len(whole := table.dropna()):
            views[f"{study}: {MEAN}"] = study, whole
        views |= {f"{study}: {domain}": (study, table[[domain]].dropna()) for domain in table.columns}

    def draw(view: str) -> Figure:
        study, table = views[view]
        published = {label: published_mean(study, label, table.columns) for label in table.index}
        known = {label: figure for label, figure in published.items() if figure is not None}
        colour = domain_colour(table.columns[0]) if len(table.columns) == 1 else MUTED
        return plot.published_and_measured(table.mean(axis=1), known, view, colour)

    return Explorer(draw, view=menu("table", views))


def selection(records: Sequence[Mapping[str, Any]]) -> Explorer:
    """What a run scores if its checkpoint is chosen on the source, and if an oracle chooses it on the target.

    `records` are from `load_records` or `read_records`, of a grid with `n_monitored`.
    """
    runs = {f"{r['label']}, seed {r['seed']}": r["history"] for r in records if "history" in r and not r["target"]}
    if not runs:
        raise DglabError("No run watched its targets. Make the grid with a `source`, and with `n_monitored=300`.")
    targets = [key.removeprefix("oracle/") for key in next(iter(runs.values())) if key.startswith("oracle/")]

    def curves(run: str, target: str) -> tuple[list[float], list[float]]:
        validation, scores = ([100 * x for x in runs[run][key]] for key in ("validation_accuracy", f"oracle/{target}"))
        return validation, scores

    def gap(validation: list[float], scores: list[float]) -> float:
        return max(scores) - scores[best_checkpoint(validation)]

    def draw(run: str, target: str) -> Figure:
        gaps = [gap(*curves(other, target)) for other in runs]
        return plot.selection(runs[run]["step"], *curves(run, target), target, gaps)

    return Explorer(draw, run=menu("run", runs), target=menu("target", targets))
