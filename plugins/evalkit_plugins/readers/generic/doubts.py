"""Warns where a mapping rests on a guess or leaves out a grade, and refuses an unlikely guess."""

import math
from collections.abc import Sequence
from itertools import chain, compress
from operator import not_
from unicodedata import normalize

from evalkit import RowError, brief, counted
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import VERDICTS, paths_of
from evalkit_plugins.mapping.paths import FieldMap, map_option, plain
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.field import Field
from evalkit_plugins.readers.generic.guesses import comparisons
from evalkit_plugins.readers.generic.sample import Doubt, Sample

_USUAL_VERDICTS = names.USUAL["passed"] + names.USUAL["score"] + names.FAILURE_FLAGS
_FEWEST_IN_AN_OUTAGE = 3
_WIDE_SPREAD = 0.25
"""As a share of a grade's top value. Grades that lie closer together may all be passes."""


def doubt_mapping(sample: Sample, mapping: FieldMap) -> None:
    """Warn of values that do not fit their field's role."""
    _odd_flags(sample, mapping)
    _errors(sample, mapping)
    _hidden_crashes(sample, mapping)
    _skipped_rows(sample, mapping)
    _mixed_scales(sample, mapping)
    _units(sample, mapping)
    _look_alikes(sample, mapping)
    _footnote(sample)


def _odd_flags(sample: Sample, mapping: FieldMap) -> None:
    used, verdicts = paths_of(mapping), paths_of(mapping, VERDICTS)
    suspects = [f for f in sample.fields if f.name == "error" or f.is_named(names.FLAG)]
    for field in [f for f in suspects if f.is_numeric() and f.distinct - values.BITS]:
        cause = f"`{field}` has numbers besides 0 and 1, so it is not read as"
        if field.name == "error" and field not in used:
            sample.warn("not-a-flag", f"{cause} an error", "if it is one", error=field)
        elif field in sample.grades and not verdicts and field.distinct & {"1", "1.0"}:
            good, test = (0, "==0") if field.is_inverted() else (1, ">=1")
            advice = f"if {good} passes"
            sample.warn("not-a-flag", f"{cause} a verdict", advice, passed=field + test)


def _errors(sample: Sample, mapping: FieldMap) -> None:
    used, verdicts = paths_of(mapping), paths_of(mapping, VERDICTS)
    is_judged = any(plain(verdict) not in names.CALL_FLAGS for verdict in verdicts)
    for error in [field for field in sample.filled("error")[:1] if field in used]:
        is_error = list(map(values.error_text, error.cells))
        grades = [] if mapping.get("passed") else [f for f in sample.grades if not f.is_inverted()]
        lost = chain.from_iterable(compress(field.cells, is_error) for field in grades)
        outputs = compress(sample.frame.column(*mapping.get("output", ())).cells, is_error)
        answers = (output for output in outputs if "error" not in values.word(output))
        has_grades = any((values.other_metric(cell, None) or 0) > 0 for cell in lost)
        are_wrong = any(map(names.WRONG_ANSWER.search, error.distinct))
        has_answers = error.name == "error" and (are_wrong or any(answers))
        if has_grades or (
            is_judged and (has_answers or _is_on_every_failure(sample, error, verdicts))
        ):
            cause = f"rows with an `{error}` are read as errors, though some have a grade or output"
            is_outage = error.is_mostly(lambda text: values.OUTAGE.search(str(text)))
            code = "error-or-grade" if is_outage or not is_judged else "error-or-failure"
            sample.warn(code, cause, "to keep their grades", error="")


def _is_on_every_failure(sample: Sample, error: Field, verdicts: Sequence[str]) -> bool:
    """Whether every failing row has an error that is not a crash, so that no row could fail."""
    if error.is_mostly(lambda text: names.CRASH.search(values.word(text))):
        return False
    passes = sample.frame.column(*verdicts[:1]).parsed(values.stated_verdict)
    of_failures = list(compress(error.cells, (passed is False for passed in passes)))
    return len(of_failures) > 2 and all(map(values.error_text, of_failures))


