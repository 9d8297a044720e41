"""Networks for CIFAR-10: WideResNet-16-4 (Zagoruyko and Komodakis, 2016), as in the MetaCNN paper, and a small one."""

from itertools import pairwise

from torch import Tensor, nn

WIDTHS = (16, 64, 128, 256)
SMALL_WIDTHS = (32, 64, 128, 128)


class WideBlock(nn.Module):
    """Two 3x3 convolutions, each after BatchNorm and ReLU, and a shortcut around them."""

    def __init__(self, n_in: int, n_out: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(n_in), nn.ReLU())
        self.residual = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, stride, 1, bias=False),
            nn.BatchNorm2d(n_out),
            nn.ReLU(),
            nn.Conv2d(n_out, n_out, 3, 1, 1, bias=False),
        )
        self.shortcut = nn.Conv2d(n_in, n_out, 1, stride, bias=False) if n_in != n_out else None

    def forward(self, features: Tensor) -> Tensor:
        activated = self.activate(features)
        return self.residual(activated) + (features if self.shortcut is None else self.shortcut(activated))


def wide_resnet_16_4() -> tuple[nn.Module, nn.Module]:
    """The first convolution, and the rest up to the classifier."""
    body = nn.Sequential()
    for (n_in, n_out), stride in zip(pairwise(WIDTHS), (1, 2, 2), strict=True):
        body.extend([WideBlock(n_in, n_out, stride), WideBlock(n_out, n_out, 1)])
    body.extend([nn.BatchNorm2d(WIDTHS[-1]), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    return nn.Conv2d(3, WIDTHS[0], 3, padding=1, bias=False), body


def small_cnn() -> tuple[nn.Module, nn.Module]:
    """Build four convolutions with BatchNorm, which a CPU trains in minutes. Return the first block, and the rest."""
    blocks = []
    for number, (n_in, n_out) in enumerate(pairwise((3, *SMALL_WIDTHS))):
        conv = nn.Conv2d(n_in, n_out, 3, padding=1, bias=False)
        pool = nn.MaxPool2d(2) if number < 3 else nn.Identity()
        blocks.append(nn.Sequential(conv, pool, nn.BatchNorm2d(n_out), nn.ReLU()))
    return blocks[0], nn.Sequential(*blocks[1:], nn.AdaptiveAvgPool2d(1), nn.Flatten())
