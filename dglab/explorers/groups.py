"""Explorers of DSFG's filter groups."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from dglab.data import Domain
from dglab.dsfg import GroupedNet
from dglab.errors import DglabError
from dglab.experiments import Run, group_names, group_weights, predict
from dglab.plots import groups as plot
from dglab.plots.theme import Figure

from .base import Explorer, menu, slider
from .common import Model, image_slider, on_cpu, samples_of

N_SHOWN = 6  # filters at a time


def grouped_on_cpu(model: Model) -> GroupedNet:
    if not isinstance(network := on_cpu(model), GroupedNet):
        raise DglabError("This explorer needs a model with filter groups, such as 'dsfg'.")
    return network


def _feature_maps(model: GroupedNet, image: Tensor, weights: Tensor) -> Tensor:
    """The first F-Conv layer's output (mix, filter, height, width) on one image, under several weights."""
    seen: list[Tensor] = []
    with model.layers[0].register_forward_hook(lambda _, arguments, output: seen.append(output)):
        model(image.expand(len(weights), -1, -1, -1), weights)
    return seen[0]


def group_filters(model: Model, domains: Mapping[str, Domain]) -> Explorer:
    """Each group's version of the same filters, and what each version makes of one image."""
    network, samples = grouped_on_cpu(model), samples_of(domains, 50)
    filters = torch.stack(list(network.layers[0].filters)).detach()
    alone = torch.eye(network.n_groups)[:, :, None].expand(-1, -1, network.n_filters)

    def draw(domain: str, image: int, first: int, view: str) -> Figure:
        picture, shown = samples[domain].floats()[image], slice(first, first + N_SHOWN)
        own, maps = filters[:, shown], _feature_maps(network, picture, alone)[:, shown]
        if view != "as they are":
            own, maps = own - own.mean(dim=0), maps - maps.mean(dim=0)
        return plot.group_filters(picture, own, maps, group_names(network))

    return Explorer(
        draw,
        domain=menu("domain", samples),
        image=image_slider(samples),
        first=slider("first filter", 0, 0, max(0, filters.shape[1] - N_SHOWN)),
        view=menu("show groups", ["as they are", "minus their mean"]),
    )


def mix_groups(model: Model, domains: Mapping[str, Domain], n: int = 150) -> Explorer:
    """Take the generator's place: choose one mix of the groups for a whole domain. All zeros mean an even mix."""
    network, samples = grouped_on_cpu(model), samples_of(domains, n)
    names = group_names(network)
    generated = {name: predict(network, sample.images) for name, sample in samples.items()}

    def draw(domain: str, image: int, **amounts: float) -> Figure:
        images, labels = samples[domain].floats(), samples[domain].labels
        mix = torch.tensor(list(amounts.values())) + 1e-9
        weights = (mix / mix.sum())[None, :, None].expand(1, -1, network.n_filters)
        both = torch.cat([weights, network.generator(images[image][None])])
        logits = {"your mix": network(images, weights), "the generator": generated[domain]}
        scores = {name: float((values.argmax(dim=1) == labels).float().mean()) for name, values in logits.items()}
        maps = _feature_maps(network, images[image], both)[:, :9]
        return plot.hand_mix(
            images[image], maps, dict(zip(names, weights[0, :, 0].tolist(), strict=True)), scores, len(images)
        )

    unseen = next((name for name in samples if name not in names), None)
    sliders = {f"group_{group}": slider(name, 0.5, 0, 1, 0.05) for group, name in enumerate(names)}
    return Explorer(draw, domain=menu("domain", samples, unseen), image=image_slider(samples), **sliders)


def weight_heatmap(runs: Mapping[str, Sequence[Run]], domains: Mapping[str, Domain]) -> Explorer:
    """For each target, the weight that its images give each group, in runs that left that target out.

    `runs` maps a title to one run for each target.
    """
    import pandas as pd

    samples, weights = samples_of(domains, 500), {}
    for title, members in runs.items():
        for run in members:
            network = grouped_on_cpu(run)
            for target in samples.keys() - set(run.settings.sources):
                values = group_weights(network, samples[target].images).numpy()
                weights[title, target] = pd.DataFrame(values, columns=group_names(network))
    classes = next(iter(samples.values())).classes

    def draw(label: str) -> Figure:
        def mean(title: str, target: str) -> "pd.Series":
            table = weights[title, target]
            return (table if label == "all" else table[samples[target].labels.numpy() == classes.index(label)]).mean()

        rows = {
            title: {target: mean(title, target) for target in samples if (title, target) in weights} for title in runs
        }
        return plot.weight_heatmaps(
            {title: pd.DataFrame(rows[title]).T.reindex(columns=["shared", *samples]) for title in runs}
        )

    return Explorer(draw, label=menu("images of class", ["all", *classes]))
