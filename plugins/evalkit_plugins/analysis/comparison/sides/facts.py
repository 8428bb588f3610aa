"""A side's cases in full, which only some steps need."""

from collections.abc import Iterator
from typing import Any

import msgspec

from evalkit import as_text
from evalkit_plugins.analysis.comparison.baseline_file import Baseline
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.matching.cases import FACT_COLUMNS, CaseFacts
from evalkit_plugins.matching.excerpts import by_digest, is_excerpt

_FACTS = f"select case_no, {FACT_COLUMNS} from {{side}}_cases join cases c using (run_id, id)"
_CANDIDATE_VARS = "select vars from candidate_cases join cases using (run_id, id)"


def case_facts(side: Side) -> dict[int, CaseFacts]:
    """A side's cases by number. Each one's `key` is its `match_key`."""
    if side.baseline:
        return dict(_of_baseline(side, side.baseline))
    rows = {row[0]: row[1:] for row in side.workspace.rows(_FACTS.format(side=side.name))}
    return {n: CaseFacts(n, case.match_key, *rows[n]) for n, case in side.cases.items()}


def _of_baseline(side: Side, baseline: Baseline) -> Iterator[tuple[int, CaseFacts]]:
    """A baseline's cases. An excerpt of a var gets its whole value back if the candidate has it."""
    whole: dict[str, Any] = {}
    if any(is_excerpt(value) for case in baseline.cases for value in case.vars.values()):
        rows = side.workspace.rows(_CANDIDATE_VARS)
        whole = by_digest(msgspec.json.decode(text) for (text,) in rows if text)
    for number, own in side.cases.items():
        case, test = baseline.tests[number]
        restored = {n: whole[digest] for n, digest in case.var_digests.items() if digest in whole}
        facts = CaseFacts(
            *(number, own.match_key, test.variant, test.basis),
            name=None if own.name == own.key else own.name,
            producer_id=test.id,
            task=test.task,
            vars=as_text(case.vars | restored or None),
            var_digests=as_text(case.var_digests or None),
            expected=test.expected,
            sketch=test.input,
            assertions=test.assertions,
        )
        yield number, facts
