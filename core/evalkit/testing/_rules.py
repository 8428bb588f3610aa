"""Tries a contract's rules, and reports all that are broken at once."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class ContractError(AssertionError):
    """`broken` has what went wrong, by the name of the rule."""

    def __init__(self, plugin: str, broken: Mapping[str, str]) -> None:
        causes = "".join(f"\n- {rule}: {cause}" for rule, cause in broken.items())
        super().__init__(f"{plugin} breaks its contract{causes}")
        self.broken = broken


class Breach(Exception):
    """What a rule raises. Unlike `assert`, it survives `python -O`."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Breach(otherwise)


def enforce(
    plugin: str,
    rules: Mapping[str, Callable[[T], None]],
    subjects: Callable[[], Iterable[T]],
    skip: Collection[str],
) -> None:
    """Try each rule on each of `subjects()`, up to the first on which it is broken."""
    if unknown := set(skip) - rules.keys():
        raise ValueError(f"cannot skip {sorted(unknown)}; the rules are {', '.join(rules)}")
    broken: dict[str, str] = {}
    first_crash = None
    for name, rule in rules.items():
        if name in skip:
            continue
        for subject in subjects():
            try:
                rule(subject)
            except Breach as breach:
                broken[name] = f"{subject}: {breach}"
                break
            except Exception as error:
                broken[name] = f"{subject}: {type(error).__name__}: {error}"
                first_crash = first_crash or error
                break
    if broken:
        raise ContractError(plugin, broken) from first_crash
