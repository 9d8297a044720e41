"""Two problems made from MNIST. Each was built so that one paper's mechanism has a reason to help.

Digits in conflict are for DSFG. Each colour channel holds a digit. The label is the digit in the domain's own
channel, and the other two are decoys. The tints and the channels are those of the bars, so `orange` is the target.

Woven digits are for BoMF. A digit's ink is a fine grating with the same mean brightness as the background. A blur
wipes the grating out, but a few atoms can draw it. The targets add noise. That noise is grey, so that a model gains
nothing by averaging the colour channels.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dglab.errors import DglabError

from ..domain import DIGIT_CLASSES, Domain, Domains, to_bytes
from .bars import BARS
from .bundled import mnist

DECOYS = {"conflict_0": 0.0, "conflict_50": 0.5, "conflict_80": 0.8, "conflict": 1.0}  # each named data set's decoys
INK = 0.6  # the true digit's brightness, above the tint
N_TRAIN, N_VALIDATION, N_TEST = 3000, 300, 1000  # of each domain in conflict

WOVEN_NOISE = {"clean": 0.0, "noise_0.05": 0.05, "noise_0.1": 0.1, "noise_0.15": 0.15}  # each domain's deviation
AMPLITUDE = 0.25  # of the grating, around mid-grey
FREQUENCIES = (0.25, 0.45)  # the lowest and the highest, in cycles a pixel


def digits_in_conflict(decoys: float = 1.0, size: int = 32) -> Domains:
    """Make the four domains. `decoys` is the decoy digits' brightness, from 0 (absent) to 1 (as the true digit's)."""
    if not 0 <= decoys <= 1:
        raise DglabError(f"decoys must be a number from 0 to 1, got {decoys!r}.")
    digits = mnist(size)
    return Domains(_in_conflict(name, digits, decoys) for name in BARS)


def _in_conflict(name: str, digits: Domain, decoys: float) -> Domain:
    true_channel, tint = BARS[name]
    random = np.random.RandomState(list(BARS).index(name))
    brightness = torch.full((3, 1, 1), INK * decoys)
    brightness[true_channel] = INK

    images, labels = [], []
    for split, n in ((digits.train, N_TRAIN), (digits.validation, N_VALIDATION), (digits.test, N_TEST)):
        chosen = torch.from_numpy(np.stack([random.permutation(len(split))[:n] for _ in range(3)], axis=1))
        ink = split.images[:, 0][chosen] / 255  # (image, channel, height, width)
        images.append(to_bytes(torch.tensor(tint)[:, None, None] + brightness * ink))
        labels.append(split.labels[chosen[:, true_channel]])
    return Domain(name, torch.cat(images), torch.cat(labels), DIGIT_CLASSES, len(labels[0]), len(labels[1]))


def woven_digits(names: list[str], size: int) -> Domains:
    """Make the source `clean`, and targets that are its test images under Gaussian noise."""
    digits = mnist(size)
    woven = 0.5 + AMPLITUDE * digits.images[:, :1] / 255 * _gratings(len(digits), size)
    clean = replace(digits, name="clean", images=to_bytes(woven).expand(-1, 3, -1, -1).contiguous())
    return Domains(clean if name == "clean" else _noisy(name, clean.test) for name in names)


def _noisy(name: str, test: Domain) -> Domain:
    noise = torch.from_numpy(np.random.RandomState(1).standard_normal(test.images[:, :1].shape)).float()
    images = to_bytes(test.floats() + WOVEN_NOISE[name] * noise)
    return replace(test, name=name, images=images, note="Only clean has training images.")


def _gratings(n: int, size: int) -> Tensor:
    """Draw `n` waves (image, 1, size, size) between -1 and 1, each with its own angle, frequency and phase."""
    random = np.random.RandomState(0)
    angle, phase = torch.from_numpy(random.uniform(0, 2 * np.pi, (2, n, 1, 1, 1))).float()
    frequency = torch.from_numpy(random.uniform(*FREQUENCIES, (n, 1, 1, 1))).float()
    columns = torch.arange(size)
    rows = columns[:, None]
    distance = columns * angle.cos() + rows * angle.sin()
    return torch.sin(2 * torch.pi * frequency * distance + phase)
