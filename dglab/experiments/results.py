"""Measured results that ship with dglab, for comparisons too long to run in class. See data/README.md."""

import json
from typing import TYPE_CHECKING, Any

from dglab.errors import unknown_name
from dglab.paths import DATA

if TYPE_CHECKING:
    import pandas as pd

RESULTS = DATA / "results"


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
