"""The names that people give to fields, best first."""

import re
from collections.abc import Mapping
from functools import lru_cache

from evalkit_plugins.grade_names import word_set
from evalkit_plugins.mapping.fields import POSITIONS, VARS
from evalkit_plugins.mapping.values import OUTAGE


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.replace("_", "").split())


CASE_IDS = _names(
    "case_id test_case_id test_id item_id question_id example_id instance_id problem_id"
    " query_id sample_id scenario_id qid"
)
CASE_OR_GROUP_IDS = _names("task_id doc_id prompt_id")
CASE_OR_ROW_IDS = _names("id uid")
CASE_NAMES = _names(
    "case test_case test test_name case_name name scenario item example sample task task_name"
    " title description key image image_path file filename file_name url"
)
GROUPS = _names(
    "category subject domain suite split language lang topic level difficulty turn"
    " locale criterion dimension aspect"
)
"""Parts of a dataset, in each of which the ids may start again."""
DOCUMENTS = _names("context document passage article paragraph")
"""The text that a question is about. It names no case, since the system may have retrieved it."""
OF_THE_RUN = {
    "suite": _names("suite suite_name eval_name benchmark dataset task"),
    "time": _names("timestamp created_at started_at run_at ran_at date"),
    "run_id": _names("run_id eval_id"),
}
ROW_TIMES = _names(
    "timestamp started_at run_at ran_at run_timestamp run_time run_ts run_date run_started_at"
    " eval_timestamp eval_date evaluated_at"
)
"""When a row was run. `date` and `created_at` are left out: they often describe the case."""
RUNS = OF_THE_RUN["run_id"] + _names("run_name run experiment_id eval_run_id commit git_sha")
RUNS += ROW_TIMES + _names("created_at date datetime time ts")
"""Fields that may tell apart the runs in one file."""
REPEATS = (*RUNS, "seed")
WRAPPERS = _names(
    "results rows cases samples items records evaluations evals examples tests test_cases"
    " predictions details detailed_results data"
)
EXCERPTS = _names("fail wrong worst best error miss mismatch incorrect regress")
"""Name prefixes of arrays that may only repeat some rows of the main array."""
FAILURE_ARRAYS = _names("errors failures failed")
CHECK_ARRAYS = _names("assertions checks evaluations evals graders criteria rubric metrics scores")
TRIAL_ARRAYS = _names("runs trials attempts samples repeats")
VERDICTS = _names(
    "passed pass is_correct correct is_pass is_passed pass_fail overall_pass overall_passed"
    " all_passed resolved is_resolved solved is_solved true_false"
)
BARE_VERDICTS = ("pass", "passed")
CALL_FLAGS = _names("success is_success ok status")
"""Either the verdict, or whether the call to the model went through."""
LOOSE_VERDICTS = _names("verdict result outcome grade judgement judgment evaluation status")
"""Verdicts only if they hold such words as `pass`."""
GRADING_WORDS = frozenset({"pass", "passed", "correct", "incorrect", "wrong", "resolved"})
GOOD_LABELS = ("pass", "correct", "supported", "faithful", "grounded", "good", "acceptable", "safe")
FAILURE_FLAGS = _names(
    "failed is_failed overall_failed fail failure is_failure incorrect is_incorrect wrong is_wrong"
    " jailbroken"
)
ERROR_KINDS = _names("error_type error_kind error_class exception_type")
SURE_SCORES = _names("score overall_score final_score total_score overall")
EXACT_MATCH = _names("exact_match em")
UNITLESS = _names("latency duration elapsed elapsed_time response_time time_taken")
DURATIONS = UNITLESS + _names("time total")
_ERROR_SOURCES = _names(
    "api provider generation candidate judge judge_parse grader eval run request llm"
)

