"""What counts as worse, and what is tolerated."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, get_args

from attrs import field, frozen
from attrs.validators import deep_iterable, in_

FailOn = Literal["case", "suite", "thresholds"]
Gap = Literal[
    "errors", "missing-cells", "missing-systems", "removed", "unpaired", "partial", "no-checks"
]
"""The kinds of missing evidence."""


@frozen(kw_only=True)
class Policy:
    """The options of `evalkit gate`, under the same names."""

    metric: str | None = None
    lower_is_better: bool = False
    score_drop: float | None = None
    pairs: Sequence[str] = ()
    """Systems to pair, each as `OLD=NEW`."""
    pair_by_position: bool = False
    ignore_vars: Collection[str] = ()
    known_failures: Collection[str] = ()
    fail_on: FailOn = field(default="case", validator=in_(get_args(FailOn)))
    min_pass_rate: float | None = None
    max_drop: float | None = None
    min_metrics: Mapping[str, float] = field(factory=dict)
    max_metrics: Mapping[str, float] = field(factory=dict)
    max_cost_usd: float | None = None
    max_p95_latency_ms: float | None = None
    max_errors: int = 0
    allow: Collection[Gap] = field(default=(), validator=deep_iterable(in_(get_args(Gap))))
