"""Guesses at the grade, for a file in which no field is named like one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product

from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import paths_of
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.field import Field
from evalkit_plugins.readers.generic.sample import Sample, Suggestions, preferred
from evalkit_plugins.readers.generic.wide import grids_among, star_patterns

_MOST_TRUTHS = 4
_PASS = re.compile(r"(good|ok|pass|passed|correct|right|success|resolved|yes|true)(\b|_)")
_LETTER = re.compile(r"[a-f][+-]?")
_PASS_IN_PROSE = re.compile(r"(grade|verdict|result|judge?ment): ?(correct|pass|yes)\b")


def possible_grades(sample: Sample, mapping: FieldMap) -> Suggestions:
    """Mappings that might grade the rows. Long shots are offered only for lack of likelier ones."""
    used = {*paths_of(mapping), *sample.find("case"), *sample.find("system"), *sample.case_names}
    columns = sample.all.values()
    filled = [field for field in (*columns, *_in_pairs(sample)) if field.values]
    free = [f for f in filled if f not in used and not f.is_named(names.OF_THE_CASE)]
    texts = [field for field in free if not field.is_flag]
    tests = comparisons(columns, [field for field in filled if field.is_named(names.PREDICTION)])
    tests += [test for field in texts for test in _stated_passes(field)]
    judged = [f for f in texts if f.is_named(names.JUDGMENT) or sample.is_grade_name(f)]
    categories = filter(Field.is_category, judged)
    tests = tests or [f'{field}=="{word}"' for field in categories for word in _by_count(field)]
    sides = [] if sample.filled("system") else _sides(free)
    for vote in [field for field in judged if sides and field.is_named(names.VOTE)]:
        if vote.is_named(names.WINNER) and not vote.distinct.isdisjoint(sides[0].distinct):
            tests = [f"{vote}=={sides[0]}"]
        elif not any(word.endswith(sides[0].words[-1]) for word in vote.distinct):
            continue  # no vote names a side, as `a` or `model_a` would
        yield from ({"passed": test, "system": ",".join(sides)} for test in tests)
        return
    yield from ({"passed": test} for test in tests or comparisons(columns, free)[:2])
    if not tests:
        yield from _flag_options(sample, mapping, [field for field in free if field.is_flag])
        yield from _number_options(sample, free)


def _flag_options(sample: Sample, mapping: FieldMap, flags: list[Field]) -> Suggestions:
    if len(judges := [field for field in flags if field.distinct & names.GRADING_WORDS]) > 1:
        yield from ({"checks": ",".join(judges)}, {"passed": "*"})
    flags = [field for field in flags if len(field.distinct) > 1 or field.is_verdict_flag()]
    codes = [f for f in flags if f.is_named(names.EXIT_CODE) and f.is_numeric()]
    yield from ({"passed": f"{field}=={good}"} for field in codes for good in (0, 1))
    flags = [field for field in flags if field not in codes]
    for pattern, systems in star_patterns(sample, flags).items():
        if len(systems) == len(flags):
            yield {"passed": pattern}
    yield from ({"passed": f.as_test()} for f in flags + sample.at(mapping.get("completed", ())))


def _number_options(sample: Sample, free: list[Field]) -> Suggestions:
    numbers = [f for f in free if f.is_numeric() and f.may_be_a_grade() and not f.is_flag]
    numbers = preferred(numbers, lambda field: field.is_named(names.GRADE))
    if len(numbers) > 1:
        grids = grids_among(star_patterns(sample, numbers))
        by_system = min(grids, key=lambda pattern: len(grids[pattern]), default="*")
        yield from ({"metrics": ",".join(numbers)}, {"score": by_system})
    yield from ({"score": str(field)} for field in numbers)
    as_text = filter(Field.holds_grades_as_text, free)
    yield from ({"metrics": str(field)} for field in as_text if values.members(field.values[0]))


def _sides(fields: list[Field]) -> list[Field]:
    """Two fields such as `model_a` and `model_b`, if the rows compare several pairs of systems."""
    labels = {f.words: f for f in fields if f.is_label() and not (f.is_numeric() or f.is_prose())}
    for words, first in labels.items():
        second = labels.get(words[:-1] + {"a": "b", "1": "2"}.get(words[-1:], "?"))
        is_answer = names.OF_A_RESULT.search(words[:-1].strip())
        if second and not is_answer and (first.recurs() or second.recurs()):
            return [first, second]
    return []


def inner_rows(sample: Sample, mapping: FieldMap, *, only_graded: bool = False) -> Suggestions:
    """Mappings that take an array inside each row for the results."""
    case = {role: str(f) for role in ("case", "input") for f in sample.filled(role)[:1]}
    for field in sample.fields:
        rows = [row for v in field.values[:1] if type(v) is list for row in v if type(row) is dict]
        may_be_steps = case and field.name not in names.WRAPPERS
        if rows and not may_be_steps and (not only_graded or Sample(rows).has("passed", "score")):
            yield {"rows": ".".join((*mapping.get("rows", ())[:1], field))} | case


def comparisons(fields: Iterable[Field], answers: Iterable[Field]) -> list[str]:
    """Tests such as `prediction==label` that some rows pass, best first."""
    truths = [field for field in fields if field.is_named(names.TRUTH) and field.values]
    pairs = product([answer for answer in answers if answer not in truths], truths[:_MOST_TRUTHS])
    passes = {f"{a}=={t}": values.compare(a.cells, "==", t.cells).count(True) for a, t in pairs}
    return sorted(filter(passes.get, passes), key=lambda test: -passes[test])


def _in_pairs(sample: Sample) -> Iterator[Field]:
    """The fields inside arrays of one or two items, such as a judge's scores for two answers."""
    for field in sample.all.values():
        arrays = map(values.from_cell, field.values)
        if field.values and all(type(array) is list and len(array) <= 2 for array in arrays):
            items = sample.at([f"{field}.0", f"{field}.1"])
            rows = zip(*(item.cells for item in items), strict=True)
            yield from Sample([dict(zip(items, row, strict=True)) for row in rows]).all.values()


def _stated_passes(field: Field) -> list[str]:
    """Tests for a pass that is a category, a letter, or part of a judge's text."""
    seen = _by_count(field)
    if stated := _PASS_IN_PROSE.search("\n".join(seen)):
        return [f'{field}~="{stated[0]}"']
    if field.words.endswith("grade") and 2 * len(list(filter(_LETTER.fullmatch, seen))) > len(seen):
        return [f'{field}!="F"', f'{field}~="A"']
    ticked = {values.word(value) for value in field.values if str(value)[0] in values.TICKS}
    passes = [w for w in seen if w in ticked or (_PASS.match(w) and field.is_category())]
    return [f'{field}=="{word}"' for word in passes]


def _by_count(field: Field) -> list[str]:
    """The texts that may stand for a pass, commonest first."""
    texts = Counter(values.word(value) for value in field.values if type(value) is str)
    ranked = (text for text, _ in texts.most_common())
    return [text for text in ranked if text not in ("tie", "draw") and not is_failure_name(text)]
