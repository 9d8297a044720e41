"""A hash of a user's code, so that an edited method never gets the results of the old one.

The hash is made from compiled code, since a notebook's cells have no source file. Comments and layout don't count.
The hash covers the helpers and values that the code names, but not installed libraries.
"""

import dis
import hashlib
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

CONSTANTS = (int, float, complex, str, bytes, type(None), range, slice, PurePath, Enum)
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class CodeHash:
    """A callable that returns the hash of the code of `thing`, as that code is now.

    A list, a tensor or another object counts as it was when first seen, since training itself may change it.
    """

    def __init__(self, thing: Any) -> None:
        self.thing = thing
        self.home = thing.__module__.partition(".")[0] if isinstance(thing, FunctionType | type) else ""
        self.first_seen: dict[int, tuple[Any, list[Any]]] = {}

    def __call__(self) -> str:
        sha = hashlib.sha256()
        seen = {}
        waiting = [self.thing]
        while waiting:
            part = waiting.pop()
            if isinstance(part, CONSTANTS):
                sha.update(repr(part).encode(errors="backslashreplace"))
            elif isinstance(part, tuple):
                waiting += part
            elif id(part) not in seen:
                seen[id(part)] = part  # kept alive, or its id could be used again
                if id(part) not in self.first_seen:
                    self.first_seen[id(part)] = part, self._contents(part)
                waiting += self._code(part) + self.first_seen[id(part)][1]
        return sha.hexdigest()[:12]

    def _code(self, thing: Any) -> list[Any]:
        """Return the parts of `thing` that are read again for every hash."""
        match thing:
            case CodeType():
                return [thing.co_code, *thing.co_names, *thing.co_consts]
            case FunctionType() if not self._in_library(thing.__globals__.get("__name__")):
                return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *self._globals_read(thing)]
            case FunctionType() | staticmethod() | classmethod():  # a library's decorator may wrap the user's function
                return [thing.__qualname__, getattr(thing, "__wrapped__", None)]
            case type() | BuiltinFunctionType():
                return [thing.__qualname__]
            case property():
                return [thing.fget]
            case MethodType():
                return [thing.__func__, thing.__self__]
            case partial():
                return [thing.func, thing.args, thing.keywords]
        return [type(thing), getattr(thing, "__name__", None) if callable(thing) else None]

    def _contents(self, thing: Any) -> list[Any]:
        """Return the parts of `thing` that are read only once, when `thing` is first seen."""
        match thing:
            case FunctionType() if not self._in_library(thing.__globals__.get("__name__")):
                return list(_closure(thing))
            case type() if thing is self.thing or not self._in_library(thing.__module__):
                own = [value for name, value in vars(thing).items() if not name.startswith("__") or callable(value)]
                return [*thing.__bases__, *own]
            case FunctionType() | type() | ModuleType():
                return []
            case list():
                return list(thing)
            case dict():
                return list(thing.items())
            case set() | frozenset():
                return sorted(map(repr, thing))
            case _ if hasattr(thing, "detach"):  # a tensor
                return self._contents(thing.detach().cpu().double().numpy())
            case _ if hasattr(thing, "tobytes"):
                return [hashlib.sha256(thing.tobytes()).digest()]
        holds_settings = callable(thing) or isinstance(thing, SimpleNamespace | Namespace)  # and not, say, a logger
        if holds_settings or not self._in_library(type(thing).__module__):
            return [*getattr(thing, "__dict__", {}).items()]
        return []

    def _globals_read(self, function: FunctionType) -> Iterator[Any]:
        """Yield the global values that `function` reads and never assigns, and what it takes from users' modules."""
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        value = None
        for step in steps:
            if step.opname == "LOAD_GLOBAL" and step.argval not in assigned:
                value = function.__globals__.get(step.argval)
                yield value
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
                value = None if self._in_library(value.__name__) else vars(value).get(step.argval)
                yield value

    def _in_library(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        file = getattr(sys.modules.get(str(module)), "__file__", None)
        installed = package in sys.stdlib_module_names or str(file).startswith(LIBRARY_FOLDERS)
        return package == "dglab" or (installed and package != self.home)


def _closure(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is still empty
            yield cell.cell_contents


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        yield from _nested(inner) if isinstance(inner, CodeType) else ()
