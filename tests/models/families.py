"""Tiny models of each family, with random weights, saved as their own libraries save them."""

import json
from pathlib import Path

import timm
import torch
import transformers as hf
from safetensors.torch import save_file

SIDE = 64
SQUARE = {"height": SIDE, "width": SIDE}
LAYERS = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
VIT = LAYERS | {"image_size": SIDE, "patch_size": 16}
TEXT = LAYERS | {"vocab_size": 9, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SHORTEST = {"size": {"shortest_edge": SIDE}}
CROPPED = SHORTEST | {"crop_size": SQUARE}

# A family's model, its settings, its processor and that processor's settings.
TRANSFORMERS = {
    "vit": ("ViTModel", VIT, "ViT", {"size": SQUARE}),
    "vit classifier": ("ViTForImageClassification", VIT, "ViT", {"size": SQUARE}),
    "unscaled": ("ViTModel", VIT, "ViT", {"size": SQUARE, "do_rescale": False}),
    "deit": ("DeiTModel", VIT, "DeiT", {"size": SQUARE, "crop_size": SQUARE}),
    "beit": ("BeitModel", VIT, "Beit", {"size": SQUARE, "do_center_crop": False}),
    "mae": ("ViTMAEModel", VIT, "ViT", {"size": SQUARE}),
    "dinov2": ("Dinov2Model", VIT, "Bit", CROPPED),
    # With the class token, there are 25 tokens, which could be taken for five rows of five patches.
    "registers": ("Dinov2WithRegistersModel", VIT | {"num_register_tokens": 8}, "Bit", CROPPED),
    "clip": ("CLIPModel", {"vision_config": VIT, "text_config": TEXT}, "CLIP", CROPPED),
    "siglip": ("SiglipModel", {"vision_config": VIT, "text_config": TEXT}, "Siglip", {"size": SQUARE}),
    "siglip vision": ("SiglipVisionModel", VIT, "Siglip", {"size": SQUARE}),
    "swin": (
        "SwinModel",
        {"image_size": SIDE, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4},
        "ViT",
        {"size": SQUARE},
    ),
    "resnet": ("ResNetModel", STAGES | {"embedding_size": 8}, "ConvNext", SHORTEST),
    "convnext": ("ConvNextModel", STAGES | {"num_stages": 2}, "ConvNext", SHORTEST),
    "mobilevit": (
        "MobileViTModel",
        {"image_size": SIDE, "hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
        "MobileViT",
        CROPPED,
    ),
    "yolos": ("YolosModel", VIT | {"image_size": [SIDE, SIDE], "num_detection_tokens": 9}, "ViT", {"size": SQUARE}),
}

TIMM_VIT = {"img_size": SIDE, "embed_dim": 24, "depth": 2, "num_heads": 2}
TIMM = {
    "vit": ("vit_tiny_patch16_224", TIMM_VIT),
    "register and mean": ("vit_wee_patch16_reg1_gap_256", TIMM_VIT),
    "siglip": ("vit_base_patch16_siglip_224", TIMM_VIT),
    "deit": ("deit_tiny_distilled_patch16_224", TIMM_VIT),
    "eva": ("eva02_tiny_patch14_224", TIMM_VIT | {"patch_size": 16}),
    # Its last map has 8 rows, 8 columns and 8 channels, so its shape doesn't say where the channels are.
    "swin": (
        "swin_tiny_patch4_window7_224",
        {"img_size": SIDE, "embed_dim": 4, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4},
    ),
    "resnet": ("test_resnet", {}),
    "convnext": ("test_convnext", {}),
    "efficientnet": ("test_efficientnet", {}),
    "crossvit": ("crossvit_tiny_240", {"embed_dim": [12, 24], "depth": [[1, 1, 0]]}),
}


@torch.no_grad()
def shaken(network):
    """Move the norms' scales and shifts off 1 and 0, so that a norm that is left out shows."""
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter += 0.1 * torch.randn_like(parameter)
    batch_norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for layer in batch_norms:
        layer.momentum = 1.0
    if batch_norms:  # without measured statistics, a deep network's output forgets its input
        network.train()(torch.rand(8, 3, SIDE, SIDE))
    return network.eval()


def save_transformers(family, folder="model", **changes):
    """Return the network and its processor."""
    name, settings, processor_name, options = TRANSFORMERS[family]
    kind = getattr(hf, name)
    network = shaken(kind(kind.config_class(**settings | changes)))
    processor = getattr(hf, f"{processor_name}ImageProcessor")(**options)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network, processor


def save_timm(family, folder="model", file="model.safetensors", input_size=(3, SIDE, SIDE), **changes):
    """Return the network. Its images have the mean 0.5 and the deviation 0.25."""
    name, settings = TIMM[family]
    network = shaken(timm.create_model(name, **settings | changes))
    pretrained_cfg = network.pretrained_cfg | {"input_size": input_size, "mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": name, "model_args": settings | changes, "pretrained_cfg": pretrained_cfg}
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config))
    save = save_file if file.endswith(".safetensors") else torch.save
    save(network.state_dict(), Path(folder, file))
    return network
