"""The shifts of a stress test, by name. Each has one strength, from 0 (no change) to 1."""

from collections.abc import Callable

from torch import Tensor

from ..benchmarks.corruptions import compress
from .shifts import Shift

# Each takes float images and a strength.
SHIFTS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "noise": lambda images, strength: Shift(noise=strength)(images),
    "salt and pepper": lambda images, strength: Shift(salt_and_pepper=0.6 * strength)(images),
    "blur": lambda images, strength: Shift(blur=0.1 * images.shape[3] * strength)(images),
    "jpeg": lambda images, strength: compress(images, quality=1 + round(99 * (1 - strength) ** 2)),
    "contrast": lambda images, strength: Shift(contrast=1 - 0.9 * strength)(images),
    "colour": lambda images, strength: Shift(redness=strength)(images),
    "polarity": lambda images, strength: Shift(negative=strength)(images),
    "rotation": lambda images, strength: Shift(rotation=60 * strength)(images),
    "zoom": lambda images, strength: Shift(zoom=1 + strength)(images),
    "neighbours": lambda images, strength: Shift(neighbours=strength)(images),
}
