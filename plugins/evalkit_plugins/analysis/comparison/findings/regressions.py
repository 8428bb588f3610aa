"""The reasons to fail: what got worse."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from attrs import evolve

from evalkit import EvalkitError, counted
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import COST, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import ComparisonData, Delta, Reason, SystemPair
from evalkit_plugins.rendering.display import listed

_UNCONFIRMED = (
    "there are too few trials to rule out noise. Confirm with `rerun=...`, "
    "or set `fail_on='suite'` to fail only on an overall drop"
)
_MOST_SYSTEMS = 3


def regressions(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    policy, score = judgement.policy, judgement.score.name
    dropped = defaultdict(list)
    for system in found.systems:
        for delta in system.deltas:
            if delta.is_judged and delta.is_clear and delta.is_worse:
                dropped[delta.kind, delta.measure].append((system, delta))
    yield from _broken_cases(found, policy, has_dropped=bool(dropped))
    names = {PASSED: "the pass rate", SCORE: "the score" if score == SCORE else score}
    for moves in dropped.values():
        system, delta = moves[0]
        what = f"{names.get(delta.kind, delta.measure)} {'fell' if delta.change < 0 else 'rose'}"
        summary = message = f"{what} {_on_each(found, moves)}"
        if len(moves) > 1:
            summary = f"{what} on {len(moves):,} systems"
        elif len(found.systems) == 1 and delta is system.main_delta:
            summary = f"{what} overall"  # the headline has its figures
        if policy.fail_on == "thresholds":
            yield Reason("dropped", "pass", f"{message}; `fail_on='thresholds'` allows it", summary)
        else:
            yield Reason("dropped", "fail", message, summary)
    for system in found.systems:
        yield from _check_max_drop(system, policy.max_drop)
    yield from _check_expense(found, COST, policy.max_cost_increase)
    yield from _check_expense(found, LATENCY, policy.max_latency_increase)


def _broken_cases(found: ComparisonData, policy: Policy, *, has_dropped: bool) -> Iterator[Reason]:
    if not (broke := found.having("broke")):
        return
    cases = {cell.case_id for cell in broke}
    measures = sorted({cell.measure for cell in broke if cell.measure})
    summary = counted(len(cases), "case") + (" broke" if policy.fail_on == "case" else " got worse")
    if measures and all(cell.measure for cell in broke):
        summary += f" on {listed(measures)}"
    elif measures:
        summary += f", some only on {listed(measures)}"
    if policy.fail_on != "case":
        yield Reason("broke", "pass", f"{summary}; `fail_on={policy.fail_on!r}` allows it", summary)
        return
    doubtful = cases - {cell.case_id for cell in broke if cell.is_confirmed}
    if has_dropped:  # an overall drop supports a fallen score, but one flip may still be luck
        doubtful &= {cell.case_id for cell in broke if cell.trials and not cell.measure}
    if doubtful:
        summary += " (unconfirmed)" if doubtful == cases else f" ({len(doubtful):,} unconfirmed)"
    advice = f": {_UNCONFIRMED}" if doubtful and not (has_dropped or found.reruns) else ""
    yield Reason("broke", "fail", summary + advice, summary)


def _on_each(found: ComparisonData, moves: Sequence[tuple[SystemPair, Delta]]) -> str:
    if len(found.systems) == 1:
        return moves[0][1].from_to
    largest_first = sorted(moves, key=lambda move: -abs(move[1].change))
    return listed([f"{d.from_to} on {s.name}" for s, d in largest_first], _MOST_SYSTEMS, 200)


def _check_max_drop(system: SystemPair, limit: float | None) -> Iterator[Reason]:
    delta = system.main_delta
    if limit is None or delta is None:
        return
    if delta.kind == PASSED and limit > 1:
        raise EvalkitError(
            f"a pass rate cannot fall by {limit:g}, so `max_drop=...` checks nothing",
            hint="Give a share, such as 0.05 or 5%.",
        )
    if delta.is_worse and abs(delta.change) > limit + 1e-9:
        message = f"the {delta.measure} of {system.name} got worse by {abs(delta.change):.4g}"
        summary = f"the {delta.measure} got worse by more than {limit:g}"
        yield Reason("max-drop", "fail", f"{message}, more than {limit:g}", summary)


def _check_expense(found: ComparisonData, kind: str, limit: float | None) -> Iterator[Reason]:
    """A clear rise in cost or latency gets a note, and any rise beyond the limit fails."""
    code = f"max-{kind}-increase"

    def is_beyond(delta: Delta) -> bool:
        return limit is not None and delta.after > delta.before * (1 + limit + 1e-9)

    moves = [(s, delta) for s in found.systems for delta in s.deltas if delta.kind == kind]
    beyond = [move for move in moves if is_beyond(move[1])]
    if risen := beyond or [(s, d) for s, d in moves if d.is_clear and d.change > 0]:
        most = max(d.after / d.before - 1 if d.before > 0 else float("inf") for _, d in risen)
        summary = f"{kind} rose" if most == float("inf") else f"{kind} rose {most:,.0%}"
        message = f"the mean latency rose {_on_each(found, risen)}"
        if kind == COST:
            bulk = [(s, evolve(d, before=d.before * 1000, after=d.after * 1000)) for s, d in risen]
            message = f"the cost of 1,000 calls rose {_on_each(found, bulk)}"
        if beyond:
            yield Reason(code, "fail", f"{message}, more than the {limit:,.0%} allowed", summary)
        else:
            yield Reason(f"{kind}-rose", "pass", message, summary)
    elif limit is not None and not moves:
        message = f"the rise in {kind} cannot be checked, since no case has it on both sides"
        yield Reason(code, "cannot-judge", message, f"the rise in {kind} is unknown")
