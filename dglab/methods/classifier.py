"""What the rest of dglab may assume of a classifier, and how any module comes to meet it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from torch import Tensor, nn

from dglab._utils.errors import DglabError, unknown_name
from dglab.dsfg import GroupedNet


class Classifier(nn.Module):
    """A module from float images (image, 3, height, width) in [0, 1] to logits (image, class), with these too.

    dglab's networks derive from this class, and `as_classifier` wraps any other module.
    """

    classes: tuple[str, ...] = ()  # the names of its outputs; if empty, they follow the data's classes
    sources: tuple[str, ...] = ()  # the domains that it was trained on
    image_size: tuple[int, int] | None = None  # that it was trained at
    trained_on: str | None = None  # the name or the path of that data
    seen: tuple[int, ...] = ()  # the fingerprints of a few of its training images

    def embed(self, images: Tensor) -> Tensor:
        """What its last linear layer receives: (image, feature)."""
        return embedding_and_logits(self, images)[0]


class Wrapped(Classifier):
    """A user's module, as `network`. Its attributes can be read from here too."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.training = network, network.training
        for name in ("classes", "sources", "image_size"):
            if isinstance(value := getattr(network, name, None), tuple | list):
                setattr(self, name, tuple(value))

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)

    def __getattr__(self, name: str) -> Any:
        network = super().__getattr__("network")
        return network if name == "network" else super().__getattr__(name) if name[0] == "_" else getattr(network, name)


def as_classifier(module: Any) -> Any:
    """`module` itself if it meets the contract, or else wrapped, with the same weights."""
    if not isinstance(module, nn.Module):
        raise DglabError(f"A network must be a torch.nn.Module, got {type(module).__name__}.")
    if isinstance(module, GroupedNet):  # it knows only tensors, and explorers must still see that it is one
        defaults = {name: getattr(Classifier, name) for name in Classifier.__annotations__}
        vars(module).update(defaults | {"embed": partial(Classifier.embed, module)} | vars(module))  # type: ignore[arg-type]
    return module if isinstance(module, Classifier | GroupedNet) else Wrapped(module)


def embedding_and_logits(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """Both from one pass. The embedding is the input of the linear layer that gives the logits."""
    inputs: list[Tensor] = []
    with _last_linear(model).register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0])):
        logits = model(images)
    return inputs[-1].flatten(1), logits


def embedding_size(model: nn.Module) -> int:
    return _last_linear(model).in_features


def _last_linear(model: nn.Module) -> nn.Linear:
    network = model.network if isinstance(model, GroupedNet) else model
    linear = [module for module in network.modules() if isinstance(module, nn.Linear)]
    if not linear:
        raise DglabError("An embedding is read before the last Linear layer, and this network has none.")
    n_classes = len(getattr(model, "classes", ()))
    return next((layer for layer in reversed(linear) if layer.out_features == n_classes), linear[-1])


def modules_named(model: nn.Module, names: Iterable[str]) -> list[nn.Module]:
    """Each name is the end of one in `model.named_modules()`: "stem" finds "features.stem"."""
    modules, found = dict(model.named_modules()), []
    for wanted in names:
        if not (matches := [module for name, module in modules.items() if f".{name}".endswith(f".{wanted}")]):
            raise unknown_name("layer", wanted, [name for name in modules if name and name.count(".") < 3])
        found += matches
    return found
