"""Decoded JSON to attrs records through cattrs, with nothing coerced."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, get_args, get_origin

import attrs
from cattrs import AttributeValidationNote, ClassValidationError, Converter, IterableValidationError
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.literals import is_literal

from evalkit import RowError

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]

_SCALARS: dict[type, tuple[str, Callable[[Any], bool]]] = {
    bool: ("true or false", lambda value: type(value) is bool),
    int: ("a count", lambda value: type(value) is int and 0 <= value < 1 << 53),
    float: ("a number", lambda value: type(value) in (int, float)),
    str: ("text", lambda value: type(value) is str),
}


def structure(value: object, record: type[T]) -> T:
    """Unknown fields are ignored. A mismatch is a `RowError` with its field, but not its value."""
    try:
        return converter().structure(value, record)
    except (ClassValidationError, TypeError) as error:
        raise _first_fault(error) from None


def field_fault(cause: str, *field: str | int) -> RowError:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in field)
    return RowError(f"`{path.removeprefix('.')}`: {cause}" if path else cause, field=field)


@cache
def converter() -> Converter:
    made = Converter(omit_if_default=True)
    for kind, (wanted, accepts) in _SCALARS.items():
        made.register_structure_hook(kind, _checking(wanted, accepts))
    made.register_structure_hook_factory(is_literal, _one_of)
    # Left alone, cattrs reads text as a list of letters, or as a record with every default.
    made.register_structure_hook_factory(
        attrs.has, lambda kind: _container(dict, made.gen_structure_attrs_fromdict(kind))
    )
    made.register_structure_hook_factory(
        lambda kind: _is_generic(kind, dict),
        lambda kind: _container(dict, mapping_structure_factory(kind, made)),
    )
    made.register_structure_hook_factory(
        lambda kind: _is_generic(kind, list),
        lambda kind: _container(list, list_structure_factory(kind, made)),
    )
    return made


def _is_generic(kind: object, origin: type) -> bool:
    return get_origin(kind) is origin


def _checking(wanted: str, accepts: Callable[[Any], bool], then: _Hook | None = None) -> _Hook:
    def hook(value: Any, kind: Any) -> Any:
        if not accepts(value):
            raise TypeError(f"expected {wanted}")
        return then(value, kind) if then else value

    return hook


def _one_of(literal: Any) -> _Hook:
    choices = get_args(literal)
    return _checking(f"one of {', '.join(choices)}", choices.__contains__)


def _container(kind: type, then: _Hook) -> _Hook:
    wanted = "an object" if kind is dict else "an array"
    return _checking(wanted, lambda value: type(value) is kind, then)


def _first_fault(error: Exception) -> RowError:
    field: list[str | int] = []
    while isinstance(error, ClassValidationError | IterableValidationError):
        (error, note), *_ = error.group_exceptions()[0]
        field.append(note.name if isinstance(note, AttributeValidationNote) else note.index)
    return field_fault("missing" if isinstance(error, KeyError) else str(error), *field)
