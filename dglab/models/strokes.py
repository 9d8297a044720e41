"""Our variant of BoMF, which drops polarity, and its two controls. All three are front ends. See docs/studies.md.

The paper's layer is an odd function: a negated patch gives a negated composition, so dark-on-light stays dark-on-light.
`Strokes` drops the sign. The controls show how much of its gain needs no atoms.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dglab.bomf import Windows

SIDE = 9  # of the window, as in the paper's first layer
VOTE = 3.0  # the weight of an image's vote if all its patches agree, relative to its surest patch
FAINT = 0.3  # a patch with less than this part of the image's highest contrast stays faint


class Patches(nn.Module):
    """The matched control: remove each patch's brightness, colour and contrast, and put the patches back."""

    def forward(self, images: Tensor) -> Tensor:
        size = images.shape[2:]
        coloured = Windows((3, *size), (3, SIDE, SIDE), (1, 2, 2), images.device)
        grey = Windows((1, *size), (1, SIDE, SIDE), (1, 2, 2), images.device)
        patches = coloured.unfold(images).view(-1, 3, SIDE**2)  # (patch, colour, pixel)
        patches = along_main_colour(patches).view(len(images), -1, SIDE**2)  # (image, patch, pixel)
        energy = patches.square().sum(dim=2, keepdim=True)
        patches = patches * (energy + FAINT**2 * energy.amax(dim=1, keepdim=True) + 1e-6).rsqrt()
        redrawn = grey.fold(self.redraw(patches).flatten(0, 1))
        return (redrawn * SIDE / 3).expand_as(images)

    def redraw(self, patches: Tensor) -> Tensor:
        """Change the patches (image, patch, pixel), which have at most unit length."""
        return patches


class SkewedPatches(Patches):
    """The stronger control, which gives each patch the sign that makes its rarer shade light.

    Ink covers less of a patch than paper does, so the ink becomes light.
    """

    def redraw(self, patches: Tensor) -> Tensor:
        return patches * polarity(patches.pow(3).sum(dim=2))


class Strokes(Patches):
    """A layer that redraws each patch as the atom that fits it best with either sign.

    The atom keeps the polarity that it had in the source. The atoms are learned by online k-means while the network
    trains, so they need a source of one polarity.
    """

    sums: Tensor  # (atom, dim): a fading sum of the patches that each atom was nearest to

    def __init__(self, n_atoms: int = 128) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(n_atoms, SIDE**2))

    @property
    def atoms(self) -> Tensor:
        return F.normalize(self.sums, dim=1)

    def redraw(self, patches: Tensor) -> Tensor:
        if self.training:
            self._learn(patches.detach().flatten(0, 1))
        correlations = patches @ self.atoms.T
        as_is = correlations.amax(dim=2)
        negated = -correlations.amin(dim=2)
        correlations = correlations * polarity(as_is**4 - negated**4)  # the power lets only good fits count
        coefficients, chosen = correlations.max(dim=2)  # Eq. 2 for one atom
        return coefficients[..., None] * self.atoms[chosen]

    def _learn(self, patches: Tensor) -> None:
        drawn = torch.multinomial(patches.square().sum(dim=1) + 1e-12, len(self.sums), replacement=True)
        starved = self.sums.norm(dim=1, keepdim=True) < 0.1  # rarely used atoms restart. At first, all do.
        self.sums.copy_(patches[drawn].where(starved, 0.95 * self.sums))
        self.sums.index_add_(0, (patches @ self.atoms.T).argmax(dim=1), patches)


def polarity(evidence: Tensor) -> Tensor:
    """Return a sign (image, patch, 1) for each patch, from its own evidence and the vote of its whole image.

    `evidence` (image, patch) is positive for light ink. The vote is needed, because in one patch a dark stroke looks
    like the gap between two light strokes.
    """
    vote = evidence.sum(dim=1, keepdim=True) / (evidence.abs().sum(dim=1, keepdim=True) + 1e-9)  # -1 to 1
    return (evidence + VOTE * vote * evidence.abs().amax(dim=1, keepdim=True)).sign()[..., None]


def along_main_colour(patches: Tensor) -> Tensor:
    """Centre (patch, colour, pixel), and keep each patch's first principal component over the colours: (patch, pixel).

    Two steps of power iteration find the component. They start from the channel that varies most, and keep its sign.
    """
    patches = patches - patches.mean(dim=2, keepdim=True)
    covariance = patches @ patches.mT
    colour = F.one_hot(covariance.diagonal(dim1=1, dim2=2).argmax(dim=1), 3)[:, None].to(patches)
    for _ in range(2):
        colour = F.normalize(colour @ covariance, dim=2)
    return (colour @ patches)[:, 0]
