"""Minimum pass rates as given: `0.9` for the whole run, `topic=safety:100%` for a slice."""

from collections.abc import Sequence
from typing import NamedTuple

from evalkit_plugins.analysis.settings import SettingError, check_number

MinPassRate = float | str | Sequence[float | str] | None


class Slice(NamedTuple):
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def as_list(given: MinPassRate) -> list[float | str]:
    if given is None:
        return []
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def minimum_pass_rates(given: MinPassRate) -> dict[Slice | None, float]:
    """Each slice's minimum, and the whole run's under None. A later one replaces an earlier."""
    minimums = {}
    for item in as_list(given):
        where, share = _parse(item) if isinstance(item, str) and "=" in item else (None, item)
        check_number("min_pass_rate", share, most=1)
        minimums[where] = float(share)
    return minimums


def parse_number(text: str) -> float:
    """A number, or a percentage."""
    text = text.strip()
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def _parse(text: str) -> tuple[Slice, float]:
    """The key ends at the first `=` and the value at the last `:`, so a value may hold both."""
    named, _, share = text.rpartition(":")
    key, _, value = (part.strip() for part in named.partition("="))
    try:
        if key and value:
            return Slice(key, value), parse_number(share)
    except ValueError:
        pass
    raise SettingError(
        f"`min_pass_rate=...` takes a slice as KEY=VALUE:SHARE, such as topic=safety:100%, "
        f"not {text!r}"
    )