def _hidden_crashes(sample: Sample, mapping: FieldMap) -> None:
    """Warn of graded rows whose reason, output or error type says that the call crashed."""
    errors = sample.errors(mapping)
    is_judged = bool(paths_of(mapping, VERDICTS))
    kinds = [] if is_judged else sample.filled("error", names.ERROR_KINDS)
    kinds = [field for field in kinds if any(map(names.CRASH.search, field.distinct))]
    tests: list[str] = [field for field in kinds if "*" not in field]
    reasons = sample.filled("reason", (*names.USUAL["reason"], "reasoning"))
    searches = [(f, names.CALL_FAILED) for f in reasons + sample.at(mapping.get("output", ()))]
    searches += [] if is_judged else [(field, names.GRADER_FAILED) for field in reasons]
    for field, pattern in searches:
        starts = sorted({v[:120].casefold() for v in field.values if type(v) is str})
        found = next(filter(None, map(pattern.match, starts)), None)
        if found and "*" not in field:
            tests.append(f'{field}~="{found[0]}"')
    for test in tests[:1]:
        cause = f"rows with `{test}` seem to have crashed, but are read as graded"
        crashes = sample.frame.column(test).parsed(values.error_text)
        hidden = sum(not error for error in compress(errors, crashes))
        if hidden >= max(_FEWEST_IN_AN_OUTAGE, len(errors) / 10):
            sample.warn("hidden-outage", cause, "to make them errors", error=test)
        elif not any(errors):
            sample.warn("error-or-grade", cause, "to make them errors", error=test)


def _skipped_rows(sample: Sample, mapping: FieldMap) -> None:
    for role, is_skip in ("skipped", values.is_skip), ("status", values.is_skip_word):
        for field in sample.at(mapping.get(role, ())):
            if any(map(is_skip, field.distinct)) and field not in paths_of(mapping, VERDICTS):
                cause = f"rows that `{field}` marks as skipped are read as not graded"
                sample.warn("skipped-rows", cause, "to keep their grades", **{role: ""})


def _mixed_scales(sample: Sample, mapping: FieldMap) -> None:
    for field in sample.at(mapping.get("score", ())):
        shares = {t for t in field.distinct if t[:1].isdigit() and ("%" in t or "/" in t)}
        if shares and any((values.other_metric(t, None) or 0) > 1 for t in field.distinct - shares):
            cause = f"`{field}` has percentages or fractions, but also plain numbers over 1"
            raise RowError(cause, hint="Write all its values in one way.")


def _units(sample: Sample, mapping: FieldMap) -> None:
    if not paths_of(mapping, ("latency_ms", "latency_s")):
        for field in sample.filled("latency_ms", names.UNITLESS)[:1]:
            cause = f"`{field}` has no unit, so it is kept as metadata"
            purpose = f"for milliseconds, add {map_option(latency_ms=field)}, and for seconds"
            sample.warn("latency-unit", cause, purpose, latency_s=field)


def _look_alikes(sample: Sample, mapping: FieldMap) -> None:
    for field in sample.at(paths_of(mapping, ("system", "variant", "task"))):
        seen: dict[str, str] = {}
        for name in sorted(filter(None, set(map(values.label, field.values)))):
            bare = " ".join(normalize("NFKC", name).casefold().split()).rstrip(".")
            if (twin := seen.setdefault(bare, name)) != name:
                cause = f"`{field}` has both {twin!r} and {name!r}"
                sample.warn("look-alikes", cause, "they are kept apart unless you spell them alike")
                break


def _footnote(sample: Sample) -> None:
    first, *others = sample.frame.rows[-1].values() or [None]
    if type(first) is str and " " in first.strip() and 1 < others.count(None) == len(others):
        cause = f"the last row has only {brief(first, 40)!r}, and is read as a case with no grade"
        sample.warn("footnote", cause, "if it is a note, remove it")


