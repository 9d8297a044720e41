"""Keep every import path of the released versions working. No other file of dglab knows of them.

An old module that no longer has a file becomes an empty one. When an old module lacks a name, the name is looked up
in the modules that took over its contents.
"""

import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Each old module, and the modules that now hold what has left it.
MOVED = {
    "bomf.fused": "_kernels.cpu",
    "bomf.fused.arrays": "_kernels.cpu.steps",
    "bomf.fused.kernel": "_kernels.cpu.passes",
    "bomf.fused.launch": "_kernels.cpu",
    "bomf.fused.pursuit": "_kernels.cpu.passes",
    "bomf.fused.simd": "_kernels.cpu.simd",
    "bomf.fused.steps": "_kernels.cpu.steps",
    "bomf.fused.threads": "_kernels.cpu",
    "bomf.gpu": "_kernels.triton",
    "bomf.gpu.addressing": "_kernels.triton.passes",
    "bomf.gpu.composition": "_kernels.triton.passes",
    "bomf.gpu.launch": "_kernels.triton.launch",
    "bomf.gpu.tiles": "_kernels.triton.passes",
    "course.grading.overview": "course.grading.gradebook",
    "course.grading.process": "",
    "course.grading.slicing": "course.grading.statements",
    "course.scale": "course.checking",
    "course.watching": "course.judging",
    "data": "methods",
    "data.bars": "data.benchmarks.bars",
    "data.benchmarks.bars": "data.benchmarks.made",
    "data.benchmarks.coloured_mnist": "data.benchmarks.made",
    "data.benchmarks.corruptions": "data.benchmarks.cifar data.shifts",
    "data.benchmarks.download": "data.benchmarks.published_files",
    "data.benchmarks.drawings": "data.benchmarks.photos",
    "data.benchmarks.readers": "data.benchmarks.published_files",
    "data.bundled": "data.benchmarks.bundled",
    "data.cache": "data.user_files.cache",
    "data.cifar": "data.benchmarks.cifar",
    "data.corruptions": "data.benchmarks.corruptions",
    "data.decoding": "data.user_files.decoding",
    "data.digits": "data.benchmarks.digits",
    "data.download": "data.benchmarks.download",
    "data.draws": "_utils.randomness",
    "data.folders": "data.user_files.folders",
    "data.layout": "data.user_files.layout",
    "data.listing": "data.user_files.listing",
    "data.load": "data.benchmarks",
    "data.manifest": "data.user_files.manifest",
    "data.memory": "data.user_files.arrays data.domain",
    "data.user_files.arrays": "data.domain",
    "data.names": "_utils.names",
    "data.near_copies": "data.auditing",
    "data.own": "data.user_files.reading",
    "data.photos": "data.benchmarks.photos",
    "data.pixels": "data.user_files.pixels",
    "data.readers": "data.benchmarks.readers",
    "data.splits": "data.user_files.splits",
    "data.transforms": "",
    "data.transforms.randconv": "methods.randconv",
    "data.transforms.random_numbers": "_utils.randomness",
    "data.transforms.restyle": "data.restyle",
    "data.transforms.shifts": "data.shifts",
    "data.transforms.standard": "data.augment",
    "data.user_files.cache": "",
    "data.user_files.folders": "data.user_files.listing",
    "data.user_files.pixels": "data.user_files.decoding",
    "dsfg.lean": "dsfg.fast_look_ahead",
    "errors": "_utils.errors",
    "experiments": "papers",
    "experiments.averaging": "experiments.state",
    "experiments.backbones": "pretrained.settings",
    "experiments.checkpoints": "experiments.saving",
    "experiments.concepts": "pretrained.concepts",
    "experiments.cookbook": "experiments.named_recipes",
    "experiments.devices": "experiments.runs",
    "experiments.evaluation": "",
    "experiments.graphs": "experiments.state _kernels.graphs",
    "experiments.loop": "experiments.training",
    "experiments.methods": "methods methods.base methods.erm",
    "experiments.methods.base": "experiments.methods",
    "experiments.methods.baselines": "experiments.methods",
    "experiments.methods.dsfg": "experiments.methods",
    "experiments.methods.supervised": "experiments.methods",
    "experiments.predictions": "experiments.runs experiments.outlook",
    "experiments.published": "papers.records",
    "experiments.randomness": "_utils.randomness",
    "experiments.results": "papers.records",
    "experiments.selection": "experiments.state",
    "experiments.state": "",
    "experiments.sweeps": "sweeps papers",
    "experiments.sweeps.comparing": "sweeps.comparing",
    "experiments.sweeps.jobs": "sweeps.jobs",
    "experiments.sweeps.measuring": "sweeps.tasks",
    "experiments.sweeps.running": "sweeps.running",
    "experiments.sweeps.studies": "sweeps papers",
    "experiments.sweeps.studies.catalogue": "sweeps.jobs papers.records",
    "experiments.sweeps.studies.dsfg": "papers.dsfg",
    "experiments.sweeps.studies.metacnn": "papers.metacnn",
    "experiments.sweeps.studies.ours": "papers.ours",
    "experiments.sweeps.studies.pretrained": "papers.ours",
    "experiments.sweeps.tables": "sweeps.tables sweeps.verdicts",
    "experiments.sweeps.workers": "sweeps.workers",
    "experiments.upgrades": "experiments.folders",
    "experiments.verdicts": "sweeps.verdicts",
    "explorers": "papers",
    "explorers.auditing": "explorers",
    "explorers.base": "explorers.widget explorers.view",
    "explorers.canvas": "explorers.drawing explorers.widget",
    "explorers.common": "explorers.view",
    "explorers.live": "explorers.widget",
    "explorers.of_views": "explorers",
    "explorers.replication": "papers.figures",
    "explorers.shift": "explorers.domains",
    "files": "_utils.files",
    "fingerprint": "_utils.code_hash",
    "models": "pretrained methods dsfg bomf",
    "models.backbones": "pretrained.backbones models.front_ends",
    "models.bags": "pretrained.bags",
    "models.contract": "methods.classifier",
    "models.convert": "dsfg.network",
    "models.encoders": "pretrained.encoders pretrained.first_reading",
    "models.feature_cache": "pretrained.feature_cache data.user_files.cache",
    "models.hub": "pretrained.resolver pretrained.opening",
    "models.inputs": "models.networks",
    "models.inspect": "bomf.layer methods.classifier",
    "models.perceptron": "models.conv_net",
    "models.pretrained": "pretrained.backbones pretrained.resolver",
    "models.wide_resnet": "pretrained.backbones",
    "moved": "_compat",
    "paths": "_utils.files",
    "plots": "",
    "plots.atoms": "plots.layers explorers.atoms",
    "plots.auditing": "explorers.domains",
    "plots.coding": "explorers.coding",
    "plots.concepts": "explorers.concept_pages plots.images",
    "plots.diagrams": "course.diagrams",
    "plots.diagrams.atoms": "course.diagrams",
    "plots.diagrams.groups": "course.diagrams",
    "plots.diagrams.protocol": "course.diagrams",
    "plots.diagrams.sheet": "course.sheet",
    "plots.features": "explorers.features",
    "plots.groups": "plots.panels plots.layers explorers.groups",
    "plots.labels": "plots.panels",
    "plots.meta": "explorers.meta",
    "plots.mistakes": "explorers.mistakes",
    "plots.replication": "papers.figures explorers.replication",
    "plots.scores": "plots.panels plots.accuracies",
    "plots.shift": "explorers.domains explorers.shift explorers.drawing",
    "plots.shortcuts": "explorers.shortcuts",
    "plots.spread": "plots.accuracies",
    "plots.usage": "explorers.atoms",
    "plots.words": "explorers.words plots.layers",
    "registry": "_utils.registry",
    "settings": "_utils.settings",
    "views": "explorers explorers.concept_view",
    "views.atoms": "explorers.atoms",
    "views.auditing": "explorers.domains",
    "views.base": "explorers.view",
    "views.concepts": "explorers.concept_view",
    "views.features": "explorers.features",
    "views.groups": "explorers.groups",
    "views.inputs": "explorers.inputs experiments.runs",
    "views.mistakes": "explorers.mistakes",
}
RENAMED = {
    "bomf.fused.kernel.backward": "backward_pass",
    "bomf.fused.kernel.forward": "forward_pass",
    "bomf.gpu.obstacle": "why_unsupported",
    "course.grading.process.Stopped": "ProcessEnded",
    "data.benchmarks.bars.N_TEST": "N_BARS_TEST",
    "data.benchmarks.bars.N_TRAIN": "N_BARS_TRAIN",
    "data.benchmarks.bars.N_VALIDATION": "N_BARS_VALIDATION",
    "data.benchmarks.bars.SIZE": "BARS_SIZE",
    "data.benchmarks.readers.blaming": "as_damaged_file",
    "data.names.some": "join_first",
    "data.user_files.cache.holds": "has_pixels",
    "data.user_files.cache.write": "write_entry",
    "experiments.concepts.without": "without_votes",
    "experiments.evaluation.predict": "predict_logits",
    "experiments.methods.BaselineSettings": "Baseline",
    "experiments.methods.DannSettings": "Dann",
    "experiments.methods.DsfgSettings": "Dsfg",
    "experiments.methods.MethodSettings": "Method",
    "experiments.methods.MldgSettings": "Mldg",
    "experiments.methods.SupervisedSettings": "ERM",
    "experiments.methods.deal": "split_batches",
    "experiments.predict": "predict_logits",
    "experiments.state.misfit": "shape_error",
    "experiments.sweeps.measuring.lacking": "missing_domains",
    "experiments.upgrades.flat": "flatten_settings",
    "fingerprint.Fingerprint": "CodeHash",
    "models.feature_cache.folder": "features_folder",
    "models.feature_cache.limit": "size_limit",
    "models.inputs.prepared": "prepare_images",
    "plots.concepts.tile": "atom_tile",
    "views.concept_atlas": "concepts_view",
    "views.concepts.concept_atlas": "concepts_view",
    "views.inputs.affordable": "sample_size",
    "views.inputs.around": "domains_near",
    "views.inputs.fitted": "fit_to_network",
    "views.inputs.unseen": "first_unseen",
}
# What `from PACKAGE import *` gave, and would no longer give.
ONCE_EXPORTED = {
    "data": "pro_rand_conv rand_conv",
    "experiments": "load_records load_results predict",
    "explorers": "published_and_measured",
    "models": "Backbone BackboneSettings Classifier NetworkSettings add_filter_groups as_classifier bomf_layers "
    "embedding_and_logits embedding_size modules_named",
    "plots": "diagrams",
}
# In version 0.1 a method and its settings were two classes, and the method took its model as an argument.
FIRST_METHODS = {"Supervised": "ERM", "Baseline": "Baseline", "Dann": "Dann", "Mldg": "Mldg", "Dsfg": "Dsfg"}


