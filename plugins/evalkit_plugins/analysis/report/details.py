"""A case's input, outputs and reasons, cut to size in SQL so that no huge text is ever fetched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

from msgspec import Raw, json

from evalkit import Run, brief
from evalkit_plugins.analysis.comparison import Base, Baseline
from evalkit_plugins.analysis.report.grid import GridRow
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.rendering.page_data import MOST_UNPACKED_BYTES

MOST_TRIALS = 5
MOST_CHECKS = 30
MOST_FIELDS = 40
_LIMITS = 50_000, 20_000, 10_000, 5000, 2000
"""Texts are cut to the first of these lengths at which they fit `_PER_GROUP` characters in all."""
_PER_GROUP, _PER_CASE = 12_000_000, 400_000
_LONGEST_NOTE = 2000

_MACROS = """
    create or replace temp macro clip(text, most) as if(
        strlen(text) <= most or length(text) <= most, text,
        left(text, most // 2) || format(' … [{:,} characters left out] … ', length(text) - most)
            || right(text, most - most // 2));
    create or replace temp macro clipped_fields(object, count, most) as list_transform(
        map_entries(try_cast(object::json as map(varchar, varchar))),
        lambda field, n: if(n <= count, [clip(field.key, 100), clip(field.value, most)],
            ['…', 'more fields were left out'])
    )[:count + 1];
    create or replace temp macro finite(number) as if(isfinite(number), number, null)
"""
_SIZES = """
    select case_no in (select unnest($broken::bigint[])), [{sizes}],
        sum(200 + coalesce(strlen(metadata), 0) + 100 * least(coalesce(len(checks), 0), {checks})
            + 20 * least(coalesce(len(metrics), 0), {fields}))
    from candidate_results group by 1
"""
_SIZE = "sum(least(coalesce(strlen(output), 0), {0}) + least(coalesce(strlen(prompt), 0), {0}))"
_CASES = """
    select case_no, json_strip_nulls(to_json({{
        id: id, input: clip(c.input, most), expected: clip(c.expected::json ->> '$', most),
        vars: clipped_fields(c.vars, {fields}, most),
        metadata: clipped_fields(c.metadata, {fields}, {note})
    }}))
    from (select case_no, id, most from candidate_cases join wanted_cases using (case_no))
    join cases c using (id) where {cases}
"""
_CELLS = {
    "candidate": """
        select case_no, column_no, case_no as own_case, system_no as own_system
        from wanted_cases, candidate_systems join report_columns using (name)
    """,
    "base": """
        select case_no, column_no, base_case as own_case, base_system as own_system
        from wanted_cases join grid using (case_no)
        join candidate_systems using (system_no) join report_columns using (name)
    """,
}
# Trials are picked from each outcome in turn, so that the few that are kept show every outcome.
_TRIALS = """
    with turns as (
        select c.case_no, column_no, run_id, position, row_number() over (
            partition by c.case_no, column_no, outcome order by run_id, position
        ) as turn
        from {side}_results r join ({cells}) c on own_case = r.case_no and own_system = system_no
    ), kept as (
        from turns qualify row_number() over (
            partition by case_no, column_no order by turn, run_id, position
        ) <= {trials}
    )
    select r.run_id, position, case_no, column_no,
        clip(prompt, most), clip(output, most), json_strip_nulls(to_json({{
        outcome: outcome, score: finite(score), latency_ms: finite(latency_ms), cost: finite(cost),
        cached: nullif(cached, false),
        tokens: coalesce(total_tokens, input_tokens + output_tokens),
        reason: clip(coalesce(error, reason), {note}),
        digest: if(strlen(output) > most and length(output) > most, left(md5(output), 12), null),
        metrics: [(clip(m.name, 100), finite(m.value)) for m in metrics[:{fields}]],
        fields: clipped_fields(r.metadata, {fields}, {note}),
        checks: list_transform(
            (list_filter(checks, lambda c: c.passed is not true)
                || list_filter(checks, lambda c: c.passed))[:{checks}],
            lambda c: {{
                name: clip(c.name, 100), passed: c.passed, score: finite(c.score),
                expected: clip(c.expected, {note}), reason: clip(c.reason, {note})
            }}
        ),
        more_checks: if(len(checks) > {checks}, len(checks) - {checks}, null)
    }}))
    from results r join kept using (run_id, position) join wanted_cases using (case_no)
    where {results}
"""

Detail = dict[str, Any]
"""The fields of `_CASES` and, if there are any, `edit`, `trials` and `base_trials`."""


def details_of(
    workspace: Workspace, base: Base, run: Run, systems: int, rows: Sequence[GridRow]
) -> Iterator[Detail]:
    """The details of as many of the first `rows` as a page can hold."""
    base_runs = _runs_of(base)
    lengths, rows_per_page = _plan(workspace, run, systems, rows, sides=2 if base_runs else 1)
    note = min(_LONGEST_NOTE, min(lengths.values(), default=0) // 2)
    limits = {"trials": MOST_TRIALS, "checks": MOST_CHECKS, "fields": MOST_FIELDS, "note": note}
    workspace.rows(_MACROS)

    rows = rows[:rows_per_page]
    wanted = [(row.number, lengths[row.number]) for row in rows]
    workspace.put("wanted_cases", {"case_no": "bigint", "most": "bigint"}, wanted)
    cases = dict(workspace.rows(_CASES.format(cases=of_runs([run.id], "c.run_id"), **limits)))
    now = _trials(workspace, "candidate", [run], limits)
    before = _trials(workspace, "base", base_runs, limits)
    for row in rows:
        edit = [brief(change, note) for change in row.edit[:MOST_FIELDS]]
        more = {
            "edit": edit,
            "trials": now.pop(row.number, None),
            "base_trials": before.pop(row.number, None),
        }
        yield json.decode(cases[row.number]) | {name: part for name, part in more.items() if part}


def _runs_of(base: Base) -> Sequence[Run]:
    """The runs that a base consists of. A baseline file has none, and so no outputs to show."""
    if base is None or isinstance(base, Baseline):
        return []
    return [base] if isinstance(base, Run) else base


def _trials(
    workspace: Workspace, side: str, runs: Sequence[Run], limits: dict[str, int]
) -> dict[int, dict[int, list[Raw]]]:
    """The trials of one side as JSON, by the grid's row and column."""
    if not runs:
        return {}
    results = of_runs([run.id for run in runs], "r.run_id")
    rows = workspace.rows(_TRIALS.format(side=side, cells=_CELLS[side], results=results, **limits))
    found: dict[int, dict[int, list[Raw]]] = defaultdict(dict)
    for _, _, number, column, *trial in sorted(rows, key=lambda row: row[:2]):
        found[number].setdefault(column, []).append(_trial(*trial))
    return found


def _trial(prompt: str | None, output: str | None, other_fields: str) -> Raw:
    """Add the long texts to the JSON object `other_fields`, which is faster here than in DuckDB."""
    texts = {"prompt": prompt, "output": output}
    known = {name: text for name, text in texts.items() if text is not None}
    if not known:
        return Raw(other_fields)
    members = json.encode(known)[1:-1]
    return Raw(b"%b,%b}" % (other_fields[:-1].encode(), members))


def _plan(
    workspace: Workspace, run: Run, systems: int, rows: Sequence[GridRow], sides: int
) -> tuple[dict[int, int], int]:
    """How long each row's texts may be, and about how many rows a page can hold.

    The cases that broke have a budget of their own.
    """
    broken = {row.number for row in rows if "broke" in row.marks}
    sql = _SIZES.format(
        sizes=", ".join(map(_SIZE.format, _LIMITS)),
        checks=MOST_CHECKS,
        fields=MOST_FIELDS,
    )
    results_per_row = sides * min(systems * MOST_TRIALS, ceil(run.results / run.cases))
    lengths, size = {}, 0
    for is_broken, totals, other_fields in workspace.rows(sql, {"broken": list(broken)}):
        fitting = (n for n, total in enumerate(totals) if total * sides <= _PER_GROUP)
        choice = next(fitting, -1)
        lengths[is_broken] = min(_LIMITS[choice], _PER_CASE // results_per_row)
        size += totals[choice] + other_fields
    rows_per_page = ceil(MOST_UNPACKED_BYTES / (size / run.results * results_per_row))
    return {row.number: lengths[row.number in broken] for row in rows}, rows_per_page
