"""The keys of the cases' metadata that are worth filtering by."""

from collections import defaultdict
from collections.abc import Sequence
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
        select case_no, null::integer as column_no, metadata::json as metadata from candidate_cases
        union select case_no, null, json_object('task', task)
            from candidate_cases where task is not null
        union select case_no, column_no, r.metadata::json
            from results r join candidate_members m on m.id = r.case_id
            join facet_systems s on s.name = r.system
            where {results} and r.metadata is not null
    ), entries as (
        select case_no, column_no,
            unnest(map_entries(try_cast(metadata as map(varchar, json))), max_depth := 2)
        from described
    ), items as (
        select case_no, column_no, key,
            unnest(if(json_type(value) = 'ARRAY', value::json[], [value])) as item
        from entries where not starts_with(key, '_') and length(key) <= 100
    ), held as (
        select key, item ->> '$' as value, case_no, if(
            bool_or(column_no is null) or count(distinct column_no) = $systems,
            [], list_sort(list(distinct column_no))
        ) as columns
        from items
        where json_type(item) not in ('OBJECT', 'ARRAY', 'NULL', 'DOUBLE') and length(item) <= 200
        group by all
    ), few as (
        select key from held group by key having count(distinct value) <= $most
    )
    select key, value, list((case_no, columns)) from held semi join few using (key)
    group by key, value order by key, value
"""


@frozen
class Facet:
    key: str
    values: list[str]
    of_case: dict[int, list[list[int]]]
    """For a row's number, its values. Each is an index, and then the grid's columns that have
    the value, unless all do."""


def find_facets(workspace: Workspace, run: Run, systems: Sequence[str]) -> list[Facet]:
    """Those that put some cases together and leave other cells out. The most used come first."""
    workspace.put("facet_systems", {"column_no": "integer", "name": "varchar"}, enumerate(systems))
    sql = _VALUES.format(results=of_runs([run.id], "r.run_id"))
    rows = workspace.rows(sql, {"most": MOST_VALUES, "systems": len(systems)})
    facets = []
    for key, group in groupby(rows, lambda row: row[0]):
        _, values, members = zip(*group, strict=True)
        of_case = defaultdict(list)
        for index, holders in enumerate(members):
            for number, columns in holders:
                of_case[number].append([index, *columns])
        differs_by_system = any(columns for holders in members for _, columns in holders)
        divides = differs_by_system or min(map(len, members)) < run.cases
        if divides and max(map(len, members)) > 1:
            facets.append(Facet(key, list(values), dict(of_case)))
    facets.sort(key=lambda f: (-len(f.of_case), len(f.values)))
    return facets[:MOST_FACETS]
