"""How each producer's files are recognised. Every claim sees every file, so each must be quick."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

from evalkit import Claim, JsonRows, Source, Strength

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
"""The columns of Ragas's table that are not metrics. The last few are its names before 0.2."""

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


def _claim_any(has: Callable[..., bool], shapes: tuple[str, ...], source: Source) -> Claim | None:
    found = next((shape for shape in shapes if has(source, *shape.split())), "")
    return _shape(found, found.replace(" ", ", "))


def with_fields(*shapes: str) -> Callable[[Source], Claim | None]:
    """A claim on documents of any of these shapes. A shape is dotted paths, separated by spaces."""
    return partial(_claim_any, Source.has, shapes)


def with_columns(*shapes: str) -> Callable[[Source], Claim | None]:
    """A claim on tables of any of these shapes. A shape is column names, with `*` for any text."""
    return partial(_claim_any, _has_columns, shapes)


def usual_name(column: str) -> str:
    """A column's name, however a spreadsheet has spelled it."""
    return column.strip().lower().replace(" ", "_")


def _has_columns(source: Source, *patterns: str) -> bool:
    # pandas's default JSON has an object for each column, which the generic reader explains.
    rows = (row for row in source.sample if set(map(type, row.values())) != {dict})
    names = set(map(usual_name, set[str]().union(*rows)))
    return all(any(fnmatchcase(name, pattern) for name in names) for pattern in patterns)


def azure(source: Source) -> Claim | None:
    rows = source.outline.get("rows")
    if not isinstance(rows, JsonRows):
        return None
    names = set[str]().union(*rows.sample(1)) - {"line_number"}
    if source.has("metrics"):  # without Azure's summary, other columns suggest a user's own table
        names = {name for name in names if "." in name}
    prefixes = {name.partition(".")[0] for name in names}
    return _shape("inputs" in prefixes and prefixes <= {"inputs", "outputs"}, "Azure's rows")


def garak(source: Source) -> Claim | None:
    if source.outline.get("entry_type") == "digest":
        reason = "it holds only garak's totals; use the .report.jsonl that it was made from"
        return Claim(Strength.SHAPE, reason, holds_results=False)
    own = ("_config.version", "garak_version", "probe_classname")
    if any(source.rows_have("entry_type", name) for name in own):
        return Claim(Strength.SHAPE, "it has garak's entries")
    if source.rows_have("attempt_id", "probe", "detector", "score"):
        reason = "it is garak's hit log, which lists only failures; use the .report.jsonl beside it"
        return Claim(Strength.SHAPE, reason, holds_results=False)
    return None


def google_adk(source: Source) -> Claim | None:
    is_result = source.has("eval_set_result_id", "eval_case_results")
    return _shape(is_result or source.head.startswith(ADK_AS_STRING), "ADK's eval_set_result_id")


def harbor(source: Source) -> Claim | None:
    file = source.companion("result.json") if source.is_folder else source
    claim = with_fields("task_name trial_name agent_info", "n_total_trials stats")
    return claim(file) if file else None


def junit(source: Source) -> Claim | None:
    is_xml = source.head.lstrip().startswith(b"<")
    if is_xml and re.match(XML_PROLOG + rb"<testng-results\b", source.head):
        reason = "it is TestNG's own report; its JUnit XML has the same tests"
        return Claim(Strength.SIGNATURE, reason, holds_results=False)
    if not (is_xml and re.match(XML_PROLOG + rb"<testsuites?\b", source.head)):
        return None
    if re.search(rb'<testsuites [^>]*name="evalkit"', source.head):
        return Claim(Strength.SIGNATURE, "it is a report that evalkit wrote", holds_results=False)
    return Claim(Strength.SIGNATURE, "it is JUnit XML")


def lighteval(source: Source) -> Claim | None:
    if source.is_folder:  # with other things in it, the folder is not LightEval's alone
        names = {name for name in source.neighbours() if not name.startswith(".")}
        is_output = {"details"} <= names <= {"details", "results", "tb"}
        return _shape(is_output and any(source.files(LIGHTEVAL_DETAILS)), "LightEval's details")
    if source.has("config_general.lighteval_sha"):
        reason = (
            "it holds only LightEval's totals; run LightEval with --save-details, "
            "and name the folder that has `details` and `results` in it"
        )
        return Claim(Strength.SIGNATURE, reason, holds_results=False)
    is_early = source.rows_have("example", "full_prompt", "metrics")
    has_names = is_early or source.rows_have("doc", "metric", "model_response")
    grades = (str(row.get("metrics" if is_early else "metric")) for row in source.sample)
    return _shape(has_names and any(g.startswith("{") for g in grades), "LightEval's details")


def mlflow(source: Source) -> Claim | None:
    columns = source.outline.get("columns")
    if isinstance(columns, JsonRows) and "data" in source.outline:
        return _shape(any(str(name).endswith("/score") for name in columns), "MLflow's scores")
    return with_columns("trace_id request */value", "request_id inputs */value")(source)


def ragas(source: Source) -> Claim | None:
    """A table with added columns, such as a model or an id, is left to the generic reader."""
    rows = source.sample
    if not (rows and ("user_input" in rows[0] or rows[0].keys() >= {"question", "contexts"})):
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
    if not source.is_folder:
        shapes = (
            "total_instances resolved_ids unresolved_ids",
            "*.patch_successfully_applied *.resolved",
        )
        return with_fields(*shapes)(source)
    logs = source.path.resolve()
    if not logs.match("logs/run_evaluation/*/*"):
        return None
    if (report := logs.parents[3] / f"{logs.name}.{logs.parent.name}.json").exists():
        reason = f"these are the logs behind SWE-bench's report {report.name}, which has more"
        return Claim(Strength.SHAPE, reason, holds_results=False)
    return _shape(any(logs.glob("*/patch.diff")), "SWE-bench's logs of one run")


def terminal_bench(source: Source) -> Claim | None:
    file: Source | None = source
    if source.is_folder:
        if source.companion("tb.lock"):  # without its results, each trial would seem to be a run
            return _shape(True, "Terminal-Bench's tb.lock")
        file = source.companion("run_metadata.json") and source.companion("results.json")
    claim = with_fields("results.trial_name results.task_id results.is_resolved")
    return claim(file) if file else None
