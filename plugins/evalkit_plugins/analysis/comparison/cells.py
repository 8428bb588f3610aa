"""Judges each paired cell, and each system as a whole."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen

from evalkit import EvalkitError
from evalkit_plugins.analysis import statistics
from evalkit_plugins.analysis.comparison.evidence import METRIC, Side
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.statistics import Trials
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal

_GRADES = """
    select case_no, system_no,
        max(n) filter (measure = {verdict}) as trials,
        round(max({passes}) filter (measure = {verdict}))::bigint as passes,
        max(total / n) filter (measure = {value}) as score,
        max(low) filter (measure = {value}) as low,
        max(high) filter (measure = {value}) as high,
        coalesce(max(low) filter (measure = 'error') = 1, false) and score is null as is_errored
    from {side}_cells where measure in ({verdict}, {value}, 'error') group by all
"""
# A cell is compared by its verdicts, or where a side has none to give, by its scores.
_JOINED = """
    create or replace temp table joined as
    with base as (
        select p.case_no, s.system_no, b.* exclude (case_no, system_no)
        from ({base}) b
        join case_pairs p on p.base_no = b.case_no
        join system_pairs s on s.base_no = b.system_no
    ), candidate as ({candidate}),
    judging as (select distinct system_no from candidate where trials is not null)
    select case_no, system_no, b.passes as base_passes, b.trials as base_trials, c.passes, c.trials,
        b.score as base_score, c.score, b.low as base_low, b.high as base_high,
        case when abs(c.score - b.score) > 1e-9 * abs(b.score) then {sign} * (c.score - b.score)
            else 0 end as gain,
        case
            when case_no in (select case_no from known_failures) then 'known'
            when c.is_errored then 'errored'
            when b.trials > 0 and c.trials > 0 then 'verdicts'
            when b.score is null and b.trials is null then 'new'
            when c.score is null or (b.trials > 0 and system_no in (from judging)) then 'missing'
            else 'scores'
        end as way
    from candidate c full join base b using (case_no, system_no)
    where system_no in (select system_no from judged_systems)
"""
_KINDS = """
    select system_no, base_passes, base_trials, passes, trials, count(*)
    from joined where way = 'verdicts' group by all
"""
_STATUSES = """
    create or replace temp table statuses as
    select j.*, case
        when way = 'verdicts' then k.status
        when way = 'new' then 'same'
        when way <> 'scores' then way
        when gain < -$drop and {sign} * j.score < {sign} * {worst} then 'broke'
        when gain > $drop and {sign} * j.score > {sign} * {best} then 'fixed'
        when gain < 0 then 'noisy'
        else 'same'
    end as status
    from joined j left join kinds k using (base_passes, base_trials, passes, trials)
"""
_UNCHECKED = """
    select system_no, count_if(way = 'new' and score is not null) as unchecked,
        count_if(way in ('verdicts', 'scores'))
    from joined semi join case_pairs using (case_no) semi join system_pairs using (system_no)
    group by 1 having unchecked > 0 order by 1
"""


@frozen
class Measure:
    """What is compared: the measure that gives verdicts, if any, and the one that gives scores."""

    verdict: str | None
    value: str
    sign: int


@frozen
class Judgement:
    compared: int
    p_values: dict[int, float]
    """For each of the candidate's systems, that it dropped as a whole."""


def choose_measure(workspace: Workspace, sides: Sequence[Side], policy: Policy) -> Measure:
    name = policy.metric or "score"
    is_lower_better = policy.lower_is_better or any(name in s.lower_is_better for s in sides)
    sign = -1 if is_lower_better else 1
    if not policy.metric and not (
        policy.lower_is_better and any(s.verdicts_are_scores for s in sides)
    ):
        return Measure("passed", "score", sign)
    found = [
        dict(workspace.rows(f"select measure, bool_and(is_binary) from {s.name}_cells group by 1"))
        for s in sides
    ]
    value = METRIC + name if name != "score" or METRIC + name in found[-1] else "score"
    if not any(value in measures for measures in found):
        known = sorted(m.removeprefix(METRIC) for m in found[-1] if m.startswith(METRIC))
        raise EvalkitError(
            f"there is no metric {name!r}", hint=f"The metrics are: {', '.join([*known, 'score'])}."
        )
    return Measure(value if all(m.get(value, True) for m in found) else None, value, sign)


def judge(workspace: Workspace, measure: Measure, policy: Policy) -> Judgement:
    """Fill `statuses`, from the sides' cells and their pairs."""
    is_inverted = measure.sign < 0 and measure.verdict != "passed"
    grades = {
        side: _GRADES.format(
            side=side,
            verdict=literal(measure.verdict or ""),
            value=literal(measure.value),
            passes="n - total" if is_inverted else "total",
        )
        for side in ("base", "candidate")
    }
    workspace.rows(_JOINED.format(sign=measure.sign, **grades))

    by_system: dict[int, Counter[Trials]] = {}
    for system, *trials, count in workspace.rows(_KINDS):
        by_system.setdefault(system, Counter())[Trials(*trials)] = count
    kinds = sum(by_system.values(), Counter[Trials]())
    columns = dict.fromkeys(Trials._fields, "bigint") | {"status": "varchar"}
    workspace.put("kinds", columns, [(*kind, status) for kind, status in classify(kinds).items()])

    [(spread,)] = workspace.rows("select coalesce(max(base_high) - min(base_low), 0) from joined")
    worst, best = ("base_low", "base_high")[:: measure.sign]
    drop = spread / 2 if policy.score_drop is None else policy.score_drop
    sql = _STATUSES.format(sign=measure.sign, worst=worst, best=best)
    workspace.rows(sql, {"drop": float(drop) * (1 + 1e-9)})

    gains = workspace.rows(
        "select system_no, list(gain) from joined where way = 'scores' group by 1"
    )
    tests = [(system, statistics.permutation(cells)) for system, cells in by_system.items()]
    tests += [(system, statistics.sign_flip(values)) for system, values in gains]
    corrected = zip(statistics.holm([p for _, p in tests]), (s for s, _ in tests), strict=True)
    p_values = {system: p for p, system in sorted(corrected, reverse=True)}
    return Judgement(kinds.total() + sum(len(values) for _, values in gains), p_values)


def unchecked(workspace: Workspace) -> list[tuple[int, int, int]]:
    """Each system that has paired cells which only the run graded: how many, and how many both."""
    return workspace.rows(_UNCHECKED)


def classify(kinds: Counter[Trials]) -> dict[Trials, str]:
    broke = statistics.broken(kinds)
    fixed = statistics.broken({kind.mirrored(): count for kind, count in kinds.items()})

    def status(kind: Trials) -> str:
        dropped = kind.passes * kind.base_trials < kind.base_passes * kind.trials
        if kind in broke:
            return "broke"
        return "fixed" if kind.mirrored() in fixed else "noisy" if dropped else "same"

    return {kind: status(kind) for kind in kinds}