def doubt_grades(sample: Sample, mapping: FieldMap) -> None:
    """Warn of a guessed verdict, and of fields that may be grades but are not read."""
    scores = [field for field in sample.fields if field in mapping.get("score", ())[:1]]
    bits = [f for f in scores if f.is_flag and not f.is_inverted()]  # they will count as verdicts
    tests = mapping.get("passed", ())[:1] or mapping.get("checks", ()) or bits
    flags = sample.at(sample.frame.operands(test)[0] for test in tests)
    is_listed = tests == sample.listed_grades.get("checks")
    errors = sample.errors(mapping)
    is_plain = is_listed or (bool(flags) and _is_plain_verdict(sample, flags, errors))
    compared = _rival_tests(sample, flags)[:1]
    if flags and not is_plain:
        _doubt_verdict(sample, mapping, tests, flags, compared)
    for test in compared:
        if sample.frame.column(test).cells != sample.frame.column(*tests[:1]).cells:
            cause = f"some rows have `{test}`, but that is not read as their verdict"
            sample.warn("unread-grades", cause, "to grade by it", passed=test)
    if not flags and (field := next(filter(_has_grading_words, sample.fields), None)):
        good = next(word for word in names.GOOD_LABELS if word in field.distinct)
        cause = f"`{field}` has words such as {good!r}, but is not read as the verdict"
        sample.warn("unread-grades", cause, "to grade by it", passed=f'{field}=="{good}"')
    for field in sample.unused(mapping):
        is_grade = "winner" in field.name or (not flags and sample.is_grade_name(field))
        if field.holds_grades_as_text():
            cause = f"`{field}` holds JSON or Python dicts, which are not read"
            sample.warn("unread-grades", cause, "for JSON that holds grades", metrics=field)
        elif mapping.get("metric_name") and field in sample.grades:
            cause = f"`{field}` is not read, since each row is taken for one metric"
            option = {"metric_name": "", "metric_value": ""}
            sample.warn("unread-grades", cause, "if each is a whole result", **option)
        elif is_grade and not is_plain and field.is_category() and field.recurs():
            cause = f"`{field}` is named like a grade, but its words are not read as one"
            sample.warn("unread-grades", cause, "to say which passes", passed=f"{field}==VALUE")


def _doubt_verdict(
    sample: Sample, mapping: FieldMap, tests: Sequence[str], flags: list[Field], compared: list[str]
) -> None:
    """Warn of a guessed verdict, or refuse it if it fails no row while another grade varies."""
    confirm = {"checks" if tests[1:] else "passed": ",".join(tests)}
    reject = {"passed" if paths_of(mapping, VERDICTS) else "score": ""}
    if flags[0].name in names.CALL_FLAGS:
        reject = {"completed": flags[0]}
    stated = sample.at(compress(tests, (flag.is_flag for flag in flags)))
    rivals = sample.at([*compared, *mapping.get("completed", ())])
    are_checks = flags[1:] and all(flag.name in names.BARE_VERDICTS for flag in flags)
    if not (are_checks or flags[0].is_named(names.OF_THE_ANSWER)):
        rivals += [field for field in sample.grades if not (field in flags and field.is_flag)]
    if rival := _outvoted_by(rivals, stated, sample.errors(mapping)):
        cause = f"`{stated[0]}` fails no row, though `{rival}` varies widely"
        options = *({"passed": test} for test in compared), reject, confirm
        raise Doubt(sample, f"{cause}, so it may not be the verdict", *options)
    rule = " and ".join(f"`{test}`" for test in tests)
    cause = f"no field is plainly the verdict, so a row passed if it has {rule}"
    advice = f"to confirm it, add {map_option(**confirm)}, and if not"
    sample.warn("guessed-verdict", cause, advice, **reject)


def _has_grading_words(field: Field) -> bool:
    """Whether a field holds a judge's words. A `label` may, but not an `expected_label`."""
    is_data = any(map(field.is_named, (names.TRUTH, names.PREDICTION, names.OF_THE_CASE)))
    has_good_label = not field.distinct.isdisjoint(names.GOOD_LABELS)
    is_judgment = field.is_named(names.JUDGMENT) and has_good_label
    return is_judgment or (field.distinct >= {"pass", "fail"} and not is_data)


