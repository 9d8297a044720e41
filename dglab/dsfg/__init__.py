"""Domain Specific Filter Groups (DSFG). This package works on plain tensors.

Read the files in the paper's order: `fconv` (Eq. 1), `generator` (Eq. 3), `network` (Algorithm 2), `losses`
(Eq. 2 and 4 to 6) and `meta` (Eq. 8 to 10). Group 0 is shared, and group `s + 1` belongs to source `s`.
"""

from .fconv import FConv
from .generator import WeightGenerator
from .losses import cross_domain_loss, entropy_loss, in_domain_loss, in_domain_weights, prior_loss
from .meta import generator_losses, look_ahead
from .network import GroupedNet, add_filter_groups

__all__ = [
    "FConv",
    "GroupedNet",
    "WeightGenerator",
    "add_filter_groups",
    "cross_domain_loss",
    "entropy_loss",
    "generator_losses",
    "in_domain_loss",
    "in_domain_weights",
    "look_ahead",
    "prior_loss",
]
