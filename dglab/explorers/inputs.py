"""From any model and any data to what a view or an explorer works on: a CPU copy of the network, and a few images.

At this size a GPU gains nothing.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, TypeVar

from torch import Tensor, nn

from dglab._utils.errors import DglabError
from dglab._utils.names import join_first, name_key, printable
from dglab.bomf import BoMF, bomf_layers
from dglab.data import Data, Domain, to_float
from dglab.dsfg import GroupedNet
from dglab.experiments import open_model
from dglab.experiments.runs import Model
from dglab.experiments.sources import as_domains
from dglab.methods import Classifier

Images = Data | Domain | None  # None is the data that the model's run was trained on
Value = TypeVar("Value")
NO_NETWORK = Classifier()
MAX_ROWS = 8  # domains in one figure


def on_cpu(model: Model) -> Any:
    """Return a `Classifier` on the CPU, in eval mode. A network is copied, so that the user's own is left alone."""
    own = deepcopy(model) if isinstance(model, nn.Module) else model
    return open_model(own, "cpu").cpu().eval()


def bomf_layers_of(network: nn.Module) -> list[BoMF]:
    if not (layers := bomf_layers(network)):
        raise DglabError("This model has no BoMF layer, and so no atoms. Use one that has, such as 'metacnn'.")
    return layers


def first_bomf(network: nn.Module) -> BoMF:
    """A network's BoMF layer on the image itself, or the layer that was passed."""
    if (layer := bomf_layers_of(network)[0]).settings.window[0] != 3:
        raise DglabError("This explorer needs a model whose first BoMF layer works on RGB images, such as 'metacnn'.")
    return layer


def grouped_on_cpu(model: Model) -> Any:
    if not isinstance(network := on_cpu(model), GroupedNet):
        raise DglabError("This explorer needs a model with filter groups, such as 'dsfg'.")
    return network


def as_mapping(data: Images, network: Classifier = NO_NETWORK, with_training: bool = False) -> Mapping[str, Domain]:
    """Domains as they are, and anything else loaded at the network's image size."""
    if data is None and (data := network.trained_on) is None:
        raise DglabError("This model doesn't record its data. Pass the data too: domains, a name or a path.")
    if isinstance(data, Domain):
        return {data.name: data}
    test_only = network is not NO_NETWORK and not with_training  # spares a benchmark's largest downloads
    if not (domains := as_domains(data, (network.image_size or (32,))[0], test_only=test_only)):
        raise DglabError("No domain was given.")
    return domains


def sample_size(n: int, domain: Domain, size: tuple[int, int] | None = None) -> int:
    """As many images as hold the pixels of `n` at 32 by 32, so that larger images take no longer."""
    height, width = size or domain.images.shape[2:]
    return min(n, max(6, n * 32**2 // (height * width)))


def samples_of(data: Images, budget: int, network: Classifier = NO_NETWORK, n: int | None = None) -> dict[str, Domain]:
    """Some images of each domain that `network` is scored on: `n`, or by default what `budget` affords."""
    if n is not None and (not isinstance(n, int) or n < 1):
        raise DglabError(f"n must be a positive number of images, got {n!r}.")
    domains, size = as_mapping(data, network), network.image_size
    budget = max(6, budget * 8 // max(8, len(domains)))  # nor do many domains take longer than eight
    samples = {name: d.scored_for(network).sample(n or sample_size(budget, d, size)) for name, d in domains.items()}
    if not any(map(len, samples.values())):
        raise DglabError(f"Explorers show test images, and there are none in {join_first(samples)}.")
    return fit_to_network({name: sample for name, sample in samples.items() if len(sample)}, network)


def one_sample(data: Images, budget: int, network: Classifier, n: int | None = None) -> Domain:
    """Of several domains, the network's first source, or failing that the first."""
    domains = as_mapping(data, network)
    name = next((name for name in network.sources if name in domains), next(iter(domains)))
    return samples_of({name: domains[name]}, budget, network, n)[name]


def fit_to_network(samples: Mapping[str, Domain], network: Classifier) -> dict[str, Domain]:
    """At the network's image size, and with labels that number its outputs."""
    size = tuple(network.image_size or next(iter(samples.values())).images.shape[2:])
    return with_common_classes({name: sample.resized(size) for name, sample in samples.items()}, network.classes)


def with_common_classes(domains: Mapping[str, Domain], known: Iterable[str] = ()) -> dict[str, Domain]:
    """One class list for all: `known` first, then any others."""
    classes = list(known)
    for domain in domains.values():
        keys = set(map(name_key, classes))
        classes += [name for name in domain.classes if name_key(name) not in keys]
    return {name: domain.with_classes(classes) for name, domain in domains.items()}


def first_unseen(names: Iterable[str], network: Classifier) -> str | None:
    """The first domain that the network was not trained on."""
    return next((name for name in names if name not in network.sources), None)


def domains_near(by_domain: Mapping[str, Value], name: str) -> dict[str, Value]:
    """As many domains as fit in a figure, with `name` among them."""
    first = max(0, min(list(by_domain).index(name) - MAX_ROWS // 2, len(by_domain) - MAX_ROWS))
    return dict(list(by_domain.items())[first : first + MAX_ROWS])


def floats_at(domain: Domain, image: int) -> Tensor:
    """One image, as a batch for a model."""
    return to_float(domain.images[image : image + 1])


def file_names(domain: Domain) -> list[str]:
    return [printable(name) for name in domain.files or (f"image {number}" for number in range(len(domain)))]
