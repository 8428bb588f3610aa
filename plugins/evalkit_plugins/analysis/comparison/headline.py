"""A comparison's first line: the verdict, why, and the pass rate before and after."""

from collections import defaultdict

from evalkit import counted
from evalkit_plugins.analysis.comparison.records import ComparisonData
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.display import listed
from evalkit_plugins.rendering.outline import VERDICT_WORDS

_MOST_REASONS = 4


def headline(found: ComparisonData) -> str:
    return f"{VERDICT_WORDS[found.verdict]}: {explanation(found)}. {totals(found)}"


def explanation(found: ComparisonData) -> str:
    why = list(dict.fromkeys(reason.summary or reason.message for reason in found.reasons))
    also = [note.summary for note in found.notes if note.summary]
    if why:
        if len(why) > _MOST_REASONS:
            why[_MOST_REASONS:] = [f"and {len(why) - _MOST_REASONS:,} more"]
        return "; ".join(why) + (f". Also, {listed(also, width=200)}" if also else "")
    return f"{found.claim}, but {listed(also, width=200)}" if also else found.claim


def totals(found: ComparisonData) -> str:
    facts = ", ".join(_counts(found))
    if level := ", ".join(filter(None, (_figure(found), _level(found)))):
        facts = f"{level} ({facts})"
    return facts[0].upper() + facts[1:]


def remarks(found: ComparisonData) -> list[str]:
    """The reasons and notes that say more than the headline does."""
    first = headline(found)
    said = [r.message for r in found.reasons + found.notes if r.message not in first]
    return [*said, *could_have_missed(found)]


def could_have_missed(found: ComparisonData) -> list[str]:
    """For a pass, a sentence on how large a drop could have gone unnoticed."""
    deltas = [system.main_delta for system in found.systems if system.main_delta]
    if not deltas or found.verdict != "pass" or found.has("dropped"):
        return []
    weakest = max(deltas, key=lambda delta: delta.detectable or 0)
    size = weakest.detectable
    if not size or any(delta.is_worse and abs(delta.change) > size for delta in deltas):
        return []  # a larger drop than that was seen, and re-runs have cleared it
    is_rate = weakest.kind == "passed"
    amount = f"{min(size, 1) * 100:.1f} points" if is_rate else weakest.shown(size)
    change = f"an overall {'rise' if weakest.better == 'lower' else 'drop'} of up to {amount}"
    cases = counted(weakest.cases, "case")
    return [f"with {cases}, the gate could have missed {change} in the {weakest.measure}"]


def _figure(found: ComparisonData) -> str:
    """The producer's headline figure, unless it is a mean of the cells or a reason has given it."""
    is_told = any(reason.code == "figure-changed" and reason.summary for reason in found.findings)
    if len(found.systems) != 1 or not found.judged_figures or is_told:
        return ""
    figure = found.judged_figures[0]
    before, after = map(display.number, (figure.before, figure.after))
    return f"figure {listed([figure.name])} {before} → {after}"


def _level(found: ComparisonData) -> str:
    """The main measure, over all the paired cells."""
    deltas = [system.main_delta for system in found.systems if system.main_delta]
    if not deltas:
        return "" if found.pass_rate is None else f"pass rate {display.percent(found.pass_rate)}"
    main = min(deltas, key=lambda delta: delta.kind != "passed")
    alike = [delta for delta in deltas if delta.measure == main.measure]
    cases = sum(delta.cases for delta in alike)
    before = sum(delta.before * delta.cases for delta in alike) / cases
    after = sum(delta.after * delta.cases for delta in alike) / cases
    name = f"mean {main.measure}" if main.kind == "metric" else main.measure
    return f"{name} {main.shown(before)} → {main.shown(after)}"


def _counts(found: ComparisonData) -> list[str]:
    counts = found.counts
    parts = ["no baseline" if found.base is None else f"{counted(found.paired, 'case')} paired"]
    outcomes = {(suspect.case_id, suspect.system): suspect.outcome for suspect in found.suspects}
    by_outcome = defaultdict(list)
    if not found.has("dropped"):
        for cell in found.having("noisy"):
            by_outcome[outcomes.get((cell.case_id, cell.system), "unsettled")].append(cell)
    kinds = {
        "fixed": found.having("fixed"),
        "flaky": by_outcome["flaky"],
        "possibly worse": by_outcome["unsettled"],
        "allowed to fail": found.having("known"),
    }
    for words, cells in kinds.items():
        if cases := len({cell.case_id for cell in cells}):
            parts.append(f"{cases:,} {words}")
    if found.already_failing:
        parts.append(f"{found.already_failing:,} already failing")
    parts += [f"{counts[n]:,} {n}" for n in ("edited", "added", "removed") if counts.get(n)]
    if found.added_systems:
        parts.append(f"{counted(len(found.added_systems), 'new system')} not compared")
    if found.errors:
        parts.append(counted(found.errors, "error"))
    return parts
