"""The course around the notebooks: exercise checks, the lesson builder, and the set-up check."""

from typing import TYPE_CHECKING, Any

from .scale import scaled

if TYPE_CHECKING:
    from .checking import check

__all__ = ["check", "scaled"]


def __getattr__(name: str) -> Any:
    if name != "check":
        raise AttributeError(f"module 'dglab.course' has no attribute {name!r}")
    from .checking import check  # imports torch, which `dglab start` and `dglab doctor` must do without

    return check
