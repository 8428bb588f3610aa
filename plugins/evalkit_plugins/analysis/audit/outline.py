"""An audit as a headline, findings and sections."""

from collections.abc import Callable, Iterator

from evalkit import brief, counted
from evalkit_plugins.analysis.audit.grid import VERDICT
from evalkit_plugins.analysis.audit.records import Audit, AuditedCase, spending
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import VERDICT_WORDS, Section

_READINGS = (
    (0.9, "the set tells these systems apart well"),
    (0.8, "the set tells these systems apart"),
    (0.6, "the set shows only large differences"),
)


def headline(found: Audit) -> str:
    sizes = f"{counted(len(found.cases), 'case')} on {counted(len(found.systems), 'system')}"
    direction = " (lower is better)" if found.lower_is_better else ""
    return f"Audit of {sizes}, by {found.measure}{direction}"


def verdict(found: Audit, fail_under: float) -> str:
    judged = found.verdict(fail_under)
    word = VERDICT_WORDS[judged]
    if judged == "cannot-judge":
        return f"{word}: {found.gaps[0].message}"
    relation = "under" if judged == "fail" else "at least"
    return f"{word}: the reliability, {found.reliability:.4f}, is {relation} {fail_under}"


def findings(found: Audit) -> Iterator[tuple[str, str, str]]:
    """What was measured, its figure, and what that means."""
    if (reliability := found.reliability) is not None:
        readings = (text for least, text in _READINGS if reliability >= least)
        reading = next(readings, "the set cannot tell these systems apart")
        yield "reliability", f"{reliability:.3f}", "too little evidence" if found.gaps else reading
    if (difference := found.smallest_difference) is not None:
        is_rate = found.measure == VERDICT
        shown = f"{difference * 100:.1f} pt" if is_rate else display.number(difference)
        yield "smallest real difference", shown, "systems closer than this are tied"
    graded = sum(system.graded for system in found.systems)
    cells = counted(len(found.cases) * len(found.systems), "cell")
    errors = counted(sum(system.errors for system in found.systems), "error")
    yield "coverage", display.percent(found.coverage), f"{graded:,} of {cells} graded, {errors}"
    for title, cases in [
        ("always passed", found.having("always passed")),
        ("always failed", found.having("always failed")),
        ("near-duplicates", [case for group in found.duplicates for case in group[1:]]),
    ]:
        if cases:
            yield title, counted(len(cases), "case"), _spent(found, cases)
    if len(kept := found.reduced.cases) < len(found.cases):
        yield "enough for this ranking", counted(len(kept), "case"), _spent(found, kept)


def _spent(found: Audit, cases: list[AuditedCase]) -> str:
    part, whole = spending(cases), spending(found.cases)
    amounts = [f"{part.results:,} of {counted(whole.results, 'result')}"]
    if whole.cost and part.cost is not None:
        amounts.append(f"{display.dollars(part.cost)} of {display.dollars(whole.cost)}")
    if whole.tokens and part.tokens is not None:
        amounts.append(f"{part.tokens:,} of {counted(whole.tokens, 'token')}")
    return ", ".join(amounts)


def sections(found: Audit, *, whole: bool) -> Iterator[Section]:
    """The cases that always pass or always fail are listed only with `whole`."""
    shown = display.percent if found.measure == VERDICT else display.number
    yield _ranking(found, shown)
    for title, cases in [
        ("Inverted: weaker systems do better; check the expected answer", found.having("inverted")),
        ("Possibly inverted, but it could be chance", found.having("leaning")),
    ]:
        if cases:
            rows = [
                (c.name, shown(c.difficulty), f"{c.discrimination:.2f}", f"{c.p:.4f}")
                for c in cases
            ]
            header = "case", found.measure, "correlation", "p"
            yield Section(f"{title} ({counted(len(cases), 'case')})", header, rows, (1, 2, 3))
    if copies := [(c.name, first.name) for first, *others in found.duplicates for c in others]:
        yield Section(
            f"Near-duplicates ({counted(len(copies), 'case')})", ("case", "is like"), copies
        )
    for kind in ("always passed", "always failed") if whole else ():
        if idle := [(case.name, case.key) for case in found.having(kind)]:
            yield Section(
                f"{kind.capitalize()} ({counted(len(idle), 'case')})", ("case", "key"), idle
            )


def _ranking(found: Audit, shown: Callable[[float | None], str]) -> Section:
    systems = found.systems
    columns = [
        ("rank", [display.count(s.rank) for s in systems]),
        ("system", [s.name for s in systems]),
        (found.measure, [shown(s.mean) for s in systems]),
    ]
    if found.coverage < 1:
        columns += [
            ("adjusted", [shown(s.adjusted) for s in systems]),
            ("coverage", [display.percent(s.graded / len(found.cases)) for s in systems]),
            ("errors", [display.count(s.errors) for s in systems]),
        ]
    numbers = [0, *range(2, len(columns))]
    if any(s.tied_with for s in systems):
        columns.append(("tied with", [_ties(s.tied_with, len(systems) - 1) for s in systems]))
    header, cells = zip(*columns, strict=True)
    return Section("Ranking", header, list(zip(*cells, strict=True)), numbers, is_list=False)


def _ties(names: list[str], others: int) -> str:
    return "all the others" if len(names) == others > 1 else brief(", ".join(names), 200)
