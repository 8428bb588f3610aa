"""What readers yield: the producer's facts, before any identity is decided.

The records made for every row are msgspec Structs, which are five times as quick to build.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from math import nan
from typing import Any, Literal, NamedTuple

from attrs import field, frozen
from msgspec import Struct

Outcome = Literal["passed", "failed", "error", "unjudged"]


class CaseId(NamedTuple):
    """Results whose cases have the same `key` and `variant` are trials of one case."""

    key: str
    """What pairs the case across runs."""
    basis: str = "custom"
    """What the key was made from. Keys whose basis is `position` do not pair by default."""
    variant: str = ""
    """What tells apart different cases with one key."""
    ignored: tuple[str, ...] = ()
    """The vars that were left out of the key."""


class Case(Struct):
    """One test, as a row describes it. Give whichever fields the format has."""

    id: str | None = None
    """The producer's name for the case, unique within `task`."""
    input: Any = None
    """The question, the same for every system."""
    vars: Mapping[str, Any] | None = None
    """Named inputs that a prompt template is filled with."""
    task: str | None = None
    description: str | None = None
    expected: Any = None
    """The reference answer, or the assertions."""
    metadata: Mapping[str, Any] | None = None
    test: int | None = None
    """A number that the rows of one test share, within one source only."""
    runtime_vars: tuple[str, ...] = ()
    """Names of vars that this test sets for later tests."""
    id_is_position: bool = False
    """Whether `id` merely counts the cases, and so moves when the dataset is edited."""
    known_id: CaseId | None = None
    """The identity that evalkit gave the case before, as in its own exports."""
    settings: Any = None
    """Other settings, such as a prefix, that tell apart tests with the same vars. Never stored."""


def _is_known(value: object) -> bool:
    return value is not None


@frozen(cache_hash=True)
class System:
    """One thing under test, as a row describes it."""

    name: str | None = None
    """A label or a model's name. Without one, `Options.system` or the file's name is used."""
    provider: str | None = None
    """The provider's id, where `name` may be a label."""
    variant: str | None = None
    """What tells apart the systems of one provider, such as the prompt's label."""
    column: int | None = None
    """The producer's number for the system, within one source only."""
    template: str | None = field(default=None, eq=False)
    # Providers write to their config while they run, so its values cannot split a system.
    config: Mapping[str, Any] | None = field(default=None, eq=_is_known, repr=False)
    """Settings as the producer wrote them. Secrets are removed before they are stored."""
    fingerprint: str | None = None
    """The fingerprint that evalkit gave the system before, as in its own exports."""

    @property
    def label(self) -> str | None:
        return self.name or self.provider


class Check(Struct):
    """One assertion's or grader's opinion of a result."""

    name: str
    passed: bool | None = None
    score: float | None = None
    reason: str | None = None
    metric: str | None = None
    expected: Any = None


class Result(Struct):
    """One trial of a case on a system."""

    case: Case
    system: System = System()
    passed: bool | None = None
    """The producer's verdict."""
    score: float | None = None
    error: str | None = None
    """Why the result was never graded. It voids `passed` and `score`."""
    reason: str | None = None
    """Why the verdict is what it is."""
    prompt: Any = None
    """What this system was sent."""
    output: Any = None
    latency_ms: float | None = None
    cost: float | None = None
    """In US dollars."""
    input_tokens: float | None = None
    output_tokens: float | None = None
    total_tokens: float | None = None
    cached: bool = False
    metrics: Mapping[str, float | None] | None = None
    checks: Sequence[Check] = ()
    id: str | None = None
    """The producer's id for this very row, unique across runs. Never a case's id."""
    trial: int | None = None
    metadata: Mapping[str, Any] | None = None
    figure_terms: Sequence[tuple[str, float, float]] = ()
    """For each figure that the producer averages over rows: its name, and what this row adds to
    its total and to its weight."""

    @property
    def outcome(self) -> Outcome:
        return "error" if self.error is not None else OUTCOME_OF_VERDICT[self.passed]


OUTCOME_OF_VERDICT: Mapping[bool | None, Outcome] = {
    True: "passed",
    False: "failed",
    None: "unjudged",
}


@frozen
class Notice:
    """A warning about a run, with a stable code for scripts."""

    code: str
    message: str


@frozen
class Totals:
    passed: int = 0
    failed: int = 0
    errors: int = 0


@frozen(kw_only=True)
class RunInfo:
    """Facts about the run being read. Yield any number, before or after the rows."""

    suite: str | None = None
    time: datetime | None = None
    """When the run was made. A time without a zone is taken as UTC."""
    producer_id: str | None = None
    producer_version: str | None = None
    system: System | None = None
    """The system of results that name none."""
    reported: Totals | None = None
    """The producer's own totals, to be checked against the rows."""
    partial: bool = False
    job_id: str | None = None
    """What a run shares with its retries. In a merge, one that finished completes the others."""
    tags: Mapping[str, str] = field(factory=dict)
    fields: Mapping[str, str] = field(factory=dict)
    """Which of the source's fields were read as what, where the reader had to choose."""
    lower_is_better: tuple[str, ...] = ()
    """Names of metrics for which less is better; `score` stands for the main one."""
    notices: tuple[Notice, ...] = ()


def _nan_if_none(value: float | None) -> float:
    return nan if value is None else value


@frozen
class Figure:
    """One of the producer's own numbers for a system, over the whole run."""

    name: str
    value: float = field(converter=_nan_if_none)
    """NaN or None leaves the figure out."""
    system: System = field(default=System(), kw_only=True)
    """In a run of several systems, which one: by the name, variant or column of its results."""
    lower_is_better: bool | None = field(default=False, kw_only=True)
    """None if neither direction is known to be better."""
    headline: bool = field(default=False, kw_only=True)
    """Whether the producer leads with it. The gate passes a fall only as measured noise."""
    mean_of: str | None = field(default=None, kw_only=True)
    """The metric, or `score` or `passed`, whose mean it should equal. A warning says if not."""
    stderr: float | None = field(default=None, kw_only=True)
    weight: float | None = field(default=None, kw_only=True)
    """The divisor of an average that has no `mean_of`, which is needed to merge shards."""


@frozen
class RunBreak:
    """Ends one run and starts the next, in a source that holds several."""
