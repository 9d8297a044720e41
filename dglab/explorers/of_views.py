"""The explorers that are a view with its controls. Reports show the same views."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import traitlets

from dglab import views
from dglab.views.inputs import Images, Model, bomf_layers_of, on_cpu

from .base import Explorer

Arguments = ParamSpec("Arguments")


def with_controls(make_view: Callable[Arguments, views.View]) -> Callable[Arguments, Explorer]:
    @wraps(make_view, assigned=("__name__", "__qualname__", "__doc__"))
    def make_explorer(*arguments: Arguments.args, **options: Arguments.kwargs) -> Explorer:
        view = make_view(*arguments, **options)
        return Explorer(view.draw, None, **view.controls)

    return make_explorer


atom_usage = with_controls(views.atom_usage)
audit_view = with_controls(views.audit_view)
embedding = with_controls(views.embedding)
error_browser = with_controls(views.error_browser)
group_filters = with_controls(views.group_filters)
mix_groups = with_controls(views.mix_groups)
residual_maps = with_controls(views.residual_maps)
shift_curves = with_controls(views.shift_curves)
side_by_side = with_controls(views.side_by_side)
weight_heatmap = with_controls(views.weight_heatmap)


def composition(model: Model, domains: Images = None) -> Explorer:
    """What the first BoMF layer keeps of each domain's images, and what it throws away."""
    explorer = with_controls(views.composition)(model, domains)
    addressing, n_active = explorer.controls["addressing"], explorer.controls["n_active"]
    traitlets.dlink((addressing, "value"), (n_active, "disabled"), lambda name: name == "none")  # which uses all atoms
    return explorer


def atlas(run: Model, domain: Images = None) -> Explorer:
    """A run's atoms through training, with their usage and their nearest patches in `domain`'s test images."""
    explorer = with_controls(views.atlas)(run, domain)
    last_atoms, controls = [len(layer.atoms) - 1 for layer in bomf_layers_of(on_cpu(run))], explorer.controls
    controls["layer"].observe(lambda change: controls["atom"].set_trait("max", last_atoms[change.new - 1]), "value")
    return explorer
