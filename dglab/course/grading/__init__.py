"""Grading notebooks. Read it in the order in which a submission passes through.

`submissions` finds the files, and `marking` takes one through its exercises. That is done in a `process` of its
own, where the `worker` splits the notebook into `statements`, and runs those that `slicing` says an answer needs.
`gradebook` and `feedback` write the results for a class, and `overview` for a learner.
"""

from .gradebook import grade
from .overview import progress

__all__ = ["grade", "progress"]
