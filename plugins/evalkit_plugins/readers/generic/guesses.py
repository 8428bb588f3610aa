"""Guesses at the grade, for a file in which no field is named like one."""

import re
from collections.abc import Iterator
from itertools import product

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import paths_of
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Sample

_MOST_TRUTHS = 4
_MOST_CATEGORIES = 8
_PASS_IN_PROSE = re.compile(r"\b(grade|verdict|result|judge?ment): ?(correct|pass|yes)\b")


def possible_grades(sample: Sample, mapping: FieldMap) -> Iterator[dict[str, str]]:
    """Mappings that might grade the rows, likeliest first."""
    used = {*paths_of(mapping), *sample.find("case"), *sample.find("system"), *sample.case_names}
    free = [field for field in sample.all.values() if field not in used and field.values]
    truths = [field for field in sample.all.values() if field.is_named(names.TRUTH)]
    faults = [field for field in free if field.is_flag and field.is_named(names.FAULT)]
    free = [field for field in free if field not in faults]
    no_faults = [f"{field}==false" for field in faults]
    for truth, answer in product(truths[:_MOST_TRUTHS], [*mapping.get("output", ()), *free]):
        if answer not in truths and any(sample.frame.column(test := f"{answer}=={truth}").cells):
            yield {"checks": ",".join([test, *no_faults])} if faults else {"passed": test}
    yield from ({"passed": test} for test in no_faults)
    numbers: list[str] = []
    for field in free:
        if field.is_flag and (len(field.said) > 1 or field.said <= {"true", "false"}):
            yield {"passed": field}
        elif field.is_mostly(values.is_number):
            if not (field.is_named(names.NOT_A_GRADE) or field.name in names.UNITLESS):
                numbers.append(field)
        elif stated := _PASS_IN_PROSE.search("\n".join(sorted(field.said))):
            yield {"passed": f'{field}~="{stated[0]}"'}
        elif len(field.said) <= _MOST_CATEGORIES:
            is_a_vote = "winner" in field.words or "prefer" in field.words
            for word in sorted(field.said):
                if (
                    is_a_vote
                    or word == "good"
                    or (len(word) > 1 and values.VERDICT_WORDS.get(word))
                ):
                    yield {"passed": f'{field}=="{word}"'}
    if len(numbers) > 1:
        yield from ({"metrics": ",".join(numbers)}, {"score": "*"})
    yield from ({"score": field} for field in numbers)
