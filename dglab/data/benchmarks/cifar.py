"""CIFAR-10 as a source, with test-only targets: CIFAR-10-C's, or our stand-ins in `cifar10_corrupted`.

The stand-ins are made with torchvision, PyTorch and Pillow. Neither their functions nor their strengths are
CIFAR-10-C's, so a score on them is not a score on that benchmark.
"""

import hashlib
import math
import tarfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePosixPath

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dglab._utils.errors import DglabError
from dglab._utils.progress import tqdm
from dglab.data.domain import Domain, Domains, as_images, to_bytes, to_float
from dglab.data.shifts import compress
from dglab.data.user_files.cache import cache_path, has_pixels, map_pixels, room_for, write_entry

from .published_files import RemoteFile, as_damaged_file, read_checked, read_cifar, require

SOURCE = "cifar10"
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
N_TEST = 10_000
SEVERITIES = range(1, 6)
CHUNK = 100  # images that are changed and written to the cache at a time
CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"),
    *("defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "gaussian_blur"),
    *("snow", "frost", "fog", "brightness", "spatter"),
    *("contrast", "elastic_transform", "pixelate", "jpeg_compression", "saturate"),
)
CIFAR10C = (SOURCE, *(f"{corruption}_{severity}" for corruption in CORRUPTIONS for severity in SEVERITIES))

CLEAN_ARCHIVE = RemoteFile(
    "cifar-10-binary.tar.gz",
    ("https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",),
    "md5:c32a1d4ab5d03f1284b67883e8d87530",
)
CORRUPTED_ARCHIVE = RemoteFile(
    "CIFAR-10-C.tar",
    ("https://zenodo.org/records/2535967/files/CIFAR-10-C.tar",),
    "md5:56bf5dcef84df0e2308c6dcbcbbd8499",
)
Place = tuple[Path, int]  # where a .npy file starts: in which file, and at which byte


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
STAND_INS = (SOURCE, *(f"{corruption}_{severity}" for corruption in STRENGTHS for severity in SEVERITIES))


def corrupt(images: Tensor, seed: int, *, corruption: str, severity: int) -> Tensor:
    """Corrupt uint8 images, in the same way on every call. torch's global generator is left unchanged."""
    with torch.random.fork_rng(devices=[]):  # torchvision's transforms take no generator
        torch.default_generator.manual_seed(zlib.crc32(f"{corruption} {severity} {seed}".encode()))
        corrupted = _apply_corruption(to_float(images), corruption, STRENGTHS[corruption][severity - 1])
    return to_bytes(corrupted)


def _apply_corruption(images: Tensor, corruption: str, strength: float) -> Tensor:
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


def load_cifar10c(names: Sequence[str], root: Path, size: int, download: bool, test_only: bool) -> Domains:
    domains = Domains()
    targets = [name for name in names if name != SOURCE]
    if SOURCE in names:
        try:
            domains[SOURCE] = _load_clean(root, size, download, test_only)
        except DglabError as error:
            domains.missing[SOURCE] = str(error)
    try:
        places = _find_arrays(root, download) if targets else {}
    except DglabError as error:
        domains.missing |= dict.fromkeys(targets, str(error))
        return domains
    for name in targets:
        try:
            domains[name] = _load_published(name, places, size)
        except DglabError as error:
            domains.missing[name] = str(error)
    return domains


def load_stand_ins(names: Sequence[str], root: Path, size: int, download: bool, test_only: bool) -> Domains:
    test = _load_clean(root, 32, download, test_only=True)
    made_from = [hashlib.sha256(test.images.numpy().data).hexdigest(), STRENGTHS, version("torchvision")]
    domains = Domains()
    for name in tqdm(names, "Corrupting", unit="domain", delay=2):
        if name == SOURCE:
            domains[name] = _load_clean(root, size, download, test_only)
            continue
        corruption, _, severity = name.rpartition("_")
        change = partial(corrupt, corruption=corruption, severity=int(severity))
        images = _through_cache(test.images, change, size, ("stand-in", str(root.resolve()), name), made_from)
        domains[name] = _target_domain(name, images, test.labels)
    return domains


