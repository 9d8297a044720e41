"""Grading notebooks. Read the modules in the order in which a submission passes through them.

`submissions` finds the files, and `marking` takes each file through its exercises. Each file gets a `process` of its
own, where the `worker` splits the notebook into `statements`, and runs those that an answer needs.
`gradebook` and `feedback` write the results.
"""

from .gradebook import grade, progress

__all__ = ["grade", "progress"]
