"""Many runs in one call: `jobs` says what they are, `studies` names the papers' tables, and `running` trains them."""

from .comparing import compare, format_comparison
from .jobs import Job, grid
from .running import plan, sweep
from .studies import STUDIES, current_records, get_study
from .tables import paired_gain, read_records, summarise, tidy

__all__ = [
    "STUDIES",
    "Job",
    "compare",
    "current_records",
    "format_comparison",
    "get_study",
    "grid",
    "paired_gain",
    "plan",
    "read_records",
    "summarise",
    "sweep",
    "tidy",
]
