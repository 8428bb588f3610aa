"""Infers which field the score came from in a baseline of format 1, which does not say."""

import re
from collections.abc import Sequence

from evalkit_plugins.analysis.comparison.measures import METRIC, PASSED, SCORE, Producer
from evalkit_plugins.analysis.comparison.trials import TrialsByMeasure

UNKNOWN_FIELD = METRIC + "the old score"
"""The source when several fields could be it. No run has it, so it is missing evidence."""

_SCORED_BY_A_METRIC = {"inspect", "lm-eval", "helm"}
"""In these formats the score copies a metric of the same result."""
_OLD_SCORE_NAME = re.compile(
    r"(?!.*(confidence|difficulty))"
    r"(.*score|(.*\.)?(overall|grade|rating|reward|acc(uracy)?|exact.?match|em|f1))",
    re.IGNORECASE,
)
"""0.1.0 read such a field as the score. It kept the others as metrics, unless they were nested."""


def likely_sources(
    old: TrialsByMeasure, was: Producer, new: TrialsByMeasure, now: Producer, sources: Sequence[str]
) -> list[str]:
    """The measures that the old score came from. `sources` are those of the run's score."""
    if not len(scores := old[SCORE]):
        return []
    copied = [metric for metric in old.metrics if scores.equals(old[metric]).all()]
    if now.format in _SCORED_BY_A_METRIC:
        return copied
    added = (name for name in dict.fromkeys([*sources, *new.metrics]) if name not in old)
    named = [metric for metric in added if _OLD_SCORE_NAME.fullmatch(metric.removeprefix(METRIC))]
    rivals = copied + ([metric for metric in named if "." not in metric] or named)
    # A result without a score gets its verdict as one.
    if scores.equals(old[PASSED]).all() and not (was.verdicts_are_scores and rivals):
        rivals.append(PASSED)
    if not rivals and now.score_fields == "":
        return [METRIC + SCORE]  # the run's verdicts must not stand in for it
    is_open = any(r not in sources and not new[r].equals(new[SCORE]).all() for r in rivals)
    if not is_open or scores.equals(new[SCORE]).all():
        return []
    # The nearest in value would be a guess, and a score that fell is far from its old self.
    are_alike = all(len(new[r]) and new[r].equals(new[rivals[0]]).all() for r in rivals)
    return [rivals[0]] if len(rivals) == 1 or are_alike else [UNKNOWN_FIELD]
