"""A method is a rule for updating a model from one batch of each source domain."""

from typing import Annotated

from pydantic import Field

from .base import Batch, Method, OptimizerName
from .baselines import BaselineSettings, DannSettings, MldgSettings
from .dsfg import DsfgSettings
from .supervised import SupervisedSettings, loss_weights

MethodSettings = Annotated[
    SupervisedSettings | DsfgSettings | BaselineSettings | DannSettings | MldgSettings,
    Field(discriminator="kind"),
]

__all__ = [
    "BaselineSettings",
    "Batch",
    "DannSettings",
    "DsfgSettings",
    "Method",
    "MethodSettings",
    "MldgSettings",
    "OptimizerName",
    "SupervisedSettings",
    "loss_weights",
]
