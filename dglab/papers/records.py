"""Read the records that ship with dglab, and the figures that the papers published. See data/README.md."""

import json
from collections.abc import Iterable
from statistics import fmean
from typing import TYPE_CHECKING, Any

from dglab._utils.errors import unknown_name
from dglab._utils.files import DATA
from dglab.sweeps import get_study

if TYPE_CHECKING:
    import pandas as pd


RESULTS = DATA / "results"
# Accuracies (%) by study, label and domain. The `metacnn_` tables are from Wan et al., CVPR 2022, and the `dsfg_` ones
# from Yuan et al., of whose Table 3 we have the ResNet-18 half. Of the controls, Pro-RandConv's row is from Choi et
# al., CVPR 2023, and the others are as Wan et al. quote them.
PUBLISHED: dict[str, dict[str, dict[str, float]]] = json.loads((DATA / "published.json").read_bytes())
PUBLISHED |= {"metacnn_full": PUBLISHED["metacnn_table2"], "dsfg_full": PUBLISHED["dsfg_table3"]}


def recorded_studies() -> list[str]:
    return sorted(path.stem for path in RESULTS.glob("*.jsonl"))


def load_records(study: str) -> list[dict[str, Any]]:
    """Each run's record, as a sweep writes it. `sweeps.tidy` and `sweeps.summarise` make tables of them."""
    if study not in recorded_studies():
        raise unknown_name("study", study, recorded_studies())
    return [json.loads(line) for line in (RESULTS / f"{study}.jsonl").read_bytes().splitlines()]


def load_results(study: str) -> "pd.DataFrame":
    """A row per run: its record, with a column for each changed setting and for the accuracy on each domain."""
    import pandas as pd

    return pd.DataFrame(
        record | record["changes"] | {domain: score["accuracy"] for domain, score in record["scores"].items()}
        for record in load_records(study)
    )


def current_records(name: str) -> list[dict[str, Any]]:
    """Return a study's shipped records, without any that were made with other settings than it has today."""
    names = {job.name for job in get_study(name)}
    return [record for record in load_records(name) if record["name"] in names] if name in recorded_studies() else []


def predates(name: str) -> bool:
    """Say whether any of a study's shipped records was made with other settings than it has today."""
    return len(current_records(name)) < len(load_records(name))


def published_mean(study: str, label: str, domains: Iterable[str] | None = None) -> float | None:
    """The published mean over `domains`, by default all. None if the paper lacks the row, or one of the domains."""
    row = PUBLISHED.get(study, {}).get(label)
    names = list(row or ()) if domains is None else list(domains)
    return fmean(row[name] for name in names) if row and set(names) <= set(row) else None


def comparable(study: str, targets: Iterable[str]) -> bool:
    """Whether scores on `targets` may stand beside the paper's.

    They may not if one of our domains stands in for one of the paper's, since it then changes the sources too.
    """
    return any(set(targets) <= set(row) for row in PUBLISHED.get(study, {}).values())
