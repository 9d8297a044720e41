"""The course around the notebooks: exercise checks, the lesson builder, and the set-up check."""

from typing import TYPE_CHECKING, Any

from .scale import scaled

if TYPE_CHECKING:
    from .checking import check, yours_or_ours

__all__ = ["check", "scaled", "yours_or_ours"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'dglab.course' has no attribute {name!r}")
    from . import checking  # imports torch, which `dglab start` and `dglab doctor` must do without

    return getattr(checking, name)
