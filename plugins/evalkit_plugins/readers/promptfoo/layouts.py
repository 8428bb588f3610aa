"""Finds the rows, and the facts about the run, in each shape of file that Promptfoo writes."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from evalkit import (
    Claim,
    JsonRows,
    Record,
    RowError,
    Rows,
    RunInfo,
    Source,
    Strength,
    Totals,
    as_time,
    brief,
)
from evalkit_plugins.readers.promptfoo.columns import listed, read_columns
from evalkit_plugins.readers.promptfoo.figures import figures
from evalkit_plugins.readers.promptfoo.rows import RowMapper
from evalkit_plugins.readers.promptfoo.summaries import early_result, is_early_row, table_results

_VERSIONS = (None, 1, 2, 3)
_ROW_FIELDS = frozenset({"testIdx", "promptIdx", "testCase", "provider", "success", "score"})
_OWN_FIELDS = frozenset({"promptId", "gradingResult", "namedScores"})
_SAMPLE_ROWS = 5


def claim(source: Source) -> Claim | None:
    if source.syntax != "json":
        return None
    outline = source.outline
    if "evalId" in outline and "version" in _object(outline.get("results")):
        return Claim(Strength.SIGNATURE, "it has Promptfoo's evalId and results.version")
    rows = _summary(outline).get("results")
    sample = rows.sample(_SAMPLE_ROWS) if isinstance(rows, JsonRows) else source.sample
    if any(_is_row(row) or is_early_row(row) for row in sample):
        return Claim(Strength.SHAPE, "its rows have Promptfoo's fields")
    return None


def _is_row(row: Mapping[str, Any]) -> bool:
    """A row with Promptfoo's own fields counts even with a bad index, which reading reports."""
    return row.keys() >= _ROW_FIELDS and (
        type(row["testIdx"]) is type(row["promptIdx"]) is int or not _OWN_FIELDS.isdisjoint(row)
    )


def read(source: Source) -> Iterator[Record]:
    if "results" not in source.outline:
        yield _rows(source.rows(), RowMapper())
    else:
        yield from read_envelope(source.document())


def read_envelope(envelope: dict[str, Any]) -> Iterator[Record]:
    summary = _summary(envelope)
    within = () if summary is envelope else ("results",)
    version, rows = summary.get("version"), summary.get("results")
    if version not in _VERSIONS and (within or isinstance(version, int)):
        raise RowError(
            f"unknown Promptfoo format version {brief(repr(version), 20)}; 1 to 3 are read",
            field=(*within, "version"),
            hint="A newer evalkit may read it. Or export the eval as JSONL.",
        )
    if not isinstance(rows, JsonRows):
        raise RowError("expected an array of results", field=(*within, "results"))

    config, table = _object(envelope.get("config")), _object(summary.get("table"))
    heads = listed(summary.get("prompts") or _object(table.get("head")).get("prompts"))
    mapper = RowMapper(read_columns(heads, config))
    yield _run_info(envelope, summary, config)
    yield from figures(heads, config)
    body = table.get("body")
    if isinstance(body, JsonRows) and any("test" in line for line in body.sample(1)):
        yield from table_results(body, heads, rows, mapper)
    else:
        yield _rows(rows, mapper)


def _rows(rows: JsonRows, mapper: RowMapper) -> Rows:
    sample = rows.sample(_SAMPLE_ROWS)
    is_early = any(map(is_early_row, sample)) and not any(map(_is_row, sample))
    return Rows(rows.spans(), partial(early_result, mapper) if is_early else mapper)


def _run_info(envelope: dict[str, Any], summary: dict[str, Any], config: dict[str, Any]) -> RunInfo:
    stats = _object(summary.get("stats"))
    counts: list[Any] = [stats.get("successes"), stats.get("failures"), stats.get("errors", 0)]
    eval_id = envelope.get("evalId", envelope.get("id"))
    return RunInfo(
        suite=_text(config.get("description")),
        time=as_time(summary.get("timestamp") or envelope.get("createdAt")),
        producer_id=_text(eval_id),
        producer_version=_text(_object(envelope.get("metadata")).get("promptfooVersion")),
        reported=Totals(*counts) if all(type(count) is int for count in counts) else None,
        tags={n: str(v) for n, v in _object(config.get("tags")).items() if _is_scalar(v)},
    )


def _summary(envelope: dict[str, Any]) -> dict[str, Any]:
    """The object that holds the array of rows."""
    return _object(envelope.get("results")) or envelope


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)
