"""A baseline of format 1 does not name the field that its score came from."""

import re

from evalkit_plugins.analysis.comparison.measures import METRIC, PASSED, SCORE, Producer
from evalkit_plugins.analysis.comparison.trials import TrialsByMeasure

UNKNOWN_FIELD = METRIC + "the old score"
"""Stands for the field where several may be it. No run has it, so it is missing evidence."""

_SCORED_BY_A_METRIC = {"inspect", "lm-eval", "helm"}
"""In these formats the score copies a metric of the same result."""
_OLD_SCORE_NAME = re.compile(
    r"(?!.*(confidence|difficulty))[^.]*score|overall|grade|rating|reward|acc(uracy)?"
    r"|exact.?match|em|f1",
    re.IGNORECASE,
)
"""0.1.0 read such a field as the score, or else kept it as a metric."""


def likely_sources(old: TrialsByMeasure, new: TrialsByMeasure, now: Producer) -> list[str]:
    """The measures that the old score came from, or none if it is the run's score too."""
    if not len(scores := old[SCORE]):
        return []
    copied = [metric for metric in old.metrics if scores.equals(old[metric]).all()]
    are_verdicts = scores.equals(old[PASSED]).all()
    if now.score_fields == "" and not are_verdicts:
        return copied or [METRIC + SCORE]  # the run's verdicts must not stand in for it
    if now.format in _SCORED_BY_A_METRIC:
        return copied
    added = (metric for metric in new.metrics if metric not in old)
    rivals = copied + [m for m in added if _OLD_SCORE_NAME.fullmatch(m.removeprefix(METRIC))]
    rivals += [PASSED] if are_verdicts else []  # a result without a score gets its verdict as one
    # The nearest in value would be a guess, and a score that fell is far from its old self.
    is_open = any(not new[rival].equals(new[SCORE]).all() for rival in rivals)
    return [UNKNOWN_FIELD] if is_open and not scores.equals(new[SCORE]).all() else []
