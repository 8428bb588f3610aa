"""A side's cases in full, for the steps that cannot do with its tables."""

from typing import Any

import msgspec

from evalkit_plugins.analysis.comparison.baseline_file import Baseline
from evalkit_plugins.analysis.comparison.sides.side import Side, json_text
from evalkit_plugins.matching.cases import FACT_COLUMNS, CaseFacts
from evalkit_plugins.matching.excerpts import by_digest, is_excerpt

_OF_RUNS = f"""
    select s.case_no, s.match_key, {FACT_COLUMNS}
    from {{side}}_cases s join cases c using (run_id, id)
"""
_CANDIDATE_VARS = "select vars from candidate_cases join cases using (run_id, id)"
_OF_BASELINE = "select case_no, match_key, nullif(name, key) from base_cases"


def case_facts(side: Side) -> list[CaseFacts]:
    if side.baseline:
        return _of_baseline(side, side.baseline)
    return [CaseFacts(*row) for row in side.workspace.rows(_OF_RUNS.format(side=side.name))]


def _of_baseline(side: Side, baseline: Baseline) -> list[CaseFacts]:
    """A var that is kept as an excerpt gets its whole value back, if the candidate has it."""
    whole: dict[str, Any] = {}
    if any(is_excerpt(value) for case in baseline.cases for value in case.vars.values()):
        rows = side.workspace.rows(_CANDIDATE_VARS)
        whole = by_digest(msgspec.json.decode(text) for (text,) in rows if text)
    facts = []
    for number, key, name in side.workspace.rows(_OF_BASELINE):
        case, test = baseline.tests[number]
        restored = {n: whole[digest] for n, digest in case.var_digests.items() if digest in whole}
        described = test.variant, test.basis, name, test.id, test.task
        content = json_text(case.vars | restored), test.expected
        known = CaseFacts(number, key, *described, *content)
        facts.append(known._replace(sketch=test.input, assertions=test.assertions))
    return facts
