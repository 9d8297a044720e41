"""Grading notebooks. Read it in the order in which a submission passes through.

`submissions` finds the files, and `marking` takes one through its exercises. That is done in a `process` of its
own, where the `worker` splits the notebook into `statements`, and runs those that an answer needs.
`gradebook` and `feedback` write the results.
"""

from .gradebook import grade, progress

__all__ = ["grade", "progress"]
