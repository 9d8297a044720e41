"""Build `data/drawings/drawings.zip`: the same subjects, as five open emoji sets draw them.

    npm install @iconify-json/twemoji@1.2.5 @iconify-json/noto@1.2.9 @iconify-json/fluent-emoji@1.2.7 \\
        @iconify-json/emojione-monotone@1.2.1 openmoji@17.0.0
    pip install resvg-py
    python tools/make_drawings.py node_modules

A subject is kept only if all five sets have it. data/drawings/README.md has the credits.
"""

import io
import json
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import resvg_py
from PIL import Image, ImageChops, ImageOps

from dglab.data.benchmarks.photos import ARCHIVE, SIDE

ICON_SETS = {"flat": "twemoji", "painted": "noto", "shaded": "fluent-emoji", "stencil": "emojione-monotone"}
SUBGROUPS = {  # Unicode's, and the class of each
    "animal-bird": "bird",
    "place-building": "building",
    "place-religious": "building",
    "clothing": "clothing",
    "food-fruit": "fruit",
    "animal-mammal": "mammal",
    "plant-flower": "plant",
    "plant-other": "plant",
    "tool": "tool",
    "transport-ground": "vehicle",
    "transport-water": "vehicle",
    "transport-air": "vehicle",
}
# Unicode files these under a class that they are no example of.
STRAYS = """anchor bus-stop construction fuel-pump gem-stone horizontal-traffic-light lipstick motorway oil-drum
paw-prints pig-nose police-car-light railway-track seat shopping-bags station statue-of-liberty stop-sign
vertical-traffic-light"""
MARGIN = 8  # pixels


def subjects(modules: Path) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Each subject's class, its name, and its SVG in each style."""
    icons = {
        style: json.loads((modules / "@iconify-json" / name / "icons.json").read_bytes())
        for style, name in ICON_SETS.items()
    }
    for emoji in json.loads((modules / "openmoji/data/openmoji.json").read_bytes()):
        name = re.sub(r"\W+", "-", emoji["annotation"].lower().replace("’", ""))
        if emoji["subgroups"] in SUBGROUPS and not emoji["group"].startswith("extras") and name not in STRAYS.split():
            drawn = {style: as_svg(collection, name) for style, collection in icons.items()}
            drawn["outline"] = (modules / f"openmoji/black/svg/{emoji['hexcode']}.svg").read_text()
            if all(drawn.values()):
                yield SUBGROUPS[emoji["subgroups"]], name, drawn


def as_svg(collection: dict, name: str) -> str:
    icon = collection["icons"].get(collection.get("aliases", {}).get(name, {}).get("parent", name))
    if icon is None:
        return ""
    box = " ".join(str((collection | icon).get(key, 0)) for key in ("left", "top", "width", "height"))
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}">{icon["body"]}</svg>'


def as_webp(svg: str) -> bytes:
    """On white, and with one margin for all, since each set leaves its own."""
    png = resvg_py.svg_to_bytes(svg_string=svg, width=4 * SIDE, height=4 * SIDE, background="white")
    large = Image.open(io.BytesIO(bytes(png))).convert("RGB")
    drawing = large.crop(ImageChops.invert(large).getbbox())
    fitted = ImageOps.pad(drawing, (SIDE - 2 * MARGIN,) * 2, Image.Resampling.LANCZOS, "white")
    ImageOps.expand(fitted, MARGIN, "white").save(buffer := io.BytesIO(), "webp", quality=85, method=6)
    return buffer.getvalue()


if __name__ == "__main__":
    ARCHIVE.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(ARCHIVE, "w") as archive:
        for label, subject, styles in subjects(Path(sys.argv[1])):
            for style, svg in styles.items():
                archive.writestr(zipfile.ZipInfo(f"{style}/{label}/{subject}.webp"), as_webp(svg))
