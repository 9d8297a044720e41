"""The check that every network makes of its input."""

from torch import Tensor

from dglab.errors import DglabError


def check_images(images: Tensor, min_size: int) -> None:
    if images.ndim != 4 or images.shape[1] != 3 or min(images.shape[2:]) < min_size:
        raise DglabError(
            f"Expected images of shape (image, 3, height, width), at least {min_size} pixels a side, "
            f"got {tuple(images.shape)}."
        )
    if not images.is_floating_point():
        raise DglabError(f"Expected float images in [0, 1], got {images.dtype}. Divide by 255, or use `.floats()`.")
