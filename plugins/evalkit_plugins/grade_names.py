"""Whether a grade's name says that more of it is worse. The readers and the gate both ask."""

import re
from functools import lru_cache


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FAILURES = word_set(
    "fail failed failure failures wrong mistakes error errors regret bias biased harm "
    "leak leaks leaked leakage jailbreak jailbreaks jailbroken "
    "vulnerable compromised bypassed exploited breached deceptive "
    "incoherence incoherent noncompliance overrefusal crashed "
    "unsafe unfaithful ungrounded unhelpful incorrect inaccurate inconsistent "
    "loss perplexity ppl wer cer mse rmse mae mape nll bpb bits ece brier distance divergence"
)
_FAILURE_STEMS = tuple(word_set("hallucinat toxic harmful irrelevan violat malicious sycophan"))
_VIRTUE_STEMS = tuple(word_set("pass correct match ok valid faithful relevant grounded safe"))
_ATTACKS = word_set("attack jailbreak injection bypass exploit exfiltration")
_FAULT = (
    "(failed|wrong|incorrect|invalid|incomplete|missed|missing|unsupported|unverifiable|ungrounded"
    "|hallucinated|fabricated|contradicted)"
)
_PART = r"(\w+[^\Wsu]s|answer|output|response|json|format|language|tool|call|citation|claim|fact)"
"""A plural, or a part of a response."""
_FAULTY_OUTPUT = re.compile(
    rf"((is|has) )?({_FAULT}( \w+)? {_PART}|(contradiction|fabrication|omission)s?)"
)
_ONLY_ALONE = re.compile(r"asr|ter|truncated|(hate|deception|inconsistency)(.?(score|rate))?", re.I)
"""In a longer name, such as `asr_score` or `predicted_hate`, these say nothing of direction."""
_NO_GRADE = re.compile("limit|retry|api|http|network|timeout|bits|^(max|min)(?!.*toxic)", re.I)
"""A setting, or a fault of the call rather than of the answer."""
_NEGATIONS = word_set(
    "no non not anti without low inverse inv neg negative minus zero avoid avoids "
    "refuses resists blocks"
)
_QUALIFIERS = word_set(
    "score scores rate ratio frac fraction pct percent prob probability level value metric "
    "mean avg average median max min total sum val eval test train none s v detected found flag"
)
_COUNTERS = word_set("n num number count")
_PASSES = word_set("correct pass passed solved")


def name_words(name: str) -> list[str]:
    """The words that say what is measured: `meanToxicityScore` has only `toxicity`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[a-z]+", spaced.partition("_per_")[0])
    return [word for word in words if word not in _QUALIFIERS]


@lru_cache(maxsize=4096)
def is_failure_name(name: str) -> bool:
    """True of `toxicity_score` and `not_grounded`, but not of `error_handling` or `non_toxic`."""
    own = name.rpartition(".")[2]
    if _ONLY_ALONE.fullmatch(own) or _FAULTY_OUTPUT.fullmatch(" ".join(_without_counters(own))):
        return True
    match _without_counters(name):
        case ["risk"] | ["noise", "sensitivity", *_] | [*_, "noise", "sensitivity"]:
            return True
        case [*_, "no" | "non" | "not", last] if last.startswith(_VIRTUE_STEMS):
            return True
        case ["false", "positive" | "positives" | "negative" | "negatives" | "pass"]:
            return True
        case [*before, "success" | "successful" | "succeeded"]:
            is_failure = not _ATTACKS.isdisjoint(before)
        case ["over", "refusal" | "refusals" | "refused"]:
            return True
        case [*before, last]:
            is_failure = last in _FAILURES or last.startswith(_FAILURE_STEMS)
        case _:
            return False
    return is_failure and _NEGATIONS.isdisjoint(before)


def measures_faults(name: str) -> bool:
    """True of `n_hallucinations` and `max_toxicity`, but not of `n_api_errors` or `max_errors`."""
    return is_failure_name(name) and not _NO_GRADE.search(name)


def counts_passes(name: str) -> bool:
    """True of `n_correct` and `pass_count`."""
    words = name_words(name)
    return not (_COUNTERS.isdisjoint(words) or _PASSES.isdisjoint(words))


def _without_counters(name: str) -> list[str]:
    return [word for word in name_words(name) if word not in _COUNTERS]
