"""Reads values as the type that a hook asks for.

Heat does not coerce inputs, and turns undeclared ones into strings. Errors name the member and
the type but never the value, which may be a password.
"""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import MISSING
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from ._failure import Failure

T = TypeVar("T")

_SCALARS = {bool: "true or false", int: "a whole number", float: "a number"}


class Mismatch(Exception):
    """A value that cannot be read as its type."""


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        raise Failure(f"bad {what}: {mismatch}") from None


def whole(what: str, value: Any, kind: type[T]) -> T:
    with reading(what):
        return cast(T, _convert(value, kind, "it"))


def member(members: Mapping[str, Any], name: str, kind: Any, default: Any = MISSING) -> Any:
    value = members.get(name)
    if default is not MISSING and _is_unset(value):
        return default
    if name not in members and not _is_optional(kind):
        raise Mismatch(f"`{name}` is missing")
    return _convert(value, kind, f"`{name}`")


def _is_unset(value: Any) -> bool:
    """Heat gives an unset input the empty string."""
    return value is None or value == ""


def _is_optional(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType) and NoneType in get_args(kind)


def _convert(value: Any, kind: Any, label: str) -> Any:
    origin, parameters = get_origin(kind) or kind, get_args(kind)
    if kind in (Any, object):
        return value
    if _is_optional(kind) and len(parameters) == 2:
        (inner,) = set(parameters) - {NoneType}
        return None if _is_unset(value) else _convert(value, inner, label)
    if kind in (str, Path):
        return kind(value if isinstance(value, str) else "" if value is None else json.dumps(value))
    if kind in _SCALARS:
        value = _decoded(value)
        if type(value) is kind or (kind is float and type(value) is int):
            return kind(value)
        raise Mismatch(f"{label} must be {_SCALARS[kind]}")
    if origin is list:
        (inner,) = parameters or (Any,)
        return [_convert(item, inner, f"each item of {label}") for item in _items(value, label)]
    if origin is dict:
        _, inner = parameters or (str, Any)
        members = _members(value, label)
        return {name: member(members, name, inner) for name in members}
    if origin is Literal:
        return _choose(value, {choice: choice for choice in parameters}, label)
    if isinstance(kind, type) and issubclass(kind, Enum):
        return _choose(value, {choice.value: choice for choice in kind}, label)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**dict(_fields(_members(value, label), kind)))
    raise TypeError(f"values cannot be read as {kind}")


def _fields(members: Mapping[str, Any], kind: type) -> Iterator[tuple[str, Any]]:
    hints = get_type_hints(kind)
    for field in dataclasses.fields(kind):
        has_default = field.default is not MISSING or field.default_factory is not MISSING
        if field.init and not (has_default and _is_unset(members.get(field.name))):
            yield field.name, member(members, field.name, hints[field.name])


def _choose(value: Any, choices: Mapping[Any, Any], label: str) -> Any:
    for spelling, choice in choices.items():
        if spelling in (value, _decoded(value)):
            return choice
    raise Mismatch(f"{label} must be one of {', '.join(map(str, choices))}")


def _items(value: Any, label: str) -> list[Any]:
    if isinstance(value, str) and value.startswith("["):
        value = _decoded(value)
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")] if value else []
    if not isinstance(value, list):
        raise Mismatch(f"{label} must be a list")
    return value


def _members(value: Any, label: str) -> dict[str, Any]:
    members = _decoded(value)
    if not isinstance(members, dict):
        raise Mismatch(f"{label} must be an object")
    return members


def _decoded(value: Any) -> Any:
    """Text that holds JSON becomes that JSON."""
    if isinstance(value, str):
        if value.strip() in ("True", "False"):
            return value.strip() == "True"
        with suppress(ValueError):
            return json.loads(value, parse_constant=str)
    return value
