"""Slices: the results that have one value for a key, such as `topic=refunds`.

A key is looked up in the case's metadata, the result's metadata, the vars and the task, and the
first that has it counts. A list puts a result in one slice for each of its items.
"""

from collections.abc import Iterator, Sequence

from attrs import frozen

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.settings import check_type
from evalkit_plugins.analysis.statistics import rounded, wilson
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal, of_runs
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import Section

NO_VALUE = "(none)"
"""What the results that lack the key are listed under."""

# A case's results mostly have the same metadata, which is then parsed once for them all.
_SLICES = """
    with alike as (
        select case_id, metadata, list(position) as positions from results
        where {run} and {where} group by all
    ), described as (
        select positions, json_deep_merge(
            json_object('task', task), coalesce({vars}, '{{}}')::json,
            coalesce(r.metadata, '{{}}')::json, coalesce(c.metadata, '{{}}')::json
        ) as fields
        from alike r join cases c on c.id = r.case_id where {run}
    ), entries as ({entries})
    select unnest(positions) as position, key, value
    from (
        select positions, key, unnest(list_distinct([
            nullif(item ->> '$', '')
            for item in if(json_type(value) = 'ARRAY', value::json[], [value])
            if json_type(item) not in ('OBJECT', 'ARRAY', {skipped_type})
        ])) as value
        from entries
    )
"""
_ONE_KEY = """
    select positions, {key} as key,
        list_filter(json_extract(fields, [{paths}]), lambda v: json_type(v) <> 'NULL')[1] as value
    from described
"""
_EVERY_KEY = """
    from (
        select positions, unnest(map_entries(fields::map(varchar, json)), max_depth := 2)
        from described
    )
    where strlen(value) <= 500 and not starts_with(key, '_')
"""
_KEYS = "select key from ({slices}) group by key order by count(distinct value), key limit 30"
_SUMMARIES = """
    select value, system, count(*), count(pass_rate), sum(passes)::bigint, sum(failures)::bigint,
        sum(errors)::bigint, avg(pass_rate), avg(score)
    from (
        select value, system, avg(passed::int) as pass_rate, avg(score) as score,
            count(*) filter (outcome = 'passed') as passes,
            count(*) filter (outcome = 'failed') as failures,
            count(*) filter (outcome = 'error') as errors
        from results r left join ({slices}) using (position)
        where {results} and case_id not in (select unnest($without::varchar[]))
        group by value, system, case_id
    )
    group by value, system
    order by min(round(avg(pass_rate), 9)) over (partition by value), value, system
"""


@frozen
class SliceSummary:
    """How one system did on one slice. The means average the trials of each case first."""

    value: str
    system: str
    cases: int
    graded_cases: int
    """The cases that have a verdict."""
    passed: int
    """A count of results, as are `failed` and `errors`."""
    failed: int
    errors: int
    pass_rate: float | None
    score: float | None


def slices_sql(
    run: Run, key: str | None = None, where: str = "true", *, labels_only: bool = False
) -> str:
    """A query for `position`, `key` and `value`: a row for each result and each slice it is in.

    Without `key`, it has every key with a short value. `where` is a condition on the results.
    `labels_only` leaves out the vars and the numbers with a fraction.
    """
    entries = _EVERY_KEY
    if key is not None:
        check_type("by", key, str, "the name of one key")
        name = "/" + key.replace("~", "~0").replace("/", "~1")
        paths = dict.fromkeys([name, name.replace(".", "/")])  # a dot may lead into an object
        entries = _ONE_KEY.format(key=literal(key), paths=", ".join(map(literal, paths)))
    return _SLICES.format(
        entries=entries,
        where=where,
        run=of_runs([run.id]),
        vars="null" if labels_only else "vars",
        skipped_type="'DOUBLE'" if labels_only else "'NULL'",
    )


def slice_keys(workspace: Workspace, run: Run) -> list[str]:
    """Some keys to suggest, those with the fewest values first."""
    return [key for (key,) in workspace.rows(_KEYS.format(slices=slices_sql(run)))]


def breakdown(
    workspace: Workspace, run: Run, key: str, *, without: Sequence[str] = ()
) -> list[SliceSummary]:
    """Each system on each slice of `key`, lowest pass rate first. `without` has ids of cases."""
    sql = _SUMMARIES.format(slices=slices_sql(run, key), results=of_runs([run.id], "r.run_id"))
    rows = workspace.rows(sql, {"without": without})
    if not any(value for value, *_ in rows):
        raise EvalkitError(
            f"no case has {key!r} in its metadata or its vars",
            hint=f"The keys are: {', '.join(slice_keys(workspace, run)) or 'none'}.",
        )
    return [
        SliceSummary(value or NO_VALUE, *counts, *map(rounded, (pass_rate, score)))
        for value, *counts, pass_rate, score in rows
    ]


def slice_sections(key: str, slices: Sequence[SliceSummary]) -> Iterator[Section]:
    rows: list[Sequence[str]] = []
    for each in slices:
        rate = each.pass_rate
        interval = None if rate is None else wilson(rate, each.graded_cases)
        counts = map(display.count, (each.cases, each.cases - each.graded_cases or None))
        rates = display.percent(rate), display.percent_range(interval), display.number(each.score)
        rows.append((each.value, each.system, *counts, *rates))
    if rows:
        header: Sequence[str] = key, "system", "cases", "no verdict", "pass rate", "95% CI", "score"
        header, rows = display.known_columns(header, rows)
        yield Section(f"By {key}", header, rows, range(2, len(header)), is_prominent=True)
