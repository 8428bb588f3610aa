"""A mapping as a reader."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from evalkit import (
    Claim,
    Columns,
    EvalkitError,
    Notice,
    Options,
    Reader,
    Record,
    RowError,
    RunInfo,
    Source,
    Strength,
    System,
    as_time,
    brief,
    digest,
)
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.convert import COUNTS, NOT_PATHS, Conversion, exact_paths, wide_pattern
from evalkit_plugins.mapping.paths import FieldMap, Frame, map_option
from evalkit_plugins.mapping.table import IDENTITY, PARENT, ROW_NUMBER, Table

_OF_A_PARENT = (*IDENTITY, "prompt", "expected", "description")
_NUMERIC = ("score", "metrics", "metric_value", "latency_ms", "latency_s", *COUNTS, "trial")
_OF_THE_RUN = ("suite", "time", "run_id")
FIELDS = tuple(
    dict.fromkeys((
        *_OF_A_PARENT, "passed", "checks", *_NUMERIC, "metric_name", "error", "status",
        "completed", "grader_error", "output", "reason", "cached", "metadata", "row_id",
        *_OF_THE_RUN, *NOT_PATHS,
    ))
)  # fmt: skip
_LISTED_FIELDS = 60


def table_reader(
    name: str, mapping: Mapping[str, str | Sequence[str]], summary: str = ""
) -> Reader:
    """A reader with no code, of JSON, JSONL, CSV or Parquet.

    It claims the files that have every path in the mapping's `requires`, and guesses nothing.
    """
    paths = dict(Options(mapping=mapping).mapping)
    if fault := mapping_fault(paths):
        raise EvalkitError(f"the mapping of format {name!r} {fault.message}", hint=fault.hint)
    claim, read = partial(_claim, paths), partial(_read, paths)
    return Reader(name, claim, read, summary, version=digest(paths))


def mapping_fault(mapping: FieldMap) -> RowError | None:
    for field in sorted(mapping.keys() - FIELDS):
        return RowError(f"has no field {field!r}", hint=f"It takes: {', '.join(FIELDS)}.")
    if not all(text.lstrip("-").isdecimal() for text in mapping.get("sentinel", ())):
        return RowError("takes whole numbers for `sentinel`")
    if bool(mapping.get("metric_name")) != bool(mapping.get("metric_value")):
        return RowError("needs both `metric_name` and `metric_value`, or neither")
    return None


def users_mapping(source: Source) -> FieldMap:
    if fault := mapping_fault(mapping := dict(source.mapping)):
        raise RowError(f"`mapping=...` {fault.message}", hint=fault.hint)
    return mapping


def _claim(mapping: FieldMap, source: Source) -> Claim | None:
    required = mapping.get("requires", ())
    around = [source.outline] if source.outline else source.sample
    paths = mapping.get("rows", ())
    rows = [row for path in paths for row in Table.glance(around, path, named_by(mapping))]
    frames = Frame(around), Frame(rows)
    if required and (rows or not paths) and all(any(f.has(p) for f in frames) for p in required):
        return Claim(Strength.SHAPE, f"it has {', '.join(required)}")
    return None


def _read(declared: FieldMap, source: Source) -> Iterator[Record]:
    given = users_mapping(source)
    mapping = declared | given
    table = reshaped(Table.find(source, None, mapping, named_by(mapping)), mapping)
    yield from records(table, mapping | spelled_as_in(table, given))


def named_by(mapping: FieldMap) -> set[str]:
    """The fields that rows may take from their parents."""
    return {path.partition(".")[0] for field in _OF_A_PARENT for path in mapping.get(field, ())}


def reshaped(table: Table, mapping: FieldMap) -> Table:
    if ROW_NUMBER in mapping.get("case", ()):
        table = table.numbered()
    if pattern := wide_pattern(mapping):
        table = table.by_system(pattern, [*mapping.get("exclude", ()), *exact_paths(mapping)])
    return table


def listed_fields(sample: Frame) -> str:
    paths = [p for p, column in sample.leaves().items() if dict not in set(map(type, column))]
    paths = [brief(path, 200) for path in paths if path != PARENT]
    more = f", and {len(paths) - _LISTED_FIELDS} more" if len(paths) > _LISTED_FIELDS else ""
    return f"The fields are: {', '.join(paths[:_LISTED_FIELDS]) or 'none'}{more}."


def spelled_as_in(table: Table, given: FieldMap) -> FieldMap:
    """The user's paths as the file spells them. One that leads nowhere is an error."""
    sample, found = table.sample, dict(given)
    for field in given.keys() - {*NOT_PATHS, "error"} if sample.rows else ():
        frames = [sample, Frame([table.wrapper])] if field in (*_OF_THE_RUN, "system") else [sample]
        paths = given[field]
        if not all(map(sample.has, paths)) and sample.has(",".join(paths)):
            paths = (",".join(paths),)  # one name, with a comma in it
        for path in paths:
            if not any(frame.has(path) for frame in frames):
                hint = f"{listed_fields(sample)}\nCorrect {map_option(**{field: path})}."
                raise RowError(f"no row has the field {sample.operands(path)[0]!r}", hint=hint)
        exact = [[m.path for m in sample.matches(p) if not m.stars] for p in paths]
        found[field] = tuple(
            own[0] if own and len(sample.operands(path)) == 1 else path
            for path, own in zip(paths, exact, strict=True)
        )
    return found


