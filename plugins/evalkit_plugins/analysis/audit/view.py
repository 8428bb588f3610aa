"""Prints an audit."""

from collections.abc import Callable, Iterator, Sequence

from evalkit import brief, cli, counted
from evalkit_plugins.analysis.audit.grid import VERDICT
from evalkit_plugins.analysis.audit.records import Audit, AuditedCase, Kind, spending
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import VERDICT_WORDS, Section
from evalkit_plugins.terminal.sections import print_sections
from evalkit_plugins.terminal.shared import COLOURS

_SUSPECT_KINDS: dict[Kind, str] = {
    "inverted": "Inverted: weaker systems do better; check the expected answer",
    "leaning": "Possibly inverted, but it could be chance",
}
_READINGS = (
    (0.9, "the set tells these systems apart well"),
    (0.8, "the set tells these systems apart"),
    (0.6, "the set shows only large differences"),
)


def print_audit(found: Audit, fail_under: float | None, *, whole: bool) -> None:
    if fail_under is not None:
        verdict = found.verdict(fail_under)
        if verdict == "cannot-judge":
            why = found.gaps[0].message
        else:
            relation = "under" if verdict == "fail" else "at least"
            why = f"the reliability, {found.reliability:.4f}, is {relation} {fail_under}"
        cli.say(f"{VERDICT_WORDS[verdict]}: {why}", bold=True, fg=COLOURS[verdict])
    sizes = f"{counted(len(found.cases), 'case')} on {counted(len(found.systems), 'system')}"
    direction = " (lower is better)" if found.lower_is_better else ""
    cli.say(f"Audit of {sizes}, by {found.measure}{direction}", bold=True)
    for notice in found.gaps + found.notes:
        cli.say(f"  - {notice.message}")
    cli.say()
    for title, figure, meaning in _findings(found):
        cli.say(f"{title:<24}  {figure:>8}  {meaning}")
    print_sections(_sections(found, whole=whole), whole=whole)


def _findings(found: Audit) -> Iterator[tuple[str, str, str]]:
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
        yield "needed for this ranking", counted(len(kept), "case"), _spent(found, kept)


def _spent(found: Audit, cases: list[AuditedCase]) -> str:
    part, whole = spending(cases), spending(found.cases)
    amounts = [f"{part.results:,} of {counted(whole.results, 'result')}"]
    if whole.cost and part.cost is not None:
        amounts.append(f"{display.dollars(part.cost)} of {display.dollars(whole.cost)}")
    if whole.tokens and part.tokens is not None:
        amounts.append(f"{part.tokens:,} of {counted(whole.tokens, 'token')}")
    return ", ".join(amounts)


def _sections(found: Audit, *, whole: bool) -> Iterator[Section]:
    """The audit's tables. Cases that always pass or always fail are listed only with `whole`."""
    shown = display.percent if found.measure == VERDICT else display.number
    yield _ranking(found, shown)
    for kind, title in _SUSPECT_KINDS.items():
        rows = [
            (case.name, shown(case.difficulty), f"{case.discrimination:.2f}", f"{case.p:.4f}")
            for case in found.having(kind)
        ]
        yield _cases(title, ("case", found.measure, "correlation", "p"), rows, (1, 2, 3))
    copies = [(case.name, first.name) for first, *others in found.duplicates for case in others]
    yield _cases("Near-duplicates", ("case", "is like"), copies)
    if whole:
        for kind in "always passed", "always failed":
            names = [(case.name, case.key) for case in found.having(kind)]
            yield _cases(kind.capitalize(), ("case", "key"), names)


def _cases(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int] = ()
) -> Section:
    return Section(f"{title} ({counted(len(rows), 'case')})", header, rows, right)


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
