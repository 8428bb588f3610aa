"""The keys of the metadata that are worth filtering the grid by."""

from collections import defaultdict
from functools import cache

from attrs import frozen

from evalkit import Run
from evalkit_plugins.analysis.slices import slices_sql
from evalkit_plugins.analysis.workspace import Workspace

MOST_FACETS = 8
MOST_VALUES = 200

# `columns` has a bit for each of the grid's columns that has the value, or is 0 if all have it.
# A key makes a useful filter if some value has several cases, and some value leaves cells out.
_FACETS = """
    with held as (
        select key, value, case_no, bit_or(1::bigint << column_no) as columns
        from ({slices}) join report_results using (position)
        where length(key) <= 100 and length(value) <= 200 group by all
    ), marked as materialized (
        select key, value, case_no, if(columns = all_columns, 0, columns) as columns
        from held join (
            select case_no, bit_or(1::bigint << column_no) as all_columns
            from report_results group by case_no
        ) using (case_no)
    ), by_value as (
        select key, value, list(case_no) as cases, list(columns) as columns
        from marked group by all
    ), keys as (
        select key, count(*) as size from by_value group by key
        having size <= {most_values} and max(len(cases)) > 1
            and (max(list_max(columns)) > 0 or min(len(cases)) < {cases})
    ), chosen as (
        select key, row_number() over (order by count(distinct case_no) desc, size, key) as rank
        from marked join keys using (key) group by key, size
    )
    select key, value, cases, columns from by_value join chosen using (key)
    where rank <= {most_facets} order by rank, value
"""


@frozen
class Facet:
    key: str
    values: list[str]
    of_case: dict[int, list[tuple[int, ...]]]
    """Each case's values, by its row's number.

    A value is an index into `values`, followed by the grid's columns that have it, unless all do.
    """


def find_facets(workspace: Workspace, run: Run) -> list[Facet]:
    """The run's facets, starting with the keys that the most cases have."""
    sql = _FACETS.format(
        slices=slices_sql(run, labels_only=True),
        most_values=MOST_VALUES,
        most_facets=MOST_FACETS,
        cases=run.cases,
    )

    @cache
    def entry(index: int, bits: int) -> tuple[int, ...]:
        return index, *(column for column in range(bits.bit_length()) if bits >> column & 1)

    facets: dict[str, Facet] = {}
    for key, value, cases, columns in workspace.rows(sql):
        facet = facets.setdefault(key, Facet(key, [], defaultdict(list)))
        for number, bits in zip(cases, columns, strict=True):
            facet.of_case[number].append(entry(len(facet.values), bits))
        facet.values.append(value)
    return list(facets.values())
