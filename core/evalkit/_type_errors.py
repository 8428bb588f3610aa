"""Finds the field of a reader's record that does not have its declared type.

It is too slow for every row, so rows come here only once something has failed on them.
"""

from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Any, get_args, get_origin

from attrs import fields, has
from msgspec import Struct, structs


def type_error_in(record: object, kind: type) -> str | None:
    """A message on the first way in which `record` is not a valid `kind`. It quotes no value."""
    return next(_type_errors(record, kind, kind.__name__), None)


def _type_errors(value: Any, declared: Any, path: str) -> Iterator[str]:
    options = get_args(declared) if isinstance(declared, UnionType) else (declared,)
    fitting = next((option for option in options if _fits(value, option)), None)
    if fitting is None:
        wanted = " or ".join(option.__name__ for option in options)
        yield f"`{path}` must be {wanted}, not {type(value).__name__}".replace("NoneType", "None")
    elif get_origin(fitting) is tuple and ... not in get_args(fitting):
        for item, member in zip(value, get_args(fitting), strict=False):
            yield from _type_errors(item, member, f"{path}[...]")
    elif members := get_args(fitting):
        is_mapping = isinstance(value, Mapping)
        for item in value.values() if is_mapping else value:
            yield from _type_errors(item, members[1 if is_mapping else 0], f"{path}[...]")
    elif has(fitting) or issubclass(fitting, Struct):
        for field in fields(fitting) if has(fitting) else structs.fields(fitting):
            item = getattr(value, field.name)
            if item is not field.default and not _is_taken_as_text(field.name, item):
                yield from _type_errors(item, field.type, f"{path}.{field.name}")


def _fits(value: object, declared: Any) -> bool:
    if origin := get_origin(declared):
        return isinstance(value, Mapping if origin is Mapping else list | tuple)
    return declared is Any or isinstance(value, int | float if declared is float else declared)


def _is_taken_as_text(name: str, value: object) -> bool:
    if name == "id":
        return isinstance(value, int)
    return name == "tags" and isinstance(value, Mapping)
