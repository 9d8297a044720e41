"""`load_domains`: the one way in to all data."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

from dglab.errors import DglabError, unknown_name

from .bars import BARS, bars
from .bundled import BUNDLED
from .digits import DIGITS, load_digits_domain
from .domain import Domains

DOMAIN_NAMES = {"bundled": tuple(BUNDLED), "digits": tuple(DIGITS), "bars": tuple(BARS), "marked_bars": tuple(BARS)}
SIZES = range(8, 257)


class MissingDomainWarning(UserWarning):
    """One domain could not be read. The others were."""


def data_root() -> Path:
    """The folder of the benchmarks: `DGLAB_DATA`, or else dglab's folder in the user's cache."""
    import pooch

    return Path(os.environ.get("DGLAB_DATA") or pooch.os_cache("dglab")).expanduser()


def load_domains(
    data: str = "bundled",
    *,
    size: int = 32,
    only: Sequence[str] | None = None,
    test_only: bool = False,
    download: bool | None = None,
) -> Domains:
    """Load "bundled" or "digits", as RGB images of `size` by `size` pixels.

    "bars" and "marked_bars" are toy problems, always 8x8.

    Args:
        only: the domains to load; all by default.
        test_only: leave out the training and validation splits, and don't download them.
        download: whether to fetch missing files. By default, only if `DGLAB_DATA` is not set.

    A domain that can't be read is left out, with a warning that says how to get it.
    """
    if data not in DOMAIN_NAMES:
        raise unknown_name("data", data, DOMAIN_NAMES)
    if not isinstance(size, int) or size not in SIZES:
        raise DglabError(f"size must be a whole number from {SIZES[0]} to {SIZES[-1]} pixels, got {size!r}.")
    names = DOMAIN_NAMES[data] if only is None else [only] if isinstance(only, str) else only
    for name in names:
        if name not in DOMAIN_NAMES[data]:
            raise unknown_name(f"domain of {data},", name, DOMAIN_NAMES[data])

    if data != "digits":
        made = (BUNDLED[name](size) if data == "bundled" else bars(name, data == "marked_bars") for name in names)
        return Domains(domain.test if test_only else domain for domain in made)

    download = not os.environ.get("DGLAB_DATA") if download is None else download
    found, missing = [], {}
    for name in names:
        try:
            found.append(load_digits_domain(name, data_root(), size, download, test_only))
        except DglabError as error:
            missing[name] = f"The domain {name} is not available: {error}"
    if not found:
        raise DglabError("\n".join(missing.values()) or "`only` names no domain.")
    for reason in missing.values():
        warnings.warn(reason, MissingDomainWarning, stacklevel=2)
    return Domains(found, missing)
