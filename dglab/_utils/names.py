"""Matching, ordering and quoting the names that users give to domains, classes and files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable


def name_key(name: str) -> str:
    """Return a key that ignores case, outer spaces, how an accent is encoded, and the difference between 1 and 1.0."""
    key = unicodedata.normalize("NFC", printable(str(name))).strip().casefold()
    whole_number = re.fullmatch(r"(-?[0-9]+)(\.0+|,00?)", key)
    return whole_number[1] if whole_number else key


def printable(name: str) -> str:
    """Escape any bytes of a file's name that aren't text, because tables and terminals refuse such bytes."""
    return name.encode(errors="backslashreplace").decode()


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Return a sort key that puts "2" before "10"."""
    pieces = re.split(r"([0-9]+)", name_key(name))  # text and numbers in turn
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name_key(name)


def merge_spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """Map each distinct name, in natural order, to its spellings. For "Dog" and "dog", the key is "dog"."""
    ways = defaultdict(set)
    for name in set(names):
        ways[name_key(name)].add(unicodedata.normalize("NFC", name).strip())
    in_order = (ways[key] for key in sorted(ways, key=natural_key))
    return {max(names, key=lambda name: (-len(name), name)): sorted(names) for names in in_order}


def join_first(items: Iterable[str], limit: int = 5, separator: str = ", ") -> str:
    """Join the first `limit` items for a message, and say how many more there are."""
    items = list(items)
    return separator.join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")
