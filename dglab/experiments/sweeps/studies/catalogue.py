"""Finding a study by its name."""

from collections.abc import Callable
from typing import Any

from dglab.errors import unknown_name

from ...results import load_records, recorded_studies
from ..jobs import Job

SCALES = ("reduced", "paper")
STUDIES: dict[str, Callable[[bool], list[Job]]] = {}


def get_study(name: str, scale: str = "reduced") -> list[Job]:
    """The jobs of a named study. Our own studies have one scale."""
    if name not in STUDIES:
        raise unknown_name("study", name, STUDIES)
    if scale not in SCALES:
        raise unknown_name("scale", scale, SCALES)
    return STUDIES[name](scale == "paper")


def current_records(name: str) -> list[dict[str, Any]]:
    """Return a study's shipped records, without any that were made with other settings than it has today."""
    names = {job.name for job in get_study(name)}
    return [record for record in load_records(name) if record["name"] in names] if name in recorded_studies() else []


def predates(name: str) -> bool:
    """Say whether any of a study's shipped records was made with other settings than it has today."""
    return len(current_records(name)) < len(load_records(name))


def study(function: Callable[[bool], list[Job]]) -> Callable[[bool], list[Job]]:
    STUDIES[function.__name__] = function
    return function
