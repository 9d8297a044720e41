"""The named data: the benchmarks, read from their publishers' files, and the domains that come with dglab."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dglab._utils.errors import DglabError
from dglab.data.domain import Domain, Domains

from . import cifar, made, photos
from .bundled import BUNDLED
from .digits import DIGITS, load_digits_domain


def data_root() -> Path:
    """Return the folder of the benchmarks: `DGLAB_DATA`, or else dglab's folder in the user's cache."""
    import pooch

    return Path(os.environ.get("DGLAB_DATA") or pooch.os_cache("dglab")).expanduser()


@dataclass(frozen=True)
class Request:
    """What `load_domains` asks a benchmark for."""

    names: list[str]
    size: int
    download: bool
    test_only: bool


@dataclass(frozen=True)
class Benchmark:
    domains: tuple[str, ...]
    load: Callable[[Request], Domains]
    size: int = 32  # pixels a side, unless the caller asks for another size
    fixed_splits: bool = True  # if so, training need not open the targets to look for leaks
    only_source: str | None = None  # if set, no other domain has training images
    separate_files: bool = False  # whether each domain has files of its own, so that a sweep can leave some unread


def _one_by_one(make: Callable[[str, int], Domain]) -> Callable[[Request], Domains]:
    return lambda request: Domains(make(name, request.size) for name in request.names)


def _load_digits(request: Request) -> Domains:
    domains = Domains()
    for name in request.names:
        try:
            domains[name] = load_digits_domain(name, data_root(), request.size, request.download, request.test_only)
        except DglabError as error:
            domains.missing[name] = str(error)
    return domains


def _load_conflict(decoys: float, request: Request) -> Domains:
    domains = made.digits_in_conflict(decoys, request.size)
    return Domains(domains[name] for name in request.names)


BENCHMARKS = {
    "bundled": Benchmark(tuple(BUNDLED), _one_by_one(lambda name, size: BUNDLED[name](size))),
    "coloured_mnist": Benchmark(tuple(made.COLOURED), _one_by_one(made.coloured_mnist)),
    "drawings": Benchmark(
        photos.STYLES,
        lambda request: photos.load_drawings(request.names, request.size),
        photos.SIDE,
        fixed_splits=False,
    ),
    "maize": Benchmark(
        photos.MAIZE_SITES,
        lambda request: photos.load_maize(request.names, request.size),
        photos.MAIZE_SIDE,
        fixed_splits=False,
    ),
    "digits": Benchmark(tuple(DIGITS), _load_digits, separate_files=True),
    "cifar10c": Benchmark(
        cifar.CIFAR10C,
        lambda request: cifar.load_cifar10c(
            request.names, data_root(), request.size, request.download, request.test_only
        ),
        only_source=cifar.SOURCE,
    ),
    "cifar10_corrupted": Benchmark(
        cifar.STAND_INS,
        lambda request: cifar.load_stand_ins(
            request.names, data_root(), request.size, request.download, request.test_only
        ),
        only_source=cifar.SOURCE,
    ),
    "pacs": Benchmark(
        tuple(photos.PACS),
        lambda request: photos.load_pacs(request.names, data_root(), request.size, request.download),
        fixed_splits=False,
    ),
    "vlcs": Benchmark(
        tuple(photos.VLCS),
        lambda request: photos.load_vlcs(request.names, data_root(), request.size),
        fixed_splits=False,
    ),
    "bars": Benchmark(tuple(made.BARS), _one_by_one(lambda name, size: made.bars(name))),
    "marked_bars": Benchmark(tuple(made.BARS), _one_by_one(lambda name, size: made.bars(name, marked=True))),
    **{name: Benchmark(tuple(made.BARS), partial(_load_conflict, decoys)) for name, decoys in made.DECOYS.items()},
    "woven_digits": Benchmark(tuple(made.WOVEN_NOISE), lambda request: made.woven_digits(request.names, request.size)),
}


def benchmark_named(data: object) -> Benchmark | None:
    """Return the benchmark that `data` names, or None if `data` is the user's own."""
    return BENCHMARKS.get(data) if isinstance(data, str) else None


def has_separate_files(data: str) -> bool:
    return data in BENCHMARKS and BENCHMARKS[data].separate_files
