"""Lesson 6."""

from typing import Any

import torch
from torch import Tensor

from dglab import dsfg

from .base import Function, exercise, uniform

NO_GRAPH = "the value is right, but no gradient passes through the step. Use `create_graph=True`."


@exercise(
    lambda: (uniform(0, 1), uniform(0.2, 0.8), *torch.randn(3, 2)),
    {
        "a factor is missing: theta+ moves by `step_size * (a - b)` per unit of w.": (
            lambda w, d, *points: slope_by_hand(w, d, *points) / d
        ),
        "the sign is flipped. More weight on a moves theta+ along `a - b`.": lambda *x: -slope_by_hand(*x),
        "take the judge's gradient at theta+, not at theta.": lambda w, d, a, b, goal: -goal @ (a - b) * d,
    },
)
def slope_by_hand(w: float, step_size: float, a: Tensor, b: Tensor, goal: Tensor) -> Tensor:
    return (step_size * (w * a + (1 - w) * b) - goal) @ (a - b) * step_size


@exercise(
    lambda: (lambda x: x**3 - 2 * x**2, uniform(1.5, 2.5), uniform(0.2, 0.4)),
    {
        "the two points are `2 * eps` apart.": lambda f, x, eps: 2 * finite_difference(f, x, eps),
        "`/ 2 * eps` multiplies by eps. Put brackets around `2 * eps`.": lambda f, x, eps: (
            finite_difference(f, x, eps) * eps**2
        ),
        "this difference is one-sided. The central one is far more accurate.": lambda f, x, eps: (
            (f(x + eps) - f(x)) / eps
        ),
    },
)
def finite_difference(function: Function, x: float, eps: float) -> float:
    return (function(x + eps) - function(x - eps)) / (2 * eps)


def _value_and_gradient(value: Tensor | None, weights: Tensor) -> tuple[Any, ...]:
    if value is None or not value.requires_grad:
        return value, torch.zeros_like(weights)
    return value, *torch.autograd.grad(value.square().sum(), weights, materialize_grads=True)


def _observe_step(function: Function, theta: Tensor, weights: Tensor, step_size: float) -> tuple[Any, ...]:
    theta, weights = theta.clone().requires_grad_(), weights.clone().requires_grad_()
    return _value_and_gradient(function((weights * theta.sin()).sum(), theta, step_size), weights)


@exercise(
    lambda: (torch.randn(4), torch.rand(4), uniform(0.2, 0.5)),
    {
        NO_GRAPH: lambda loss, theta, d: theta - d * torch.autograd.grad(loss, theta)[0],
        "this steps uphill.": lambda loss, theta, d: look_ahead(loss, theta, -d),
    },
    crashes={
        "leaf Variable": "Return a new tensor: `-=` would change theta itself.",
        "tuple|sequence": "`autograd.grad` returns a tuple.",
    },
    observe=_observe_step,
)
def look_ahead(loss: Tensor, theta: Tensor, step_size: float) -> Tensor:
    return theta - step_size * torch.autograd.grad(loss, theta, create_graph=True)[0]


@exercise(
    lambda: tuple([torch.randn(3, 2), torch.randn(4)] for _ in range(2)),
    {
        "only the first parameter is counted. Add up all of them.": lambda a, b: alignment(a[:1], b[:1]),
        "this is the cosine. The Taylor expansion has the plain dot product.": (
            lambda a, b: alignment(a, b) / (alignment(a, a) * alignment(b, b)).sqrt()
        ),
    },
    crashes={"1D tensors|cannot be multiplied": "Parameters have any shape. Multiply element by element, and sum."},
)
def alignment(first: list[Tensor], second: list[Tensor]) -> Tensor:
    return torch.stack([(a * b).sum() for a, b in zip(first, second, strict=True)]).sum()


def _observe_meta(
    function: Function, theta: Tensor, generated: Tensor, in_domain: Tensor, step_size: float
) -> tuple[Any, ...]:
    def loss(theta: Tensor, weights: Tensor) -> Tensor:
        return ((weights * theta).sum(dim=0) - 1).square().sum()

    theta, generated = theta.clone().requires_grad_(), generated.clone().requires_grad_()
    return _value_and_gradient(function(loss, theta, generated, in_domain, step_size), generated)


@exercise(
    lambda: (torch.randn(3, 4), torch.rand(3, 4), torch.rand(3, 4), uniform(0.1, 0.3)),
    {
        NO_GRAPH: lambda *inputs: meta_loss(*inputs).detach(),
        "the judge uses the in-domain weights, not the generator's.": lambda f, t, w, _, d: meta_loss(f, t, w, w, d),
        "the roles are swapped: step with the generator's weights, and judge with the in-domain ones.": (
            lambda f, t, w, own, d: meta_loss(f, t, own, w, d)
        ),
        "this judges theta itself. Judge it after the step.": lambda f, t, w, own, d: f(t, own),
    },
    observe=_observe_meta,
    may_use=(dsfg.look_ahead,),
)
def meta_loss(loss: Function, theta: Tensor, generated: Tensor, in_domain: Tensor, step_size: float) -> Tensor:
    return loss(look_ahead(loss(theta, generated), theta, step_size), in_domain)