def install() -> None:
    """Make the old paths importable. `dglab/__init__.py` calls this once."""
    sys.meta_path.insert(0, OldModules())
    add_old_names(sys.modules["dglab"])


class OldModules:
    """An entry for `sys.meta_path` that loads the modules in `MOVED`, and leaves all others to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith("dglab.") or name.removeprefix("dglab.") not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:  # a folder with only a stale __pycache__ has no origin
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec.loader = WithOldNames(name, spec.origin)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        add_old_names(module)


class WithOldNames(SourceFileLoader):
    """Load a module that still has a file, and give it back the names that it has lost."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        add_old_names(module)


def add_old_names(module: ModuleType) -> None:
    old_path = module.__name__.partition(".")[2]
    lazy_lookup = vars(module).get("__getattr__")
    lazy_names = vars(module).get("__all__", []) if lazy_lookup else []

    def lookup(name: str) -> Any:
        if lazy_lookup and name in lazy_names:
            return lazy_lookup(name)
        if name == "__all__" and "__file__" not in vars(module):
            return public_names(old_path)
        if not name.startswith("_"):
            if "__path__" in vars(module) and find_spec(f"{module.__name__}.{name}"):
                return import_module(f"{module.__name__}.{name}")
            if (found := find_old_name(old_path, name)) is not None:
                return found
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = lookup
    if old_path in ONCE_EXPORTED:
        vars(module)["__all__"] = [*lazy_names, *ONCE_EXPORTED[old_path].split()]


