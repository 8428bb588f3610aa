"""What is measured, and whether more of it is better."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Literal, Self

from attrs import frozen
from msgspec import Struct

from evalkit import Options, Run, split_paths
from evalkit_plugins.analysis.comparison.policy import Direction, Policy
from evalkit_plugins.analysis.workspace.references import hidden_in
from evalkit_plugins.grade_names import counts_passes, is_failure_name, name_words, word_set
from evalkit_plugins.mapping.paths import operands

PASSED, SCORE, COST, LATENCY, ERROR = "passed", "score", "cost", "latency", "error"
METRIC = "metric:"

Source = Literal["settings", "producer", "name", "default"]

_FORMATS_THAT_GRADE = {"promptfoo", "deepeval", "every-eval-ever", "google-adk"}
"""In these, a metric is a grade of which more is better, unless the producer says otherwise."""

_FORMATS_OF_SCORERS = {
    "inspect", "braintrust", "evalite", "pydantic-evals", "mlflow", "langsmith",
}  # fmt: skip
"""In these, a metric from 0 to 1 may be a grade even if it is named like a count."""

_ERROR_COUNT = re.compile(r"(f[pn]r?|false.?(positive|negative)s?)(.?(rate|count))?", re.IGNORECASE)
"""Even in those formats these are no grades, but what an F1 is derived from."""

_COUNT_PREFIXES = word_set("n num number")
_SURE_COUNTS = word_set(
    "time runtime duration latency seconds secs ms cost usd count retries attempts"
)
_COUNTS = _SURE_COUNTS | word_set(
    "length len tokens words chars characters bytes size steps turns calls sentences lines"
)
_PRAISE = word_set("correct valid within under on")
"""These make a grade of what would be a count, as in `within_length` or `on_time`."""


@frozen
class Measure:
    key: str
    name: str
    better: Direction | None
    """None for a count, or anything else that may be no grade."""
    source: Source = "default"
    """What gave the direction."""
    may_be_a_grade: bool = False
    """Whether it has no direction only because its name is unknown."""

    @property
    def sign(self) -> int:
        return -1 if self.better == "lower" else 1

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]


PASS_RATE = Measure(PASSED, "pass rate", "higher", "producer")
EXPENSES = Measure(COST, COST, "lower", "name"), Measure(LATENCY, LATENCY, "lower", "name")


class Producer(Struct, omit_defaults=True):
    """How a side's source was read."""

    format: str = ""
    lower_is_better: list[str] = []
    verdicts_are_scores: bool = False
    fields: dict[str, str] = {}
    """Which fields were read as what, if the reader had to choose."""
    resolver: str | None = None
    """None in a baseline of format 1."""
    out_of: float | None = None
    """The top of the score's scale, if the results state one and all agree."""
    has_hidden_outage: bool = False
    """Whether many results that did not fail have an empty output, or seem to have crashed."""
    hide_vars: list[str] = []
    """These stay hidden in every run that is compared with it or accepted into it."""

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        run = newest_graded(runs)
        fields = dict(run.fields) if run.errors < run.results else {}
        return cls(
            run.format,
            list(run.lower_is_better),
            "verdict" in run.assumed,
            fields,
            resolver=run.options.get("resolver", Options().resolver),
            has_hidden_outage=has_warning(run, "hidden-outage"),
            hide_vars=hidden_in(runs),
        )

    @property
    def score_name(self) -> str | None:
        return self.fields.get(SCORE)

    @property
    def score_fields(self) -> str | None:
        """What was read as the score, in every task: "" if nothing was, and None if unknown."""
        roles = [role for role in self.fields if role.rpartition("/")[2] == SCORE]
        named = ",".join(role.removesuffix(SCORE) + self.fields[role] for role in roles)
        return named if self.fields else None

    def lost_verdict(self, before: Self) -> str | None:
        """The field that gave the verdict `before`, if this run has verdicts but not that field."""
        old = before.fields.get(PASSED, "")
        read = set[str]().union(*map(_fields_in, self.fields.values()))
        has_verdict = self.fields.keys() & {PASSED, "checks"} or self.verdicts_are_scores
        is_lost = old and has_verdict and read.isdisjoint(_fields_in(old))
        return old if is_lost else None

    def is_other_metric(self, name: str) -> bool:
        """Whether a field is kept as a metric, though nothing says that it is a grade."""
        return letters(name) in map(letters, split_paths(self.fields.get("other_metrics", "")))


def newest_graded(runs: Sequence[Run]) -> Run:
    """The newest run that had more than errors, since errors show too few fields."""
    return next((run for run in runs if run.errors < run.results), runs[0])


def has_warning(run: Run, *codes: str) -> bool:
    return any(warning.code in codes for warning in run.warnings)


def _fields_in(paths: str) -> set[str]:
    """In any spelling, and without what they are compared with."""
    return {letters(operands(path)[0]) for path in split_paths(paths)}


def letters(name: str) -> str:
    """What stays of a name in any spelling."""
    return "".join(filter(str.isalnum, name.lower()))


def measure_of(
    key: str,
    names: Sequence[str],
    producers: Sequence[Producer],
    policy: Policy,
    *,
    is_share: bool,
) -> Measure:
    """The score or a metric. The last of its `names` is shown, and `is_share` means from 0 to 1."""
    name = names[-1]
    is_compared = (policy.metric or SCORE) in names
    if given := next((policy.directions[n] for n in names if n in policy.directions), None):
        return Measure(key, name, given, "settings")
    if policy.lower_is_better and is_compared:
        return Measure(key, name, "lower", "settings")

    is_graded = any(producer.format in _FORMATS_THAT_GRADE for producer in producers)
    is_graded = is_graded and not _ERROR_COUNT.fullmatch(name)
    by_name = direction_by_name(name)
    if by_name is None and not (is_compared or (is_graded and is_share)):
        is_scorer = is_share and any(p.format in _FORMATS_OF_SCORERS for p in producers)
        may_be_a_grade = is_scorer and (_SURE_COUNTS | _COUNT_PREFIXES).isdisjoint(name_words(name))
        return Measure(key, name, None, "name", may_be_a_grade=may_be_a_grade)
    if any(n in producer.lower_is_better for n in names for producer in producers):
        return Measure(key, name, "lower", "producer")
    has_floor, has_ceiling = (
        any(n in limits for n in names) for limits in (policy.min_metrics, policy.max_metrics)
    )
    if has_floor != has_ceiling:
        return Measure(key, name, "higher" if has_floor else "lower", "settings")
    if is_graded and (is_share or by_name != "lower"):
        return Measure(key, name, "higher", "producer")
    if by_name == "lower":
        return Measure(key, name, "lower", "name")
    if not is_compared and any(producer.is_other_metric(name) for producer in producers):
        return Measure(key, name, None, "name", may_be_a_grade=True)
    return Measure(key, name, "higher", "default")


def direction_by_name(name: str) -> Direction | None:
    """Lower if the name is that of a failure, and None if it names a count."""
    if is_failure_name(name) or _ERROR_COUNT.fullmatch(name):
        return "lower"
    if not (words := name_words(name)):
        return "higher"
    if counts_passes(name) or words[0] in _PRAISE:
        return "higher"
    return None if words[-1] in _COUNTS or words[0] in _COUNT_PREFIXES else "higher"


def matches(name: str, patterns: Collection[str]) -> bool:
    return name in patterns or any(fnmatchcase(name, pattern) for pattern in patterns)
