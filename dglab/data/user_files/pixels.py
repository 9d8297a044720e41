"""One image file's bytes, as the picture that a person sees in it: upright, RGB, 8 bits a channel."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION

from dglab.errors import DglabError

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
MAX_PIXELS = 175_000_000
DRAFT = (512, 512)  # large JPEGs are decoded at a half to an eighth of their size, but never below this


@contextmanager
def strict_pillow() -> Iterator[None]:
    """Refuse a cut file, whatever the user's program has told Pillow, and mute warnings that name no file."""
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def decode(content: bytes) -> Image.Image:
    """Decode every pixel, so that damage shows now. The first frame stands for a file with several."""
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
    bits, white_is_zero = tags.get(BITSPERSAMPLE, (16,))[0], tags.get(PHOTOMETRIC_INTERPRETATION) == 0
    white = 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
    values = np.asarray(image, dtype=np.float32)
    if not 0 <= values.min() <= values.max() <= white:
        raise DglabError(f"its values run from {values.min():g} to {values.max():g}, outside 0 to {white}")
    values = white - values if white_is_zero else values
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def resize(image: Image.Image, size: int) -> np.ndarray:
    """uint8 (3, size, size). The whole picture is kept, so one that isn't square is squeezed."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)).transpose(2, 0, 1)


def fingerprint(image: Image.Image | np.ndarray) -> int:
    """64 bits that depend on an RGB image's pixels alone, and not on its file's name, format or metadata."""
    sha = hashlib.sha256(str(image.size if isinstance(image, Image.Image) else image.shape[1::-1]).encode())
    sha.update(image.tobytes())
    return int.from_bytes(sha.digest()[:8], "big", signed=True)
