"""The corruptions of `cifar10_corrupted`, a stand-in for CIFAR-10-C made with torchvision, PyTorch and Pillow.

Neither the functions nor the strengths are CIFAR-10-C's, so a score on these is not a score on that benchmark.
"""

import io
import zlib

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..domain import to_bytes, to_float

# Each corruption's setting at severities 1 to 5, for images of 32x32 pixels.
STRENGTHS: dict[str, tuple[float, ...]] = {
    "gaussian_noise": (0.03, 0.05, 0.07, 0.1, 0.14),  # deviation
    "shot_noise": (400, 200, 100, 50, 25),  # photons in a white pixel
    "gaussian_blur": (0.5, 0.7, 0.9, 1.2, 1.5),  # deviation, in pixels
    "motion_blur": (3, 5, 7, 9, 11),  # length of a horizontal streak, in pixels
    "brightness": (1.2, 1.4, 1.7, 2.0, 2.5),  # factor
    "contrast": (0.7, 0.55, 0.4, 0.3, 0.2),  # factor
    "saturate": (1.5, 2, 3, 5, 8),  # factor
    "elastic_transform": (10, 20, 30, 40, 55),  # torchvision's alpha
    "pixelate": (28, 24, 20, 16, 12),  # pixels a side
    "jpeg_compression": (70, 50, 35, 20, 10),  # quality
}


def corrupt(images: Tensor, seed: int, *, corruption: str, severity: int) -> Tensor:
    """uint8 images, corrupted in the same way on every call. torch's global generator is left as it was."""
    with torch.random.fork_rng(devices=[]):  # torchvision's transforms take no generator
        torch.default_generator.manual_seed(zlib.crc32(f"{corruption} {severity} {seed}".encode()))
        corrupted = _apply(to_float(images), corruption, STRENGTHS[corruption][severity - 1])
    return to_bytes(corrupted)


def _apply(images: Tensor, corruption: str, strength: float) -> Tensor:
    from torchvision.transforms import v2  # takes a second to import

    whole = int(strength)
    return {
        "gaussian_noise": lambda: v2.functional.gaussian_noise(images, sigma=strength),
        "shot_noise": lambda: torch.poisson(images * strength) / strength,
        "gaussian_blur": lambda: v2.functional.gaussian_blur(images, [9, 9], [strength, strength]),
        "motion_blur": lambda: F.avg_pool2d(images, (1, whole), 1, (0, whole // 2), count_include_pad=False),
        "brightness": lambda: v2.functional.adjust_brightness(images, strength),
        "contrast": lambda: v2.functional.adjust_contrast(images, strength),
        "saturate": lambda: v2.functional.adjust_saturation(images, strength),
        "elastic_transform": lambda: v2.ElasticTransform(strength, sigma=3.0, fill=0.5)(images),
        "pixelate": lambda: F.interpolate(F.interpolate(images, whole, mode="area"), 32, mode="nearest-exact"),
        "jpeg_compression": lambda: compress(images, whole),
    }[corruption]()


def compress(images: Tensor, quality: int) -> Tensor:
    """Save float images as JPEG at a quality from 1 to 100, and read them back."""
    return to_float(torch.stack([_jpeg(image, quality) for image in to_bytes(images)]))


def _jpeg(image: Tensor, quality: int) -> Tensor:
    file = io.BytesIO()
    Image.fromarray(image.permute(1, 2, 0).numpy()).save(file, "jpeg", quality=quality)
    return torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1)
