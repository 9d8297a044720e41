"""Named studies: each table of the two papers, and our own comparisons.

A paper's study has two scales. "paper" follows its protocol as far as it is stated, and needs a GPU. "reduced" is
what two CPU cores can finish. docs/studies.md lists the differences.
"""

from . import metacnn, dsfg, mechanisms, ours, pretrained  # noqa: F401, I001 (importing lists their studies, in this order)
from .catalogue import SCALES, STUDIES, current_records, get_study, predates, study

__all__ = ["SCALES", "STUDIES", "current_records", "get_study", "predates", "study"]
