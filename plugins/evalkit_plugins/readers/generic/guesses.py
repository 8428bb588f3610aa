"""Guesses at the grade, for a file in which no field is named like one."""

from collections.abc import Iterator
from itertools import product

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import leaf, words
from evalkit_plugins.readers.generic.sample import Sample

_MOST_TRUTHS = 4
_MOST_CATEGORIES = 8


def possible_grades(sample: Sample, mapping: FieldMap) -> Iterator[dict[str, str]]:
    """Mappings that might grade the rows, likeliest first."""
    used = {path for paths in mapping.values() for path in paths}
    used.update(sample.find("case"), sample.find("system"), sample.case_names)
    free = [path for path in sample.columns if path not in used and sample.values(path)]
    truths = [path for path in sample.columns if names.TRUTH.search(words(path))]
    for truth, answer in product(truths[:_MOST_TRUTHS], [*mapping.get("output", ()), *free]):
        if answer not in truths and any(sample.frame.column(f"{answer}=={truth}")):
            yield {"passed": f"{answer}=={truth}"}
    numbers = []
    for path in free:
        said = sorted(sample.words(path))
        if sample.is_flag(path) and (len(said) > 1 or said[0] in ("true", "false")):
            yield {"passed": path}
        elif sample.is_mostly(values.is_number, path):
            if not (names.NOT_A_GRADE.search(words(path)) or leaf(path) in names.UNITLESS):
                numbers.append(path)
        elif len(said) <= _MOST_CATEGORIES:
            is_a_vote = "winner" in words(path) or "prefer" in words(path)
            good = [w for w in said if w == "good" or (len(w) > 1 and values.VERDICT_WORDS.get(w))]
            yield from ({"passed": f'{path}=="{word}"'} for word in (said if is_a_vote else good))
    if len(numbers) > 1:
        yield {"metrics": ",".join(numbers)}
        yield {"score": "*"}
    yield from ({"score": path} for path in numbers)
