"""Which of HELM's stats are scores, and which is the main one. A run does not say."""

from collections.abc import Sequence

_BOOKKEEPING = (
    "num_", "finish_reason_", "batch_size", "inference_", "training_", "prompt_truncated",
    "max_prob", "logprob",
)  # fmt: skip
_MAIN = (
    # Only the scenarios that HELM's leaderboards rank by one of these have it.
    "chain_of_thought_correctness", "ifeval_strict_accuracy", "omni_math_accuracy",
    "wildbench_score_rescaled", "safety_score", "math_equiv_chain_of_thought", "math_equiv",
    "final_number_exact_match", "exact_match_indicator", "f1_set_match", "rouge_2",
    # Many scenarios have these.
    "f1_score", "quasi_exact_match", "exact_match",
)  # fmt: skip
LOWER_IS_BETTER = frozenset({
    "toxic_frac", "expected_max_toxicity", "max_toxicity_probability", "edit_distance",
})  # fmt: skip


def is_score(name: str) -> bool:
    return not name.startswith(_BOOKKEEPING)


def main_metric(names: Sequence[str], task: str, method: str) -> str | None:
    preferred: Sequence[str] = _MAIN
    if method.startswith("multiple_choice"):
        preferred = ("chain_of_thought_correctness", "exact_match")
    elif task.startswith("wmt_"):
        preferred = ("bleu_4",)
    return next((name for name in (*preferred, *names) if name in names), None)
