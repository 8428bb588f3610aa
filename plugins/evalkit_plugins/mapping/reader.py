"""A mapping as a reader."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import filterfalse
from typing import Any

import evalkit
from evalkit import Claim, Notice, Reader, Record, RowError, Source, Strength
from evalkit_plugins.mapping import fields, values
from evalkit_plugins.mapping.convert import Conversion
from evalkit_plugins.mapping.paths import FieldMap, Frame, Row, is_among, map_option, operands
from evalkit_plugins.mapping.table import Finder, Table
from evalkit_plugins.mapping.times import possible_times, time_of

_LISTED_FIELDS = 60

Review = Callable[[Frame], tuple[FieldMap, list[Notice]]]
"""Sees every batch of rows, and gives the paths to add for it and any warnings."""


def table_reader(
    name: str, mapping: Mapping[str, str | Sequence[str]], summary: str = ""
) -> Reader:
    """A reader with no code, of JSON, JSONL, CSV or Parquet.

    It claims the files that have every path in the mapping's `requires`, and guesses nothing.
    """
    try:
        paths = valid(evalkit.Options(mapping=mapping).mapping, f"the mapping of format {name!r}")
    except RowError as fault:
        raise evalkit.EvalkitError(fault.message, hint=fault.hint) from None
    claim, read = partial(_claim, paths), partial(_read, paths)
    return Reader(name, claim, read, summary, version=evalkit.digest(paths))


def valid(mapping: Mapping[str, tuple[str, ...]], called: str = "`mapping=...`") -> FieldMap:
    if unknown := mapping.keys() - fields.ALL:
        hint = f"It takes: {', '.join(fields.ALL)}."
        raise RowError(f"{called} has no field {min(unknown)!r}", hint=hint)
    if not all(re.fullmatch("-?[0-9]+", text) for text in mapping.get("sentinel", ())):
        raise RowError(f"{called} takes whole numbers for `sentinel`")
    if bool(mapping.get("metric_name")) != bool(mapping.get("metric_value")):
        raise RowError(f"{called} needs both `metric_name` and `metric_value`, or neither")
    return dict(mapping)


def _claim(mapping: FieldMap, source: Source) -> Claim | None:
    required, finder = mapping.get("requires", ()), Finder(mapping)
    around = [source.outline] if source.outline else source.sample
    rows = Table(list(finder.spans(around))).sample
    if required and rows.rows and all(rows.has(p) or Frame(around).has(p) for p in required):
        return Claim(Strength.SHAPE, f"it has {', '.join(required)}")
    return None


def _read(declared: FieldMap, source: Source) -> Iterator[Record]:
    given = valid(source.mapping)
    found = Table.find(source, None, Finder(declared | given))
    table, mapping = found.without_stars(declared | given)
    table, given = table.reshaped(mapping), {role: mapping[role] for role in given}
    yield from records(table, mapping | spelled_as_in(table, given))


def listed_fields(sample: Frame) -> str:
    leaves = [p for p, c in sample.leaves().items() if dict not in c.types and p != fields.PARENT]
    listed = ", ".join(evalkit.brief(path, 200) for path in leaves[:_LISTED_FIELDS]) or "none"
    more = f", and {len(leaves) - _LISTED_FIELDS} more" if len(leaves) > _LISTED_FIELDS else ""
    return f"The fields are: {listed}{more}."


def spelled_as_in(table: Table, given: FieldMap) -> FieldMap:
    """The user's paths as the file spells them. One that leads nowhere is an error."""
    sample, found = table.sample, dict(given)
    if not sample.rows:
        return found

    def spelled(field: str, path: str) -> str:
        in_wrapper = field in (*fields.OF_THE_RUN, "system") and Frame([table.wrapper]).has(path)
        if not (sample.has(path) or in_wrapper):
            hint = f"{listed_fields(sample)}\nCorrect {map_option(**{field: path})}."
            raise RowError(f"no row has the field {operands(path)[0]!r}", hint=hint)
        return sample.column(path).path or path

    for field, paths in given.items():
        if not all(map(sample.has, paths)) and sample.has(whole := ",".join(paths)):
            found[field] = (spelled(field, whole),)  # the comma is part of a name
        elif field not in (*fields.NOT_PATHS, "error"):
            found[field] = tuple(spelled(field, path) for path in paths)
    return found


def records(
    table: Table, mapping: FieldMap, notices: Sequence[Notice] = (), review: Review | None = None
) -> Iterator[Record]:
    """Each run and its results."""
    if not fields.paths_of(mapping, fields.NAMING_A_CASE):
        raise RowError("the mapping names neither a `case` nor an `input`")
    sample, wrapper, mapping = table.sample, Frame([table.wrapper]), dict(mapping)
    doubts = list(notices)
    for field in mapping.keys() - fields.NOT_PATHS:
        mapping[field] = tuple(_quoted(path, sample, doubts) for path in mapping[field])
    shown = {f: ",".join(map(_no_comma, p)) for f, p in mapping.items() if p and f != "requires"}
    system, named_by = "", mapping.get("system", ())
    if table.wrapper and not any(map(sample.has, named_by)):
        system = "/".join(filter(None, (_label(wrapper, path) for path in named_by)))
        mapping["system"] = tuple(path for path in named_by if "*" in path)
    runs = _in_order(table.by_run(mapping), mapping.get("time", ()), doubts)
    for number, (name, run) in enumerate(runs):
        if number:
            yield evalkit.RunBreak()
        frames = (run.sample,) if name else (wrapper, run.sample)
        times = (cell for rows in frames for cell in rows.column(*mapping.get("time", ())).cells)
        yield evalkit.RunInfo(
            system=evalkit.System(system) if system else None,
            suite=_label(wrapper, *mapping.get("suite", ())),
            time=min(filter(None, map(time_of, filter(None, times))), default=None),
            producer_id=name or _label(wrapper, *mapping.get("run_id", ())),
            fields=shown,
            lower_is_better=mapping.get("lower_is_better", ()),
            notices=tuple(doubts),
        )
        yield evalkit.Columns(run.by_result(mapping).spans, converter(sample, mapping, review))


