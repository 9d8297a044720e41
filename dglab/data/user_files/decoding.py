"""Decode image files as a person sees them: upright, RGB, 8 bits a channel. Threads decode a domain into the cache."""

import hashlib
import io
import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION
from torch import Tensor

from dglab._utils.errors import DglabError
from dglab._utils.names import name_key
from dglab._utils.progress import tqdm

from .cache import cache_path, has_pixels, map_pixels, room_for, write_entry
from .listing import Entry, Files
from .splits import arrange

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
MAX_PIXELS = 175_000_000
DRAFT = (512, 512)  # large JPEGs are decoded at a half to an eighth of their size, but never below this

N_THREADS = min(8, os.cpu_count() or 1)  # Pillow releases the interpreter's lock while it decodes and resizes
N_IN_FLIGHT = 256  # decoded images that may wait in memory


@contextmanager
def strict_pillow() -> Iterator[None]:
    """Refuse a truncated file, whatever the user's program has told Pillow, and mute warnings that name no file."""
    lenient = ImageFile.LOAD_TRUNCATED_IMAGES
    ImageFile.LOAD_TRUNCATED_IMAGES = False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def decode(content: bytes) -> Image.Image:
    """Decode every pixel, so that damage shows now. If a file has several frames, use the first."""
    if not content:
        raise DglabError("the file is empty")
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)  # reads the header only
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
    except Image.DecompressionBombError:
        raise DglabError(f"it has more than the limit of {MAX_PIXELS:,} pixels; reduce it") from None
    except UnidentifiedImageError:
        raise DglabError("it is damaged, or in a format that can't be read; save it as PNG or JPEG") from None
    image.draft(None, DRAFT)
    image.load()
    with suppress(Exception):  # a malformed tag: Pillow turns the pixels first, and then fails to rewrite the metadata
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return _to_8_bits(image).convert("RGB")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale by the bit depth. Stretching each image to its own range would erase a shift in brightness."""
    tags = getattr(image, "tag_v2", {})  # a TIFF's
    bits = tags.get(BITSPERSAMPLE, (16,))[0]
    white_is_zero = tags.get(PHOTOMETRIC_INTERPRETATION) == 0
    white = 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
    values = np.asarray(image, dtype=np.float32)
    if not 0 <= values.min() <= values.max() <= white:
        raise DglabError(f"its values run from {values.min():g} to {values.max():g}, outside 0 to {white}")
    values = white - values if white_is_zero else values
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def resize(image: Image.Image, size: int) -> np.ndarray:
    """Return uint8 pixels (3, size, size). The whole picture is kept, so a picture that isn't square is squeezed."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def fingerprint(image: Image.Image | np.ndarray) -> int:
    """Return 64 bits that depend on an RGB image's pixels alone, and not on its file's name, format or metadata."""
    width_and_height = image.size if isinstance(image, Image.Image) else image.shape[1::-1]
    sha = hashlib.sha256(str(width_and_height).encode())
    sha.update(image.tobytes())
    return int.from_bytes(sha.digest()[:8], "big", signed=True)


@dataclass(frozen=True)
class Index:
    """The record of a domain's cached images, in the order of their splits."""

    entries: list[int]  # each image's place among the domain's entries
    fingerprints: list[int]
    n_train: int
    n_validation: int
    failures: dict[str, str]  # file -> why it couldn't be read


def decode_domain(
    name: str, entries: list[Entry], files: Files, size: int, pinned: Mapping[str, str]
) -> tuple[Tensor, Index]:
    """Return the readable images among `entries`, and their index.

    The images come from the cache, unless a file was added, removed, relabelled or changed.
    """
    version = ((*entry, pinned.get(name_key(entry.group)), files.stamp(entry.file)) for entry in entries)
    path = cache_path((str(files.origin.resolve()), name, size), version)
    index = _read_index(path, size)
    # A failure may be temporary, as on a network drive, so the files that failed are always tried again.
    if index is None or not all(isinstance(result, str) for _, result in attempt_all(files, size, index.failures)):
        with room_for(2 * len(entries) * 3 * size**2):
            index = _fill_cache(path, name, entries, files, size, pinned)
    return map_pixels(path, (len(index.entries), 3, size, size)), index


def _read_index(path: Path, size: int) -> Index | None:
    try:
        index = Index(**json.loads(path.with_suffix(".json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    return index if has_pixels(path, (len(index.entries), 3, size, size)) else None


def _fill_cache(
    path: Path, name: str, entries: list[Entry], files: Files, size: int, pinned: Mapping[str, str]
) -> Index:
    """Decode into a scratch file, then copy in the order of the splits, which is known only at the end."""
    places = []
    fingerprints = []
    failures = {}
    n_bytes = 3 * size**2  # of one image
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        results = (result for _, result in attempt_all(files, size, (entry.file for entry in entries)))
        for place, result in enumerate(tqdm(results, f"Reading {name}", len(entries), unit="image", delay=1)):
            if isinstance(result, str):
                failures[entries[place].file] = result
            else:
                pixels, image_fingerprint = result
                scratch.write(pixels)
                fingerprints.append(image_fingerprint)
                places.append(place)
        labels = [entries[place].label for place in places]
        given = [entries[place].split for place in places]
        groups = [name_key(entries[place].group) for place in places]
        order, n_train, n_validation = arrange(fingerprints, labels, given, groups, pinned)

        def pixels_of(image: int) -> bytes:
            scratch.seek(image * n_bytes)
            return scratch.read(n_bytes)

        write_entry(path, map(pixels_of, order))
    index = Index([places[i] for i in order], [fingerprints[i] for i in order], n_train, n_validation, failures)
    write_entry(path.with_suffix(".json"), [json.dumps(vars(index)).encode()])
    return index


def attempt_all(files: Files, size: int, names: Iterable[str]) -> Iterator[tuple[str, tuple[bytes, int] | str]]:
    """Yield each name with its file's pixels and fingerprint, or with the reason why the file can't be read."""
    with ThreadPoolExecutor(N_THREADS) as pool:
        names = iter(names)
        while chunk := list(islice(names, N_IN_FLIGHT)):
            with strict_pillow():
                results = list(pool.map(partial(_attempt, files, size), chunk))
            yield from zip(chunk, results, strict=True)


def _attempt(files: Files, size: int, file: str) -> tuple[bytes, int] | str:
    """Return a file's resized pixels and its fingerprint, or the reason why the file can't be read."""
    try:
        image = decode(files.read(file))
        return resize(image, size).tobytes(), fingerprint(image)
    except DglabError as error:
        return str(error)
    except Exception as error:  # each format's decoder has errors of its own
        return f"it can't be read ({type(error).__name__}: {error})"
