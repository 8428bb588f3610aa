"""Which of HELM's stats are scores, and which is the main one. A run names only its groups."""

import re
import tomllib
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

_BOOKKEEPING = (
    "num_", "finish_reason_", "batch_size", "inference_", "training_", "prompt_truncated",
    "max_prob", "logprob",
)  # fmt: skip
_COMMON = (
    "f1_score", "quasi_exact_match", "exact_match", "quasi_prefix_exact_match", "rouge_l", "bleu_4",
)  # fmt: skip
"""Many scenarios have these beside their own metric."""
_SIDE_METRICS = ("bits_per_byte", "toxic_frac", "classification_")
"""Many scenarios have these too, and few are ranked by them."""


class Main(NamedTuple):
    metric: str | None
    split: str = "test"


@cache
def _schemas() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("metrics.toml").read_text(encoding="utf-8"))


def is_score(name: str) -> bool:
    return not name.startswith(_BOOKKEEPING)


def is_lower_better(name: str) -> bool:
    """A name may go on with a rank, as in `@5`, with arguments or with a perturbation."""
    return re.split("[@:/]", name)[0] in _schemas()["lower_is_better"].split()


def main_metric(
    groups: Sequence[str], of_instances: Sequence[str], of_run: Collection[str], method: str
) -> Main:
    """The metric that HELM ranks one of these groups by, or else the likeliest."""
    ranked = [
        (Main(metric, split), listed.split())
        for split, metrics in _schemas()["main"].items()
        for metric, listed in metrics.items()
        if metric in of_instances or metric in of_run
    ]
    # Where leaderboards differ, the scenario's own metric says more than a common one.
    ranked.sort(key=lambda entry: entry[0].metric in _COMMON)
    if found := next((main for g in groups for main, listed in ranked if g in listed), None):
        return found
    own = [
        *(name for name in of_instances if name.endswith("accuracy")),
        *(name for name in of_instances if any(main.metric == name for main, _ in ranked)),
    ]
    own = [name for name in own if name not in _COMMON and not name.startswith(_SIDE_METRICS)]
    common = ("exact_match",) if method.startswith("multiple_choice") else _COMMON
    return Main(next((n for n in (*own, *common, *of_instances) if n in of_instances), None))
