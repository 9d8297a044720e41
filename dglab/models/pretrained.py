"""Pretrained weights for torchvision's networks: from torchvision, the Hugging Face hub, a run, or a file."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from dglab.errors import DglabError

from .hub import hub_name

SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
LAST_LAYERS = ("fc.", "classifier.6.")  # of ResNet and AlexNet. They are replaced, so any number of classes will do.

# How Hugging Face's ResNets, such as microsoft/resnet-18, name the same layers.
RENAMES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"^resnet\.embedder\.embedder\.", "layer.0."),
    (r"^resnet\.encoder\.stages\.(\d)\.layers\.", lambda match: f"layer{int(match[1]) + 1}."),
    (r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
]


def load_pretrained(network: nn.Module, architecture: str, weights: str, run_names: Iterable[str] = ()) -> None:
    """Fill all of `network` but its last layer. `run_names` are what a dglab run calls its tensors, in order."""
    try:
        state = _with_torchvision_names(_fetch(architecture, weights))
        if any(name.startswith("features.stem.") for name in state):
            names = dict(zip(run_names, network.state_dict(), strict=False))
            state = {names.get(name, name): t for name, t in state.items() if not name.startswith("classifier.")}
        state = {name: tensor for name, tensor in state.items() if not name.startswith(LAST_LAYERS)}
    except Exception as error:  # the hub, torch and safetensors have no error in common
        raise DglabError(
            f"The pretrained weights {weights!r} could not be read ({type(error).__name__}: {error}). "
            "Set `weights` to torchvision or its name for them (IMAGENET1K_V1), a Hugging Face or timm name "
            "(microsoft/resnet-18, resnet18.a1_in1k), a run's folder, or a file with a state dict."
        ) from error
    own = {name: tensor for name, tensor in network.state_dict().items() if not name.startswith(LAST_LAYERS)}
    needed = [name for name in own if not name.endswith("num_batches_tracked")]
    misfits = [name for name in needed if getattr(state.get(name), "shape", None) != own[name].shape]
    if misfits := misfits + [name for name in state if name not in own]:
        raise DglabError(
            f"The weights {weights!r} are not those of torchvision's {architecture}: {len(misfits)} tensors are "
            f"missing, extra or of another shape, such as {misfits[0]}."
        )
    network.load_state_dict(state, strict=False)


def _with_torchvision_names(state: dict[str, Tensor]) -> dict[str, Tensor]:
    if not any(name.startswith("resnet.") for name in state):
        return state
    state = {name: tensor for name, tensor in state.items() if name.startswith("resnet.")}  # without its classifier
    for pattern, new in RENAMES:
        state = {re.sub(pattern, new, name): tensor for name, tensor in state.items()}
    return state


def _fetch(architecture: str, weights: str) -> dict[str, Tensor]:
    if weights == "torchvision" or re.fullmatch(r"IMAGENET1K_V\d|DEFAULT", weights):
        from torchvision.models import get_model_weights

        version = "IMAGENET1K_V1" if weights == "torchvision" else weights
        return get_model_weights(architecture)[version].get_state_dict(check_hash=True)
    path = Path(weights).expanduser()
    if path.is_dir():
        path /= "weights.safetensors" if (path / "run.json").exists() else "model.safetensors"
    elif not path.exists() and path.suffix not in SUFFIXES:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(hub_name(weights), "model.safetensors"))
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)
