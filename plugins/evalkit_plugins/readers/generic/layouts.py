"""Finds the rows in a generic file, and what its wrapper says about them."""

from collections.abc import Iterator
from typing import Any

from attrs import frozen

from evalkit import (
    Claim,
    JsonRows,
    Record,
    RowError,
    Rows,
    RunInfo,
    Source,
    Strength,
    System,
    as_time,
)
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import Choices, Sample, choose
from evalkit_plugins.readers.generic.names import flatten, matches, plain
from evalkit_plugins.readers.generic.rows import RowMapper
from evalkit_plugins.readers.generic.table import Table

_SAMPLE_ROWS = 1000
_CLAIM_ROWS = 20
_NUMERIC_FIELDS = ("score", "latency_ms", "latency_s", "cost", "metrics")


@frozen
class _Layout:
    rows: JsonRows | Table
    wrapper: dict[str, Any]
    path: str | None = None


def claim_json(source: Source) -> Claim | None:
    try:
        path = _rows_path(source.outline, source)
    except RowError as fault:
        return Claim(Strength.FALLBACK, fault.message)
    rows = flatten(source.outline)[path].sample(_CLAIM_ROWS) if path else source.sample
    return _claim(rows, source)


def claim_csv(source: Source) -> Claim | None:
    table = Table.find(source)
    try:
        return _claim(table.sample(_CLAIM_ROWS), source) if table else None
    except RowError as fault:
        is_named_so = source.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
        return Claim(Strength.FALLBACK, fault.message) if is_named_so else None


def _claim(rows: list[dict[str, Any]], source: Source) -> Claim | None:
    if not rows:
        return None
    sample = Sample([flatten(row) for row in rows])
    is_mapped = any(source.mapping.get(field) for field in ("passed", "score"))
    if (
        is_mapped
        or _is_graded(sample)
        or (sample.candidates("error") and sample.candidates("case"))
    ):
        return Claim(Strength.FALLBACK, "its rows have a verdict or a score")
    return Claim(
        Strength.NO, f"No field looks like a verdict or a score.\n{sample.no_grade().hint}"
    )


def _is_graded(sample: Sample) -> bool:
    return any(map(sample.candidates, ("passed", "score", "metrics"))) or any(
        plain(path).endswith("score") for path in sample.paths
    )


def read(source: Source) -> Iterator[Record]:
    layout = _find_layout(source)
    sample = Sample([flatten(row) for row in layout.rows.sample(_SAMPLE_ROWS)])
    if not sample.rows:
        yield Rows(layout.rows.spans(), _refuse)
        return
    mapping = {field: paths for field, paths in source.mapping.items() if field != "rows"}
    in_wrapper = _mapped_to_wrapper(layout.wrapper, sample, mapping.get("system", ()))
    choices = choose(sample, mapping | {"system": ()} if in_wrapper else mapping)
    numbers = (sample.values(path) for f in _NUMERIC_FIELDS for path in choices.get(f, ()))
    decimals = values.decimal_style(value for column in numbers for value in column)
    yield _run_info(layout, choices, in_wrapper)
    yield Rows(layout.rows.spans(), RowMapper(choices, decimals, joins_system="system" in mapping))


def _refuse(_: dict[str, Any]) -> None:
    raise RowError("the rows before this one are not results, so its fields cannot be chosen")


def _find_layout(source: Source) -> _Layout:
    if table := Table.find(source):
        return _Layout(table, {})
    if source.outline:
        wrapper = flatten(document := source.document())
        if path := _rows_path(document, source):
            return _Layout(wrapper[path], wrapper, path)
    return _Layout(source.rows(), {})


def _rows_path(document: dict[str, Any], source: Source) -> str | None:
    """Which of a wrapper's arrays holds the results, or None if the object is itself one."""
    flat = flatten(document)
    arrays = {path: value for path, value in flat.items() if isinstance(value, JsonRows)}
    listing = f"The arrays are: {', '.join(arrays) or 'none'}."
    if document and (wanted := source.mapping.get("rows")):
        for path in sorted(arrays, key=lambda path: path != wanted[0]):
            if plain(path) == plain(wanted[0]):
                return path
        raise RowError(f"--map rows={wanted[0]} is not an array in this file", hint=listing)
    samples = {p: Sample(list(map(flatten, rows.sample(3)))) for p, rows in arrays.items()}
    graded = [path for path, sample in samples.items() if _is_graded(sample)]
    usual = [path for _, _, path in matches("passed", names.WRAPPERS, arrays)]
    found = [path for path in usual if path in graded] or graded
    own = Sample([{path: value for path, value in flat.items() if "." not in path}])
    if (
        not set(found) & set(usual)
        and _is_graded(own)
        and (own.candidates("case") or own.candidates("input"))
    ):
        return None
    if len(found) > 1 and (plain(found[0]) != "results" or plain(found[1]).endswith("results")):
        raise RowError(
            f"cannot tell whether `{found[0]}` or `{found[1]}` holds the results",
            hint=f"{listing}\nChoose one, as in --map rows={found[0]}",
        )
    filled = [path for path, sample in samples.items() if sample.rows]
    return next(iter(found or usual or (filled if len(filled) == 1 else ())), None)


def _mapped_to_wrapper(
    wrapper: dict[str, Any], sample: Sample, paths: tuple[str, ...]
) -> tuple[str, ...]:
    return paths if all(p in wrapper and p not in sample.paths for p in paths) else ()


def _run_info(layout: _Layout, choices: Choices, system_paths: tuple[str, ...]) -> RunInfo:
    facts = Sample([{p: v for p, v in layout.wrapper.items() if isinstance(v, str | int | float)}])

    def fact(usual: tuple[str, ...]) -> Any:
        found = matches("input", usual, facts.paths)
        return facts.rows[0][found[0][2]] if found else None

    fields = {field: ",".join(paths) for field, paths in choices.items() if paths}
    fields |= {"rows": layout.path} if layout.path else {}
    system_paths = system_paths or tuple(facts.candidates("system")[:1])
    name = "/".join(filter(None, (values.label(facts.rows[0].get(p)) for p in system_paths)))
    if name:
        fields.setdefault("system", ",".join(system_paths))
    return RunInfo(
        system=System(name) if name else None,
        suite=values.label(fact(names.SUITES)),
        time=as_time(fact(names.TIMES)),
        producer_id=values.label(fact(names.RUN_IDS)),
        fields=fields,
    )