def records(
    table: Table, mapping: FieldMap, extend: Callable[[Frame], FieldMap] | None = None
) -> Iterator[Record]:
    """The run and its results. `extend` gives the paths to add for rows unlike the sample's."""
    sample, wrapper = table.sample, Frame([table.wrapper])
    doubts: list[Notice] = []
    mapping = {
        field: paths if field in NOT_PATHS else tuple(_quoted(p, sample, doubts) for p in paths)
        for field, paths in mapping.items()
    }
    fields = {field: ",".join(map(_no_comma, paths)) for field, paths in mapping.items() if paths}
    fields.pop("requires", None)
    system = None
    if table.wrapper and not any(map(sample.has, mapping.get("system", ()))):
        parts = [values.label(wrapper.column(path)[0]) for path in mapping.get("system", ())]
        system = System("/".join(filter(None, parts))) if any(parts) else None
        mapping["system"] = tuple(path for path in mapping.get("system", ()) if "*" in path)
    suite, time, run_id = (wrapper.column(*mapping.get(field, ()))[0] for field in _OF_THE_RUN)
    yield RunInfo(
        system=system,
        suite=values.label(suite),
        time=as_time(time),
        producer_id=values.label(run_id),
        fields=fields,
        lower_is_better=mapping.get("lower_is_better", ()),
        notices=tuple(doubts),
    )
    if not any(mapping.get(field) for field in ("case", "input", "vars", "prompt")):
        raise RowError("the mapping names neither a `case` nor an `input`")
    numeric = (path for field in _NUMERIC for path in mapping.get(field, ()))
    cells = (value for path in numeric for m in sample.matches(path) for value in m.column)
    convert = partial(_convert, mapping, values.decimal_style(cells), extend)
    yield Columns(
        (table.by_result(mapping) if mapping.get("metric_name") else table).spans, convert
    )


def _no_comma(path: str) -> str:
    """Commas join the paths in `Run.fields`, and a name means the same without its own."""
    return path if '"' in path else path.replace(",", " ")


def as_toml(name: str, mapping: Mapping[str, Sequence[str]], systems: Sequence[str]) -> list[str]:
    """The lines of a table for `evalkit.toml`, with the fields that identify the format."""
    telling = ("case", "input", "system", "passed", "checks", "score", "metrics", "metric_value")
    firsts = [Frame([]).operands(p)[0] for field in telling for p in mapping.get(field, ())[:1]]
    if "*" in firsts:  # which any file would match
        firsts += systems[:1]
    required = [path for path in dict.fromkeys(firsts) if path[:1] != "@" and path != "*"]
    table = {"requires": required, **mapping}
    quote = partial(json.dumps, ensure_ascii=False)
    lines = [f"[formats.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else quote(name)}]"]
    lines += [f"{f} = {quote(p[0] if len(p) == 1 else list(p))}" for f, p in table.items()]
    return lines


def _quoted(path: str, sample: Frame, doubts: list[Notice]) -> str:
    """A comparison with its right side in quotes, unless the rows have a field of that name."""
    left, *test = sample.operands(path)
    if not test or values.is_literal(test[1]) or sample.has(test[1]):
        return path
    operator, literal = test
    if not any(sample.column(f'{left}=="{literal}"')):
        message = f"in `{path}`, {literal!r} is neither a field nor any row's value"
        doubts.append(Notice("unknown-value", message))
    return f'{left}{operator}"{literal}"'


def _convert(
    mapping: FieldMap,
    decimals: values.Decimals,
    extend: Callable[[Frame], FieldMap] | None,
    rows: Sequence[dict[str, Any]],
) -> Mapping[str, Sequence[Any]]:
    frame = Frame(rows)
    if more := extend and extend(frame):
        mapping = mapping | {field: mapping.get(field, ()) + more[field] for field in more}
    return Conversion(frame, mapping, decimals).columns()