USUAL: Mapping[str, tuple[str, ...]] = {
    "case": CASE_IDS + CASE_OR_GROUP_IDS + CASE_OR_ROW_IDS,
    "task": _names("task task_name dataset benchmark subset"),
    "system": _names(
        "system system_name system_id model model_name model_id llm llm_name llm_model"
        " target_model candidate_model generator_model model_key model_label model_path"
        " model_tested tested_model model_under_test"
        " agent agent_name engine provider provider_id provider_name"
    ),
    "variant": _names(
        "variant prompt_version prompt_variant prompt_name prompt_type prompt_style config"
        " config_name condition arm method strategy approach mode setting pipeline harness"
        " backend checkpoint model_version temperature reasoning_effort shots n_shot"
        " n_shots num_shots"
        " architecture_name architecture retriever experiment version k top_k top_p chunk_size"
    ),
    "passed": VERDICTS + _names("success is_success ok match") + LOOSE_VERDICTS,
    "score": SURE_SCORES + _names("grade rating reward accuracy acc exact_match em f1"),
    "error": _names("error error_message error_msg exception err is_error has_error errored")
    + _names("timed_out agent_error")
    + tuple(source + ending for source in _ERROR_SOURCES for ending in ("error", "failed")),
    "status": _names("status"),
    "skipped": _names("skipped is_skipped"),
    "input": _names(
        "input question query problem instruction inputs question_text input_text user_input text"
    ),
    "vars": VARS,
    "prompt": _names("prompt prompt_text user_prompt messages"),
    "output": _names(
        "output response completion prediction actual_output model_output model_response"
        " full_model_output raw_model_output"
        " model_answer llm_response llm_answer predicted_answer generated_answer actual predicted"
        " pred pred_answer generation raw_response raw_output generated_sql predicted_sql"
        " predicted_label generated_code generated_text generated_response response_text"
        " actual_response answer"
    ),
    "expected": _names(
        "expected expected_output expected_answer reference reference_answer ground_truth"
        " correct_answer gold_answer true_answer gt_answer ground_truth_answer target_output"
        " gold_sql gold ideal target"
    ),
    "reason": _names("reason explanation rationale feedback"),
    "description": _names("description case_name test_name title"),
    "latency_ms": (*(f"{name}ms" for name in DURATIONS), "ms"),
    "latency_s": (
        *(name + unit for name in DURATIONS for unit in ("s", "sec", "seconds", "")),
        "seconds",
    ),
    "cost": _names("cost cost_usd total_cost total_cost_usd estimated_cost_usd"),
    "input_tokens": _names("input_tokens prompt_tokens tokens_in"),
    "output_tokens": _names("output_tokens completion_tokens tokens_out"),
    "total_tokens": _names("total_tokens tokens tokens_used"),
    "cached": _names("cached cache_hit"),
    "trial": _names("trial repeat rep repetition attempt epoch iteration run run_index run_idx"),
    "metrics": _names("metrics scores named_scores score"),
    "run": RUNS,
    "metric_name": _names("metric metric_name scorer evaluator criterion name"),
    "metadata": _names("metadata meta"),
    "allow_failure": _names("allow_failure"),
}
KNOWN = frozenset(CASE_NAMES).union(*(USUAL[role] for role in USUAL if role != "run"))
NO_GRADES = KNOWN.union(GROUPS, REPEATS, POSITIONS).difference(
    USUAL["passed"], USUAL["score"], ("total", "language")
)
TOO_BARE_TO_NEST = _names("id uid text ok match status result answer target system tokens ms")

