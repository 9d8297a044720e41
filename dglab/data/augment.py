"""Augmentations, by name. Several are joined by `+`, and applied in that order: "crop_flip+randconv"."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from dglab._utils.errors import DglabError, unknown_name
from dglab._utils.randomness import Draws
from dglab._utils.registry import Registry
from dglab.methods import pro_rand_conv, rand_conv

from .restyle import IN_ORDER

Augmentation = str


def crop_flip(images: Tensor, generator: Generator) -> Tensor:
    """Take a random crop of 80 to 100% a side, and mirror it half of the time, as is usual for photographs."""
    draw = Draws(images, generator)
    side = draw.each(0.8, 1, ())
    mirror = draw.each(-1, 1, ())
    x = (1 - side) * draw.each(-1, 1, ())
    y = (1 - side) * draw.each(-1, 1, ())
    affine = torch.stack([side.copysign(mirror), 0 * side, x, 0 * side, side, y], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(affine, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def resized_crop(images: Tensor, generator: Generator) -> Tensor:
    """Enlarge a crop of 70 to 100% of the area to the whole image, and mirror it half of the time."""
    from torchvision.transforms import v2  # takes a second to import

    crop = v2.RandomResizedCrop(images.shape[2:], scale=(0.7, 1.0), antialias=False)
    return each_image(v2.Compose([crop, v2.RandomHorizontalFlip()]), images, generator)


def colour_jitter(images: Tensor, generator: Generator) -> Tensor:
    """Change brightness, contrast, saturation and hue by up to 0.3, and turn one image in ten grey."""
    from torchvision.transforms import v2

    return each_image(v2.Compose([v2.ColorJitter(0.3, 0.3, 0.3, 0.3), v2.RandomGrayscale(0.1)]), images, generator)


def trivial_augment(images: Tensor, generator: Generator) -> Tensor:
    """Apply TrivialAugment (Müller and Hutter, ICCV 2021): one of 14 operations, at a random strength."""
    from torchvision.transforms import v2

    return each_image(v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR), images, generator)


def each_image(transform: Callable[[Tensor], Tensor], images: Tensor, generator: Generator) -> Tensor:
    """Apply a torchvision transform to each image, clamped to the range [0, 1] that torchvision needs.

    torchvision draws from torch's global generator, so we seed the global generator from `generator`, then restore it.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(torch.randint(2**62, (), generator=generator)))
        return torch.stack([transform(image) for image in images.clamp(0, 1)])


def augment(names: Augmentation, images: Tensor, labels: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Return the batch to train on.

    An augmentation returns images, or images and labels if it changes the number of images.
    """
    for name in parse_augmentation(names):
        function = AUGMENTERS[name]
        result: Any
        if _is_from_torchvision(function):
            result = each_image(function, images, generator)
        else:
            result = function(images, labels, generator)
        if isinstance(result, tuple) and len(result) == 2:
            images, labels = result
        else:
            images = result
        if not (isinstance(images, Tensor) and images.ndim == 4 and len(images) == len(labels)):
            got = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
            raise DglabError(f"The augmentation {name} must return {len(labels)} images, as one tensor, got {got}.")
    return images, labels


def parse_augmentation(names: Augmentation) -> list[str]:
    parts = [name.strip() for name in str(names).split("+")]
    for name in parts:
        if name not in AUGMENTERS:
            raise unknown_name("augmentation", name, AUGMENTERS)
    return [name for name in parts if name != "none"]


def _is_from_torchvision(function: object) -> bool:
    return type(function).__module__.startswith("torchvision.")


def _check_function(name: str, function: Any) -> None:
    if "+" in name or name != name.strip():
        raise DglabError(f"A + joins augmentations, so a name can't hold one, nor end in a space, got {name!r}.")
    try:
        if not _is_from_torchvision(function):
            inspect.signature(getattr(function, "forward", function)).bind("images", "labels", "generator")
    except TypeError as error:
        raise DglabError(f"The augmentation {name!r} must be a function of (images, labels, generator).") from error


AUGMENTERS = Registry("augmentation", _check_function)
register_augmentation = AUGMENTERS.register


def _ignoring_labels(transform: Callable[[Tensor, Generator], Tensor]) -> Callable[..., Tensor]:
    return lambda images, labels, generator: transform(images, generator)


register_augmentation("none")(lambda images, labels, generator: images)
register_augmentation("randconv")(_ignoring_labels(rand_conv))


@register_augmentation("pro_randconv")
def _with_pro_rand_conv(images: Tensor, labels: Tensor, generator: Generator) -> tuple[Tensor, Tensor]:
    """Return the clean images and their Pro-RandConv copies. Pro-RandConv trains on both, so the batch doubles."""
    return torch.cat([images, pro_rand_conv(images, generator)]), labels.repeat(2)


for _transform in (crop_flip, resized_crop, colour_jitter, trivial_augment, *IN_ORDER):
    register_augmentation(_transform.__name__)(_ignoring_labels(_transform))
AUGMENTATIONS = tuple(AUGMENTERS)  # the built-in ones
