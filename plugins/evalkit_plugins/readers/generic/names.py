"""The names that people give to fields, best first."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

KEY = "@"
"""Starts the name of a field that holds the key under which a row was found: `@1`, `@2`."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.replace("_", "").split())


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its letter case, padding and punctuation. `_id` is not `id`."""
    name = name.strip().casefold()
    return re.sub(r"[^\w@]|(?<=.)_", "", name) or name


@lru_cache(maxsize=4096)
def spelling(path: str) -> tuple[str, ...]:
    return tuple(map(plain, path.split(".")))


def leaf(path: str) -> str:
    return spelling(path)[-1]


CASE_IDS = _names(
    "case_id test_case_id test_id item_id question_id example_id instance_id problem_id"
    " query_id sample_id scenario_id qid"
)
LOOSE_CASE_IDS = _names("task_id doc_id prompt_id")
"""Often the case, but as often a group of cases."""
ROW_OR_CASE_IDS = _names("id uid")
CASE_NAMES = _names(
    "case test_case test test_name case_name name scenario item example sample task task_name"
    " title description key image image_path file filename file_name"
)
POSITIONS = _names("index idx question_index question_idx sample_idx question_number #")
GROUPS = _names("category subject domain suite split language lang topic level difficulty")
"""Parts of a dataset, in each of which the ids may start again."""
RUN_IDS = _names("run_id eval_id")
TIMES = _names("timestamp created_at started_at run_at ran_at date")
REPEATS = RUN_IDS + TIMES + _names("run run_name seed time")
SUITES = _names("suite suite_name eval_name benchmark dataset task")
WRAPPERS = _names(
    "results rows cases samples items records evaluations evals examples tests test_cases"
    " predictions details detailed_results data"
)
LOOSE_VERDICTS = _names("verdict result outcome grade judgement judgment status")
"""Verdicts only if their values say so."""
CALL_FLAGS = _names("success is_success ok status")
"""Either the verdict, or whether the call to the model went through."""
LOOSE_SCORES = _names("grade rating")
"""Beside a verdict, they may as well describe the question."""
UNITLESS = _names("latency duration elapsed elapsed_time response_time time_taken")
DURATIONS = UNITLESS + _names("time total")

USUAL: Mapping[str, tuple[str, ...]] = {
    "case": CASE_IDS + LOOSE_CASE_IDS + ROW_OR_CASE_IDS,
    "task": _names("task task_name dataset benchmark subset"),
    "system": _names(
        "system system_name system_id model model_name model_id llm llm_name llm_model"
        " target_model candidate_model generator_model model_key model_label model_path"
        " agent agent_name engine provider provider_id provider_name"
    ),
    "variant": _names(
        "variant prompt_version prompt_variant prompt_name prompt_type prompt_style config"
        " config_name condition arm method strategy approach mode setting pipeline harness"
        " backend checkpoint model_version temperature reasoning_effort shots n_shot"
    ),
    "passed": _names(
        "passed pass is_correct correct is_pass is_passed pass_fail resolved solved success"
        " is_success ok match"
    )
    + LOOSE_VERDICTS,
    "score": _names(
        "score overall_score final_score total_score overall grade rating reward accuracy acc"
        " exact_match em f1"
    ),
    "error": _names(
        "error error_message error_msg exception err api_error provider_error generation_error"
        " judge_error grader_error eval_error is_error has_error errored timed_out"
    ),
    "status": _names("status"),
    "completed": (),
    "input": _names(
        "input question query problem instruction inputs question_text input_text user_input text"
    ),
    "vars": _names("vars variables"),
    "prompt": _names("prompt prompt_text user_prompt messages"),
    "output": _names(
        "output response completion prediction actual_output model_output model_response"
        " model_answer llm_response llm_answer predicted_answer generated_answer actual predicted"
        " pred generation raw_response raw_output answer"
    ),
    "expected": _names(
        "expected expected_output expected_answer reference reference_answer ground_truth"
        " correct_answer gold_answer true_answer gold ideal target"
    ),
    "reason": _names("reason explanation rationale feedback"),
    "description": _names("description case_name test_name title"),
    "latency_ms": tuple(f"{name}ms" for name in DURATIONS),
    "latency_s": tuple(name + unit for name in DURATIONS for unit in ("s", "sec", "seconds", "")),
    "cost": _names("cost cost_usd total_cost total_cost_usd"),
    "input_tokens": _names("input_tokens prompt_tokens tokens_in"),
    "output_tokens": _names("output_tokens completion_tokens tokens_out"),
    "total_tokens": _names("total_tokens tokens tokens_used"),
    "cached": _names("cached cache_hit"),
    "trial": _names("trial repeat rep repetition attempt epoch iteration run run_index"),
    "metrics": _names("metrics scores named_scores score"),
    "metadata": _names("metadata meta"),
    "row_id": (),
}
NUMBERS = ("latency_ms", "latency_s", "cost", "input_tokens", "output_tokens", "total_tokens")

_GRADED = ("passed", "score", "reason", "metrics", "error")
_NEVER_NESTED = ("status", "task", "description", "vars", "metadata", "trial")
_TOO_BARE_TO_NEST = _names("id uid text ok match status result answer target system tokens")
_GRADER = re.compile("judge|grad(er|ing)|eval(uator|uation)$|scorer|embed")
_NOT_GRADES = re.compile("^(input|question|context|doc)|retriev")
_NOT_THE_RESULT = re.compile("usage|tokens|headers|^env$|^expected|^reference|^baseline")


class Match(NamedTuple):
    depth: int
    rank: int
    path: str


def matches(field: str, usual: tuple[str, ...], paths: Iterable[str]) -> list[Match]:
    """The paths that go by one of a field's usual names, best first."""
    found = []
    for path in paths:
        *parents, last = spelling(path)
        if parents and not _may_nest(field, parents):
            continue
        if parents and (joined := parents[-1] + last) in usual:
            found.append(Match(len(parents) - 1, usual.index(joined), path))
        elif last in usual and not (parents and last in _TOO_BARE_TO_NEST):
            found.append(Match(len(parents), usual.index(last), path))
    return sorted(found)


def _may_nest(field: str, parents: list[str]) -> bool:
    foreign = _NOT_GRADES if field in _GRADED else _GRADER
    if field in _NEVER_NESTED or any(map(foreign.search, parents)):
        return False
    return field.endswith(("tokens", "cost")) or not any(map(_NOT_THE_RESULT.search, parents))


def map_option(field: str, path: str = "") -> str:
    """The `mapping` option as a message gives it, which the command line shows as its flag."""
    return f"`mapping={ {field: path} }`"