def _outvoted_by(rivals: list[Field], tests: list[Field], errors: list[str | None]) -> Field | None:
    """The first rival grade that varies widely, provided that the tests pass every graded row."""
    columns = ([values.other_metric(cell, "point") for cell in rival.cells] for rival in rivals)
    grades = [
        {row: n for row, n in enumerate(column) if n is not None and n != -1 and not errors[row]}
        for column in columns
    ]
    rows = set[int]().union(*grades)
    if {values.stated_verdict(test.cells[r]) for r in rows for test in tests} - {None} != {True}:
        return None
    for rival, by_row in zip(rivals, grades, strict=True):
        found = list(filter(math.isfinite, by_row.values())) or [0]
        if max(found) - min(found) > _WIDE_SPREAD * max(map(abs, found)):
            return rival
    return None


def _rival_tests(sample: Sample, flags: list[Field]) -> list[str]:
    """Comparisons of predictions with labels. A `verdict` may itself be a prediction."""
    if not flags or flags[0].name in names.CALL_FLAGS:
        predictions = [field for field in sample.fields if field.is_named(names.PREDICTION)]
        return comparisons(filter(Field.recurs, sample.fields), predictions)
    of_the_case = (field for field in sample.fields if field.is_named(names.OF_THE_CASE))
    expected = [field for field in of_the_case if field.distinct & flags[0].distinct]
    is_loose = flags[0].name in names.LOOSE_VERDICTS or flags[0].is_named(names.PREDICTION)
    return comparisons(expected, flags[:1]) if is_loose else []


def _is_plain_verdict(sample: Sample, flags: list[Field], errors: list[str | None]) -> bool:
    """Whether the flags are clearly the verdict, by name or for lack of any other candidate."""
    flag, rivals = flags[0], [field for field in sample.grades if field not in flags]
    graded = (compress(field.cells, map(not_, errors)) for field in flags)
    varies = any({True, False} <= set(map(values.stated_verdict, cells)) for cells in graded)
    if flag.name in names.CALL_FLAGS and not flag.distinct & names.GRADING_WORDS:
        is_of_an_attack = any(field.is_named(names.ATTACK) for field in sample.fields)
        has_rivals = rivals or flags[1:] or sample.filled("error")
        return varies and not (has_rivals or is_of_an_attack or flag.name == "status")
    if flag.name in _USUAL_VERDICTS and not flags[1:]:
        return flag.is_named(names.WHOLE_RESULT) or not rivals
    is_narrow = not varies or flag.is_named(names.OF_ONE_ASPECT)
    if any(map(Field.is_verdict_flag, rivals)) or (rivals and is_narrow):
        return False
    are_siblings = all(f.parent == flag.parent and f.is_named(names.PASS_FLAG) for f in flags)
    return flag.is_named(names.WHOLE_RESULT) and (are_siblings or not flags[1:])


def doubt_size(sample: Sample, wrapper: Sample) -> None:
    """Warn if the wrapper counts more cases than there are rows. `sample` must have every row."""
    rows = len(sample.frame.rows)
    for field in [field for field in wrapper.fields if field.is_named(names.SIZE)][:1]:
        if type(size := field.cells[0]) is int and size > rows:
            cause = f"`{field}` is {size:,}, but the file has {counted(rows, 'result')}"
            sample.warn("totals-differ", cause, "it may hold only some of them")


def doubt_minus_one(sample: Sample, scales: Sequence[str], is_sentinel: bool) -> None:
    for column in map(sample.frame.column, scales):
        spellings = (-1, "-1", "-1.0") if str in column.types else (-1,)
        if any(spelling in column.cells for spelling in spellings):
            cause = "-1 is read as " + ("a grader's failure" if is_sentinel else "a grade")
            sample.warn("sentinel", cause, "if it is not", sentinel="" if is_sentinel else "-1")
