"""Finds the traits that set failing cells apart, and merges those that describe the same cells."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import exp, lgamma
from typing import NamedTuple, get_args

from evalkit import Run
from evalkit_plugins.analysis.triage import records, traits
from evalkit_plugins.analysis.triage.records import Example, Group, Kind, Member, Status, Trait
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

MOST_GROUPS = 10

_MOST_TRAITS = 60
_LEAST_SHARE = 0.02
"""A group must hold this share of the cells that have its status."""
_LEAST_ODDS_RATIO = 3
"""A trait must multiply a case's odds of going wrong by at least this."""
_CHANCE = 0.05
_SAME_CELLS = 0.8
"""Two traits whose cells overlap this much are described in one line."""
_MOST_SLICES_IN_A_LINE = 2

_TOTALS = "select status, count(distinct case_id) from triaged group by status"
_COUNTS = """
    with counts as (
        select status, kind, name, value, count(*) as cells, count(distinct case_id) as cases
        from traits join triaged using (position) group by all
    ), tried as (
        select kind, count(*) as tried
        from (select kind from counts group by kind, name, value having sum(cells) > 1)
        group by kind
    )
    select c.status, kind, name, value, c.cells, c.cases, coalesce(p.cases, 0), tried
    from counts c left join (from counts where status is null) p using (kind, name, value)
    join tried using (kind)
    where c.cells > 1 and (c.cases > 1 or kind = 'error')
        and c.cells >= $least * (select count(*) from triaged t where t.status = c.status)
        and c.status is not null
    order by all
"""
_HOLDERS = """
    select number, list(position), count(distinct text) = 1, arg_min(text, position)
    from triage_chosen join traits using (kind, name, value) join triaged using (position, status)
    group by number order by number
"""
_MEMBERS = """
    select position, name, case_id, system from triaged join cases on id = case_id
    where {run} and status is not null
"""
_EXAMPLES = f"""
    select position, left(coalesce(
        error,
        if(measure is null or outcome <> 'failed', reason, null),
        list_filter(checks, lambda c: not c.passed and ({traits.IS_RELEVANT_CHECK}))[1].reason
    ), 2000), left(output, 2000)
    from (from results where {{run}}) join triaged using (position)
    where position in (select unnest($positions::bigint[]))
"""


class _Count(NamedTuple):
    """How common a trait is among the cells of one status."""

    status: Status
    kind: Kind
    name: str
    value: str
    cells: int
    cases: int
    passing_cases: int
    tried: int
    """How many traits of this kind were tested, to correct for multiple comparisons."""


class _Shared(NamedTuple):
    """A trait, and the cells of one status that have it."""

    counts: _Count
    positions: frozenset[int]
    is_exact: bool
    text: str

    @property
    def topic(self) -> str:
        """The kind, but with openings counted as outputs, since both say much the same."""
        return "output" if self.counts.kind == "opening" else self.counts.kind


def find_groups(
    workspace: Workspace, run: Run, targets: Collection[traits.Target], score_sign: int
) -> list[Group]:
    """Group `targets` by what they share, largest first. A cell may be in several, or in none."""
    if len(targets) < 2:
        return []
    traits.of_targets(workspace, run, targets, score_sign)
    return _groups(workspace, run)


def failure_groups(workspace: Workspace, run: Run, *, without: Sequence[str] = ()) -> list[Group]:
    """`find_groups` for the cells with a failure or an error, except the case ids in `without`."""
    workspace.check_holds([run])
    if run.failed + run.errors < 2:
        return []
    traits.of_failures(workspace, run, without)
    return _groups(workspace, run)


def _groups(workspace: Workspace, run: Run) -> list[Group]:
    lines = sorted(_lines(_distinctive_traits(workspace)), key=lambda line: -len(line[0].positions))
    del lines[MOST_GROUPS:]
    if not lines:
        return []
    of_run = of_runs([run.id])
    members = {row[0]: Member(*row[1:]) for row in workspace.rows(_MEMBERS.format(run=of_run))}
    typical = [min(frozenset.intersection(*(each.positions for each in line))) for line in lines]
    rows = workspace.rows(_EXAMPLES.format(run=of_run), {"positions": typical})
    texts = {position: rest for position, *rest in rows}
    groups = []
    for line, position in zip(lines, typical, strict=True):
        lead, member = line[0], members[position]
        example = Example(member.case, member.case_id, member.system, *texts[position])
        found = [members[each] for each in sorted(lead.positions)]
        shared = [_as_trait(each, lead.positions) for each in line]
        shared.sort(key=lambda trait: (-trait.cells, get_args(Kind).index(trait.kind)))
        status = lead.counts.status
        groups.append(records.make_group(status, shared, example, found, len(run.systems)))
    return groups


