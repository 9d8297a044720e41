"""The Digits benchmark: MNIST, SVHN, MNIST-M, SYN and USPS, from their publishers' files.

Checksums guard downloads only. A file that is already in place is read as it is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from dglab._utils.errors import DglabError
from dglab.data.domain import DIGIT_CLASSES, Domain, as_images

from .published_files import (
    Labelled,
    RemoteFile,
    fetch,
    find_on_hub,
    obtain,
    read_checked,
    read_mat,
    read_mnist,
    read_mnist_m_archive,
    read_parquet,
    read_usps,
    require,
)


@dataclass(frozen=True)
class Part:
    """The training or the test half of a data set, as files with known addresses."""

    reader: Callable[..., Labelled]
    files: tuple[RemoteFile, ...]

    def read(self, folder: Path, download: bool) -> Labelled:
        return read_checked(self.reader, *(require(file, folder, download) for file in self.files))


@dataclass(frozen=True)
class MnistMPart:
    """One half of MNIST-M, from its authors' archive, which has no dependable address, or from Hugging Face."""

    part: str
    dataset: str = "Mike0307/MNIST-M"
    endpoint: str | None = None

    def read(self, folder: Path, download: bool) -> Labelled:
        archive = folder / "mnist_m.tar.gz"
        table = folder / f"{self.part}.parquet"
        if archive.exists():
            return read_checked(lambda path: read_mnist_m_archive(path, self.part), archive)
        if not table.exists():
            remedy = (
                f"Save the {self.part} file of https://huggingface.co/datasets/{self.dataset} as {table}, "
                f"or the authors' archive as {archive}."
            )
            obtain(
                table.name,
                remedy,
                download,
                lambda: fetch(find_on_hub(self.dataset, self.part, self.endpoint), folder),
            )
        return read_checked(read_parquet, table)


@dataclass(frozen=True)
class DataSet:
    train: Part | MnistMPart
    test: Part | MnistMPart
    published_n_test: int
    train_limit: int | None = None


def _mnist(prefix: str, images_md5: str, labels_md5: str) -> Part:
    mirrors = (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    )
    md5s = {f"{prefix}-images-idx3-ubyte.gz": images_md5, f"{prefix}-labels-idx1-ubyte.gz": labels_md5}
    files = (RemoteFile(name, tuple(url + name for url in mirrors), f"md5:{md5}") for name, md5 in md5s.items())
    return Part(read_mnist, tuple(files))


def _one_file(reader: Callable[..., Labelled], address: str, name: str, checksum: str) -> Part:
    return Part(reader, (RemoteFile(name, (address.format(name),), checksum),))


_SVHN = read_mat, "http://ufldl.stanford.edu/housenumbers/{}"
_SYN = read_mat, "https://github.com/domainadaptation/datasets/blob/master/synth/{}?raw=true"
_USPS = read_usps, "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/{}"

DIGITS = {
    "mnist": DataSet(
        _mnist("train", "f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432"),
        _mnist("t10k", "9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"),
        published_n_test=10_000,
        train_limit=10_000,  # the single-source protocol
    ),
    "svhn": DataSet(
        _one_file(*_SVHN, "train_32x32.mat", "md5:e26dedcc434d2e4c54c9b2d4a06d8373"),
        _one_file(*_SVHN, "test_32x32.mat", "md5:eb5a983be6a315427106f1b164d9cef3"),
        published_n_test=26_032,
    ),
    "mnist_m": DataSet(MnistMPart("train"), MnistMPart("test"), published_n_test=9_001),
    "syn": DataSet(
        _one_file(
            *_SYN,
            "synth_train_32x32.mat",
            "sha256:e0e0924ecd0c0b5a55ed6485aaa7d39937af982397717b89a3d91777aca9433c",
        ),
        _one_file(
            *_SYN,
            "synth_test_32x32.mat",
            "sha256:6285fe9a1c6f27b379a47263907a37899b59ce86948fd343a5b904435cde5bcc",
        ),
        published_n_test=9_553,
    ),
    "usps": DataSet(
        _one_file(*_USPS, "usps.bz2", "md5:ec16c51db3855ca6c91edd34d0e9b197"),
        _one_file(*_USPS, "usps.t.bz2", "md5:8ea070ee2aca1ac39742fdd1ef5ed118"),
        published_n_test=2_007,
    ),
}


def load_digits_domain(name: str, root: Path, size: int, download: bool, test_only: bool) -> Domain:
    """Read one data set from `root / name`. A data set without its training files can still be a target."""
    data_set = DIGITS[name]
    note = ""
    parts = [data_set.test.read(root / name, download)]
    if not test_only:
        try:
            pixels, labels = data_set.train.read(root / name, download)
            parts.insert(0, (pixels[: data_set.train_limit], labels[: data_set.train_limit]))
        except DglabError as error:
            note = str(error)
    n_in_training_file = sum(len(labels) for _, labels in parts[:-1])
    n_validation = math.ceil(n_in_training_file / 10)  # the last tenth of the training file
    return Domain(
        name,
        torch.cat([as_images(pixels, size) for pixels, _ in parts]),
        torch.cat([torch.tensor(labels).long() for _, labels in parts]),
        DIGIT_CLASSES,
        n_in_training_file - n_validation,
        n_validation,
        data_set.published_n_test,
        note=note,
    )
