"""`load_domains`, which loads every kind of data: named data, folders, zips, manifests and arrays."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from dglab._utils.errors import DglabError, unknown_name
from dglab._utils.names import join_first

from .benchmarks import BENCHMARKS, Request, benchmark_named
from .domain import Domain, Domains
from .user_files.arrays import InMemory, from_memory
from .user_files.reading import entries_by_domain, list_path, read_listing

Data = str | Path | InMemory

DOMAIN_NAMES = {name: benchmark.domains for name, benchmark in BENCHMARKS.items()}
SIZES = range(8, 519)


class DataWarning(UserWarning):
    """The data was read, and something in it needs a look. `dglab.audit` has the details."""


class MissingDomainWarning(DataWarning):
    """One domain could not be read. The others were."""


def load_domains(
    data: Data = "bundled",
    *,
    size: int | None = None,
    only: Sequence[str] | None = None,
    test_only: bool = False,
    download: bool | None = None,
) -> Domains:
    """Load domains as RGB images of `size` by `size` pixels.

    Args:
        data: "bundled", "coloured_mnist", "drawings", "maize", "digits", "cifar10c", "cifar10_corrupted", "pacs" or
            "vlcs"; the toy problems "bars" and "marked_bars", which are always 8x8; the made problems "woven_digits"
            and "conflict", which has weaker decoys as "conflict_0", "conflict_50" and "conflict_80"; the path of a
            folder, a zip or a CSV manifest; or a dict that gives each name a `Domain` or a pair `(images, labels)`. A
            folder called `pacs` is `./pacs`.
        size: by default 32; 128 for "drawings", and 160 for "maize".
        only: the domains to load; all by default.
        test_only: leave out the images that no model is scored on, and don't download them.
        download: whether to fetch missing files. By default, only if `DGLAB_DATA` is not set.

    A folder of loose images, a manifest's rows with blank labels, or a pair `(images, None)` is a domain without
    labels. A domain or a file that can't be read is left out, with a warning that says why.
    """
    if size is None:
        benchmark = benchmark_named(data)
        size = benchmark.size if benchmark else 32
    domains = read_domains(data, size, only, test_only, download)
    for message in _messages_by_cause(domains.missing):
        warnings.warn(message, MissingDomainWarning, stacklevel=2)
    if domains.skipped:
        causes = join_first((f"{file}: {why}" for file, why in domains.skipped.items()), separator="; ")
        warnings.warn(f"Some files were left out. {causes}. `dglab audit` lists all.", DataWarning, stacklevel=2)
    absent = {name: absent_classes(domain) for name, domain in domains.items() if domain.scored_whole}
    gaps = [f"{name} has no images of {join_first(classes)}" for name, classes in absent.items() if classes]
    if gaps:
        warnings.warn(f"{join_first(gaps, separator='; ')}.", DataWarning, stacklevel=2)
    domains.missing = {name: _messages_by_cause({name: why})[0] for name, why in domains.missing.items()}
    return domains


def read_domains(
    data: Data, size: int = 32, only: Sequence[str] | None = None, test_only: bool = False, download: bool | None = None
) -> Domains:
    """Load domains as `load_domains` does, without its warnings about missing domains, files and classes."""
    if not isinstance(size, int) or size not in SIZES:
        raise DglabError(f"size must be a whole number from {SIZES[0]} to {SIZES[-1]} pixels, got {size!r}.")
    if isinstance(data, Mapping):
        domains = from_memory(data, _chosen_names(only, data, "domain"), size)
    elif isinstance(data, str) and data in DOMAIN_NAMES:
        if Path(data).is_dir():
            warnings.warn(f"Using dglab's own data {data}. For the folder of that name, write ./{data}.", stacklevel=3)
        download = not os.environ.get("DGLAB_DATA") if download is None else download
        names = _chosen_names(only, DOMAIN_NAMES[data], f"domain of {data},")
        domains = BENCHMARKS[data].load(Request(names, size, download, test_only))
    else:
        files, listing = list_path(_as_path(data))
        domains = read_listing(files, listing, _chosen_names(only, entries_by_domain(listing), "domain"), size)
    if not domains:
        raise DglabError("\n".join(_messages_by_cause(domains.missing)) or "No domain was given.")
    if test_only:
        domains.update({name: domain.test for name, domain in domains.items() if not domain.scored_whole})
    return domains


def domain_names(data: Data) -> tuple[str, ...]:
    """Return the names of the domains, found without decoding or downloading anything."""
    if isinstance(data, Mapping):
        return (*data, *getattr(data, "missing", ()))
    if isinstance(data, str) and data in DOMAIN_NAMES:
        return DOMAIN_NAMES[data]
    _, listing = list_path(_as_path(data))
    return tuple(entries_by_domain(listing))


def absent_classes(domain: Domain) -> list[str]:
    """Return the classes that the domain is known to have no image of."""
    if not domain.labelled:
        return []
    present = set(domain.labels.unique().tolist())
    return [name for number, name in enumerate(domain.classes) if number not in present]


def _as_path(data: object) -> Path:
    if not isinstance(data, str | os.PathLike):
        raise DglabError(f"data must be a name, a path or a dict of domains, got {type(data).__name__}.")
    path = Path(data).expanduser()
    if data == "" or (data == path.stem and not path.exists()):  # a bare word
        raise DglabError(f"{unknown_name('data', data, DOMAIN_NAMES)} Or give the path of a folder, a zip or a CSV.")
    return path


def _chosen_names(only: Sequence[str] | None, known: Collection[str], kind: str) -> list[str]:
    not_text = [name for name in known if not isinstance(name, str)]
    if not_text:
        raise DglabError(f"A domain's name must be text, got {not_text[0]!r}.")
    if isinstance(only, str):
        only = [only]
    names = list(known if only is None else only)
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)
    return names


def _messages_by_cause(missing: Mapping[str, str]) -> list[str]:
    """Return one message for each cause, because one absent file can account for 95 domains."""
    by_cause = defaultdict(list)
    for name, why in missing.items():
        by_cause[why].append(name)
    return [
        f"The domain {names[0]} is not available: {why}"
        if len(names) == 1
        else f"The domains {join_first(names)} are not available: {why}"
        for why, names in by_cause.items()
    ]
