"""Named recipes change between versions. A call that began a run under an earlier one must still find that run."""

from dataclasses import asdict
from typing import Any

from .named_recipes import RECIPES
from .runs import Run, RunSettings

_ADDED = {"centred": False, "warmup": 0.0, "weight_decay": 0.0, "frozen_batch_norm": False}
_PRINTED = {"steps": 37_500, "learning_rate": 3.5e-3, "atom_learning_rate": 1e-3, "schedule": "two_drops"}
_RESNET = {"weights": "timm/resnet18.a1_in1k", "augmentation": "crop_flip", "learning_rate": 2e-3, "image_size": 64}
_SOURCES = _RESNET | {"steps": 100, "batch_size": 32}
_NO_WARMUP = ("baseline", "dann", "mldg", "dsfg", "dsfg_no_meta", "baseline_fconv")  # in version 0.2

# In version 0.1.
FORMER_VALUES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("erm", "metacnn", "metacnn_1", "metacnn_3", "metacnn_4"), _PRINTED),
    **{name: {"learning_rate": 2e-3} for name in ("erm_classroom", "metacnn_classroom", "dsfg_paper")},
    **{f"{m}_{n}": {"augmentation": "none"} for m in ("erm", "metacnn") for n in ("wide_resnet", "alexnet")},
    "baseline_resnet18": _SOURCES,
    "dsfg_resnet18": _SOURCES | {"look_ahead": 0.1, "group_learning_rate": None, "generator_learning_rate": None},
    "erm_resnet18": _RESNET,
    "metacnn_resnet18": _RESNET | {"bomf2.stride": (4, 1, 1)},
    "pro_randconv": _PRINTED | {"steps": 10_000, "learning_rate": 1e-4, "schedule": "constant"},
}


def is_former_form(run: Run, wanted: RunSettings) -> bool:
    """Say whether an earlier version made `run` from the same call that now gives the settings `wanted`."""
    name, version = wanted.recipe.name, run.environment.get("dglab")
    if version == "0.1.0" and name in RECIPES:
        former = _ADDED | FORMER_VALUES.get(name, {})
    elif version == "0.2.0" and name in RECIPES:
        former = {"warmup": 0.0} if name in _NO_WARMUP else {}
    else:
        return False
    stored, asked, today = flat(asdict(run.settings)), flat(asdict(wanted)), flat(asdict(RECIPES[name]))
    changed = [key for key in stored | asked if stored.get(key) != asked.get(key)]
    return all(key in former and (stored.get(key), asked.get(key)) == (former[key], today.get(key)) for key in changed)


def flat(settings: dict[str, Any], owner: str = "") -> dict[str, Any]:
    """Nested settings under the names that `get_recipe` takes."""
    values: dict[str, Any] = {}
    for name, value in settings.items():
        if name == "bomf":
            values |= {f"bomf{n}.{key}": v for n, layer in enumerate(value, start=1) for key, v in layer.items()}
        elif name == "code":
            values |= {f"the code of the {part}": origin for part, origin in value.items()}
        else:
            values |= flat(value, name) if isinstance(value, dict) else {owner if name == "kind" else name: value}
    return values
