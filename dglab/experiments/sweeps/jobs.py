"""A job is the arguments of one run. A grid is a job for every recipe, target and seed."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dglab.data import Domains, load_domains
from dglab.data.load import DOMAIN_NAMES
from dglab.data.names import some
from dglab.errors import DglabError, check_count, unknown_name

from ..cookbook import get_recipe, setting_names
from ..randomness import check_seed
from ..recipes import Recipe
from ..sources import check_trainable, digest

Variants = Mapping[str, Mapping[str, Any]]  # label -> {"recipe": name, **changes}


@dataclass(frozen=True)
class Job:
    label: str  # jobs that differ only in their seed or their target share a label
    recipe: str
    data: str
    source: tuple[str, ...] = ()
    target: str | None = None
    seed: int = 0
    changes: Mapping[str, Any] = field(default_factory=dict)
    scored: tuple[str, ...] = ()  # the domains to score; by default all
    n_scored: int = 0  # if set, validation and test splits are cut to this many images; not in PACS or a folder
    n_monitored: int = 0  # images of each target to score at every validation, to measure oracle selection
    fingerprint: str = ""  # of the user's own data, so that a changed folder makes a new job

    def full_recipe(self) -> Recipe:
        return get_recipe(self.recipe, **self.changes)

    @property
    def name(self) -> str:
        """Of the run's folder. Its hash covers all that decides the result, and not where the data lies."""
        parts = replace(self, data=self.fingerprint or self.data, changes={}), self.full_recipe()
        sha = hashlib.sha256(TypeAdapter(tuple[Job, Recipe]).dump_json(parts, exclude_defaults=True)).hexdigest()
        words = re.findall(r"[a-z0-9_]+", f"{self.label} {self.target or ''}".lower())
        return f"{'-'.join(words)[:60]}-seed{self.seed}-{sha[:8]}"


def grid(
    recipes: str | Sequence[str] | Variants,
    data: str | Path = "bundled",
    *,
    source: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    seeds: Sequence[int] = (0, 1, 2),
    n_monitored: int = 0,
    **changes: Any,
) -> list[Job]:
    """Train on `source`, or leave out each of `targets` in turn; with neither, each domain in turn.

    `recipes` are names, or `{label: {"recipe": name, **changes}}`. Each of `changes` goes to the recipes that have
    that setting. Jobs are ordered by seed, so a sweep that is cut short still has every comparison. With
    `n_monitored`, that many images of each target are scored at every validation, which selection ignores.

    >>> grid(["baseline", "dsfg"], "bundled", targets=["printed"], seeds=[0, 1], steps=100)
    """
    variants = recipes if isinstance(recipes, Mapping) else {name: {"recipe": name} for name in _names(recipes)}
    if not variants or not len(seeds):
        raise DglabError("A grid needs at least one recipe and one seed.")
    for seed in seeds:
        check_seed(seed)
    if n_monitored:
        check_count("n_monitored", n_monitored)
    jobs = [_job(label, variant, changes) for label, variant in variants.items()]
    for name in changes:
        if not any(name in job.changes for job in jobs):
            raise unknown_name("setting", name, setting_names(jobs[0].full_recipe()))

    known, fingerprint = DOMAIN_NAMES.get(data) if isinstance(data, str) else None, ""
    domains = None
    if known is None:  # the user's own
        if not isinstance(data, str | Path):
            raise DglabError(f"A sweep's data must be a name or a path, got {type(data).__name__}.")
        domains = load_domains(data, size=jobs[0].full_recipe().image_size)
        known, data = tuple(domains), Path(data).expanduser().absolute()
        fingerprint = digest([*domains.values(), *(replace(d.test, n_train=len(d.test)) for d in domains.values())])
    sources, left_out = _names(source), _names(targets) or (() if source else known)
    for name in (*sources, *left_out):
        if name not in known:
            raise unknown_name("domain", name, known)
    if both := set(sources) & set(left_out):
        raise DglabError(f"The target {both.pop()} is also a source. A target must stay unseen in training.")
    if domains is not None:
        if not sources and not targets:  # the only domain with training images can't be left out
            left_out = tuple(name for name in left_out if _others(domains, name)) or left_out
        for names in [sources] if sources else [_others(domains, target) for target in left_out]:
            _check_sources(domains, names, jobs)
    if sources:  # one run serves all targets
        shared = {"source": sources, "scored": (*sources, *left_out) if left_out else ()}
        settings: list[dict[str, Any]] = [shared]
    else:
        settings = [{"target": target} for target in left_out]
    return [
        replace(job, data=str(data), seed=seed, n_monitored=n_monitored, fingerprint=fingerprint, **setting)
        for seed, setting, job in product(dict.fromkeys(seeds), settings, jobs)
    ]


def _others(domains: Domains, target: str) -> tuple[str, ...]:
    return tuple(name for name, domain in domains.items() if name != target and domain.n_train)


def _check_sources(domains: Domains, names: Sequence[str], jobs: Sequence[Job]) -> None:
    """Say once, before any training, what would otherwise fail for every seed."""
    if not names:
        raise DglabError(
            f"Leaving a domain out takes another that has training images, and the data has {some(domains)}. "
            "Add a domain, or name a source."
        )
    for name in names:
        check_trainable(domains[name])
    for recipe in (job.full_recipe() for job in jobs):
        recipe.method.check(recipe, len(names))


def _job(label: str, variant: Mapping[str, Any], shared: Mapping[str, Any]) -> Job:
    if "recipe" not in variant:
        raise DglabError(f'The variant {label!r} needs a "recipe", got {variant}.')
    own = {name: value for name, value in variant.items() if name != "recipe"}
    known = setting_names(get_recipe(variant["recipe"], **own))
    changes = {name: value for name, value in shared.items() if name in known} | own
    try:
        job = Job(label, variant["recipe"], "", changes=json.loads(json.dumps(changes)))
    except TypeError as error:
        raise DglabError(
            f"A sweep's settings must be numbers, text or lists, so that they can be saved: {error}"
        ) from error
    job.full_recipe()
    return job


def _names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names or ()))
