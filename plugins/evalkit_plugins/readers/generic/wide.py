"""Recognises wide tables, whose rows hold a grade for each of several systems."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Sample

_OWN_OUTPUT = re.compile(
    r"(.+)[._ ](?:output|response|answer|pred\w*|solution|completion|code)"
    r"|(?:output|response|answer|completion)[_ ](.+)",  # `pred_city` is one part of one answer
    re.IGNORECASE,
)
_SMALLEST_GRID = 6
"""The fewest grades times names that suggest systems. Two by two is common within one system."""


def find_wide(sample: Sample) -> FieldMap:
    """The mapping of a table with a path such as `*.correct`, whose star stands for systems."""
    shared = [field for role in ("passed", "score", "output") for field in sample.find(role)]
    if any("." not in field and field.name != "answer" for field in shared):
        return {}
    outputs = filter(None, map(_OWN_OUTPUT.fullmatch, sample.fields))
    answering = {(found[1] or found[2], bool(found[1])) for found in outputs}
    patterns = star_patterns(sample, sample.grades)
    for pattern, matches in patterns.items():
        systems = [name for name in matches if not names.ACROSS.search(name.lower())]
        holder = pattern[: pattern.rfind(".", 0, pattern.index("*")) + 1]
        is_prefix = pattern.startswith(f"{holder}*")
        has_outputs = answering.issuperset((holder + name, is_prefix) for name in systems)
        are_models = any(names.MODEL_NAME.match(name.lower()) for name in systems)
        if are_models and sample.filled("system") and not has_outputs:
            continue  # these models are judges
        is_held = pattern.startswith(("models.*", "systems.*", "responses.*", "predictions.*"))
        known = sum(map(_is_system_name, systems))
        is_outermost = pattern.partition("*")[0].count(".") < 2
        is_named = len(systems) > 1 and (has_outputs or is_held or known)
        if is_named and is_outermost and _splits_cleanly(sample, pattern):
            across = [pattern.replace("*", name) for name in matches if name not in systems]
            recurs = has_outputs or list(patterns.values()).count(matches) > 1
            if not (is_held or known == len(systems) or (known and recurs)):
                cause = f"`{'`, `'.join(systems)}` are read as systems"
                sample.warn("metrics-or-systems", cause, "for metrics of one system", system="")
            return {"system": (pattern,), "exclude": tuple(across)}
    return {}


def doubt_one_system(sample: Sample) -> None:
    """Warn if metrics may be of several systems, whose names recur, win votes or are models'."""
    patterns = star_patterns(sample, sample.grades)
    grids = grids_among(patterns)
    votes = [field for field in sample.fields if field.is_named(names.VOTE)]
    for pattern, systems in patterns.items():
        is_voted_on = any(vote.distinct.intersection(map(values.word, systems)) for vote in votes)
        if pattern in grids or is_voted_on or any(map(_is_system_name, systems)):
            cause = f"the grades of `{'`, `'.join(systems)}` are read as metrics of one system"
            if _splits_cleanly(sample, pattern):
                sample.warn("metrics-or-systems", cause, "if those are systems", system=pattern)
            else:
                sample.warn("metrics-or-systems", cause, "give each system a row of its own")
            return


def grids_among(patterns: dict[str, list[str]]) -> dict[str, list[str]]:
    """The patterns whose names recur in another, as with several grades for each system."""
    repeats = Counter(map(frozenset, patterns.values()))
    return {
        pattern: systems
        for pattern, systems in patterns.items()
        if (times := repeats[frozenset(systems)]) > 1 and times * len(systems) >= _SMALLEST_GRID
        if not all(map(names.CUTOFF.search, systems))
    }


def _splits_cleanly(sample: Sample, pattern: str) -> bool:
    """Whether a pattern matches only grades and misses none, as `bleu_*` would miss `bleu`."""
    matches = sample.at(column.path for column in sample.frame.matches(pattern))
    is_whole = pattern.replace("*", "").strip("._ ") not in sample.grades
    return is_whole and all(field.is_mostly(values.is_grade) for field in matches)


def star_patterns(sample: Sample, grades: Sequence[str]) -> dict[str, list[str]]:
    """Paths with a star that match several grades, widest first, and what the star stands for."""
    patterns: defaultdict[str, list[str]] = defaultdict(list)
    for path in grades:
        ends = [at for at, char in enumerate(path) if char == "." and path[:at] in sample.all]
        for start, end in zip([0, *(end + 1 for end in ends)], [*ends, len(path)], strict=True):
            stars = [(start, end)] if ends else []
            for gap in re.compile("[._ ]").finditer(path, start, end):
                stars += [(start, gap.start()), (gap.end(), end)]
            for left, right in stars:
                patterns[f"{path[:left]}*{path[right:]}"].append(path[left:right])
    return {
        pattern: systems
        for pattern, systems in sorted(patterns.items(), key=lambda item: -len(item[1]))
        if len(systems) > 1 and not any(names.GRADE.search(names.words(s)) for s in systems)
    }


def _is_system_name(name: str) -> bool:
    return bool(names.SYSTEM_NAME.match(names.words(name)))
