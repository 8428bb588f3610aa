"""The fields that a mapping may have."""

from collections.abc import Collection

from evalkit_plugins.mapping.paths import FieldMap, operands

IDENTITY = ("case", "task", "input", "vars", "system", "variant", "trial", "prompt")
NAMING_A_CASE = ("case", "input", "vars", "prompt")
VERDICTS = ("passed", "checks")
GRADES = (*VERDICTS, "score", "metrics", "metric_name")
ERRORS = ("error", "status", "completed", "skipped", "grader_error")
COUNTS = ("cost", "input_tokens", "output_tokens", "total_tokens")
NUMERIC = ("score", "metrics", "metric_value", "latency_ms", "latency_s", *COUNTS, "trial")
OF_A_PARENT = (*IDENTITY, "run", "time", "expected", "description", "allow_failure")
OF_THE_RUN = ("suite", "time", "run_id")
NOT_PATHS = ("requires", "rows", "exclude", "sentinel", "lower_is_better")
_OTHERS = ("other_metrics", "output", "reason", "cached", "metadata", "row_id", "totals")
ALL = sorted({*OF_A_PARENT, *GRADES, *NUMERIC, *ERRORS, *OF_THE_RUN, *NOT_PATHS, *_OTHERS})
NOT_METADATA = frozenset(ALL) - {"other_metrics", "time"}
"""Fields left out of a result's metadata. A row's own time and other metrics are kept there."""

PARENT, SYSTEM, ROW_NUMBER, METRICS = "@0", "@system", "@row", "@metrics"
"""Names that reshaping adds to rows. So are `@1`, `@2`, the keys that stars in `rows` match."""
VARS = ("vars", "variables")
"""The names of an object of vars. Under any other name, a plain value is one var."""
POSITIONS = (
    "index", "idx", "questionindex", "questionidx", "sampleidx", "questionnumber", "#", ROW_NUMBER,
)  # fmt: skip
"""The names of ids that only count the cases."""


def paths_of(mapping: FieldMap, fields: Collection[str] = ALL) -> list[str]:
    return [path for field in fields if field not in NOT_PATHS for path in mapping.get(field, ())]


def exact_paths(mapping: FieldMap, but: Collection[str] = ()) -> list[str]:
    """The paths without a star that the mapping gives a role."""
    return [path for path in paths_of(mapping, mapping.keys() - but) if "*" not in path]


def wide_pattern(mapping: FieldMap) -> str | None:
    """The path whose star stands for each system, if the table is wide."""
    paths = paths_of(mapping, ("system", "passed", "score"))
    return next((operands(path)[0] for path in paths if "*" in path), None)
