"""Claims a generic file, finds its rows, and sets up their mapping."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import islice
from typing import Any

from evalkit import (
    SCHEMAS,
    Claim,
    Columns,
    Notice,
    Record,
    RowError,
    Rows,
    RunInfo,
    Source,
    Span,
    Strength,
    located_rows,
)
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import NAME_THE_GRADE, Choices, choose
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.nesting import Nest, Unnested
from evalkit_plugins.readers.generic.table import find_table, is_named_csv
from evalkit_plugins.readers.generic.wrapper import Wrapper

_OF_A_BASELINE = frozenset({"run_id", "dataset", "ran_at", "providers", "summary", "cases"})
_CLAIM_ROWS = 200
_WHOLE_BYTES = 4 << 20
"""Up to this size, every row has a say in the choice of fields."""
_SAMPLED_SPANS = 40
_ROWS_OF_A_SPAN = 50


def claim_json(source: Source) -> Claim | None:
    if source.syntax != "json":
        return None
    if source.outline.keys() >= _OF_A_BASELINE:
        return Claim(Strength.FALLBACK, "it is a baseline, not a run", holds_results=False)
    try:
        wrapper = Wrapper(source.outline, source.mapping)
    except RowError as fault:
        return Claim(Strength.FALLBACK, fault.message)
    if wrapper.paths:
        return _claim(wrapper.sample(), source)
    sample = Frame(source.sample)
    if source.outline and not (sample.names_cases() or source.mapping):
        return _declined(sample, "which field names the case") if sample.rows else None
    return _claim(sample, source)


def claim_csv(source: Source) -> Claim | None:
    table = find_table(source)
    if table is None:
        return None
    try:
        rows = table.sample(_CLAIM_ROWS) or [dict.fromkeys(table.header)]
    except RowError as fault:
        return Claim(Strength.FALLBACK, fault.message) if is_named_csv(source) else None
    return _claim(Frame(rows), source)


def claim_parquet(source: Source) -> Claim | None:
    if source.syntax != "parquet":
        return None
    if not source.sample:  # reading it will say whether it is empty or damaged
        return Claim(Strength.FALLBACK, "it is Parquet")
    columns = source.sample[0].keys()
    if any(_is_table_of_a_store(columns, schema.names) for schema in SCHEMAS.values()):
        reason = "it is a table of an evalkit store; use the store's folder as a store"
        return Claim(Strength.FALLBACK, reason, holds_results=False)
    return _claim(Frame(source.sample), source)


def _is_table_of_a_store(columns: Set[str], stored: Sequence[str]) -> bool:
    """Earlier versions of the store have a few columns fewer."""
    return columns <= set(stored) and len(columns) > 0.8 * len(stored)


def _claim(sample: Frame, source: Source) -> Claim | None:
    if not sample.rows:
        return None
    is_mapped = any(source.mapping.get(field) for field in ("passed", "score", "rows"))
    has_errors = sample.has("error") and sample.names_cases()
    if is_mapped or has_errors or sample.is_graded() or Nest.find(sample):
        return Claim(Strength.FALLBACK, "its rows have a verdict or a score")
    return _declined(sample, "which field holds the verdict or the score")


def _declined(sample: Frame, unknown: str) -> Claim:
    fault = sample.cannot_tell(f"It is not clear {unknown}.", NAME_THE_GRADE)
    return Claim(Strength.NO, f"{fault.message}\n{fault.hint}")


def read(source: Source) -> Iterator[Record]:
    from evalkit_plugins.readers.generic.identifying import identify
    from evalkit_plugins.readers.generic.rows import RowMapper

    mapping = dict(source.mapping)
    wanted = mapping.pop("rows", ())
    wrapper = Wrapper(source.document() if source.outline else {}, source.mapping)
    spans = list((wrapper if wrapper.paths else find_table(source) or source.rows()).spans())
    is_small = source.path.stat().st_size <= _WHOLE_BYTES
    if source.syntax == "parquet":  # its size says little about that of its rows
        is_small = len(spans) <= 1
    mapped_paths = [path for paths in mapping.values() for path in paths]
    sample = Frame(_sample(spans, whole=is_small), mapped_paths)
    if nest := Nest.find(sample, wanted[0] if wanted and not source.outline else None):
        spans = [Unnested(span, nest) for span in spans]
        sample = Frame(_sample(spans, whole=is_small), mapped_paths)
    if not sample.rows:
        yield Rows(spans, _refuse)
        return

    system_paths = mapping.get("system", ())
    is_in_rows = any(map(sample.spellings_of, system_paths))
    in_wrapper = wrapper.facts_named(system_paths) if wrapper.paths and not is_in_rows else []
    if in_wrapper:
        mapping["system"] = ()
    settled = frozenset(filter(sample.values, sample.paths))
    everything = (Frame(_objects(span), mapped_paths) for span in spans)
    choices = choose(sample, mapping)
    choices = identify(sample, choices, wrapper.own_keys, None if is_small else everything)

    yield _run_info(sample, choices)
    if wrapper.paths:
        yield wrapper.run_info(in_wrapper if "system" in choices else wrapper.system_paths())
    numeric = (p for field in ("score", "metrics", *names.NUMBERS) for p in choices.get(field, ()))
    decimals = values.decimal_style(value for path in numeric for value in sample.values(path))
    yield Columns(spans, RowMapper(choices, frozenset(mapping), settled, decimals).columns)


def _sample(spans: Sequence[Span], *, whole: bool) -> list[dict[str, Any]]:
    """Every row, or some from all over the file, since files are often sorted by system."""
    if whole:
        return [row for span in spans for row in _objects(span)]
    step = len(spans) // _SAMPLED_SPANS + 1
    spread = [*spans[:-1:step], *spans[-1:]]
    return [row for span in spread for row in _objects(span, _ROWS_OF_A_SPAN)]


def _objects(span: Span, count: int | None = None) -> list[dict[str, Any]]:
    rows: Iterable[tuple[object, Any]] = islice(located_rows([span]), count)
    return [row for _, row in rows if isinstance(row, dict)]


def _run_info(sample: Frame, choices: Choices) -> RunInfo:
    is_timed = "latency_ms" in choices or "latency_s" in choices
    unitless = [] if is_timed else sample.candidates("latency_ms", names.UNITLESS)
    advice = (
        "`{0}` has no unit, so it is kept as metadata: "
        "add `mapping={{'latency_s': {0!r}}}` or `mapping={{'latency_ms': {0!r}}}`"
    )
    return RunInfo(
        fields={field: ",".join(paths) for field, paths in choices.items() if paths},
        notices=tuple(Notice("latency-unit", advice.format(path)) for path in unitless[:1]),
    )


def _refuse(_: dict[str, Any]) -> None:
    raise RowError("the rows before this one are not results, so its fields cannot be chosen")
