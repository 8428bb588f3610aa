"""How each producer's files are recognised. Every file meets all of these, so they only glance."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from evalkit import Claim, Source, Strength

ADK_AS_STRING = b'"{\\"eval_set_result_id\\"'
"""Early releases of ADK encoded their JSON twice."""
XML_PROLOG = rb"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^[>]*(?:\[.*?\]\s*)?>)*+"
LIGHTEVAL_DETAILS = "details/**/details_*.parquet"
RAGAS_SAMPLE = (
    "user_input", "response", "reference", "retrieved_contexts", "reference_contexts",
    "retrieved_context_ids", "reference_context_ids", "multi_responses", "rubrics",
    "reference_tool_calls", "reference_topics", "persona_name", "query_style", "query_length",
    "question", "answer", "contexts", "ground_truth", "ground_truths", "Unnamed: 0",
)  # fmt: skip
"""The columns of Ragas's table that are not metrics. Before 0.2, they had the last few names."""

_RAGAS_METRIC = (
    r"faithful|answer_(relevancy|correctness|similarity)|context_(precision|recall|entity)|nv_"
    r"|noise_sensitivity|factual_correctness|semantic_similarity|non_llm_|(bleu|rouge)_score"
    r"|tool_call_|agent_goal_accuracy|topic_adherence|summary_score|string_present|chrf_score"
    r"|context_(relevance|utilization)|response_groundedness|_rubrics|rubrics_score|quoted_spans"
    r"|data_compare_score|sql_(semantic_)?equivalence"
)
_NOT_A_METRIC = (
    r"(?i)(^|[ _])(id(?!_based)|idx|index|model|system|trial|run|seed|latency|time|cost|tokens"
    r"|pass(ed)?)($|[ _])"
)


def _shape(has_it: object, what: str) -> Claim | None:
    return Claim(Strength.SHAPE, f"it has {what}") if has_it else None


def _has(value: Any, *names: str) -> bool:
    return isinstance(value, dict) and all(name in value for name in names)


def _any_row(source: Source, test: Callable[[Mapping[str, Any]], object]) -> bool:
    return any(map(test, source.sample))


def _columns(source: Source) -> set[str]:
    """The names of a table's columns, however a spreadsheet has spelled them."""
    names = set[str]().union(*source.sample)
    return {name.strip().lower().replace(" ", "_") for name in names}


def _first_of(source: Source, array: str) -> dict[str, Any]:
    """The first object in one of a document's arrays."""
    rows = source.outline.get(array)
    return next(iter(rows.sample(1)), {}) if rows and hasattr(rows, "sample") else {}


def azure(source: Source) -> Claim | None:
    names = _first_of(source, "rows").keys() - {"line_number"}
    is_summed_up = "metrics" in source.outline  # or else other columns make the table someone's own
    prefixes = {name.partition(".")[0] for name in names if "." in name or not is_summed_up}
    return _shape("inputs" in prefixes and prefixes <= {"inputs", "outputs"}, "Azure's rows")


def braintrust(source: Source) -> Claim | None:
    summary = source.outline.get("summary")
    is_summary = _has(summary, "project_name", "experiment_name") or _has(
        summary, "projectName", "experimentName"
    )
    return _shape(
        is_summary and _has(_first_of(source, "results"), "scores"), "Braintrust's summary"
    )


def evalite(source: Source) -> Claim | None:
    has_run = _has(source.outline.get("run"), "runType")
    return _shape(has_run and source.outline.keys() & {"evals", "suites"}, "Evalite's run")


def evalplus(source: Source) -> Claim | None:
    outline = source.outline
    return _shape(_has(outline, "date", "hash") and _has(outline.get("eval")), "EvalPlus's eval")


def garak(source: Source) -> Claim | None:
    if source.outline.get("entry_type") == "digest":
        reason = "it holds only garak's totals; use the .report.jsonl that it was made from"
        return Claim(Strength.SHAPE, reason, holds_results=False)
    own = {"_config.version", "garak_version", "probe_classname"}
    if _any_row(source, lambda row: "entry_type" in row and not own.isdisjoint(row)):
        return Claim(Strength.SHAPE, "it has garak's entries")
    if _any_row(source, lambda row: _has(row, "attempt_id", "probe", "detector", "score")):
        reason = "it is garak's hit log, which lists only failures; use the .report.jsonl beside it"
        return Claim(Strength.SHAPE, reason, holds_results=False)
    return None


