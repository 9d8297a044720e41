"""Download the benchmarks' files, with checksums and mirrors, and read their formats.

Each reader returns uint8 pixels and integer labels.
"""

import gzip
import io
import struct
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from dglab._utils.errors import DglabError

TIMEOUT = 30  # seconds of silence from a server

Labelled = tuple[np.ndarray, np.ndarray]  # (image, height, width[, 3]) and (image,)


@dataclass(frozen=True)
class RemoteFile:
    name: str
    urls: tuple[str, ...]  # mirrors, tried in order
    checksum: str  # "md5:..." or "sha256:..."


def fetch(file: RemoteFile, folder: Path) -> None:
    """Download `file` into `folder`. The file is kept only if it is whole and its checksum is right."""
    import pooch

    failures = []
    for url in file.urls:
        downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)
        try:
            pooch.retrieve(url, file.checksum, fname=file.name, path=folder, downloader=downloader)
            return
        except OSError as error:
            failures.append(f"{url} failed ({type(error).__name__}: {error})")
        except ValueError:
            failures.append(f"{url} sent something else than the file (wrong checksum)")
    raise DglabError("; ".join(failures))


def require(file: RemoteFile, folder: Path, download: bool, otherwise: str = "") -> Path:
    """Return the path of `file` in `folder`, and download the file if it is missing.

    If the file can't be downloaded, the error says how to get it, and ends with the text `otherwise`.
    """
    path = folder / file.name
    if not path.exists():
        remedy = f"Get {file.urls[0]} and save it, unopened, as {path}. {otherwise}".strip()
        obtain(file.name, remedy, download, lambda: fetch(file, folder))
    return path


def obtain(name: str, remedy: str, download: bool, get: Callable[[], None]) -> None:
    """Call `get` if downloads are allowed. If they are not, or if `get` fails, raise an error with `remedy`."""
    if not download:
        raise DglabError(f"{name} is missing. {remedy}")
    try:
        get()
    except DglabError as error:
        raise DglabError(f"{name} could not be downloaded: {error}. {remedy}") from error


def find_on_hub(dataset: str, part: str, endpoint: str | None = None) -> RemoteFile:
    """Return the parquet file of one part of a Hugging Face data set, with the checksum that the hub lists."""
    from huggingface_hub import HfApi, hf_hub_url

    try:
        info = HfApi(endpoint).dataset_info(dataset, files_metadata=True, timeout=TIMEOUT, token=False)
    except Exception as error:  # the hub's versions use different HTTP clients, with no common error
        raise DglabError(f"the Hugging Face data set {dataset} could not be listed ({error})") from error
    files = [file for file in info.siblings or [] if Path(file.rfilename).match(f"{part}*.parquet")]
    if len(files) != 1 or files[0].lfs is None:
        raise DglabError(f"the Hugging Face data set {dataset} does not hold exactly one {part} parquet file")
    url = hf_hub_url(dataset, files[0].rfilename, repo_type="dataset", revision=info.sha, endpoint=endpoint)
    return RemoteFile(f"{part}.parquet", (url,), f"sha256:{files[0].lfs.sha256}")


@contextmanager
def as_damaged_file(*paths: Path) -> Iterator[None]:
    """Report any failure in the block as damage to one of `paths`."""
    try:
        yield
    except Exception as error:  # each format's library has errors of its own for a damaged file
        names = " or ".join(map(str, paths))
        raise DglabError(f"{names} is damaged ({type(error).__name__}: {error}). Replace it.") from error


def read_checked(reader: Callable[..., Labelled], *paths: Path) -> Labelled:
    with as_damaged_file(*paths):
        pixels, labels = reader(*paths)
        if pixels.dtype != "uint8" or len(pixels) != len(labels) or not len(labels):
            raise ValueError(f"it holds {len(pixels)} images of {pixels.dtype} and {len(labels)} labels")
    return pixels, labels


def read_mnist(images: Path, labels: Path) -> Labelled:
    """Read a pair of gzipped IDX files."""
    return _read_idx(images, n_axes=3), _read_idx(labels, n_axes=1)


def _read_idx(path: Path, n_axes: int) -> np.ndarray:
    content = gzip.decompress(path.read_bytes())
    magic, *shape = struct.unpack_from(f">{1 + n_axes}I", content)
    if magic != 0x800 + n_axes:
        raise ValueError(f"{path.name} is not an IDX file of bytes with {n_axes} axes")
    return np.frombuffer(content, np.uint8, offset=4 + 4 * n_axes).reshape(shape)


def read_usps(path: Path) -> Labelled:
    """Read LIBSVM text, with pixels in [-1, 1] and labels from 1."""
    from sklearn.datasets import load_svmlight_file

    values, labels = load_svmlight_file(str(path), n_features=256, zero_based=False)
    pixels = ((values.toarray() + 1) * 127.5).round().astype(np.uint8)
    return pixels.reshape(-1, 16, 16), labels.astype(np.int64) - 1


def read_mat(path: Path) -> Labelled:
    """Read SVHN's and SYN's MATLAB files, where the last axis counts images and label 10 is the digit 0."""
    from scipy.io import loadmat

    content = loadmat(path)
    return content["X"].transpose(3, 0, 1, 2), content["y"].ravel().astype(np.int64) % 10


def read_mnist_m_archive(path: Path, part: str) -> Labelled:
    """Read the "train" or "test" part of the authors' archive: PNG files, and a list of `name label` lines."""
    files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if f"mnist_m_{part}" in member.name and (file := archive.extractfile(member)):
                files[PurePosixPath(member.name).name] = file.read()
    words = files[f"mnist_m_{part}_labels.txt"].decode().split()
    return np.stack([_decode(files[name]) for name in words[::2]]), np.array(words[1::2], dtype=np.int64)


def read_parquet(path: Path) -> Labelled:
    """Read a Hugging Face table with the columns `image` and `label`."""
    import pandas as pd

    table = pd.read_parquet(path)
    return np.stack([_decode(image["bytes"]) for image in table["image"]]), table["label"].to_numpy()


def read_cifar(path: Path, prefix: str) -> Labelled:
    """Read the batches whose names start with `prefix`. A record is a label, then the red, green and blue planes."""
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if PurePosixPath(member.name).name.startswith(prefix) and (file := archive.extractfile(member)):
                batches[member.name] = np.frombuffer(file.read(), np.uint8).reshape(-1, 1 + 3 * 32 * 32)
    if not batches:
        raise ValueError(f"it has no {prefix} file")
    records = np.concatenate([batches[name] for name in sorted(batches)])
    if records[:, 0].max() > 9:
        raise ValueError("it has labels above 9")
    return records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0].astype(np.int64)


def _decode(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
