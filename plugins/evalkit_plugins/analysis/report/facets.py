"""The keys of the cases' metadata that are worth filtering by."""

from collections import defaultdict
from itertools import groupby

from attrs import frozen

from evalkit import Run
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

MOST_FACETS = 8
MOST_VALUES = 200

# A generic file keeps its other fields with each result. A list gives a case several values.
_VALUES = """
    with described as (
        select case_no, metadata::json as metadata from candidate_cases
        union select case_no, json_object('task', task) from candidate_cases where task is not null
        union select case_no, r.metadata::json
            from results r join candidate_members m on m.id = r.case_id
            where {results} and r.metadata is not null
    ), entries as (
        select case_no,
            unnest(map_entries(try_cast(metadata as map(varchar, json))), max_depth := 2)
        from described
    ), items as (
        select case_no, key,
            unnest(if(json_type(value) = 'ARRAY', value::json[], [value])) as item
        from entries where not starts_with(key, '_') and length(key) <= 100
    ), named as (
        select key, item ->> '$' as value, list(distinct case_no) as cases from items
        where json_type(item) not in ('OBJECT', 'ARRAY', 'NULL', 'DOUBLE') and length(item) <= 200
        group by all
    )
    from named qualify count(*) over (partition by key) <= $most order by key, value
"""


@frozen
class Facet:
    key: str
    values: list[str]
    of_case: dict[int, list[int]]
    """For a row's number, the indexes of its values."""


def find_facets(workspace: Workspace, run: Run) -> list[Facet]:
    """Those that put some cases together and leave others out. The most used come first."""
    sql = _VALUES.format(results=of_runs([run.id], "r.run_id"))
    facets = []
    for key, group in groupby(workspace.rows(sql, {"most": MOST_VALUES}), lambda row: row[0]):
        _, values, members = zip(*group, strict=True)
        of_case = defaultdict(list)
        for index, numbers in enumerate(members):
            for number in numbers:
                of_case[number].append(index)
        if min(map(len, members)) < run.cases and max(map(len, members)) > 1:
            facets.append(Facet(key, list(values), dict(of_case)))
    facets.sort(key=lambda f: (-len(f.of_case), len(f.values)))
    return facets[:MOST_FACETS]
