"""Finds the traits of a run's cells, and leaves them in two temporary tables.

`triaged` has one trial for each cell to explain, and for a sample of the cells that pass, whose
`status` is null. `traits` has a row for each trait of each of those trials. Cells share a trait
if its `kind`, `name` and `value` are equal.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalkit import Run
from evalkit_plugins.analysis.slices import slices_sql
from evalkit_plugins.analysis.triage.records import Status
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs


class Target(NamedTuple):
    """A cell to explain."""

    case_id: str
    system: str | None
    """None means every system on which the case did not pass."""
    status: Status
    measure: str | None = None
    """The score or metric that got worse, or None for the verdict.

    Only that measure's checks are looked at, since the others may have failed all along.
    """
    sign: int = 1
    """-1 if a lower value of that measure is better."""


_MOST_PASSING = 2000
_SAMPLED_TEXTS = 200
_MOST_TYPICAL = 8
_LEAST_SIMILARITY = 0.65
_OPENING_WORDS = 6

# A cell is represented by its worst trial. Passing cells are sampled from the systems that have
# targets, so that a mere difference between systems is not taken for a cause.
_TRIAGED = """
    create or replace temp table triaged as
    with cells as (
        select case_id, system, bool_and(outcome in ('passed', 'unjudged')) as is_passing,
            bool_or(outcome = 'failed') as has_failed,
            arg_min(
                position, (outcome <> 'failed', outcome <> 'error', {sign} * score, position)
            ) as position
        from results where {run} group by all
    ), targets as ({targets}), passing as (
        select position, case_id, system, null, null from cells
        anti join targets using (case_id, system)
        where is_passing
        qualify dense_rank() over (order by system not in (select system from targets)) = 1
        order by hash(case_id, system) limit {most}
    )
    from targets union all from passing
"""
_GIVEN = """
    select coalesce(worst.position, c.position) as position, c.case_id, c.system, status, measure
    from cells c join triage_targets t using (case_id)
    left join (
        select case_id, system, arg_min(position, (sign * each.value, position)) as position
        from (select case_id, system, position, unnest(metrics) as each from results where {run})
        join triage_targets using (case_id, system)
        where each.name = measure group by all
    ) worst on worst.case_id = c.case_id and worst.system = c.system
    where coalesce(t.system = c.system, not is_passing)
"""
_FAILING = """
    select position, case_id, system, if(has_failed, 'failed', 'errored') as status,
        null::varchar as measure
    from cells where not is_passing and case_id not in (select case_id from triage_targets)
"""
IS_RELEVANT_CHECK = "measure is null or list_contains([c.name, c.metric], measure)"
"""SQL for whether the check `c` concerns the measure on which a cell of `triaged` got worse."""
# Only the two ends of a long output are compared, which bounds the work for each result.
_TEXTS = r"""
    create or replace temp table triaged_texts as
    with ends as (
        select position, status, left(error, 300) as error,
            if(measure is null or outcome <> 'failed', left(reason, 300), null) as reason,
            list_transform(checks, lambda c: {{
                name: coalesce(c.name || ' (' || nullif(c.metric, c.name) || ')', c.name),
                expected: left(c.expected, 300),
                passed: c.passed or not ({is_relevant})
            }}) as checks,
            case when error is null then
                if(length(output) > 300, left(output, 200) || ' ' || right(output, 100), output)
            end as output
        from (from results where {run}) join triaged using (position)
    ), spaced as (
        select *, trim(regexp_replace(lower(output), '{separators}', ' ', 'g')) as words from ends
    )
    select position, status, error, reason, checks, output,
        if(length(words) < 4, trim(lower(output), E' \n\t\r'), words) as wording
    from spaced
"""
# A lone space is not matched, since replacing each takes most of the time.
_SEPARATORS = r"[\s[:punct:][:digit:]]{2,}|[\t\n\f\r[:punct:][:digit:]]"
# The terms of a text are its words and, so that their order counts, its pairs of words.
_TERMS = """
    select *, list_distinct(
        list_transform(split, lambda word: hash(word))
        || list_transform(split[2:], lambda word, place: hash(split[place] || ' ' || word))
    ) as terms
    from (select *, string_split(wording, ' ') as split from ({wordings}))
"""
_COMMON_WORDINGS = f"""
    select wording, count(*) as cells from triaged_texts where status is not null and wording <> ''
    group by wording order by cells desc, hash(wording) limit {_SAMPLED_TEXTS}
