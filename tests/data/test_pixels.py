"""Each kind of image file must come out as the picture that a person sees in it."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import dglab
from dglab import DglabError
from dglab.data import DataWarning, Domain
from dglab.data.domain import fingerprints_of
from dglab.data.user_files.decoding import fingerprint

RED, WHITE, BLACK = (200, 30, 30), (255, 255, 255), (0, 0, 0)


@pytest.fixture
def read(files):
    def read(content, name="x.png", size=16):
        root = files.write("photos", {f"a/cat/{name}": content})
        return dglab.load_domains(root, size=size)["a"].images[0].permute(1, 2, 0).numpy().astype(int)

    return read


def halves(left, right, dtype=np.uint8):
    return np.array([[left] * 8 + [right] * 8] * 16, dtype=dtype)


@pytest.mark.parametrize("name", ["A.JPG", "b.jpeg", "c.webp", "d.tif", "e.bmp", "f.gif", "mon été 1.png"])
def test_formats_and_names(name, read, files):
    kind = Image.registered_extensions()[name[name.index(".") :].lower()]
    assert np.abs(read(files.encode(Image.new("RGB", (40, 25), RED), kind), name) - RED).max() <= 3


@pytest.mark.parametrize("mode", ["CMYK", "L", "P", "1", "LA", "RGBA"])
def test_colour_modes(mode, read, files):
    ink = RED if mode in ("CMYK", "RGBA") else BLACK
    content = files.encode(Image.fromarray(halves(ink, WHITE)).convert(mode), "jpeg" if mode == "CMYK" else "png")
    assert np.abs(read(content) - halves(ink, WHITE)).max() <= 3


@pytest.mark.parametrize("kind", ["jpeg", "tiff", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_rotated_photo_is_upright(kind, orientation, turns, read, files):
    upright, exif = halves(BLACK, WHITE), Image.Exif()
    exif[274] = orientation
    assert np.abs(read(files.encode(np.rot90(upright, turns).copy(), kind, exif=exif)) - upright).max() < 25


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
def test_16_bits_are_scaled_by_their_depth_and_not_stretched(suffix, read):
    content = cv2.imencode(suffix, halves(10 * 257, 100 * 257, np.uint16))[1].tobytes()
    assert np.array_equal(read(content, f"x{suffix}"), halves([10] * 3, [100] * 3))


def test_16_bit_colour_and_floats(read, files):
    blue_green_red = halves([30 * 257, 30 * 257, 200 * 257], [65535] * 3, np.uint16)
    assert np.array_equal(read(cv2.imencode(".png", blue_green_red)[1].tobytes()), halves(RED, WHITE))
    assert np.array_equal(read(files.encode(halves(0.2, 1, np.float32), "tiff")), halves([51] * 3, WHITE))
    with pytest.raises(DglabError, match="values run from -5 to 900, outside 0 to 1"):
        read(files.encode(halves(-5, 900, np.float32), "tiff"))


def test_ink_on_transparency_is_laid_on_white(read, files):
    palette = Image.fromarray(halves(1, 0)).convert("P")
    palette.putpalette([*BLACK, *BLACK])
    for content in (files.encode(halves((0, 0, 0, 255), (0, 0, 0, 0))), files.encode(palette, transparency=0)):
        assert np.array_equal(read(content), halves(BLACK, WHITE))


def test_a_large_photo_is_reduced_as_another_library_does(read):
    photo = cv2.resize(np.random.RandomState(0).randint(256, size=(4, 4, 3), dtype=np.uint8), (1600, 1100))
    content = cv2.imencode(".jpg", photo[..., ::-1])[1].tobytes()
    assert np.abs(read(content, size=64) - cv2.resize(photo, (64, 64), interpolation=cv2.INTER_AREA)).mean() < 1.5


def claiming(png, width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_unreadable_files_are_named_and_the_rest_loads(files):
    jpeg = files.encode(files.pixels(0, 64), "jpeg")
    bad = {
        "a/cat/half.jpg": (jpeg[: len(jpeg) // 2], "truncated"),
        "a/cat/empty.png": (b"", "empty"),
        "a/dog/IMG_1.HEIC": (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "format that can't be read"),
        "a/dog/scan.xyz": (b"unheard of", "format that can't be read"),
        "b/cat/huge.png": (claiming(files.png(0), 13_300, 13_300), "limit of 175,000,000 pixels"),
        "b/cat/vast.png": (claiming(files.png(0), 10**5, 10**5), "limit of 175,000,000 pixels"),
    }
    root = files.write("photos", files.tree() | {name: content for name, (content, _) in bad.items()})
    for _ in ("decoded", "from the cache"):
        with pytest.warns(DataWarning, match="a/cat/empty.png: the file is empty.*and 1 more"):
            domains = dglab.load_domains(root)
        assert [len(domain) for domain in domains.values()] == [10, 10]
        assert domains.skipped.keys() == bad.keys()
        assert all(cause in domains.skipped[name] for name, (_, cause) in bad.items())


def test_a_domain_with_no_readable_file_is_missing(files):
    root = files.write("photos", files.tree() | {"phone/cat/1.heic": b"heic"})
    with pytest.warns(DataWarning):
        domains = dglab.load_domains(root)
    with pytest.raises(DglabError, match=r"phone is not available: none of its files.*1.heic"):
        domains["phone"]


def test_a_domains_images_have_the_fingerprints_of_their_pictures():
    images = torch.randint(256, (300, 3, 4, 6), dtype=torch.uint8)
    domain = Domain("wide", images, torch.zeros(300, dtype=torch.int64), ("a",))
    assert fingerprints_of(domain) == [fingerprint(Image.fromarray(image.permute(1, 2, 0).numpy())) for image in images]
    assert fingerprints_of(domain.first(0)) == []
