"""The BoMF layer: a thin module over `reference`, or over a faster kernel that computes the same."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from . import reference
from .addressing import METHODS
from .composition import fit
from .dictionary import Dictionary, full_precision
from .settings import Addressing, BoMFSettings, Overlaps, Triple
from .windows import Windows

Implementation = Literal["auto", "fused", "triton", "reference"]

USAGE_MOMENTUM = 0.05  # usage is an average over about the last 20 batches
RARE = 0.25  # the usage bias helps atoms that get less than this part of an even share

_losses: ContextVar[list[Tensor] | None] = ContextVar("reconstruction_losses", default=None)


@contextmanager
def collect_reconstruction_losses() -> Iterator[list[Tensor]]:
    """Collect Eq. 3's first term, the mean of `|beta Mp - p|^2` over patches, from each BoMF that runs.

    >>> with collect_reconstruction_losses() as losses:
    ...     logits = model(images)
    >>> loss = alpha_1 * sum(losses) + alpha_2 * F.cross_entropy(logits, labels)
    """
    losses: list[Tensor] = []
    token = _losses.set(losses)
    try:
        yield losses
    finally:
        _losses.reset(token)


@dataclass(frozen=True)
class Steps:
    """The result of each step of a BoMF layer. Patches are ordered by image, channel, row, column."""

    patches: Tensor  # (patch, dim)
    iterates: Tensor  # (iteration, patch, atom): the codes of ISTA or OMP, starting from zero
    support: Tensor  # (patch, slot): the chosen atoms, strongest first; an empty slot holds n_atoms
    coefficients: Tensor  # (patch, slot): beta in Eq. 2
    composed: Tensor  # (patch, dim)
    residual: Tensor  # (patch, dim): patches - composed
    output: Tensor  # (image, channel, height, width)
    windows: Windows

    @property
    def codes(self) -> Tensor:
        """Return the coefficients as (patch, atom), with zeros off the support."""
        with_empty_atom = F.pad(torch.zeros_like(self.iterates[0]), (0, 1))
        return with_empty_atom.scatter(1, self.support, self.coefficients)[:, :-1]


class BoMF(nn.Module):
    """Bag of Meta Features: a layer that rebuilds each patch of a feature map from a few learned atoms.

    Args:
        window, stride: the size and the step of the sliding window, as (channel, height, width).
        n_atoms: the size of the dictionary; the paper calls atoms meta features.
        n_active: the number of atoms per patch. A patch gets fewer only if it is blank or atoms tie.
        addressing: how the atoms are chosen: "ista", "omp", "positive" for OMP on atoms that point along the
            residual, or "none" to use all atoms.
        n_iterations: the number of iterations of ISTA.
        usage_bias: in training, an atom that is never chosen competes with 1 + usage_bias times its score.
        implementation: "auto" is "fused" for float32 on the CPU, and "reference" elsewhere. On a GPU it is "triton"
            if that kernel was right and faster in its trial on this machine (docs/gpu.md).

    Three more arguments select other readings of the paper (docs/methods.md). The last two affect only ISTA.
        overlaps: "mean" averages the patches that cover a value; "sum" adds them, as `nn.Fold` does.
        added_bias: in training, this much is added to the score of an atom that is never chosen.
        min_penalty: a lower limit on Eq. 1's penalty, so that faint patches get fewer atoms, or none.
    """

    usage: Tensor  # (atom,): how often each atom was chosen lately, where 1 is an even share

    def __init__(
        self,
        window: Triple = BoMFSettings.window,
        stride: Triple = BoMFSettings.stride,
        n_atoms: int = BoMFSettings.n_atoms,
        n_active: int = BoMFSettings.n_active,
        addressing: Addressing = BoMFSettings.addressing,
        n_iterations: int = BoMFSettings.n_iterations,
        usage_bias: float = BoMFSettings.usage_bias,
        implementation: Implementation = "auto",
        overlaps: Overlaps = BoMFSettings.overlaps,
        added_bias: float = BoMFSettings.added_bias,
        min_penalty: float = BoMFSettings.min_penalty,
    ) -> None:
        super().__init__()
        if implementation not in get_args(Implementation):
            raise ValueError(f"implementation must be one of {get_args(Implementation)}, got {implementation!r}.")
        self.settings = BoMFSettings(
            window, stride, n_atoms, n_active, addressing, n_iterations, usage_bias, overlaps, added_bias, min_penalty
        )
        self.implementation = implementation
        self.atoms = nn.Parameter(F.normalize(torch.randn(n_atoms, math.prod(window)), dim=1))
        self.register_buffer("usage", torch.ones(n_atoms))
        self._last_windows: Windows | None = None

    def forward(self, features: Tensor, as_codes: bool = False) -> Tensor:
        """Map (image, channel, height, width) to its composition, of the same shape.

        With `as_codes`, return the codes (image, position, atom) instead. They pass no gradient to the atoms.
        """
        if torch.compiler.is_exporting():  # neither the kernel nor chunks of patches can be traced
            steps = self.steps(features)
            if as_codes:
                return steps.codes.unflatten(0, (-1, len(steps.windows.origins)))
            return steps.output.to(features.dtype)
        windows = self._windows(features)
        result = torch.empty_like(features)
        with full_precision(features.device):
            features, atoms = self._prepare(features)
            boost = self.boost() if self.training else None
            bonus = self.settings.added_bias * self._rarity() if self.training else None
            dictionary = Dictionary(atoms.detach(), boost, bonus)
            output, error, uses, supports = _Compose.apply(
                features, atoms, windows, dictionary, self.settings, self._backend(features)
            )
            if as_codes:
                support = None if supports is None else supports.long()
                codes = fit(windows.unfold(features), dictionary, support)
        if self.settings.overlaps == "sum":
            output = output * windows.coverage
        if self.training:
            shares = uses / uses.mean().clamp(min=1e-9)
            self.usage.lerp_(shares.to(self.usage.dtype), USAGE_MOMENTUM)
        losses = _losses.get()
        if losses is not None:  # we are inside `collect_reconstruction_losses`
            losses.append(error / max(1, len(features) * len(windows.origins)))
        if as_codes:
            return codes[:, :-1].unflatten(0, (len(features), len(windows.origins)))
        return result.copy_(output)  # in the input's dtype and memory format

    @torch.no_grad()
    def steps(self, features: Tensor) -> Steps:
        """Run as in eval mode and keep every intermediate result. The results are large, so pass only a few images."""
        windows = self._windows(features)
        with full_precision(features.device):
            features, atoms = self._prepare(features)
            dictionary = Dictionary(atoms)
            patches = windows.unfold(features)
            correlations = patches @ dictionary.atoms.T
            iterates = [torch.zeros_like(correlations)]
            support = None
            if self.settings.addressing != "none":
                iterations = list(METHODS[self.settings.addressing](correlations, dictionary, self.settings))
                iterates += [codes for codes, _ in iterations]
                _, support = iterations[-1]
            codes = fit(patches, dictionary, support)
            composed = codes @ dictionary.atoms
        if support is None:
            support = codes[:, :-1].abs().argsort(dim=1, descending=True)
        return Steps(
            patches=patches,
            iterates=torch.stack(iterates)[..., :-1],
            support=support,
            coefficients=codes.gather(1, support),
            composed=composed,
            residual=patches - composed,
            output=windows.fold(composed) * (windows.coverage if self.settings.overlaps == "sum" else 1),
            windows=windows,
        )

    @torch.no_grad()
    def count_uses(self, features: Tensor) -> Tensor:
        """Count how many patches of `features` choose each atom in eval mode: (atom,). Dead atoms get 0."""
        windows = self._windows(features)
        with full_precision(features.device):
            features, atoms = self._prepare(features)
            _, _, uses, _ = self._backend(features).forward(features, windows, Dictionary(atoms), self.settings)
        return uses[: len(atoms)]

    def variant(self, atoms: Tensor | None = None, **changes: Any) -> "BoMF":
        """Return a copy in eval mode, with other atoms or settings: `layer.variant(addressing="omp", n_active=2)`."""
        layer = deepcopy(self).eval()
        atoms = self.atoms if atoms is None else atoms
        layer.atoms.data = atoms.detach().clone().to(self.atoms)
        layer.settings = replace(self.settings, **changes)
        layer._last_windows = None
        expected = (layer.settings.n_atoms, math.prod(layer.settings.window))
        if layer.atoms.shape != expected or layer.usage.shape != expected[:1]:
            raise ValueError(f"These settings need atoms of shape {expected}, got {tuple(layer.atoms.shape)}.")
        return layer

    def boost(self) -> Tensor:
        """Return the usage bias (Sec. 4.2): a factor on each atom's score, above 1 for rarely chosen atoms."""
        return 1 + self.settings.usage_bias * self._rarity()

    @torch.no_grad()
    def normalize_atoms(self) -> None:
        """Scale the atoms back to unit length. Call this method after each optimizer step (Sec. 4.2)."""
        self.atoms.copy_(F.normalize(self.atoms, dim=1))

    def uses_kernel(self) -> bool:
        """Say whether a kernel computes the layer on its present device, in place of the reference."""
        return self._backend(self.atoms) is not reference

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in vars(self.settings).items())

    def _rarity(self) -> Tensor:
        """Return 1 for an atom that is never chosen, falling to 0 for one that gets `RARE` of an even share."""
        return (1 - self.usage / RARE).clamp(min=0)

    def _prepare(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features and the atoms in float32 or better, with the atoms scaled to unit length."""
        dtype = torch.promote_types(features.dtype, torch.float32)
        atoms = self.atoms.to(dtype)
        features = features.to(dtype).contiguous()
        lengths = atoms.detach().norm(dim=1, keepdim=True).clamp(min=1e-12)  # an optimizer may have changed them
        return features, atoms / lengths

    def _windows(self, features: Tensor) -> Windows:
        """Check `features` and return their windows. Reuse the last windows if the shape and the device match."""
        if features.ndim != 4 or not features.is_floating_point():
            raise ValueError(
                "BoMF expects a float tensor of shape (image, channel, height, width), "
                f"got {features.dtype} of shape {tuple(features.shape)}."
            )
        if features.device != self.atoms.device:
            raise ValueError(f"The features are on {features.device} and the layer is on {self.atoms.device}.")
        windows = self._last_windows
        if windows is None or windows.shape != features.shape[1:] or windows.origins.device != features.device:
            windows = Windows(features.shape[1:], self.settings.window, self.settings.stride, features.device)
            if not torch.compiler.is_exporting():
                self._last_windows = windows
        return windows

    def _backend(self, features: Tensor) -> ModuleType:
        """Choose the module that computes the layer: `reference`, the CPU kernel or the Triton kernel."""
        fusable = features.is_cpu and features.dtype == torch.float32
        if self.implementation == "fused" and not fusable:
            raise ValueError(f"The fused kernel needs float32 on the CPU, got {features.dtype} on {features.device}.")
        # Without addressing the layer is two matrix products, and there is nothing to fuse. No kernel has "positive".
        if self.implementation == "reference" or self.settings.addressing in ("none", "positive"):
            return reference
        if self.implementation == "triton" or features.is_cuda:
            from dglab._kernels.triton import choose_backend

            return choose_backend(self.settings, features, demanded=self.implementation == "triton")
        return import_module("dglab._kernels.cpu") if fusable else reference  # imports numba, which takes a second


class _Compose(torch.autograd.Function):
    """An autograd function that calls an implementation's `forward` and `backward`, and averages the overlaps."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        atoms: Tensor,
        windows: Windows,
        dictionary: Dictionary,
        settings: BoMFSettings,
        backend: ModuleType,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        summed, error, uses, supports = backend.forward(features, windows, dictionary, settings)
        ctx.save_for_backward(features, supports)
        ctx.context = windows, dictionary, settings, backend
        uses = uses[: len(atoms)]
        ctx.mark_non_differentiable(uses)
        return summed.div_(windows.coverage), error, uses, supports

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor, grad_error: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        features, supports = ctx.saved_tensors
        windows, dictionary, settings, backend = ctx.context
        grad_summed = (grad_output / windows.coverage).contiguous()
        with full_precision(features.device):
            grad_features, grad_atoms = backend.backward(
                features,
                windows,
                dictionary,
                settings,
                supports,
                grad_summed,
                grad_error,
                ctx.needs_input_grad[0],
            )
        return grad_features, grad_atoms[: settings.n_atoms], None, None, None, None


def bomf_layers(model: nn.Module) -> list[BoMF]:
    """Return the BoMF layers of any model, in order."""
    return [module for module in model.modules() if isinstance(module, BoMF)]
