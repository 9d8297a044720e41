"""Finding and opening a pretrained model, with timm or transformers. Code that comes with a model is never run."""

import hashlib
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from dglab.errors import DglabError

from .encoders import Encoder, TimmEncoder, TransformersEncoder

CONFIG = "config.json"
FORMS = (
    "Give a Hugging Face name such as facebook/dinov2-small, a timm name such as resnet18.a1_in1k, a model's folder, "
    "or a run's."
)


class Origin(NamedTuple):
    name: str  # on the hub, or an absolute path, or timm's name for the architecture of `weights`
    revision: str  # the hub's commit, or a hash of local files
    weights: str | None = None


def locate(name: str, revision: str | None = None, weights: str | None = None) -> Origin:
    """Say exactly which model `name` means. This fetches no more than its configuration."""
    path = Path(weights or name).expanduser().absolute()
    if weights:
        return local_origin(name, [path], revision, str(path))
    folder = path.parent if path.is_file() else path
    if (folder / CONFIG).is_file():
        return local_origin(str(folder), [*folder.glob("*config.json"), *folder.glob("*.safetensors")], revision)
    if path.is_file():
        raise DglabError(
            f"{path} has no {CONFIG} beside it, which would say what network it belongs to. Name that as timm does: "
            f'backbone="resnet18", weights="{name}".'
        )
    from huggingface_hub import hf_hub_download

    repository = hub_name(name)
    with fetching(repository):
        return Origin(repository, Path(hf_hub_download(repository, CONFIG, revision=revision)).parent.name)


def local_origin(name: str, files: Iterable[Path], revision: str | None, weights: str | None = None) -> Origin:
    sha = hashlib.sha256()
    for file in sorted(files):
        if not file.is_file():
            raise DglabError(f"The backbone's file {file} is missing.")
        with file.open("rb") as stream:
            sha.update(hashlib.file_digest(stream, "sha256").digest())
    if revision not in (None, found := sha.hexdigest()[:40]):
        raise DglabError(f"The backbone {weights or name} has changed: its revision is {found}, and not {revision}.")
    return Origin(name, found, weights)


def hub_name(name: str) -> str:
    """`name` itself if it is "owner/model", or else the home of timm's model of that name."""
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not Path(name).exists():
        return name
    import timm

    if name.partition(".")[0] not in timm.list_models() or not timm.list_pretrained(name):
        raise DglabError(f"There is no pretrained model {name!r}. {FORMS}")
    return str(timm.get_pretrained_cfg(name).hf_hub_id)  # type: ignore[union-attr]


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn any failure to fetch or read a model into advice."""
    try:
        yield
    except DglabError:
        raise
    except Exception as error:  # the hub, timm, transformers and safetensors have no error in common
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        advice = (
            f"Without a network, fetch {CONFIG}, model.safetensors and any preprocessor_config.json from "
            f"https://huggingface.co/{name} on another computer. Put them in a folder, and give its path in place of "
            "the name."
        )
        is_remote = "/" in name and not Path(name).is_absolute()
        raise DglabError(f"The model {name} could not be loaded ({cause}). {advice * is_remote}".strip()) from error


def open_encoder(origin: Origin) -> Encoder:
    from huggingface_hub import hf_hub_download

    name, local = origin.name, Path(origin.name).is_absolute()
    with fetching(origin.weights or name):
        if origin.weights:
            return _from_timm(name, pretrained_cfg_overlay={"file": origin.weights})
        config = Path(name, CONFIG) if local else Path(hf_hub_download(name, CONFIG, revision=origin.revision))
        if "pretrained_cfg" in json.loads(config.read_bytes()):
            return _from_timm(f"local-dir:{name}" if local else f"hf-hub:{name}@{origin.revision}")
        return _from_transformers(name, {} if local else {"revision": origin.revision})


def _from_timm(name: str, **options: Any) -> Encoder:
    import timm

    network: Any = timm.create_model(name, pretrained=True, num_classes=0, **options)
    if stretches := "dynamic_img_size" in inspect.signature(type(network)).parameters:
        options |= {"dynamic_img_size": True, "dynamic_img_pad": True}
        network = timm.create_model(name, pretrained=True, num_classes=0, **options)
    own = network.pretrained_cfg
    any_side = stretches or not own.get("fixed_input_size")
    return TimmEncoder(network, own["mean"], own["std"], own["input_size"][-1], any_side).eval()


def _from_transformers(name: str, options: dict[str, Any]) -> Encoder:
    from transformers import AutoImageProcessor, AutoModel

    with _quiet_transformers():
        network, report = AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, output_loading_info=True, **options
        )
        own = AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **options).to_dict()
    if missing := sorted(key for key in report["missing_keys"] if not re.search("pooler|num_batches_tracked", key)):
        raise DglabError(f"The weights of {name} lack {len(missing)} of its tensors, such as {missing[0]}.")
    network = getattr(network, "vision_model", network).float()  # the half of a model of images and text
    size = dict(own["crop_size"] if own.get("do_center_crop") else own["size"])
    mean, deviation = (own["image_mean"], own["image_std"]) if own.get("do_normalize") else ([0.0], [1.0])
    return TransformersEncoder(network, mean, deviation, size.get("height") or size["shortest_edge"], True).eval()


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """It would list the classifier's weights, which we leave out on purpose."""
    from transformers import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