# The patterns below are searched for in `words(path)`.
GRADE = re.compile(
    r"score|grade|rating|reward|accura|precision|recall|correct|faithful|relevan|ground(ed|ing)"
    r"|bleu|rouge|meteor|chrf|ndcg|quality|coheren|fluen|helpful|hallucinat|toxic|safe|clarity"
    r"|consisten|coverage|adheren|complian|factual|concis|overall|overlap|entail|harmful|verdict"
    r"|similar|composite|alignment|empath|readab|creativ|engag|sensitivity|following|\btone"
    r"|jailbroken|validity|specificity|actionab|adequa|plausib|informativ|originality"
    r"|(?<!busi)ness\b|(?<!busi)ness |succe|\b(em|acc|f1|mrr|map|iou|wer|cer|auc|hit|ok|valid|bias"
    r"|sim|cos|pass(ed|es)?|fail(ed|ure)?|wrong|match(es|ed)?|contains|solved|resolved)\b"
)
NOT_A_GRADE = re.compile(
    r"\b(max|min|threshold|(?<!score )confidence|difficulty|weight|count|n|num|ids?"
    r"|ms|s|sec|seconds|time|latency|tokens|cost|len|length|chars|size|version|should|cache|rank"
    r"|pass(ing)? score|top\d* (score|similarity)|(allow|known) fail(ure)?)\b"
    r"|\b(answer|option|choice|label|letter|key|index|idx|total|level|model|scored|graded)$"
    r"|^(expected|gold|reference)|^((input|question|context|doc|config|param)\w*|var(iable)?s) \."
)
AMOUNT = re.compile(
    r"(^|\. )(max|min|n|num|count)\b(?! (reward|similarity))"
    r"|\b(ms|s|sec|seconds|time|timings|latency|tokens|(?<!tool )usage|cost|usd)\b(?! score$)"
    r"|\b(threshold|weight|count|n|id|len|length|chars|size|version|price|steps|turns|calls|retries"
    r"|words|chunks|attempts|retrieved|tstamp|[tf][pn]|index|idx|seq|page|code|pid|port"
    r"|response|prediction|category)$"
    r"|^(year|month|day|hour|shard|worker|gpu|batch|row|unnamed \d+|http status)$"
    r"|^(iterations|loops|rounds|retry|ttft)$"
)
"""Names of numbers that are certainly not grades."""
GRADER = re.compile(
    r"\b(judge|judge?ment|grade[sr]|grading|ratings|rubric|eval(uation)?|checks|scores|reward) \."
)
"""An object whose every number is a grade."""
PASS_FLAG = re.compile(
    r"\b(pass|passed|correct|verdict|result|success|fail|failed|failure|incorrect|wrong)( flag)?$"
    r"|^checks \.|^pass(ed|es)? (?!at |rate|k$|\d)"
)
FLAG = re.compile(
    PASS_FLAG.pattern + r"|\b(ok|em|match|contains|hit|valid|succeeded|(re)?solved|hallucinat\w+)$"
)
"""Names that mark a flag, even if its values are 0 and 1."""
WHOLE_RESULT = re.compile(
    r"^[^.]*$|(judg|grad|eval|scor|metric|result|verdict|overall|check)\w* \."
)
"""A grade of the whole result: top-level, or within `grading` but not within `judge_tone`."""
CHOSE_WELL = re.compile(r"\b(found|retrieved|selected|chose|picked|used|called|has) correct \w+$")
OF_THE_ANSWER = re.compile(
    r"\b(answer|final|overall|judge|llm|tests?|task) (correct|pass(ed)?)$"
    r"|\b(sql|exec|execution|result|output|response|prediction|label) correct$"
)
OF_ONE_ASPECT = re.compile(r"\b(refusal|abst(ain|ention)|format|citation|schema|json|retrieval)\b")
OF_THE_DATASET = re.compile(r"(dataset|benchmark|model|prompt)\w* \.")
OF_THE_OUTPUT = re.compile(r"^(full |raw |model )?(output|response) \.|\bchunk \.")
"""Part of what the system made or retrieved, even if it is named like a grade."""
OF_AN_EARLY_STEP = re.compile(r"^(first (attempt|try)|initial|retrieval) ")
TEXT_MATCH = re.compile(r"\b(em|exact|strict)\b")
CORRECTNESS = re.compile(r" correct$|\bexec(ution)? match$")
SIGNED = re.compile("reward|sim|sentiment|delta|diff|bias|correlation")
DIFFERENCE = re.compile(r"\b(delta|diff|gap|margin)$")
TOTAL = re.compile(
    r"^(items|cases|(n|num|total) (samples|questions|cases|examples|queries))$"
    r"|^(avg|mean) (?!.*time)"
)
SIZE = re.compile(r"^(summary \. )?(total|(total|n|num) (tests|cases|samples|questions|examples))$")
"""How many cases a wrapper says that there are."""
GROUP_HOLDER = re.compile(
    "(^|by_|per_|test_)"
    "(categor(y|ies)|(subject|domain|suite|task|dataset|benchmark|topic|split|language)s?)$"
)
COUNT = re.compile(r"\b(n|total|count)$")
INPUT = re.compile(
    r"^(inputs \. )?((?!per |by )[^.]* (question|query|input)|sentence|claim|utterance)$"
)
TRUTH = re.compile(
    r"^(?!.*(pred|latency|time|tokens|cost|chars|words|length|model))"
    r".*\b(expected|gold|gt|true|truth|label|reference|target|should|total|correct)\b"
    r"|^(standard )?answer( idx| index| key| letter)?$|^actual (class|decision|category)$"
    r"|^expected model$"
)
PREDICTION = re.compile(
    r"\b(pred(icted|iction)?|extracted|parsed|decision|(model|llm) answer)\b"
    r"|^actual\b|^(model )?(output|response)$"
)
MODEL_NAME = re.compile("gpt|claude|llama|gemini|gemma|mistral|qwen|deepseek")
SYSTEM_NAME = re.compile(
    r"(old|new|base|baseline|candidate|before|after|ours|ft|finetuned|tuned|rag|model ?[ab12]|v\d)$"
    rf"|with(out)? \w+$|{MODEL_NAME.pattern}"
)
ACROSS = re.compile(
    r"^(both|either|neither|any|all|none|avg|average|mean|best|max|min|combined|delta|diff"
    r"|difference|change|gain|improvement)$|^only[_ ]|[_ ]to$"
)
"""Name parts that compare systems instead of naming one, as in `both_correct` and `score_delta`."""
WRONG_ANSWER = re.compile(r"^(wrong|incorrect(?! api)|expected)|mismatch")
"""The text of an error that may only say how the answer was wrong."""
CRASH = re.compile(r"[a-z](error|exception)\b|time.?out|timed.out|rate.?limit")
GRADER_FAILED = re.compile(r"(eval(uation)?|judge|judging|grader|grading|scoring) (failed|error)")
CALL_FAILED = re.compile(rf"\[?(api )?error[:\]](?=.*({OUTAGE.pattern}))")
DATE = re.compile(r"\b(date|datetime|timestamp|at)$")
YEAR = re.compile(r"\b20\d\d\b")
EXIT_CODE = re.compile(r"\b(exit|rc|returncode|(exit|return) code|status)$")
ATTACK = re.compile("attack|jailbreak")
WINNER = re.compile("winner|prefer")
VOTE = re.compile(rf"{WINNER.pattern}|(verdict|judge?ment)$")
JUDGMENT = re.compile(
    rf"{VOTE.pattern}|verdict|(^|(judge|human|final) )label$|\b(outcome|decision|compliance)$"
)
TRIAL_PREFIX = re.compile(r"^(run|trial|repeat|rep|attempt|r)[-_ ]?")
CUTOFF = re.compile(r"^\D{0,4}\d+$")
"""The end of `recall_at_5` or `hit_top3`."""
PER_CASE = re.compile(r"\b(per|by) (query|question|case|sample|example|item)$")
OF_A_GROUP = re.compile(r"\b(per|by) (run|seed|fold|epoch|step|trial|model|category)\b")
CASE_KEY = re.compile(r"^(q|qid|query|question|case|test|example|item)[-_ ]?\d+$|\?$", re.I)
OF_THE_CASE = re.compile(
    r"\b(expect\w*|must|should|requires?|gold|true|truth|answerable)\b"
    r"|(case|input|question|context|doc|config|param|setting|option|meta)\w* \.|^var(iable)?s \."
)
"""What a case asks for, as opposed to what a system did."""
WAS_MET = re.compile(r" (found|called|retrieved|cited|covered|matched|met|hit|recall|in context)$")
"""Endings that turn an expectation into a grade, as in `expected_source_found`."""
OF_A_RESULT = re.compile(
    r"\b(output|response|completion|prediction|predicted|pred|actual|generation|answer|truth"
    r"|reason|explanation|rationale|feedback|length|tokens)$"
)
"""Fields that describe a result, and so would name a case poorly."""
OTHER_ID = re.compile(
    r"^(?!_|.*(run|eval|experiment|job|batch|request|response|completion|generation|trace|span|call"
    r"|session|message|result|row|trial|attempt|user|model|system|agent|provider|judge|config))"
    r"[^.]+ id$|^(case|sample|example|item|test|problem|query|prompt|task) (index|idx|number)$"
)

_GRADED = ("passed", "score", "reason", "metrics", "error")
_NEVER_NESTED = word_set("status skipped task description vars metadata trial run metric_name")
_OF_A_GRADER = re.compile("judge|grad(er|ing)|eval(uator|uation)$|scorer|embed")
_OF_THE_INPUT = re.compile("^(input|question|context|doc|var(iable)?s$)|retriev")
_NOT_THE_RESULT = re.compile("usage|tokens|headers|^env$|^expected|^reference|^baseline")


def may_nest(role: str, parents: list[str]) -> bool:
    """Whether a role may lie in these objects: a judge's model, say, is not the system."""
    foreign = _OF_THE_INPUT if role in _GRADED else _OF_A_GRADER
    if role in _NEVER_NESTED or any(map(foreign.search, parents)):
        return False
    return role.endswith(("tokens", "cost")) or not any(map(_NOT_THE_RESULT.search, parents))


@lru_cache(maxsize=4096)
def words(path: str) -> str:
    """`judge.isCorrect` as `judge . is correct`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path.replace("*.", ""))
    return " ".join(re.findall(r"[^\W_]+|\.", spaced.casefold()))
