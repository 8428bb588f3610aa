"""Runs as one flat table, with a row for each result."""

import os

from arro3.core import Table

from evalkit_plugins.analysis.queries.answers import FileFormat, to_arrow, write_file
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal, of_runs

_BYTES_PER_PIECE = 16_000_000
"""DuckDB needs several copies of the rows that it sorts, so it sorts a piece at a time."""

_EXPORTED = """
    r.run_id, runs.suite, runs.time as run_time, runs.partial as run_partial,
    runs.tags as run_tags, runs.lower_is_better as run_lower_is_better,
    runs.results as run_results,
    r.system, s.fingerprint as system_fingerprint, s.provider as system_provider,
    s.position as system_position, if(is_first_of_system, s.figures, null) as system_figures,
    r.case_id, c.name as case_name, c.key as case_key, c.variant as case_variant,
    c.basis as case_basis, c.producer_id as case_producer_id, c.task, c.description,
    c.input, c.vars, c.expected, c.metadata as case_metadata,
    r.trial, r.outcome, r.passed, r.score, r.error, r.reason, r.prompt, r.output,
    r.latency_ms, r.cost, r.input_tokens, r.output_tokens, r.total_tokens, r.cached, r.row_id,
    r.metadata, map_from_entries(r.metrics) as metrics, r.checks
"""
_FOR_NOTEBOOKS = """
    r.run_id, runs.suite, runs.time as run_time, r.system, r.case_id, c.name as case_name, c.task,
    r.trial, r.outcome, r.passed, r.score, r.error, r.reason,
    r.latency_ms, r.cost, r.input_tokens, r.output_tokens, r.total_tokens, r.cached,
    runs.partial as run_partial, to_json(runs.lower_is_better) as run_lower_is_better,
    s.fingerprint as system_fingerprint, s.provider as system_provider,
    s.position as system_position,
    c.key as case_key, c.variant as case_variant, c.basis as case_basis,
    c.producer_id as case_producer_id, c.description,
    c.input, c.vars, c.expected, r.prompt, r.output, c.metadata as case_metadata, r.metadata
"""
_METRIC = "r.metrics[list_position(list_transform(r.metrics, lambda m: m.name), {name})].value"
# Each piece gets a copy of its cases, or it would have to search and decompress them all.
_ROWS = """
    create or replace temp table flat_rows as
    with sized as (
        select r.run_id, position, case_id, system,
            500 + 100 * coalesce(len(checks), 0) + 20 * coalesce(len(metrics), 0)
                + coalesce(strlen(prompt), 0) + coalesce(strlen(output), 0) + c.bytes as bytes
        from results r join (
            select run_id, id, coalesce(strlen(input), 0) + coalesce(strlen(vars), 0) as bytes
            from cases where {runs}
        ) c on c.run_id = r.run_id and c.id = r.case_id
        where {results}
    )
    select run_id, position, case_id, row_number() over in_order as row_no,
        position = min(position) over (partition by run_id, system) as is_first_of_system,
        sum(bytes) over in_order // {bytes_per_piece} as piece
    from sized join runs on id = run_id
    window in_order as (order by time, run_id, position rows unbounded preceding);

    create or replace temp table flat_cases as
    from cases join (select distinct piece, run_id, case_id as id from flat_rows) using (run_id, id)
    where {runs}
"""
_PIECES = """
    select piece, list(distinct run_id), min(position), max(position)
    from flat_rows group by piece order by piece
"""
_PIECE = """
    select {columns}
    from (from results where {runs} and position between {first} and {last}) r
    join (from flat_rows where piece = {piece}) using (run_id, position)
    join flat_cases c on c.piece = {piece} and c.run_id = r.run_id and c.id = r.case_id
    join systems s on s.run_id = r.run_id and s.name = r.system
    join runs on runs.id = r.run_id
    order by row_no
"""


def write_flat_table(
    workspace: Workspace, path: str | os.PathLike[str], format: FileFormat
) -> None:
    """Write the workspace's runs, with every column that is needed to ingest them again."""
    write_file(workspace, _pieces(workspace, _EXPORTED), path, format)


def flat_table(workspace: Workspace) -> Table:
    """The workspace's runs, with a column for each metric and no nested columns."""
    runs = of_runs([run.id for run in workspace.runs])
    found = workspace.rows(f"select distinct name from metrics where {runs} order by name")
    metrics = [name for (name,) in found]
    values = [_METRIC.format(name=literal(name)) for name in metrics]
    queries = _pieces(workspace, ", ".join([_FOR_NOTEBOOKS, *values]))
    pieces = [to_arrow(workspace, sql) for sql in queries]
    batches = [batch for piece in pieces for batch in piece.to_batches()]
    table = Table.from_batches(batches, schema=pieces[0].schema)
    own = table.column_names[: table.num_columns - len(metrics)]
    taken = {*own, *metrics}
    return table.rename_columns([*own, *(_prefixed(n, taken) if n in own else n for n in metrics)])


def _prefixed(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"metric_{name}"
    return name


def _pieces(workspace: Workspace, columns: str) -> list[str]:
    """One or more queries whose answers, concatenated, are the whole table."""
    ids = [run.id for run in workspace.runs]
    runs, results = of_runs(ids), of_runs(ids, "r.run_id")
    workspace.rows(_ROWS.format(runs=runs, results=results, bytes_per_piece=_BYTES_PER_PIECE))
    return [
        _PIECE.format(columns=columns, piece=piece, runs=of_runs(run_ids), first=first, last=last)
        for piece, run_ids, first, last in workspace.rows(_PIECES) or [(0, [], 0, 0)]
    ]
