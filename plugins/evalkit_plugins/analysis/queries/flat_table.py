"""Runs as one flat table, with a row for each result."""

import os

from evalkit_plugins.analysis.queries.queries import FileFormat, query_to_file
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

_FLAT = """
    select r.run_id, runs.suite, runs.time as run_time, runs.partial as run_partial,
        runs.tags as run_tags, runs.lower_is_better as run_lower_is_better,
        r.system, s.fingerprint as system_fingerprint, s.provider as system_provider,
        r.case_id, c.name as case_name, c.key as case_key, c.variant as case_variant,
        c.basis as case_basis, c.producer_id as case_producer_id, c.task, c.description,
        c.input, c.vars, c.expected, c.metadata as case_metadata,
        r.trial, r.outcome, r.passed, r.score, r.error, r.reason, r.prompt, r.output,
        r.latency_ms, r.cost, r.input_tokens, r.output_tokens, r.total_tokens, r.cached, r.row_id,
        r.metadata, map_from_entries(r.metrics) as metrics, r.checks
    from results r
    join cases c on c.run_id = r.run_id and c.id = r.case_id
    join systems s on s.run_id = r.run_id and s.name = r.system
    join runs on runs.id = r.run_id
    where {results} and {cases}
    order by runs.time, r.run_id, r.position
"""


def export(workspace: Workspace, path: str | os.PathLike[str], format: FileFormat) -> None:
    """Write the workspace's runs to a file. As JSONL or CSV, it can be ingested again."""
    ids = [run.id for run in workspace.runs]
    sql = _FLAT.format(results=of_runs(ids, "r.run_id"), cases=of_runs(ids, "c.run_id"))
    query_to_file(workspace, sql, path, format)
