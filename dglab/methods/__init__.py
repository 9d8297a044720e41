"""A method is a rule for updating a model from one batch of each source. Start with `base.py` and `erm.py`."""

from .base import METHODS, Method, loss_weights, register_method
from .batches import Batch, by_source, domain_numbers, pool, risks, split_batches
from .coral import Coral
from .dann import Dann
from .dsfg import Dsfg
from .erm import ERM, Baseline
from .group_dro import GroupDro
from .irm import Irm
from .mixstyle import MixStyle
from .mldg import Mldg

__all__ = [
    "ERM",
    "METHODS",
    "Baseline",
    "Batch",
    "Coral",
    "Dann",
    "Dsfg",
    "GroupDro",
    "Irm",
    "Method",
    "MixStyle",
    "Mldg",
    "by_source",
    "domain_numbers",
    "loss_weights",
    "pool",
    "register_method",
    "risks",
    "split_batches",
]
