"""Reads dataclasses from JSON. The stock image has no validation library, so this is a small one.

`Annotated[float, parse]` passes a value through `parse`. Fields that a newer release added are passed over.
"""

import dataclasses
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, cast, get_args, get_origin, get_type_hints

type Fields = dict[str, Any]  # a stored shape before it is read


def read[Shape](shape: type[Shape], fields: object, *, strict: bool = False) -> Shape:
    """Read a dataclass, or raise a `ValueError` that quotes the bad value. `strict` refuses unknown fields too."""
    if not isinstance(fields, dict):
        raise ValueError("give a JSON object")
    hints = _hints_of(cast(Any, shape))
    if strict and (unknown := fields.keys() - hints.keys()):
        raise ValueError(f"{min(unknown)} is not one of {', '.join(hints)}")
    values = {}
    for name in hints.keys() & fields.keys():
        try:
            values[name] = _converted(hints[name], fields[name])
        except ValueError as error:
            raise ValueError(f"{name}={fields[name]!r:.80}: {error}") from error
    try:
        return shape(**values)
    except TypeError as error:  # a field is missing
        raise ValueError(str(error).partition("() ")[2]) from error


@cache
def _hints_of(shape: Any) -> dict[str, Any]:
    hints = get_type_hints(shape, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(shape)}


def _converted(hint: Any, value: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, TypeAliasType):
        return _converted(hint.__value__, value)
    if origin is Annotated:
        return arguments[1](value)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return None if value is None else _converted(arguments[0], value)
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"it is not one of {', '.join(arguments)}")
        return value
    if origin is list:
        items = value if isinstance(value, list) else [value]
        return [_converted(arguments[0], item) for item in items if item is not None]
    if origin is dict:
        return {key: _converted(arguments[1], item) for key, item in _converted(dict, value).items()}
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return read(hint, value)
    if hint is int and isinstance(value, str):
        return int(value)
    if hint is Any or isinstance(value, hint) or (hint is float and isinstance(value, int)):
        return value
    raise ValueError(f"give a value of the type {hint.__name__}")
