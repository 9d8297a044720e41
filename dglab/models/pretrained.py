"""Pretrained weights for torchvision's networks: from torchvision, a Hugging Face name, or a file."""

import re
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from dglab.errors import DglabError

SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
LAST_LAYERS = ("fc.", "classifier.6.")  # of ResNet and AlexNet. They are replaced, so any number of classes will do.


def load_pretrained(network: nn.Module, architecture: str, weights: str) -> None:
    """Fill all of `network` but its last layer. `weights` is "torchvision", "owner/name", or a file's path."""
    try:
        state = _fetch(architecture, weights)
        state = {name: tensor for name, tensor in state.items() if not name.startswith(LAST_LAYERS)}
    except Exception as error:  # the hub, torch and safetensors have no error in common
        raise DglabError(
            f"The pretrained weights {weights!r} could not be read ({type(error).__name__}: {error}). "
            "Set `weights` to torchvision, a Hugging Face name, or a file with a state dict."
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


def _fetch(architecture: str, weights: str) -> dict[str, Tensor]:
    if weights == "torchvision":
        from torchvision.models import get_model_weights

        return get_model_weights(architecture)["IMAGENET1K_V1"].get_state_dict(check_hash=True)
    path = Path(weights).expanduser()
    if not path.exists() and path.suffix not in SUFFIXES and re.fullmatch(r"\w[\w.-]*/[\w.-]+", weights):
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(weights, "model.safetensors"))
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)
