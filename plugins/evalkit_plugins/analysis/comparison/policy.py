"""What counts as worse, and what is tolerated."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict, get_args

from attrs import evolve, field, fields_dict, frozen

from evalkit import Options
from evalkit_plugins.analysis.settings import (
    SettingError,
    check_choice,
    check_count,
    check_number,
    check_texts,
    check_type,
    ignoring,
)

Direction = Literal["higher", "lower"]
FailOn = Literal["case", "suite", "thresholds"]
MinPassRate = float | str | Sequence[float | str] | None
Gap = Literal[
    "errors",
    "missing-cells",
    "missing-metrics",
    "missing-systems",
    "removed",
    "unpaired",
    "partial",
    "several-runs",
    "no-checks",
    "unknown-direction",
]
"""The kinds of missing evidence."""

_EXPENSE_LIMITS = "max_cost_usd", "max_p95_latency_ms", "max_cost_increase", "max_latency_increase"


@frozen(kw_only=True)
class Policy:
    """The options of `evalkit gate`, under the same names."""

    metric: str | None = None
    lower_is_better: bool = False
    directions: Mapping[str, Direction] = field(factory=dict)
    """Which way is better, for a metric or for `score`."""
    ignore_metrics: Collection[str] = ()
    score_drop: float | None = None
    pairs: Sequence[str] = ()
    """Systems to pair, each as `OLD=NEW`."""
    pair_by_position: bool = False
    ignore_vars: Collection[str] = ()
    known_failures: Collection[str] = ()
    fail_on: FailOn = "case"
    min_pass_rate: MinPassRate = None
    """A share for each system, `KEY=VALUE:SHARE` for a slice, or a list of those."""
    max_drop: float | None = None
    min_metrics: Mapping[str, float] = field(factory=dict)
    max_metrics: Mapping[str, float] = field(factory=dict)
    max_cost_usd: float | None = None
    max_p95_latency_ms: float | None = None
    max_cost_increase: float | None = None
    max_latency_increase: float | None = None
    max_errors: int | None = None
    """None stands for as many as the baseline's errors explain."""
    allow: Collection[Gap] = ()

    def __attrs_post_init__(self) -> None:
        if self.metric is not None:
            check_type("metric", self.metric, str, "a metric's name")
        for name in ("lower_is_better", "pair_by_position"):
            check_type(name, getattr(self, name), bool, "True or False")
        for name in ("pairs", "ignore_vars", "ignore_metrics", "known_failures", "allow"):
            check_texts(name, getattr(self, name))
        check_choice("fail_on", self.fail_on, get_args(FailOn))
        for gap in self.allow:
            check_choice("allow", gap, get_args(Gap))
        minimum_pass_rates(self.min_pass_rate)
        check_type("directions", self.directions, Mapping, "a dict of directions by metric")
        for direction in self.directions.values():
            check_choice("directions", direction, get_args(Direction))
        if self.max_errors is not None:
            check_count("max_errors", self.max_errors)
        for name in ("score_drop", "max_drop", *_EXPENSE_LIMITS):
            if (limit := getattr(self, name)) is not None:
                check_number(name, limit)
        for name in ("min_metrics", "max_metrics"):
            limits = getattr(self, name)
            check_type(name, limits, Mapping, "a dict of limits by metric")
            check_texts(f"the keys of {name}", list(limits))
            for limit in limits.values():
                check_number(name, limit, least=-math.inf)

    @property
    def has_thresholds(self) -> bool:
        if minimum_pass_rates(self.min_pass_rate) or self.min_metrics or self.max_metrics:
            return True
        return any(getattr(self, name) is not None for name in _EXPENSE_LIMITS)


class PolicySettings(TypedDict, total=False):
    """The fields of `Policy`, as keyword arguments."""

    metric: str | None
    lower_is_better: bool
    directions: Mapping[str, Direction]
    ignore_metrics: Collection[str]
    score_drop: float | None
    pairs: Sequence[str]
    pair_by_position: bool
    ignore_vars: Collection[str]
    known_failures: Collection[str]
    fail_on: FailOn
    min_pass_rate: MinPassRate
    max_drop: float | None
    min_metrics: Mapping[str, float]
    max_metrics: Mapping[str, float]
    max_cost_usd: float | None
    max_p95_latency_ms: float | None
    max_cost_increase: float | None
    max_latency_increase: float | None
    max_errors: int | None
    allow: Collection[Gap]


def combine_settings(
    policy: Policy | None, settings: PolicySettings, options: Options | None
) -> tuple[Policy, Options]:
    """The policy with `settings` applied. A var that it or the options ignore, both ignore."""
    if policy is not None:
        check_type("policy", policy, Policy, "a Policy")
    if unknown := sorted(settings.keys() - fields_dict(Policy)):
        known = ", ".join(fields_dict(Policy))
        raise TypeError(f"there is no setting {unknown[0]!r}; the settings are {known}")
    policy = evolve(policy or Policy(), **settings)
    options = ignoring(options, policy.ignore_vars)
    return evolve(policy, ignore_vars=options.ignore_vars), options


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
