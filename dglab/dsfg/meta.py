"""The generator's objective (Sec. 3.3), which differentiates through a gradient step."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from .fast_look_ahead import LeanConvolutions
from .losses import Reduction, entropy_loss, in_domain_weights, prior_loss
from .network import GroupedNet


def look_ahead(loss: Tensor, parameters: Mapping[str, Tensor], step_size: float) -> dict[str, Tensor]:
    """Return the parameters after one gradient step on `loss`, as new tensors (Eq. 8 and 9).

    `create_graph` keeps the step a function of everything that went into `loss`. Without `create_graph` there is no
    error, but the generator gets no gradient through the step, and DSFG becomes its "no meta" ablation.
    """
    gradients = torch.autograd.grad(loss, list(parameters.values()), create_graph=True, materialize_grads=True)
    stepped = {}
    for name, gradient in zip(parameters, gradients, strict=True):
        stepped[name] = parameters[name].sub(gradient, alpha=step_size)
    return stepped


def generator_losses(
    model: GroupedNet,
    images: Tensor,
    labels: Tensor,
    domains: Tensor,
    step_size: float | None,
    reduction: Reduction = "mean",
) -> dict[str, Tensor]:
    """Return the terms of Eq. 10, unweighted: "cross_domain", "prior", "entropy" and, given a `step_size`, "meta".

    The terms' gradients reach only the generator. The network runs on copies of its buffers, so BatchNorm's
    statistics stay as they are.
    """

    def classify(parameters: dict[str, Tensor], weights: Tensor) -> Tensor:
        buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
        return F.cross_entropy(functional_call(model, parameters | buffers, (images, weights)), labels)

    named = model.network.named_parameters(prefix="network")
    parameters = {name: p.detach().requires_grad_() for name, p in named if p.requires_grad}
    log_weights = model.generator.log_weights(images)
    with LeanConvolutions(parameters.values()):
        cross_domain = classify(parameters, log_weights.exp())
    losses = {
        "cross_domain": cross_domain,
        "prior": prior_loss(log_weights, domains, reduction),
        "entropy": entropy_loss(log_weights, reduction),
    }
    if step_size is not None:
        ahead = look_ahead(cross_domain, parameters, step_size)
        constant_weights = in_domain_weights(domains, model.n_groups, model.n_filters).to(images.dtype)
        losses["meta"] = classify(ahead, constant_weights)
    return losses
