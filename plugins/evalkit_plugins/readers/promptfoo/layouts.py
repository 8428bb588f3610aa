"""Finds the rows, and the facts about the run, in each shape of file that Promptfoo writes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from evalkit import JsonRows, Record, RowError, Rows, RunInfo, Source, Totals, as_time, brief
from evalkit_plugins.readers.common import nested, numbers, object_or_empty, text_or_none, total
from evalkit_plugins.readers.promptfoo import SAMPLE_ROWS, is_early_row, is_row
from evalkit_plugins.readers.promptfoo.columns import listed, read_columns
from evalkit_plugins.readers.promptfoo.figures import figures
from evalkit_plugins.readers.promptfoo.rows import RowMapper
from evalkit_plugins.readers.promptfoo.summaries import early_result, table_results

_VERSIONS = (None, 1, 2, 3)
_COUNTS = {"testPassCount": "successes", "testFailCount": "failures", "testErrorCount": "errors"}


def read(source: Source) -> Iterator[Record]:
    if "results" in source.outline:
        yield from read_envelope(source.document())
    elif source.has("head.prompts", "body"):  # the table alone, as the web viewer saves it
        yield from read_envelope(_envelope_of_table(source.document()))
    else:
        yield _rows(source.rows(), RowMapper())


def _envelope_of_table(table: dict[str, Any]) -> dict[str, Any]:
    heads = listed(nested(table, "head", "prompts"))
    counts = [numbers(nested(head, "metrics")) for head in heads]
    stats = {stat: total(own.get(name) for own in counts) for name, stat in _COUNTS.items()}
    return {"table": table, "results": table["body"], "stats": numbers(stats)}


def read_envelope(envelope: dict[str, Any]) -> Iterator[Record]:
    """Read the object that Promptfoo wraps its rows in, with the config and the totals."""
    summary = object_or_empty(envelope.get("results")) or envelope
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

    config, table = object_or_empty(envelope.get("config")), object_or_empty(summary.get("table"))
    heads = listed(summary.get("prompts") or nested(table, "head", "prompts"))
    mapper = RowMapper(read_columns(heads, config))
    yield _run_info(envelope, summary, config)
    yield from figures(heads, config)
    body = table.get("body")
    if isinstance(body, JsonRows) and any("test" in line for line in body.sample(1)):
        yield from table_results(body, heads, rows, mapper)
    else:
        yield _rows(rows, mapper)


def _rows(rows: JsonRows, mapper: RowMapper) -> Rows:
    sample = rows.sample(SAMPLE_ROWS)
    is_early = any(map(is_early_row, sample)) and not any(map(is_row, sample))
    return Rows(rows.spans(), partial(early_result, mapper) if is_early else mapper)


def _run_info(envelope: dict[str, Any], summary: dict[str, Any], config: dict[str, Any]) -> RunInfo:
    stats = object_or_empty(summary.get("stats"))
    counts: list[Any] = [stats.get("successes"), stats.get("failures"), stats.get("errors", 0)]
    tags = object_or_empty(config.get("tags"))
    eval_id = envelope.get("evalId", envelope.get("id"))
    return RunInfo(
        suite=text_or_none(config.get("description")),
        time=as_time(summary.get("timestamp") or envelope.get("createdAt")),
        producer_id=text_or_none(eval_id),
        producer_version=text_or_none(nested(envelope, "metadata", "promptfooVersion")),
        reported=Totals(*counts) if all(type(count) is int for count in counts) else None,
        tags={name: str(tag) for name, tag in tags.items() if isinstance(tag, str | int | float)},
    )