def _load_clean(root: Path, size: int, download: bool, test_only: bool) -> Domain:
    archive = require(CLEAN_ARCHIVE, root / "cifar10", download)
    prefixes = ["test_batch"] if test_only else ["data_batch", "test_batch"]
    parts = [read_checked(partial(read_cifar, prefix=prefix), archive) for prefix in prefixes]
    pixels, labels = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    _, test_labels = parts[-1]
    n_not_test = len(labels) - len(test_labels)
    n_validation = math.ceil(n_not_test / 10)  # the last tenth of the training batches
    images = as_images(pixels, size)
    return Domain(SOURCE, images, torch.from_numpy(labels), CLASSES, n_not_test - n_validation, n_validation, N_TEST)


def _find_arrays(root: Path, download: bool) -> dict[str, Place]:
    """Find CIFAR-10-C's arrays by name. The archive isn't compressed, so the arrays can be mapped in place."""
    for folder in (root / "cifar10c", root / "cifar10c/CIFAR-10-C", root / "CIFAR-10-C"):
        if (folder / "labels.npy").is_file():
            return {path.stem: (path, 0) for path in folder.glob("*.npy")}
    otherwise = (
        "Its .npy files, with labels.npy, may be put there instead. The data cifar10_corrupted is a stand-in that "
        "needs only CIFAR-10."
    )
    path = require(CORRUPTED_ARCHIVE, root / "cifar10c", download, otherwise)
    with as_damaged_file(path), tarfile.open(path, "r:") as archive:
        return {PurePosixPath(m.name).stem: (path, m.offset_data) for m in archive if m.name.endswith(".npy")}


def _load_published(name: str, places: dict[str, Place], size: int) -> Domain:
    corruption, _, severity = name.rpartition("_")
    for needed in ("labels", corruption):
        if needed not in places:
            raise DglabError(f"{needed}.npy is missing from this copy of CIFAR-10-C, {CORRUPTED_ARCHIVE.urls[0]}.")
    labels_path, labels_start = places["labels"]
    path, start = places[corruption]
    with as_damaged_file(labels_path), labels_path.open("rb") as file:
        file.seek(labels_start)
        labels = torch.from_numpy(np.lib.format.read_array(file).astype(np.int64))
    with as_damaged_file(path), path.open("rb") as file:
        file.seek(start)
        np.lib.format.read_magic(file)
        shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
        if shape != (len(labels), 32, 32, 3) or dtype != np.uint8 or by_columns or len(labels) % len(SEVERITIES):
            raise ValueError(f"expected five blocks of uint8 images for {len(labels)} labels, got {dtype} {shape}")
        n = len(labels) // len(SEVERITIES)
        first = n * (int(severity) - 1)
        images = map_pixels(path, (n, 32, 32, 3), file.tell() + first * 32 * 32 * 3).permute(0, 3, 1, 2)
    if size != 32:
        made_from = [path.stat().st_size, path.stat().st_mtime_ns]
        images = _through_cache(images, lambda chunk, _: chunk, size, (str(path.resolve()), name), made_from)
    return _target_domain(name, images, labels[first : first + n].clone())


def _through_cache(
    images: Tensor, change: Callable[[Tensor, int], Tensor], size: int, slot: object, made_from: Iterable[object]
) -> Tensor:
    """Apply `change(chunk, number)` to each chunk of `images`, and return the resized result from the disk cache.

    Dozens of such domains would not fit in RAM.
    """
    path = cache_path((slot, size), made_from)
    shape = (len(images), 3, size, size)
    if not has_pixels(path, shape):
        chunks = (change(chunk, number).permute(0, 2, 3, 1) for number, chunk in enumerate(images.split(CHUNK)))
        with room_for(len(images) * 3 * size**2):
            write_entry(path, (as_images(chunk.numpy(), size).numpy().tobytes() for chunk in chunks))
    return map_pixels(path, shape)


def _target_domain(name: str, images: Tensor, labels: Tensor) -> Domain:
    return Domain(name, images, labels, CLASSES, published_n_test=N_TEST, note=f"Only {SOURCE} has training images.")
