"""Runs as one flat table, with a row for each result."""

import os

from arro3.core import Table

from evalkit_plugins.analysis.queries.queries import FileFormat, query_to_arrow, query_to_file
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal, of_runs

_EXPORTED = """
    r.run_id, runs.suite, runs.time as run_time, runs.partial as run_partial,
    runs.tags as run_tags, runs.lower_is_better as run_lower_is_better,
    runs.results as run_results,
    r.system, s.fingerprint as system_fingerprint, s.provider as system_provider,
    if(r.position = first_position, s.figures, null) as system_figures,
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
    c.key as case_key, c.variant as case_variant, c.basis as case_basis,
    c.producer_id as case_producer_id, c.description,
    c.input, c.vars, c.expected, r.prompt, r.output, c.metadata as case_metadata, r.metadata
"""
_FLAT = """
    select {columns}
    from results r
    join cases c on c.run_id = r.run_id and c.id = r.case_id
    join systems s on s.run_id = r.run_id and s.name = r.system
    join runs on runs.id = r.run_id
    join (
        select run_id, system, min(position) as first_position from results r where {results}
        group by all
    ) f on f.run_id = r.run_id and f.system = r.system
    where {results} and {cases}
    order by runs.time, r.run_id, r.position
"""


def export(workspace: Workspace, path: str | os.PathLike[str], format: FileFormat) -> None:
    """Write the workspace's runs to a file. As JSONL or CSV, it can be ingested again."""
    query_to_file(workspace, _select(workspace, _EXPORTED), path, format)


def flat_table(workspace: Workspace) -> Table:
    """The workspace's runs, with a column for each metric and none that is nested."""
    runs = of_runs([run.id for run in workspace.runs])
    found = workspace.rows(f"select distinct name from metrics where {runs} order by name")
    metrics = [name for (name,) in found]
    means = [f"list_avg([m.value for m in r.metrics if m.name = {literal(n)}])" for n in metrics]
    table = query_to_arrow(workspace, _select(workspace, ", ".join([_FOR_NOTEBOOKS, *means])))
    own = table.column_names[: table.num_columns - len(metrics)]
    taken = {*own, *metrics}
    return table.rename_columns([*own, *(_prefixed(n, taken) if n in own else n for n in metrics)])


def _prefixed(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"metric_{name}"
    return name


def _select(workspace: Workspace, columns: str) -> str:
    ids = [run.id for run in workspace.runs]
    results, cases = of_runs(ids, "r.run_id"), of_runs(ids, "c.run_id")
    return _FLAT.format(columns=columns, results=results, cases=cases)
