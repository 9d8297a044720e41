"""Measured results that ship with dglab, for comparisons too long to run in class."""

from typing import TYPE_CHECKING

from dglab.errors import unknown_name
from dglab.paths import DATA

if TYPE_CHECKING:
    import pandas as pd

RESULTS = DATA / "results"


def load_results(study: str) -> "pd.DataFrame":
    """A row per run, with its settings and its accuracy on each domain's test split. See data/README.md."""
    import pandas as pd

    studies = sorted(path.stem for path in RESULTS.glob("*.jsonl"))
    if study not in studies:
        raise unknown_name("study", study, studies)
    return pd.read_json(RESULTS / f"{study}.jsonl", lines=True, precise_float=True)
