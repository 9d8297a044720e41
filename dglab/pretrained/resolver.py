"""Find the pretrained weights that a name means. They may be in a run, a folder or a file, or on the hub."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from dglab._utils.errors import DglabError
from dglab.experiments.runs import RECORD, SHIPPED, WEIGHTS, shipped_runs

CONFIG = "config.json"
MODEL_WEIGHTS = "model.safetensors"
SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")  # of a file of weights
FORMS = (
    "Give a Hugging Face name such as facebook/dinov2-small, a timm name such as resnet18.a1_in1k, a model's folder, "
    "or a run's."
)


class Place(NamedTuple):
    kind: Literal["run", "folder", "file", "hub"]
    name: str  # a shipped run's name, an absolute path, or the name on the hub
    path: Path  # unused on the hub


class Origin(NamedTuple):
    name: str  # as in `Place`, or timm's name for the architecture of `weights`
    revision: str  # the hub's commit, or a hash of local files
    weights: str | None = None
    is_run: bool = False


def find(name: str) -> Place:
    """Say where the model called `name` is. Nothing is fetched."""
    if name in shipped_runs():  # kept by its name, which is the same on every computer
        return Place("run", name, SHIPPED / name)
    path = Path(name).expanduser().absolute()
    if path.name in (RECORD, WEIGHTS) and path.with_name(RECORD).is_file():
        path = path.parent
    if (path / RECORD).is_file():
        return Place("run", str(path), path)
    if (path / CONFIG).is_file() or (path / MODEL_WEIGHTS).is_file():
        return Place("folder", str(path), path)
    if path.is_file() or path.suffix in SUFFIXES:
        return Place("file", str(path), path)
    return Place("hub", hub_name(name), path)


def locate(name: str, revision: str | None = None, weights: str | None = None) -> Origin:
    """Say exactly which model `name` means, with its revision. Only the model's configuration is fetched."""
    if weights:
        path = Path(weights).expanduser().absolute()
        return local_origin(name, [path], revision, str(path))
    place = find(name)
    if place.kind == "run":
        return local_origin(place.name, [place.path / WEIGHTS], revision)._replace(is_run=True)
    if place.kind == "hub":
        from huggingface_hub import hf_hub_download

        with fetching(place.name):
            config = Path(hf_hub_download(place.name, CONFIG, revision=revision))
        return Origin(place.name, config.parent.name)  # the hub's cache names the folder after the commit
    if not place.path.exists():
        raise DglabError(f"There is no pretrained model {name!r}. {FORMS}")
    folder = place.path if place.kind == "folder" else place.path.parent
    if not (folder / CONFIG).is_file():
        raise DglabError(
            f"{place.path} has no {CONFIG} beside it, which would say what network it belongs to. "
            f'Name that as timm does: backbone="resnet18", weights="{name}".'
        )
    return local_origin(str(folder), [*folder.glob("*config.json"), *folder.glob("*.safetensors")], revision)


def read_weights(architecture: str, name: str) -> dict[str, Tensor]:
    """Read the tensors that `name` means. `name` may also be that of torchvision's own weights for `architecture`."""
    if name == "torchvision" or re.fullmatch(r"IMAGENET1K_V\d|DEFAULT", name):
        from torchvision.models import get_model_weights

        version = "IMAGENET1K_V1" if name == "torchvision" else name
        return get_model_weights(architecture)[version].get_state_dict(check_hash=True)

    place = find(name)
    if place.kind == "hub":
        from huggingface_hub import hf_hub_download

        return safetensors.torch.load_file(hf_hub_download(place.name, MODEL_WEIGHTS))
    path = {"run": place.path / WEIGHTS, "folder": place.path / MODEL_WEIGHTS, "file": place.path}[place.kind]
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def local_origin(name: str, files: Iterable[Path], revision: str | None, weights: str | None = None) -> Origin:
    sha = hashlib.sha256()
    for file in sorted(files):
        if not file.is_file():
            raise DglabError(f"The backbone's file {file} is missing.")
        with file.open("rb") as stream:
            sha.update(hashlib.file_digest(stream, "sha256").digest())
    found = sha.hexdigest()[:40]
    if revision not in (None, found):
        raise DglabError(f"The backbone {weights or name} has changed: its revision is {found}, and not {revision}.")
    return Origin(name, found, weights)


def hub_name(name: str) -> str:
    """Return `name` itself if it has the form "owner/model", or else the hub's name for that model of timm."""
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
        first_line = str(error).strip().partition("\n")[0]
        message = f"The model {name} could not be loaded ({type(error).__name__}: {first_line})."
        is_remote = "/" in name and not Path(name).is_absolute()
        if is_remote:
            message += (
                f" Without a network, fetch {CONFIG}, model.safetensors and any preprocessor_config.json from "
                f"https://huggingface.co/{name} on another computer. Put them in a folder, and give its path in place "
                "of the name."
            )
        raise DglabError(message) from error
