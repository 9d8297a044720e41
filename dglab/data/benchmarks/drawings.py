"""`drawings`: eight classes of emoji in five styles, which come with dglab. data/drawings/README.md has the credits.

Every subject, such as the swan, is drawn in every style. It is a group, and is in the same split in all of them. So a
target's test split holds the subjects that training never saw.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from dglab.paths import DATA

from ..domain import Domains
from ..user_files.folders import list_zip
from ..user_files.listing import Entry, Labelled
from ..user_files.reading import read_listing

ARCHIVE = DATA / "drawings/drawings.zip"
STYLES = ("flat", "outline", "painted", "shaded", "stencil")
SIDE = 128  # pixels, as stored
TURNS = ("train", "test", "validation", "train", "test", "train", "train")  # a class's subjects take these in turn


def load_drawings(names: Sequence[str], size: int) -> Domains:
    files, entries = list_zip(ARCHIVE), []
    paths = [PurePosixPath(file) for file in files.names]
    for label in sorted({path.parent.name for path in paths}):
        subjects = {path.stem for path in paths if path.parent.name == label}
        for turn, subject in enumerate(sorted(subjects, key=lambda subject: zlib.crc32(subject.encode()))):
            split = TURNS[turn % len(TURNS)]
            entries += [Entry(f"{style}/{label}/{subject}.webp", style, label, split, subject) for style in STYLES]
    domains = read_listing(files, Labelled(entries, {}, []), names, size)
    return Domains(replace(domain, shares_groups=True) for domain in domains.values())
