"""Matching, ordering and quoting the names that users give to domains, classes and files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable


def name_key(name: str) -> str:
    """Equal for names that differ only in case, in outer spaces, in how an accent is encoded, or as 1 and 1.0 do."""
    key = unicodedata.normalize("NFC", printable(str(name))).strip().casefold()
    return whole[1] if (whole := re.fullmatch(r"(-?[0-9]+)(\.0+|,00?)", key)) else key


def printable(name: str) -> str:
    """A file's name may hold bytes that aren't text, which tables and terminals refuse. They become escapes."""
    return name.encode(errors="backslashreplace").decode()


def natural_key(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts "2" before "10"."""
    pieces = re.split(r"([0-9]+)", name_key(name))  # text and numbers in turn
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name_key(name)


def merge_spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """Each distinct name, in natural order, with the ways it is written. Of "Dog" and "dog", "dog" stands for both."""
    ways = defaultdict(set)
    for name in set(names):
        ways[name_key(name)].add(unicodedata.normalize("NFC", name).strip())
    in_order = (ways[key] for key in sorted(ways, key=natural_key))
    return {max(names, key=lambda name: (-len(name), name)): sorted(names) for names in in_order}


def join_first(items: Iterable[str], limit: int = 5, separator: str = ", ") -> str:
    """The first few items, for a message."""
    items = list(items)
    return separator.join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")
