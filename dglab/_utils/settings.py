"""Settings are dataclasses. Their annotations say what is allowed, and pydantic checks it."""

from dataclasses import fields, is_dataclass
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from .errors import DglabError, unknown_name

Count = Annotated[int, Field(gt=0, description="a positive integer")]
Counts = Annotated[tuple[Count, ...], Field(description="a list of positive integers, such as [32, 64]")]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False, description="a finite number, at least 0")]
Rate = Annotated[Annotated[float, Field(gt=0, allow_inf_nan=False)] | None, Field(description="above 0, or null")]
Share = Annotated[float, Field(ge=0, lt=1, description="a share: at least 0, and below 1")]
Switch = Annotated[bool, Field(description="true or false")]
Seed = Annotated[int, Field(ge=0, lt=2**32, description=f"a whole number from 0 to {2**32 - 1}")]
Names = Annotated[tuple[str, ...], Field(description='a list of names of modules, such as ["stem"]')]

_adapter = cache(TypeAdapter)
_annotations: Any = cache(lambda cls: get_type_hints(cls, include_extras=True))


class Settings:
    """A base class for dataclasses. It checks each field against the field's annotation."""

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            value = checked(field.name, getattr(self, field.name), _annotations(type(self))[field.name])
            object.__setattr__(self, field.name, value)


def checked(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` in its plain form, or raise an error that says what `name` must be."""
    if annotation is Names and isinstance(value, str):
        value = (value,)
    if get_origin(annotation) is list:  # settings are hashed, so they hold no lists
        annotation = GenericAlias(tuple, (*get_args(annotation), ...))
    try:
        return _adapter(annotation).validate_python(plain(value), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, DglabError):
            raise cause from None
        if get_origin(annotation) is Literal:
            raise unknown_name(name, value, map(str, get_args(annotation))) from None
        wanted = FieldInfo.from_annotation(annotation).description or first["msg"].removeprefix("Input should be ")
        raise DglabError(f"{name} must be {wanted}, got {value!r}.") from None


def plain(value: Any) -> Any:
    """Turn NumPy's numbers into Python's, and lists into tuples, so that equal settings compare and save as equal."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple) else value


def values_of(settings: Any) -> dict[str, Any]:
    """Return the settings that can be changed, by name."""
    names = [field.name for field in fields(settings)] if is_dataclass(settings) else []
    return {name: getattr(settings, name) for name in names if name != "kind"}


def without_defaults(value: Any) -> Any:
    """Return the settings that a folder's name is hashed from.

    Defaults are left out, so that a new setting renames no folder.
    """
    if not is_dataclass(value):
        return [without_defaults(item) for item in value] if isinstance(value, tuple) else value
    defaults = {f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields(value)}
    return {name: without_defaults(item) for name, item in values_of(value).items() if item != defaults[name]}
