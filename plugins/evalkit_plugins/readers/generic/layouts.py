"""Claims a generic file, finds its rows, and sets up their mapping."""

from collections.abc import Iterator
from typing import Any

from evalkit import Claim, Columns, JsonRows, Record, RowError, Rows, RunInfo, Source, Strength
from evalkit_plugins.readers.generic import values
from evalkit_plugins.readers.generic.choosing import NAME_THE_GRADE, choose, is_graded
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.rows import RowMapper
from evalkit_plugins.readers.generic.table import Table
from evalkit_plugins.readers.generic.wrapper import Wrapper

_SAMPLE_ROWS = 1000
_CLAIM_ROWS = 20
_NUMERIC_FIELDS = ("score", "latency_ms", "latency_s", "cost", "metrics")


def claim_json(source: Source) -> Claim | None:
    wrapper = Wrapper(source.outline)
    try:
        path = wrapper.rows_path(source.mapping)
    except RowError as fault:
        return Claim(Strength.FALLBACK, fault.message)
    return _claim(wrapper.arrays[path].sample(_CLAIM_ROWS) if path else source.sample, source)


def claim_csv(source: Source) -> Claim | None:
    table = Table.find(source)
    try:
        return _claim(table.sample(_CLAIM_ROWS), source) if table else None
    except RowError as fault:
        return Claim(Strength.FALLBACK, fault.message) if Table.is_named_so(source) else None


def _claim(rows: list[dict[str, Any]], source: Source) -> Claim | None:
    if not rows:
        return None
    sample = Frame(rows)
    is_mapped = any(source.mapping.get(field) for field in ("passed", "score"))
    if is_mapped or is_graded(sample) or all(map(sample.candidates, ("error", "case"))):
        return Claim(Strength.FALLBACK, "its rows have a verdict or a score")
    fault = sample.cannot_tell("No field looks like a verdict or a score.", NAME_THE_GRADE)
    return Claim(Strength.NO, f"{fault.message}\n{fault.hint}")


def read(source: Source) -> Iterator[Record]:
    wrapper = Wrapper(source.document() if source.outline else {})
    path = wrapper.rows_path(source.mapping)
    rows: JsonRows | Table = wrapper.arrays[path] if path else Table.find(source) or source.rows()
    sample = Frame(rows.sample(_SAMPLE_ROWS))
    if not sample.rows:
        yield Rows(rows.spans(), _refuse)
        return
    mapping = {field: paths for field, paths in source.mapping.items() if field != "rows"}
    system_paths = mapping.get("system", ())
    is_in_wrapper = path and wrapper.has(system_paths) and not sample.spellings_of(system_paths[0])
    choices = choose(sample, mapping | {"system": ()} if is_in_wrapper else mapping)
    yield RunInfo(fields={field: ",".join(paths) for field, paths in choices.items() if paths})
    if path:
        named = None if "system" in mapping or "system" in choices else wrapper.system_paths()
        yield wrapper.run_info(path, system_paths if is_in_wrapper else named or ())
    numbers = (sample.values(p) for field in _NUMERIC_FIELDS for p in choices.get(field, ()))
    decimals = values.decimal_style(value for column in numbers for value in column)
    yield Columns(rows.spans(), RowMapper(choices, decimals, joins_system="system" in mapping))


def _refuse(_: dict[str, Any]) -> None:
    raise RowError("the rows before this one are not results, so its fields cannot be chosen")
