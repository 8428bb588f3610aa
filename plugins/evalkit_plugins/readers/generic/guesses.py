"""Guesses at the grade, for a file in which no field is named like one."""

import re
from collections.abc import Iterator
from itertools import product

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import paths_of
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Field, Sample
from evalkit_plugins.readers.generic.wide import grids_among, star_patterns

_MOST_TRUTHS = 4
_MOST_CATEGORIES = 8
_PASS = re.compile(r"(good|ok|pass|passed|correct|right|success|resolved|yes|true)(_|$)")
_LETTER = re.compile(r"[a-f][+-]?")
_PASS_IN_PROSE = re.compile(r"(grade|verdict|result|judge?ment): ?(correct|pass|yes)\b")


def possible_grades(sample: Sample, mapping: FieldMap) -> Iterator[dict[str, str]]:
    """Mappings that might grade the rows, likeliest first."""
    used = {*paths_of(mapping), *sample.find("case"), *sample.find("system"), *sample.case_names}
    free = [field for field in sample.all.values() if field not in used and field.values]
    truths = [field for field in sample.all.values() if field.is_named(names.TRUTH)]
    faults = [field for field in free if field.is_flag and field.is_named(names.FAULT)]
    flags = [field for field in free if field.is_flag and field not in faults]
    for field in (field for field in free if not field.is_flag):
        yield from ({"passed": test} for test in _stated_passes(field))
    no_faults = [f"{field}==false" for field in faults]
    for truth, answer in product(truths[:_MOST_TRUTHS], [*mapping.get("output", ()), *free]):
        test = f"{answer}=={truth}"
        if answer not in truths + faults and any(sample.frame.column(test).cells):
            yield {"checks": ",".join([test, *no_faults])} if faults else {"passed": test}
    if sum(bool(field.said & names.GRADING_WORDS) for field in flags) > 1:
        yield {"passed": "*"}
    varying = [
        f for f in flags if len(f.said) > 1 or f.said & {"true", "false", *names.GRADING_WORDS}
    ]
    yield from ({"passed": path} for path in (*no_faults, *varying))
    numeric = [f for f in free if f.is_numeric() and f.may_be_a_grade() and f not in varying]
    numbers: list[str] = [field for field in numeric if not field.is_named(names.NOT_A_GRADE)]
    if len(numbers) > 1:
        grids = grids_among(star_patterns(sample, numbers))
        by_system = min(grids, key=lambda pattern: len(grids[pattern]), default="*")
        yield from ({"metrics": ",".join(numbers)}, {"score": by_system})
    yield from ({"score": path} for path in numbers)
    as_text = filter(Field.holds_grades_as_text, free)
    yield from ({"metrics": str(field)} for field in as_text if values.members(field.values[0]))
    yield from ({"passed": path} for path in mapping.get("completed", ()))


def _stated_passes(field: Field) -> list[str]:
    """Tests for a pass that is a category, a vote, or part of a judge's text."""
    said = sorted(field.said)
    if stated := _PASS_IN_PROSE.search("\n".join(said)):
        return [f'{field}~="{stated[0]}"']
    if field.words.endswith("grade") and field.is_mostly(
        lambda v: _LETTER.fullmatch(values.word(v))
    ):
        return [f'{field}!="F"', f'{field}~="A"']
    if not field.is_named(names.VOTE):
        said = list(filter(_PASS.match, said))
    return [f'{field}=="{word}"' for word in said if len(field.said) <= _MOST_CATEGORIES]
