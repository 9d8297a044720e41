"""Rebuild `data/digits/`, from which the bundled domains are made. `data/README.md` has the credits.

    python tools/make_ingredients.py MNIST_FOLDER FONT_FOLDER

MNIST_FOLDER holds MNIST's four .gz files, and FONT_FOLDER the fonts below, at any depth. Needs scikit-image.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data as photographs

from dglab._utils.files import DATA
from dglab.data.benchmarks.published_files import read_mnist

PHOTOGRAPHS = [
    "astronaut",
    "chelsea",
    "coffee",
    "rocket",
    "immunohistochemistry",
    "brick",
    "camera",
    "retina",
]
FONTS = """
Andika-Regular Andika-Bold B612-Regular B612-Bold Cabin-Regular Cabin-BoldItalic Caladea-Regular Caladea-Bold
Cantarell-Regular Cantarell-ExtraBold Carlito-Regular Carlito-BoldItalic CharisSIL-Regular CharisSIL-BoldItalic
Comfortaa-Bold ComicNeue-Bold ComicNeue-BoldItalic DejaVuSans DejaVuSans-Bold DejaVuSansMono DejaVuSerif
DejaVuSerif-Bold Dosis-Medium Dosis-ExtraBold FiraCode-Medium Inconsolata Inter-Regular Inter-Black Jura-Bold
Karla-Medium Lato-Regular Lato-BlackItalic LeagueSpartan-Medium LeagueSpartan-Bold LiberationMono-Bold
LiberationSans-Regular LiberationSans-BoldItalic LiberationSerif-Bold LiberationSerif-Italic OpenSans-Regular
OpenSans-CondBold Oxygen-Sans-Bold Play-Regular Play-Bold Quicksand-Bold Roboto-Medium RobotoCondensed-Bold
lobster
""".split()  # noqa: SIM905


def glyph(font_file: Path, digit: int) -> np.ndarray:
    """One digit, 40 pixels high, centred on a square of 48."""
    canvas = Image.new("L", (400, 400))
    ImageDraw.Draw(canvas).text((80, 40), str(digit), fill=255, font=ImageFont.truetype(font_file, 200))
    ink = ImageOps.contain(canvas.crop(canvas.getbbox()), (48, 40), Image.Resampling.LANCZOS)
    square = Image.new("L", (48, 48))
    square.paste(ink, ((48 - ink.width) // 2, (48 - ink.height) // 2))
    return np.asarray(square)


def main(mnist_folder: Path, font_folder: Path) -> None:
    out = DATA / "digits"
    train, test = (
        read_mnist(mnist_folder / f"{part}-images-idx3-ubyte.gz", mnist_folder / f"{part}-labels-idx1-ubyte.gz")
        for part in ("train", "t10k")
    )
    images, labels = (np.concatenate([a[:10_000], b[:2_000]]) for a, b in zip(train, test, strict=True))
    np.savez_compressed(out / "mnist.npz", images=images, labels=labels.astype(np.uint8))

    photos = [Image.fromarray(getattr(photographs, name)()).convert("RGB") for name in PHOTOGRAPHS]
    np.savez_compressed(
        out / "blended.npz",
        images=train[0][50_000:56_000],
        labels=train[1][50_000:56_000].astype(np.uint8),
        photos=np.stack([ImageOps.fit(photo, (192, 192), Image.Resampling.LANCZOS) for photo in photos]),
    )

    files = {file.stem: file for file in font_folder.rglob("*.[ot]tf")}
    glyphs = np.array([[glyph(files[font], digit) for digit in range(10)] for font in FONTS])
    np.savez_compressed(out / "printed.npz", glyphs=glyphs)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
