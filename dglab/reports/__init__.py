"""One self-contained HTML page on a run or a sweep."""

from .writing import report

__all__ = ["report"]