def _in_order(
    runs: Mapping[str | None, Table], paths: Sequence[str], doubts: list[Notice]
) -> list[tuple[str | None, Table]]:
    """Sort the runs by time. A date such as 2/3/2025 counts if both readings give one order."""
    named = list(runs.items())
    firsts = [next(filter(None, run.sample.column(*paths).cells), None) for _, run in named]
    readings = [times for times in possible_times(firsts) if len(times) == len(named)]
    orders = {tuple(sorted(range(len(named)), key=times.__getitem__)) for times in readings}
    if readings and not all(map(time_of, firsts)):
        effect = "the runs keep their order" if len(orders) > 1 else "it gives no run a time"
        cause = f"in `{paths[0]}`, the day or the month may come first, so {effect}"
        doubts.append(Notice("ambiguous-date", f"{cause}; write dates as in 2025-03-02"))
    return [named[number] for number in orders.pop()] if len(orders) == 1 else named


def converter(
    sample: Frame, mapping: FieldMap, review: Review | None = None
) -> Callable[[Sequence[Row]], dict[str, list[Any]]]:
    paths = fields.paths_of(mapping, (*fields.NUMERIC, "other_metrics"))
    numeric = (column for path in paths for column in sample.matches(path))
    decimals = values.decimal_style(cell for column in numeric for cell in column.cells)
    return partial(_convert, mapping, decimals, review)


def _convert(
    mapping: FieldMap, decimals: values.Decimals, review: Review | None, rows: Sequence[Row]
) -> dict[str, list[Any]]:
    frame = Frame(rows)
    more, notices = review(frame) if review else ({}, [])
    mapping = mapping | {field: mapping.get(field, ()) + more[field] for field in more}
    notices += _stray_texts(frame, mapping)
    return Conversion(frame, mapping, decimals).columns() | {"notices": notices}


def _stray_texts(frame: Frame, mapping: FieldMap) -> Iterator[Notice]:
    """Warn of text amid a metric's numbers, which is a lost grade, but not of text columns."""
    columns = [column for path in mapping.get("metrics", ()) for column in frame.matches(path)]
    columns = [c for c in columns if not (c.types <= {int, float} or c.has_numbers_as_text)]
    columns += [member for holder in columns for member in frame.matches(f"{holder.path}.*")]
    for column in columns:
        if str in column.types and not is_among(column.path, mapping.get("exclude", ())):
            texts = [cell for cell in column.cells if type(cell) is str]
            odd = filterfalse(values.PLAIN_NUMBER.fullmatch, set(texts))
            ungraded = filterfalse(values.is_grade, odd)
            stray = {text for text in ungraded if type(values.from_cell(text)) is not dict}
            filled = filterfalse(values.is_blank, column.cells)
            if stray and 2 * sum(text in stray for text in texts) <= len(list(filled)):
                message = f"`{column.path}` has text amid its grades; those rows lack that metric"
                yield Notice("text-in-metric", message)


def _label(wrapper: Frame, *paths: str) -> str | None:
    return values.label(wrapper.column(*paths).cells[0])


def _no_comma(path: str) -> str:
    """A path with spaces for its commas, since commas separate the paths in `Run.fields`."""
    return path if '"' in path else path.replace(",", " ")


def _quoted(path: str, sample: Frame, doubts: list[Notice]) -> str:
    """A comparison with its right side in quotes, unless the rows have a field of that name."""
    left, *test = sample.operands(path)
    if not test or values.is_literal(test[1]) or sample.has(test[1]):
        return path
    operator, literal = test
    if operator != "~=" and not any(sample.column(f'{left}=="{literal}"').cells):
        message = f"in `{path}`, {literal!r} is neither a field nor any row's value"
        doubts.append(Notice("unknown-value", message))
    return f'{left}{operator}"{literal}"'


def as_toml(name: str, mapping: Mapping[str, Sequence[str]], systems: Sequence[str]) -> list[str]:
    """The lines of a table for `evalkit.toml`, with the fields that identify the format."""
    telling = ("case", "input", "system", "passed", "checks", "score", "metrics", "metric_value")
    firsts = [operands(path)[0] for field in telling for path in mapping.get(field, ())[:1]]
    if any("*" in mapping.get(field, ()) for field in ("system", "passed", "score")):
        firsts += systems[:1]  # a column, where the star alone would match any file
    required = [path for path in dict.fromkeys(firsts) if path[:1] != "@" and path != "*"]
    quote = partial(json.dumps, ensure_ascii=False)
    table = {"requires": required, **mapping}
    lines = [f"{f} = {quote(p[0] if len(p) == 1 else list(p))}" for f, p in table.items()]
    return [f"[formats.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else quote(name)}]", *lines]