def google_adk(source: Source) -> Claim | None:
    is_result = _has(source.outline, "eval_set_result_id", "eval_case_results")
    return _shape(is_result or source.head.startswith(ADK_AS_STRING), "ADK's eval_set_result_id")


def harbor(source: Source) -> Claim | None:
    file = source.companion("result.json") if source.is_folder else source
    outline = file.outline if file else {}
    is_trial = _has(outline, "task_name", "trial_name", "agent_info")
    return _shape(is_trial or _has(outline, "n_total_trials", "stats"), "Harbor's result")


def junit(source: Source) -> Claim | None:
    is_xml = source.head.lstrip().startswith(b"<")
    if not (is_xml and re.match(XML_PROLOG + rb"<testsuites?\b", source.head)):
        return None
    if re.search(rb'<testsuites [^>]*name="evalkit"', source.head):
        return Claim(Strength.SIGNATURE, "it is a report that evalkit wrote", holds_results=False)
    return Claim(Strength.SIGNATURE, "it is JUnit XML")


def langsmith(source: Source) -> Claim | None:
    names = _columns(source)
    has_ids = names >= {"example_id", "execution_time"}
    return _shape(has_ids and any(n.startswith("inputs.") for n in names), "LangSmith's columns")


def lighteval(source: Source) -> Claim | None:
    if source.is_folder:  # with other things in it, the folder is not LightEval's alone
        names = {name for name in source.neighbours() if not name.startswith(".")}
        is_output = {"details"} <= names <= {"details", "results", "tb"}
        return _shape(is_output and any(source.files(LIGHTEVAL_DETAILS)), "LightEval's details")
    if _has(source.outline.get("config_general"), "lighteval_sha"):
        reason = (
            "it holds only LightEval's totals; run LightEval with --save-details, "
            "and name the folder that has `details` and `results` in it"
        )
        return Claim(Strength.SIGNATURE, reason, holds_results=False)

    def is_row(row: Mapping[str, Any]) -> bool:
        is_early = _has(row, "example", "full_prompt") and _has(row.get("metrics"))
        return is_early or (_has(row, "metric", "model_response") and _has(row.get("doc"), "query"))

    return _shape(_any_row(source, is_row), "LightEval's details")


def mlflow(source: Source) -> Claim | None:
    names = _columns(source)
    has_traces = names >= {"trace_id", "request"}
    return _shape(has_traces and any(n.endswith("/value") for n in names), "MLflow's columns")


def phoenix(source: Source) -> Claim | None:
    names = {"example_id", "repetition_number", "input", "reference_output"}
    return _shape(_columns(source) >= names, "Phoenix's columns")


def pydantic_evals(source: Source) -> Claim | None:
    is_case = _has(_first_of(source, "cases"), "inputs", "assertions", "task_duration")
    is_failure = _has(_first_of(source, "failures"), "inputs", "error_stacktrace")
    return _shape(is_case or is_failure, "pydantic-evals' cases")


def ragas(source: Source) -> Claim | None:
    """A table to which someone added columns, such as a model or an id, is theirs."""
    rows = source.sample
    if not (rows and ("user_input" in rows[0] or _has(rows[0], "question", "contexts"))):
        return None
    others = {name for row in rows for name in row if name not in RAGAS_SAMPLE}
    if any(re.search(_NOT_A_METRIC, name) for name in others):
        return None
    cells = (str(row.get(name) or 0) for row in rows for name in others)
    all_numbers = all(re.fullmatch(r"(?i)[-+\d.,e% ]+|nan", cell) for cell in cells)
    has_metric = any(re.search(_RAGAS_METRIC, name) for name in others)
    is_ragas = all_numbers and others and (has_metric or "retrieved_contexts" in rows[0])
    return _shape(is_ragas, "Ragas's samples and metrics")


def swe_bench(source: Source) -> Claim | None:
    outline = source.outline
    is_run = _has(outline, "total_instances", "resolved_ids", "unresolved_ids")
    is_instance = _has(next(iter(outline.values()), None), "patch_successfully_applied", "resolved")
    return _shape(is_run or is_instance, "SWE-bench's resolved instances")


def terminal_bench(source: Source) -> Claim | None:
    file: Source | None = source
    if source.is_folder:
        file = source.companion("run_metadata.json") and source.companion("results.json")
    trial = _first_of(file, "results") if file else None
    return _shape(_has(trial, "trial_name", "task_id", "is_resolved"), "Terminal-Bench's trials")
