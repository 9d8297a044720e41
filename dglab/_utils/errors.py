"""The errors that a user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class _Brief(BaseException):
    def _render_traceback_(self) -> list[str]:
        """Return the lines that a notebook shows in place of a long traceback."""
        return [f"{type(self).__name__}: {self}"]


class DglabError(_Brief, ValueError):
    """An error for bad input. The message names the cause and, where possible, says how to fix it."""


class Stopped(_Brief, KeyboardInterrupt):
    """An interruption by Ctrl-C or a notebook's stop button. It is raised after the run has been saved."""


class UnknownName(DglabError, KeyError):
    """An error for a name that is not among the known ones."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around the message


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UnknownName:
    """Build the error for a misspelt `name`, with the nearest match and the full list."""
    choices = list(known)
    matches = get_close_matches(str(name), choices, n=1)
    guess = f" Did you mean {matches[0]!r}?" if matches else ""
    return UnknownName(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(choices)}.")