def find_old_name(old_path: str, name: str) -> Any:
    """Return what `name` of the old module is today, or None."""
    if old_path == "experiments.methods" and name in FIRST_METHODS:
        return first_method(FIRST_METHODS[name])
    new_name = RENAMED.get(f"{old_path}.{name}", name)
    homes = MOVED.get(old_path, "").split()
    if new_name != name:
        homes.append(old_path)
    # An explorer's figure now shares a file with the explorer, and so has "_figure" after its name.
    spellings = [f"{new_name}_figure", new_name] if old_path.startswith("plots.") else [new_name]
    for spelling in spellings:
        for home in homes:
            found = getattr(import_module(f"dglab.{home}"), spelling, None)
            if found is not None:
                return getattr(found, "view", found) if old_path.startswith("views") else found
    return None


def public_names(old_path: str) -> list[str]:
    """List what `import *` takes from an old module that has no file."""
    names = [old.rpartition(".")[2] for old in RENAMED if old.rpartition(".")[0] == old_path]
    if old_path == "experiments.methods":
        names += FIRST_METHODS
    for home in MOVED[old_path].split():
        module = import_module(f"dglab.{home}")
        names += getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
    return names


@cache
def first_method(name: str) -> type:
    """Make a method's class as version 0.1 had it."""
    settings_class = getattr(import_module("dglab.methods"), name)

    def construct(self: Any, model: Any, recipe: Any, settings: Any = None, n_sources: int = 1) -> None:
        vars(self).update(vars((settings or settings_class()).build(model, recipe, n_sources)))

    return type(name, (settings_class,), {"__init__": construct})
