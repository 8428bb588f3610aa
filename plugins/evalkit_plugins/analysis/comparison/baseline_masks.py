"""Masks a baseline that was made from runs of store format 1, which may hold credentials."""

from attrs import asdict, evolve

from evalkit import MASK, digest, mask, numbered
from evalkit_plugins.analysis.comparison.baseline_file import Baseline, BaselineCase
from evalkit_plugins.matching.systems import SystemFacts


def mask_baseline(baseline: Baseline) -> Baseline:
    systems = [SystemFacts(**mask(asdict(system))) for system in baseline.systems]
    unique = numbered([system.name for system in systems])
    names = {old.name: new for old, new in zip(baseline.systems, unique, strict=True)}
    return evolve(
        baseline,
        dataset=mask(baseline.dataset),
        providers=sorted(set(mask(baseline.providers))),
        systems=[evolve(s, name=name) for s, name in zip(systems, names.values(), strict=True)],
        edits={names[name]: ages for name, ages in baseline.edits.items()},
        figures={names[name]: figures for name, figures in baseline.figures.items()},
        cases=[_mask_case(case, names) for case in baseline.cases],
    )


def _mask_case(case: BaselineCase, system_names: dict[str, str]) -> BaselineCase:
    variables, names = mask([case.vars, [test.name for test in case.tests]])
    digests = dict(case.var_digests)
    # Where format 1 masked a value, digests of only the others would pass for a full record.
    if digests or MASK not in str(case.vars):
        pairs = zip(variables.items(), case.vars.values(), strict=True)
        digests = {name: digest(true) for (name, shown), true in pairs if shown != true} | digests
    tests = [
        evolve(
            test,
            name=name if name == test.name else f"{name} ({digest((case.key, test.variant))[:6]})",
            systems={system_names[system]: cell for system, cell in test.systems.items()},
        )
        for test, name in zip(case.tests, names, strict=True)
    ]
    return evolve(case, vars=variables, var_digests=digests, tests=tests)
