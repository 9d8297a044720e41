"""The MetaCNN paper's tables, and the controls under them."""

from dataclasses import replace
from typing import Any

from dglab.data.benchmarks.cifar import CIFAR10C, SOURCE, STAND_INS
from dglab.sweeps import Job, grid, study
from dglab.sweeps.jobs import Variants

_AT_HAND = ("svhn", "mnist_m", "usps")  # the targets of the reduced scale, which lacks SYN
_STRIDE_4: dict[str, Any] = {"bomf2.stride": (4, 1, 1)}  # a quarter of the second layer's windows


def _from_mnist(variants: Variants, paper: bool, **options: Any) -> list[Job]:
    targets = (*_AT_HAND, "syn") if paper else _AT_HAND
    return grid(variants, "digits", source="mnist", targets=targets, n_monitored=300, **options)


@study
def digits_controls(paper: bool) -> list[Job]:
    """The three controls of single-source Digits, to set beside their published figures."""
    return _from_mnist({name: {"recipe": name} for name in ("erm", "randconv", "pro_randconv")}, paper)


@study
def learning_rates(paper: bool) -> list[Job]:
    """The same search for MetaCNN and its control, with Table 1's widths. Only the source is scored."""
    rows = {
        f"{label}, {rate:g}": {"recipe": recipe, "learning_rate": rate}
        for rate in (1e-4, 3e-4, 1e-3, 3.5e-3)
        for label, recipe in (("plain", "erm"), ("MetaCNN", "metacnn"))
    }
    jobs = grid(rows, source="mnist", seeds=(0,), steps=500, **_STRIDE_4)
    return [replace(job, scored=("mnist",)) for job in jobs]


@study
def readings(paper: bool) -> list[Job]:
    """Other readings of what the MetaCNN paper leaves open, on the classroom network and the bundled domains."""
    changes: dict[str, dict[str, Any]] = {
        "MetaCNN": {},
        "a fold that sums": {"overlaps": "sum"},
        "a bias added to the codes": {"usage_bias": 0.0, "added_bias": 4.0},
        "a fixed threshold": {"min_penalty": 1.0},
        "OMP": {"addressing": "omp"},
    }
    models: dict[str, dict[str, Any]] = {"plain": {"recipe": "erm_classroom"}}
    models |= {label: {"recipe": "metacnn_classroom", **change} for label, change in changes.items()}
    rows = {f"{a}: {label}": row | {"augmentation": a} for a in ("none", "randconv") for label, row in models.items()}
    for label in ("plain", "MetaCNN"):
        rows[f"randconv with consistency: {label}"] = rows[f"randconv: {label}"] | {"consistency": 10.0}
    return grid(rows, source="mnist", seeds=(0, 1, 2) if paper else (0,), steps=37_500 if paper else 600)


_SMALL: dict[str, Any] = _STRIDE_4 | {"steps": 600, "learning_rate": 1e-3, "channels": (32, 64), "hidden": (128,)}
# The paper's 120 epochs, at RandConv's rate. Held for so long, our short runs' rate kills many of MetaCNN's channels.
_FULL: dict[str, Any] = {"steps": 37_500, "schedule": "two_drops", "warmup": 0.005, "learning_rate": 1e-4}


def ablation(variants: Variants, paper: bool) -> list[Job]:
    """From MNIST to the other digits. The reduced scale has the classroom's widths."""
    changes = _FULL if paper else _SMALL
    if not any("metacnn" in variant["recipe"] for variant in variants.values()):
        changes = {name: value for name, value in changes.items() if name not in _STRIDE_4}
    jobs = _from_mnist(variants, paper, **changes)
    return [replace(job, n_monitored=0, n_scored=0 if paper else 2000) for job in jobs]


@study
def metacnn_table2(paper: bool) -> list[Job]:
    """Single-source Digits, with and without BoMF at equal augmentation. MetaCNN has OMP, the best of `readings`."""
    variants: dict[str, dict[str, Any]] = {}
    for augmentation in ("none", "randconv", "pro_randconv"):
        changes: dict[str, Any] = {"augmentation": augmentation}
        changes |= {"consistency": 10.0} if paper and augmentation == "randconv" else {}
        variants[f"plain, {augmentation}"] = {"recipe": "erm", **changes}
        variants[f"MetaCNN, {augmentation}"] = {"recipe": "metacnn", "addressing": "omp", **changes}
    variants["no addressing, randconv"] = variants["MetaCNN, randconv"] | {"addressing": "none"}
    variants["greyscale, none"] = {"recipe": "erm", "augmentation": "none", "front_end": "grey"}
    jobs = _from_mnist(variants, paper, **(_FULL if paper else _STRIDE_4))
    return [job for job in jobs if paper or job.seed == 0 or "pro_randconv" not in job.label]