def _as_trait(shared: _Shared, group: frozenset[int]) -> Trait:
    cells = len(shared.positions & group)
    return Trait(shared.counts.kind, shared.counts.name, shared.text, cells, shared.is_exact)


def _distinctive_traits(workspace: Workspace) -> list[_Shared]:
    """The traits that many failing cells and few passing ones have, most telling first."""
    totals = dict(workspace.rows(_TOTALS))
    counts = map(_Count._make, workspace.rows(_COUNTS, {"least": _LEAST_SHARE}))
    distinctive = [c for c in counts if _is_distinctive(c, totals[c.status], totals.get(None, 0))]
    distinctive.sort(
        key=lambda c: (-c.cells * c.cases / (c.cases + c.passing_cases), *_vagueness(c))
    )
    del distinctive[_MOST_TRAITS:]
    columns = {"number": "integer"} | dict.fromkeys(("status", "kind", "name", "value"), "varchar")
    chosen = [(n, c.status, c.kind, c.name, c.value) for n, c in enumerate(distinctive)]
    workspace.put("triage_chosen", columns, chosen)
    return [
        _Shared(distinctive[number], frozenset(positions), is_exact, text)
        for number, positions, is_exact, text in workspace.rows(_HOLDERS)
    ]


def _vagueness(count: _Count) -> tuple[bool, bool]:
    """A sort key: whole outputs before openings, and assertions with a value before bare ones."""
    return count.kind == "opening", not count.value


def _is_distinctive(count: _Count, failing: int, passing: int) -> bool:
    """Whether a trait sets the `failing` cases apart from the `passing` ones.

    It counts cases rather than cells, since a case tends to fail on every system at once.
    """
    is_exact_split = passing > 0 and count.cases == failing
    if not count.passing_cases and (count.kind != "slice" or is_exact_split):
        return True
    having, total = count.cases + count.passing_cases, failing + passing
    if having == total:
        return False
    agreeing = count.cases * (passing - count.passing_cases)
    disagreeing = count.passing_cases * (failing - count.cases)
    if agreeing < _LEAST_ODDS_RATIO * disagreeing:
        return False
    return _fisher_p_value(count.cases, having, failing, total) * count.tried <= _CHANCE


def _fisher_p_value(both: int, having: int, failing: int, total: int) -> float:
    """Fisher's exact test, one-sided."""

    def log_choose(n: int, k: int) -> float:
        return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

    every_way = log_choose(total, failing)
    return sum(
        exp(log_choose(having, k) + log_choose(total - having, failing - k) - every_way)
        for k in range(both, min(having, failing) + 1)
    )


def _lines(shared: Sequence[_Shared]) -> Iterator[list[_Shared]]:
    """The traits of each group: the one that defines its cells, then those with nearly the same."""
    explained: defaultdict[str, set[int]] = defaultdict(set)

    def is_unexplained(trait: _Shared) -> bool:
        return 2 * len(trait.positions & explained[trait.topic]) < len(trait.positions)

    for lead in filter(is_unexplained, shared):
        alike = [each for each in shared if _overlap(lead, each) >= _SAME_CELLS]
        line, common, per_topic = [], lead.positions, Counter[str]()
        for each in [lead, *(other for other in alike if other is not lead)]:
            room = _MOST_SLICES_IN_A_LINE if each.topic == "slice" else 1
            if per_topic[each.topic] < room and common & each.positions:
                line.append(each)
                common &= each.positions
                per_topic[each.topic] += 1
            explained[each.topic] |= each.positions
        yield line


def _overlap(one: _Shared, other: _Shared) -> float:
    both = len(one.positions & other.positions)
    return both / (len(one.positions) + len(other.positions) - both)
