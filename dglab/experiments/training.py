"""`train`: from names and settings to a run in a folder. The loop itself is in `loop.py`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import dglab
from dglab.data import Data, Domain
from dglab.data.load import DOMAIN_NAMES
from dglab.errors import DglabError
from dglab.settings import Seed, checked

from .backbones import PretrainedSettings, compute_features
from .collapse import CollapseWarning, describe_collapse
from .devices import pick_device
from .evaluation import predict
from .folders import claim_folder, default_folder, settings_as_begun
from .loop import fit
from .named_recipes import get_recipe
from .randomness import globally_seeded
from .recipes import Recipe
from .runs import Run, RunSettings, describe_environment
from .sources import choose_sources, digest, few_fingerprints
from .state import State, misfit


def train(
    recipe: str | Recipe,
    data: Data = "bundled",
    *,
    source: str | Sequence[str] | None = None,
    target: str | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    watch: Callable[[Run], None] | None = None,
    monitor: Mapping[str, Domain] | None = None,
    progress: bool = True,
    **changes: Any,
) -> Run:
    """Train `recipe` on the `source` domains, or on all but `target`, and return the run.

    The same call again resumes an interrupted run, or returns a finished one.

    Args:
        out: the run's folder. By default it is under `runs/`, and named after the settings.
        overwrite: start afresh, even if `out` holds a run.
        watch: called with the run after each validation; `explorers.LiveCurve()` draws it.
        monitor: domains to score at each validation. The history gets "oracle/NAME", which selection ignores.
        progress: whether to show a progress bar.
        changes: to the recipe, such as `steps=500`, `method="coral"` or `augmentation="randconv"`.
    """
    recipe, device, seed = get_recipe(recipe, **changes), pick_device(device), checked("seed", seed, Seed)
    if isinstance(recipe.network, PretrainedSettings):
        recipe = replace(recipe, network=recipe.network.pinned())
    sources = choose_sources(data, source, target, recipe.image_size)
    recipe.method.check(recipe, len(sources))
    names, classes, (height, width) = [d.name for d in sources], sources[0].classes, sources[0].images.shape[2:]
    settings = RunSettings(recipe, seed, (*names,), (*classes,), (height, width), digest(sources), recipe.users_code())
    folder = default_folder(settings) if out is None else Path(out).expanduser()
    settings = settings if overwrite else settings_as_begun(folder, settings)

    model = settings.build_model(pretrained=True).to(device)
    with globally_seeded(seed, device):  # lazy layers draw their weights now
        _try_one_image(model, sources[0], settings.recipe)  # so that a mistake is named before a folder is made
    state, watch = State(settings, model, sources), watch or (lambda run: None)
    with claim_folder(folder, settings, overwrite) as run:
        if run.finished:
            print(f"{folder} already holds this run, finished. Nothing was trained or changed.")
            watch(run)
        else:
            run.environment = describe_environment(device) | {"dglab": run.environment.get("dglab", dglab.__version__)}
            run.seen = few_fingerprints(sources)
            if isinstance(data, str | Path):
                run.data = data if data in DOMAIN_NAMES else str(Path(data).expanduser().absolute())  # type: ignore[assignment]
            compute_features(model, [d.first(d.n_train + d.n_validation) for d in sources], progress)
            fit(run, state, monitor or {}, watch, progress)
    if collapse := describe_collapse(run.dead):
        warnings.warn(collapse, CollapseWarning, stacklevel=2)
    return run


def _try_one_image(model: torch.nn.Module, source: Domain, recipe: Recipe) -> None:
    try:
        shape = tuple(predict(model, source.images[:1]).shape)
    except (ValueError, RuntimeError) as error:
        raise misfit(error, recipe) from error
    if shape != (wanted := (1, len(source.classes))):
        raise DglabError(f"The network must give logits (image, class), so {wanted} for one image, and gave {shape}.")