@study
def metacnn_full(paper: bool) -> list[Job]:
    """Table 1's exact network and its control, for the paper's 120 epochs. The reduced scale has only RandConv."""
    rows = {
        f"{label}, {augmentation}": {"recipe": recipe, "augmentation": augmentation}
        for augmentation in (("none", "randconv") if paper else ("randconv",))
        for label, recipe in (("plain", "erm"), ("MetaCNN", "metacnn"))
    }
    return _from_mnist(rows, paper=False, seeds=(0, 1, 2) if paper else (0,), **_FULL)


@study
def metacnn_exact(paper: bool) -> list[Job]:
    """What happens under the paper's printed settings: Table 1's exact network, and its plain control."""
    variants = {"plain": {"recipe": "erm_paper"}, "MetaCNN": {"recipe": "metacnn_paper"}}
    return _from_mnist(variants, paper, seeds=(0,), steps=37_500 if paper else 750)


@study
def metacnn_table3(paper: bool) -> list[Job]:
    """CIFAR-10 to its corruptions at severity 5. The reduced scale has stand-in corruptions, and a small network."""
    rows: dict[str, dict[str, Any]]
    if paper:
        rows = {"plain": {"recipe": "erm_wide_resnet"}, "MetaCNN": {"recipe": "metacnn_wide_resnet"}}
    else:
        rows = {
            "plain": {"recipe": "erm_small_cnn"},
            "MetaCNN": {"recipe": "metacnn_small_cnn"},
            "no addressing": {"recipe": "metacnn_small_cnn", "addressing": "none"},
            # This blur changes the source's validation images by as much as the BoMF layer does.
            "blur": {"recipe": "erm_small_cnn", "blur": 1.15},
        }
    data, names = ("cifar10c", CIFAR10C) if paper else ("cifar10_corrupted", STAND_INS)
    jobs = grid(rows, data, source=SOURCE, targets=[name for name in names if name.endswith("_5")])
    return jobs if paper else [replace(job, n_scored=1000) for job in jobs]


@study
def metacnn_table4(paper: bool) -> list[Job]:
    """PACS, from photographs to the other three domains."""
    network = "alexnet" if paper else "resnet18"
    variants = {"plain": {"recipe": f"erm_{network}"}, "MetaCNN": {"recipe": f"metacnn_{network}"}}
    changes: dict[str, Any] = {} if paper else {"steps": 150, "image_size": 128}
    return grid(variants, "pacs", source="photo", **changes)


@study
def metacnn_table5(paper: bool) -> list[Job]:
    """Addressing: by ISTA, by OMP, or not at all."""
    return ablation({name: {"recipe": "metacnn", "addressing": name} for name in ("none", "ista", "omp")}, paper)


@study
def metacnn_table6(paper: bool) -> list[Job]:
    """Depth: one to four BoMF layers, and none."""
    variants: dict[str, dict[str, Any]] = {"plain": {"recipe": "erm"}}
    for depth in range(1, 5):
        smaller: dict[str, Any] = {"channels": (32, 64, 64, 64)[: max(2, depth)]}
        smaller |= {f"bomf{n}.stride": (4, 1, 1) for n in range(3, depth + 1)}
        variants[f"{depth} BoMF"] = {"recipe": f"metacnn_{depth}".removesuffix("_2"), **({} if paper else smaller)}
    return ablation(variants, paper)


@study
def metacnn_figure7(paper: bool) -> list[Job]:
    """Window, stride and number of atoms, one change at a time. The values are ours."""
    across = 1 if paper else 4
    changes: dict[str, dict[str, Any]] = {
        "unchanged": {},
        **{f"first window {side}": {"bomf1.window": (3, side, side)} for side in (5, 13)},
        **{f"first stride {step}": {"bomf1.stride": (1, step, step)} for step in (1, 4)},
        **{f"first atoms {n}": {"bomf1.n_atoms": n} for n in (50, 200)},
        **{f"second window {side}": {"bomf2.window": (4, side, side)} for side in (3, 7)},
        "second stride 2": {"bomf2.stride": (across, 2, 2)},
        **{f"second atoms {n}": {"bomf2.n_atoms": n} for n in (100, 400)},
    }
    jobs = ablation({label: {"recipe": "metacnn", **change} for label, change in changes.items()}, paper)
    return [job for job in jobs if paper or job.seed == 0 or job.label.startswith(("unchanged", "first window"))]
