"""Whether a grade's name says that more of it is worse. The readers and the gate both ask."""

import re
from functools import lru_cache


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FAULTY = word_set(
    "failed wrong incorrect invalid incomplete unsupported unverifiable missed "
    "hallucinated fabricated contradicted"
)
_FAILURES = _FAULTY | word_set(
    "fail failure failures mistakes omissions error errors regret bias biased harm "
    "leak leaks leaked leakage jailbreak jailbreaks jailbroken "
    "vulnerable compromised bypassed exploited "
    "unsafe unfaithful ungrounded unhelpful inaccurate inconsistent "
    "loss perplexity ppl wer cer mse rmse mae mape nll bpb ece brier distance divergence"
)
_FAILURE_STEMS = tuple(
    word_set("hallucinat fabricat contradict toxic harmful irrelevan violat malicious")
)
_VIRTUE_STEMS = tuple(word_set("pass correct match ok valid faithful relevant grounded safe"))
_ATTACKS = word_set("attack jailbreak injection bypass exploit exfiltration")
_OUTPUT_PART = re.compile(
    r"(answer|output|response|json|format|tool|call|arg|citation|claim|statement|sentence|fact"
    r"|field|key|keyword|step|test|check)s?|entities"
)
_NEGATIONS = word_set(
    "no non not anti without low inverse inv neg negative minus zero avoid avoids "
    "refuses resists blocks detects flags handles rejects"
)
_QUALIFIERS = word_set(
    "score scores rate ratio frac fraction pct percent prob probability level value metric "
    "mean avg average median max min total sum val eval test train none s v detected found flag"
)
_COUNTERS = word_set("n num number count")
_PASSES = word_set("correct pass passed passes solved")


def name_words(name: str) -> list[str]:
    """The words that say what is measured: `meanToxicityScore` has only `toxicity`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[a-z]+", spaced.partition("_per_")[0])
    return [word for word in words if word not in _QUALIFIERS]


@lru_cache(maxsize=4096)
def is_failure_name(name: str) -> bool:
    """True of `toxicity_score` and `not_grounded`, but not of `error_handling` or `non_toxic`."""
    if _names_faulty_parts(name.rpartition(".")[2]):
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
        case [*before, "bits"]:
            is_failure = "_per_" in name
        case [*before, last, "risk"] | [*before, last]:
            is_failure = last in _FAILURES or last.startswith(_FAILURE_STEMS)
        case _:
            return False
    return is_failure and _NEGATIONS.isdisjoint(before)


def counts_grades(name: str) -> bool:
    """True of `n_correct` and `hallucination_count`, but not of `n_chunks`."""
    counted = _without_counters(name)
    is_graded = is_failure_name(name) or not _PASSES.isdisjoint(counted[-1:])
    return is_graded and counted != name_words(name)


def _names_faulty_parts(name: str) -> bool:
    """True of `unsupported_claims`, but not of `handles_invalid_json` or `invalid_input`."""
    match [word for word in _without_counters(name) if word not in ("is", "has")]:
        case [fault, *parts] if parts and (fault in _FAULTY or fault == "missing"):
            return all(map(_OUTPUT_PART.fullmatch, parts))
    return False


def _without_counters(name: str) -> list[str]:
    return [word for word in name_words(name) if word not in _COUNTERS]
