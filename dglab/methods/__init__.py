"""A method is a rule for updating a model from one batch of each source. Start with `base.py` and `erm.py`."""

from .base import METHODS, Method, loss_weights, register_method
from .batches import Batch, by_source, domain_numbers, pool, risks, split_batches
from .classifier import Classifier, as_classifier, embedding_and_logits, embedding_size, last_linear, modules_named
from .coral import Coral
from .dann import Dann
from .dsfg import Dsfg
from .erm import ERM, Baseline
from .group_dro import GroupDro
from .irm import Irm
from .mixstyle import MixStyle
from .mldg import Mldg
from .randconv import pro_rand_conv, rand_conv

__all__ = [
    "ERM",
    "METHODS",
    "Baseline",
    "Batch",
    "Classifier",
    "Coral",
    "Dann",
    "Dsfg",
    "GroupDro",
    "Irm",
    "Method",
    "MixStyle",
    "Mldg",
    "as_classifier",
    "by_source",
    "domain_numbers",
    "embedding_and_logits",
    "embedding_size",
    "last_linear",
    "loss_weights",
    "modules_named",
    "pool",
    "pro_rand_conv",
    "rand_conv",
    "register_method",
    "risks",
    "split_batches",
]
