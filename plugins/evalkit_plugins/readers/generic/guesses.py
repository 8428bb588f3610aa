"""Guesses at the grade, for a file in which no field is named like one."""

from collections.abc import Iterator

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import leaf, words
from evalkit_plugins.readers.generic.sample import Sample

_LABELS = ("label", "truelabel", "goldlabel", "answer", "correct", "ytrue")
_PREDICTIONS = ("predictedlabel", "predlabel", "ypred", "parsedanswer", "extractedanswer")
_MOST_CATEGORIES = 8


def possible_grades(sample: Sample, mapping: FieldMap) -> Iterator[dict[str, str]]:
    """Mappings that might grade the rows, likeliest first."""
    used = {path for paths in mapping.values() for path in paths}
    used.update(sample.find("case"), sample.find("system"), sample.case_names)
    free = [path for path in sample.columns if path not in used and sample.values(path)]
    outputs = [*sample.filled("output", _PREDICTIONS), *sample.filled("output")]
    for expected in [*sample.filled("expected"), *sample.filled("expected", _LABELS)]:
        for output in outputs:
            if output != expected and any(sample.frame.column(f"{output}=={expected}")):
                yield {"passed": f"{output}=={expected}"}
    numbers = []
    for path in free:
        said = sorted(sample.words(path))
        if total := sample.total_of(path):
            yield {"passed": f"{path}=={total}"}
        elif sample.is_flag(path) and (len(said) > 1 or said[0] in ("true", "false")):
            yield {"passed": path}
        elif sample.is_mostly(values.is_number, path):
            if not (names.NOT_A_GRADE.search(words(path)) or leaf(path) in names.UNITLESS):
                numbers.append(path)
        elif len(said) <= _MOST_CATEGORIES:
            is_a_vote = "winner" in words(path) or "prefer" in words(path)
            for word in said:
                if (
                    is_a_vote
                    or (len(word) > 1 and values.VERDICT_WORDS.get(word))
                    or word == "good"
                ):
                    yield {"passed": f'{path}=="{word}"'}
    if len(numbers) > 1:
        yield {"metrics": ",".join(numbers)}
        yield {"score": "*"}
    yield from ({"score": path} for path in numbers)
