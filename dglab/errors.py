"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class DglabError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class UnknownName(DglabError, KeyError):
    """A name that is not among the known ones."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around the message


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UnknownName:
    """Build the error for a misspelt `name`, with the nearest match and the full list."""
    choices = list(known)
    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(str(name), choices, n=1))
    return UnknownName(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(choices)}.")


def check_count(name: str, value: object) -> None:
    if not _is_count(value):
        raise DglabError(f"{name} must be a positive integer, got {value!r}.")


def check_counts(name: str, values: object) -> None:
    if not (isinstance(values, tuple | list) and all(map(_is_count, values))):
        raise DglabError(f"{name} must be a list of positive integers, such as [32, 64], got {values!r}.")


def check_switch(name: str, value: object) -> None:
    """Any text would count as true, "False" too."""
    if not isinstance(value, bool):
        raise DglabError(f"{name} must be true or false, got {value!r}.")


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0
