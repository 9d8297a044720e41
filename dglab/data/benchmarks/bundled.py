"""Four domains of digits that need no download.

`mnist` and `optical` are real. `blended` and `printed` are generated stand-ins, in the manner of MNIST-M
and of SVHN or SYN; a score on them is not a score on those benchmarks. The stand-ins draw from numpy's
`RandomState`, whose stream is the same in every version.
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from dglab._utils.files import DATA
from dglab.data.domain import DIGIT_CLASSES, Domain, as_images
from dglab.data.shifts import gaussian_blur

# The splits of each generated domain.
N_TRAIN = 4000
N_VALIDATION = 500
N_TEST = 1500


def mnist(size: int) -> Domain:
    """Load MNIST's first 10,000 training images, and its first 2,000 test images."""
    file = ingredients("mnist")
    return _domain("mnist", file["images"], file["labels"], size, 9000, 1000)


def optical(size: int) -> Domain:
    """Load the UCI optical digits that scikit-learn ships: other writers, on an 8x8 grid with no margin."""
    from sklearn.datasets import load_digits  # takes a second to import

    digits = load_digits()
    return _domain("optical", (digits.images * 255 / 16).round().astype(np.uint8), digits.target, size, 1000, 200)


def blended(size: int) -> Domain:
    """Make a domain from MNIST's training images 50,000 to 55,999. Each digit inverts a random crop of a photograph."""
    file = ingredients("blended")
    random = np.random.RandomState(0)
    crops = sliding_window_view(file["photos"], (28, 28), axis=(1, 2))  # (photo, row, column, 3, 28, 28)
    photo, row, column = (random.randint(n, size=len(file["labels"])) for n in crops.shape[:3])
    pixels = np.abs(crops[photo, row, column].astype(np.int16) - file["images"][:, None]).astype(np.uint8)
    return _domain("blended", pixels.transpose(0, 2, 3, 1), file["labels"], size, N_TRAIN, N_VALIDATION)


def printed(size: int) -> Domain:
    """Make digits in 48 fonts and random colours, tilted and blurred, often between two neighbours."""
    glyphs = torch.from_numpy(ingredients("printed")["glyphs"]) / 255  # (font, digit, 48, 48)
    random = np.random.RandomState(1)
    n = N_TRAIN + N_VALIDATION + N_TEST

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.from_numpy(random.uniform(low, high, (n, *shape))).float()

    font = random.randint(len(glyphs), size=n)
    left, label, right = random.randint(10, size=(3, n))
    angle = uniform(-0.2, 0.2)
    zoom = uniform(1.0, 1.4)
    offset = uniform(-0.12, 0.12, 2)
    gap = uniform(0.1, 0.3)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(n, 2, 2)
    widths = (glyphs.amax(dim=2) > 0.3).float().mean(dim=2)  # (font, digit), as a part of the square

    ink = torch.zeros(n, 1, 32, 32)
    for side, digit in ((-1, left), (0, label), (1, right)):
        sideways = side * (widths[font, label] + widths[font, digit] + gap)
        translation = offset - torch.stack([sideways, torch.zeros(n)], dim=1)
        affine = torch.cat([zoom[:, None, None] * rotation, translation[:, :, None]], dim=2)
        grid = F.affine_grid(affine, [n, 1, 32, 32], align_corners=False)
        present = uniform(0, 1, 1, 1, 1) < (0.6 if side else 1.1)  # the middle digit is always there
        ink = ink.maximum(present * F.grid_sample(glyphs[font, digit][:, None], grid, align_corners=False))
    ink = gaussian_blur(ink, uniform(0.3, 1.2))

    dark = uniform(0, 0.45, 3, 1, 1)
    light = uniform(0.55, 1, 3, 1, 1)
    pixels = torch.lerp(dark, light, torch.where(uniform(0, 1, 1, 1, 1) < 0.5, ink, 1 - ink))
    pixels = (255 * pixels).round().byte().permute(0, 2, 3, 1)
    return _domain("printed", pixels.numpy(), label, size, N_TRAIN, N_VALIDATION)


def ingredients(name: str) -> dict[str, np.ndarray]:
    with np.load(DATA / "digits" / f"{name}.npz") as file:
        return dict(file)


def _domain(name: str, pixels: np.ndarray, labels: np.ndarray, size: int, n_train: int, n_validation: int) -> Domain:
    return Domain(name, as_images(pixels, size), torch.tensor(labels).long(), DIGIT_CLASSES, n_train, n_validation)


BUNDLED: dict[str, Callable[[int], Domain]] = {make.__name__: make for make in (mnist, optical, blended, printed)}
