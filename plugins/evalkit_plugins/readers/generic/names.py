"""The names that people give to fields, best first."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache


def _names(text: str) -> tuple[str, ...]:
    return tuple(plain(name) for name in text.split())


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its letter case, padding and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


@lru_cache(maxsize=4096)
def spelling(path: str) -> tuple[str, ...]:
    return tuple(map(plain, path.split(".")))


CASE_IDS = _names(
    "case_id test_case_id test_id item_id question_id example_id instance_id problem_id"
    " query_id sample_id scenario_id qid"
)
LOOSE_CASE_IDS = _names("task_id doc_id prompt_id")
"""Often the case, but as often a group of cases."""
ROW_OR_CASE_IDS = _names("id uid")
LAST_RESORT_CASES = _names(
    "case test_case test test_name case_name name scenario item example sample task task_name"
    " title description key"
)
POSITIONS = _names("index idx")
LOOSE_VERDICTS = _names("verdict result outcome grade judgement judgment status")
"""Verdicts only if their values say so."""

USUAL: Mapping[str, tuple[str, ...]] = {
    "case": CASE_IDS + LOOSE_CASE_IDS + ROW_OR_CASE_IDS,
    "task": _names("task task_name dataset benchmark subset"),
    "system": _names(
        "system system_name system_id model model_name model_id llm agent agent_name engine"
        " provider provider_id provider_name prompt_version prompt_variant"
    ),
    "passed": _names(
        "passed pass is_correct correct is_pass is_passed pass_fail resolved solved success"
        " is_success ok match"
    )
    + LOOSE_VERDICTS,
    "score": _names(
        "score overall_score final_score total_score grade rating reward accuracy acc exact_match"
        " em f1"
    ),
    "error": _names("error error_message error_msg exception err"),
    "status": _names("status"),
    "input": _names("input question query problem instruction inputs text"),
    "vars": _names("vars variables"),
    "prompt": _names("prompt messages"),
    "output": _names(
        "output response completion prediction actual_output model_output model_response"
        " model_answer actual predicted generation answer"
    ),
    "expected": _names(
        "expected expected_output expected_answer reference reference_answer target ground_truth"
        " gold ideal"
    ),
    "reason": _names("reason explanation rationale feedback"),
    "description": _names("description case_name test_name title"),
    "latency_ms": _names("latency_ms duration_ms elapsed_ms time_ms response_time_ms"),
    "latency_s": _names(
        "latency_s latency_sec latency_seconds duration_s duration_sec duration_seconds"
        " elapsed_s elapsed_sec elapsed_seconds time_s seconds"
    ),
    "cost": _names("cost cost_usd total_cost total_cost_usd"),
    "input_tokens": _names("input_tokens prompt_tokens tokens_in"),
    "output_tokens": _names("output_tokens completion_tokens tokens_out"),
    "total_tokens": _names("total_tokens tokens tokens_used"),
    "cached": _names("cached cache_hit"),
    "trial": _names("trial repeat attempt epoch"),
    "metrics": _names("metrics scores named_scores"),
    "metadata": _names("metadata meta"),
    "row_id": (),
}
WRAPPERS = _names(
    "results rows cases samples items records evaluations evals examples tests test_cases"
    " predictions details data"
)
SUITES = _names("suite suite_name eval_name benchmark dataset task")
TIMES = _names("timestamp created_at started_at run_at ran_at date")
RUN_IDS = _names("run_id eval_id")

_GRADED = ("passed", "score", "reason", "metrics", "error")
_NEVER_NESTED = ("status", "task", "description", "vars", "metadata", "trial")
_GRADER = re.compile("judge|grad(er|ing)|evaluator|scorer")
_TOO_BARE_TO_NEST = _names("id uid text ok match status result answer target system seconds tokens")
_NOT_ABOUT_THE_RESULT = re.compile("usage|tokens|headers|^env$|^expected|^reference|^baseline")


def matches(field: str, names: tuple[str, ...], paths: Iterable[str]) -> list[tuple[int, int, str]]:
    """The paths that go by one of `names`, each after its depth and its name's rank, best first."""
    found = []
    for path in paths:
        *parents, last = spelling(path)
        if parents and not _may_nest(field, parents):
            continue
        if parents and (joined := parents[-1] + last) in names:
            found.append((len(parents) - 1, names.index(joined), path))
        elif last in names and not (parents and last in _TOO_BARE_TO_NEST):
            found.append((len(parents), names.index(last), path))
    return sorted(found)


def _may_nest(field: str, parents: list[str]) -> bool:
    if field in _NEVER_NESTED or (field not in _GRADED and any(map(_GRADER.search, parents))):
        return False
    return field.endswith(("tokens", "cost")) or not any(map(_NOT_ABOUT_THE_RESULT.search, parents))
