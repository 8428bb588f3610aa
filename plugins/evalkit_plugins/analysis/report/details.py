"""A case's input, outputs and reasons, cut to size in SQL so that no huge text is ever fetched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, islice

from msgspec import Struct, convert

from evalkit import Run, brief
from evalkit_plugins.analysis.comparison import Base, Baseline
from evalkit_plugins.analysis.report.grid import GridRow
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

MOST_TRIALS = 5
MOST_CHECKS = 30
MOST_FIELDS = 40
_CELLS_PER_QUERY = 4000
_LIMITS = 50_000, 20_000, 10_000, 5000, 2000
"""Texts are cut to the first of these lengths at which they fit `_PER_GROUP` characters in all."""
_PER_GROUP, _PER_CASE = 12_000_000, 400_000
_LONGEST_NOTE = 2000

_MACROS = """
    create or replace temp macro clip(text, most) as if(length(text) <= most, text,
        left(text, most // 2) || format(' … [{:,} characters left out] … ', length(text) - most)
            || right(text, most - most // 2));
    create or replace temp macro clipped_fields(object, count, most) as list_transform(
        map_entries(try_cast(object::json as map(varchar, varchar))),
        lambda field, n: if(n <= count, [clip(field.key, 100), clip(field.value, most)],
            ['…', 'more fields were left out'])
    )[:count + 1]
"""
_SIZES = """
    select case_no in (select unnest($broken::bigint[])), [{sizes}]
    from results r join candidate_members m on m.id = r.case_id where {results} group by 1
"""
_SIZE = "sum(least(coalesce(strlen(output), 0), {0}) + least(coalesce(strlen(prompt), 0), {0}))"
_CASES = """
    select case_no, {{
        id: id, input: clip(c.input, most), expected: clip(c.expected::json ->> '$', most),
        vars: clipped_fields(c.vars, {fields}, most),
        metadata: clipped_fields(c.metadata, {fields}, {note})
    }}
    from (select case_no, id, most from candidate_cases join wanted_cases using (case_no))
    join cases c using (id) where {cases}
"""
_CANDIDATE_CELLS = """
    select case_no, column_no, run_id, id, name
    from candidate_members semi join wanted_cases using (case_no), wanted_systems
"""
_BASE_CELLS = """
    select p.case_no, column_no, m.run_id, m.id, b.name
    from wanted_cases join case_pairs p using (case_no)
    join base_members m on m.case_no = p.base_no
    join base_systems b on b.run_id = m.run_id
    join system_pairs s on s.base_no = b.system_no
    join candidate_systems c on c.system_no = s.system_no
    join wanted_systems w on w.name = c.name
"""
# Outcomes take turns, so that the few trials that are kept show each of them.
_TRIALS = """
    with turns as (
        select case_no, column_no, r.run_id, position,
            row_number() over (
                partition by case_no, column_no, outcome order by r.run_id, position
            ) as turn
        from results r
        join ({cells}) c on c.run_id = r.run_id and c.id = r.case_id and c.name = r.system
        where {results}
    ), kept as (
        from turns qualify row_number() over (
            partition by case_no, column_no order by turn, run_id, position
        ) <= {trials}
    )
    select case_no, column_no, {{
        outcome: outcome, score: score, latency_ms: latency_ms, cost: cost, cached: cached,
        tokens: coalesce(total_tokens, input_tokens + output_tokens),
        reason: clip(coalesce(error, reason), {note}),
        prompt: clip(prompt, most), output: clip(output, most),
        digest: case when length(output) > most then left(md5(output), 12) end,
        metrics: list_transform(metrics[:{fields}], lambda m: (clip(m.name, 100), m.value)),
        fields: clipped_fields(r.metadata, {fields}, {note}),
        checks: list_transform(
            (list_filter(checks, lambda c: c.passed is not true)
                || list_filter(checks, lambda c: c.passed))[:{checks}],
            lambda c: {{
                name: clip(c.name, 100), passed: c.passed, score: c.score,
                expected: clip(c.expected, {note}), reason: clip(c.reason, {note})
            }}
        ),
        more_checks: greatest(len(checks) - {checks}, 0)
    }}
    from results r join kept using (run_id, position) join wanted_cases using (case_no)
    where {results}
    order by r.run_id, position
"""

Fields = list[tuple[str, str | None]]


class _Sparse(Struct, omit_defaults=True, gc=False):
    """As JSON, it leaves out what is not known."""


class Check(_Sparse):
    name: str | None = None
    passed: bool | None = None
    score: float | None = None
    expected: str | None = None
    reason: str | None = None


class Trial(_Sparse):
    outcome: str
    score: float | None = None
    latency_ms: float | None = None
    cost: float | None = None
    cached: bool = False
    tokens: int | None = None
    reason: str | None = None
    prompt: str | None = None
    output: str | None = None
    digest: str | None = None
    """Of the whole output, if it was cut."""
    metrics: list[tuple[str, float | None]] | None = None
    fields: Fields | None = None
    checks: list[Check] | None = None
    """Those that did not pass come first."""
    more_checks: int = 0


class Detail(_Sparse):
    id: str
    input: str | None = None
    expected: str | None = None
    vars: Fields | None = None
    metadata: Fields | None = None
    edit: list[str] = []
    trials: dict[int, list[Trial]] = {}
    """By the grid's column, as is `base_trials`."""
    base_trials: dict[int, list[Trial]] = {}


def details_of(
    workspace: Workspace, base: Base, run: Run, systems: Sequence[str], rows: Sequence[GridRow]
) -> Iterator[Detail]:
    """One for each row, in order. A baseline file has no outputs to give."""
    base_runs = [base] if isinstance(base, Run) else [] if isinstance(base, Baseline) else base
    lengths = _text_lengths(workspace, run, len(systems), rows, sides=2 if base_runs else 1)
    note = min(_LONGEST_NOTE, min(lengths.values(), default=0) // 2)
    limits = {"trials": MOST_TRIALS, "checks": MOST_CHECKS, "fields": MOST_FIELDS, "note": note}
    workspace.rows(_MACROS)
    workspace.put("wanted_systems", {"column_no": "integer", "name": "varchar"}, enumerate(systems))

    def trials(cells: str, runs: Sequence[Run]) -> dict[int, dict[int, list[Trial]]]:
        found: dict[int, dict[int, list[Trial]]] = defaultdict(dict)
        results = of_runs([each.id for each in runs], "r.run_id")
        sql = _TRIALS.format(cells=cells, results=results, **limits)
        for number, column, trial in workspace.rows(sql) if runs else ():
            found[number].setdefault(column, []).append(convert(trial, Trial))
        return found

    remaining = iter(rows)
    while batch := list(islice(remaining, _CELLS_PER_QUERY // len(systems))):
        wanted = [(row.number, lengths[row.number]) for row in batch]
        workspace.put("wanted_cases", {"case_no": "bigint", "most": "bigint"}, wanted)
        cases = dict(workspace.rows(_CASES.format(cases=of_runs([run.id], "c.run_id"), **limits)))
        now, before = trials(_CANDIDATE_CELLS, [run]), trials(_BASE_CELLS, base_runs or ())
        for row in batch:
            detail = convert(cases[row.number], Detail)
            detail.trials, detail.base_trials = now[row.number], before[row.number]
            detail.edit = [brief(change, note) for change in row.edit[:MOST_FIELDS]]
            yield detail


def _text_lengths(
    workspace: Workspace, run: Run, systems: int, rows: Sequence[GridRow], sides: int
) -> dict[int, int]:
    """How long each row's texts may be. The cases that broke have a budget of their own."""
    broken = {row.number for row in rows if "broke" in row.marks}
    sizes = ", ".join(map(_SIZE.format, _LIMITS))
    sql = _SIZES.format(sizes=sizes, results=of_runs([run.id], "r.run_id"))
    per_case = sides * min(systems * MOST_TRIALS, -(-run.results // run.cases))
    lengths = {}
    for is_broken, totals in workspace.rows(sql, {"broken": list(broken)}):
        fitting = compress(_LIMITS, (total * sides <= _PER_GROUP for total in totals))
        lengths[is_broken] = min(next(fitting, _LIMITS[-1]), _PER_CASE // per_case)
    return {row.number: lengths[row.number in broken] for row in rows}
