"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class _Brief(BaseException):
    def _render_traceback_(self) -> list[str]:
        """A notebook shows these lines in place of a screen of traceback."""
        return [f"{type(self).__name__}: {self}"]


class DglabError(_Brief, ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class Stopped(_Brief, KeyboardInterrupt):
    """Ctrl-C, or a notebook's stop button, after the run has been saved."""


class UnknownName(DglabError, KeyError):
    """A name that is not among the known ones."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put quotes around the message


def unknown_name(kind: str, name: object, known: Iterable[str]) -> UnknownName:
    """Build the error for a misspelt `name`, with the nearest match and the full list."""
    choices = list(known)
    guess = "".join(f" Did you mean {match!r}?" for match in get_close_matches(str(name), choices, n=1))
    return UnknownName(f"Unknown {kind} {name!r}.{guess} Choose from: {', '.join(choices)}.")