"""
_EVERY_WORDING = "select distinct wording from triaged_texts where exists (from triage_typical)"
_NEAREST_TYPICAL = f"""
    select t.wording, arg_min(m.wording, m.place) as typical
    from ({_TERMS.format(wordings=_EVERY_WORDING)}) t,
        ({_TERMS.format(wordings="from triage_typical")}) m
    where 2 * len(list_intersect(t.terms, m.terms))
        >= {_LEAST_SIMILARITY} * (len(t.terms) + len(m.terms))
    group by all
"""
_IDS_AND_NUMBERS = r"\b(req|id)[_:=-] ?[\w-]+|[\w-]*\d([\w.,:-]*\w)?|\b[0-9a-f]{6,}\b"
# A passing cell gets the trait of its only assertion too. Any failure would have to fail that
# assertion, so it explains nothing, and this keeps it from standing out.
_TRAITS = rf"""
    with assertions as (
        select position, status, unnest(checks, max_depth := 2), len(checks) = 1 as is_only,
            len(list_distinct(list_transform(checks, lambda c: c.name))) = 1 as is_only_kind
        from triaged_texts where error is null
    )
    select position, 'assertion' as kind, name, expected as value, expected as text from assertions
        where expected <> '' and (not passed or (status is null and is_only))
    union select position, 'assertion', name, '', '' from assertions
        where not passed or (status is null and is_only_kind)
    union all select position, 'reason', '', reason, reason from triaged_texts
        where reason <> '' and error is null and coalesce(len(checks), 0) = 0
    union all select position, 'error', '',
            left(regexp_replace(lower(error), '{_IDS_AND_NUMBERS}', '#', 'g'), 200), error
        from triaged_texts where error is not null
    union all select position, 'output', '', coalesce(typical, wording), output
        from triaged_texts left join ({_NEAREST_TYPICAL}) using (wording) where output is not null
    union all select position, 'opening', '', lower(opening), opening
        from (
            select position, regexp_extract(output, '^\s*(?:\S+\s+){{{_OPENING_WORDS}}}') as opening
            from triaged_texts
        )
        where opening <> ''
"""


def of_targets(workspace: Workspace, run: Run, targets: Iterable[Target], sign: int) -> None:
    """Make the tables, with these cells to explain. `sign` is -1 if a lower score is better."""
    columns = dict.fromkeys(("case_id", "system", "status", "measure"), "varchar")
    workspace.put("triage_targets", columns | {"sign": "integer"}, targets)
    _make_tables(workspace, run, _GIVEN.format(run=of_runs([run.id])), sign)


def of_failures(workspace: Workspace, run: Run, without: Sequence[str]) -> None:
    """Make the tables for every cell with a failure or an error, except the cases in `without`."""
    workspace.put("triage_targets", {"case_id": "varchar"}, [(case_id,) for case_id in without])
    _make_tables(workspace, run, _FAILING, sign=1)


def _make_tables(workspace: Workspace, run: Run, targets: str, sign: int) -> None:
    of_run = of_runs([run.id])
    workspace.rows(_TRIAGED.format(run=of_run, targets=targets, sign=sign, most=_MOST_PASSING))
    workspace.rows(_TEXTS.format(run=of_run, separators=_SEPARATORS, is_relevant=IS_RELEVANT_CHECK))
    columns = {"place": "integer", "wording": "varchar"}
    workspace.put("triage_typical", columns, enumerate(_typical_outputs(workspace)))
    slices = slices_sql(run, where="position in (select position from triaged)")
    workspace.rows(
        f"create or replace temp table traits as from ({_TRAITS}) "
        f"union all select position, 'slice', key, value, value from ({slices});"
        "drop table triaged_texts"
    )


def _typical_outputs(workspace: Workspace) -> list[str]:
    """The outputs that have the most near copies. Only a sample is compared, to bound the time."""
    terms_of: dict[str, tuple[int, int]] = {}
    bit_of: dict[int, int] = {}
    near_copies = Counter[str]()
    sample = _TERMS.format(wordings=_COMMON_WORDINGS)
    sql = f"select wording, cells, terms from ({sample}) order by cells desc, hash(wording)"
    for wording, cells, listed in workspace.rows(sql):
        terms = sum(1 << bit_of.setdefault(term, len(bit_of)) for term in listed)  # a set, as bits
        for typical, (known, size) in terms_of.items():
            if 2 * (terms & known).bit_count() >= _LEAST_SIMILARITY * (len(listed) + size):
                near_copies[typical] += cells
                break
        else:
            terms_of[wording] = terms, len(listed)
    return [typical for typical, _ in near_copies.most_common(_MOST_TYPICAL)]
