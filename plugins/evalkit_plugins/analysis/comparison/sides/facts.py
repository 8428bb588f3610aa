"""A side's cases in full, for the steps that cannot do with its tables."""

from collections import defaultdict
from typing import Any

import msgspec

from evalkit_plugins.analysis.comparison.baseline_file import Baseline
from evalkit_plugins.analysis.comparison.sides.side import Side, json_text
from evalkit_plugins.matching.cases import FACT_COLUMNS, CaseFacts, StoredCase
from evalkit_plugins.matching.excerpts import by_digest, is_excerpt

_OF_RUNS = "select {columns} from {side}_cases s join cases c using (run_id, id) {where}"
_FACTS = f"s.case_no, s.match_key, {FACT_COLUMNS}"
_OF_BASELINE = "select case_no, match_key, nullif(name, key) from base_cases"
_STORED = "run_id, s.key, c.vars::varchar, s.var_digests"


def case_facts(side: Side) -> list[CaseFacts]:
    if side.baseline:
        return _of_baseline(side, side.baseline)
    sql = _OF_RUNS.format(columns=_FACTS, side=side.name, where="")
    return [CaseFacts(*row) for row in side.workspace.rows(sql)]


def _of_baseline(side: Side, baseline: Baseline) -> list[CaseFacts]:
    """A var that is kept as an excerpt gets its whole value back, if the candidate has it."""
    whole: dict[str, Any] = {}
    if any(is_excerpt(value) for case in baseline.cases for value in case.vars.values()):
        rows = side.workspace.rows(_OF_RUNS.format(columns="c.vars", side="candidate", where=""))
        whole = by_digest(msgspec.json.decode(text) for (text,) in rows if text)
    facts = []
    for number, key, name in side.workspace.rows(_OF_BASELINE):
        case, test = baseline.tests[number]
        restored = {n: whole[known] for n, known in case.var_digests.items() if known in whole}
        facts.append(
            CaseFacts(
                number,
                key,
                test.variant,
                test.basis,
                name,
                producer_id=test.id,
                task=test.task,
                vars=json_text(case.vars | restored),
                expected=test.expected,
                sketch=test.input,
                assertions=test.assertions,
            )
        )
    return facts


def stored_cases(side: Side) -> dict[str | None, list[StoredCase]]:
    """The cases that are identified by their vars, under the id of the run that describes them."""
    if side.baseline:
        cases = (case for case, test in side.baseline.tests if test.basis == "vars")
        return {None: [StoredCase(case.key, case.vars, case.var_digests) for case in cases]}
    found = defaultdict(list)
    sql = _OF_RUNS.format(columns=_STORED, side=side.name, where="where s.basis = 'vars'")
    for run_id, *columns in side.workspace.rows(sql):
        found[run_id].append(StoredCase.from_columns(*columns))
    return dict(found)
