"""Chooses the verdict, the score and the metrics."""

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import GRADES
from evalkit_plugins.mapping.paths import FieldMap
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.field import Field
from evalkit_plugins.readers.generic.sample import Sample, preferred, widespread

_ENDING_WORDS = frozenset({"completed", "complete", "done", "finished"})
_CALL_WORDS = _ENDING_WORDS | {"ok", "success", "succeeded"}


def choose_grades(sample: Sample, given: FieldMap) -> FieldMap:
    """Choose the verdict, checks, score and metrics that the user has not `given`."""
    if by_metric := _row_per_metric(sample, given):
        return by_metric

    calls = [field for field in _unrivalled(sample, "passed") if field.name in names.CALL_FLAGS]
    passed = given.get("passed", _verdicts(sample))
    if given.get("checks") and "passed" not in given:  # `tone.pass` must not overrule the checks
        passed = tuple(path for path in passed if names.WHOLE_RESULT.search(names.words(path)))
    grades = [f for f in sample.grades if {f, f"{f}==false"}.isdisjoint([*calls, *passed])]
    score = sample.at(given["score"]) if "score" in given else _score(sample, grades, bool(passed))
    found: FieldMap = {"passed": passed, "score": tuple(score), "checks": ()}
    if given.keys().isdisjoint(("passed", "checks")):
        found["checks"] = _checks(sample, grades, score, bool(passed))
    if "completed" not in given:
        found |= _call_flag(sample, calls, found | given, bool(grades or score))
    if len(found["checks"]) == 1 and not found["passed"]:
        found["passed"], found["checks"] = found["checks"], ()

    holders = sample.find("metrics")
    shown_as_score = [field for field in score[:1] if field.name in names.SURE_SCORES]
    metrics = [f for f in grades if f not in shown_as_score and not f.is_held_by(holders)]
    found["metrics"] = (*holders, *sorted(metrics))
    if given.keys().isdisjoint(GRADES) and not (found["passed"] or found["checks"] or score):
        found |= {role: found[role] + paths for role, paths in sample.listed_grades.items()}
    if "metrics" not in given:
        found["metrics"] = (*found["metrics"], *sample.rubric_scores())
    flags = [field for field in metrics if field.is_verdict_flag() or field.is_named(names.FLAG)]
    found["lower_is_better"] = tuple(field for field in flags if field.is_inverted())
    if any(map(Field.is_inverted, score)):
        found["lower_is_better"] += ("score",)  # so that a score of 0 or 1 passes at 0
    return found | choose_sentinel(score or [f for f in grades if not f.is_verdict_flag()])


def _row_per_metric(sample: Sample, given: FieldMap) -> FieldMap:
    """The grades of a table with a row for each metric, or nothing for any other table."""
    found = FieldMap()
    if given.keys().isdisjoint(GRADES) and (metric_names := sample.filled("metric_name")):
        name, columns = metric_names[0], sample.filled("metric_name", ("value",))
        scores = [field for field in sample.grades if field.words.endswith("score")]
        has_others = sum(not field.is_flag for field in sample.grades) > 1
        is_ambiguous = name.name == "name" or (has_others and name.name in ("evaluator", "scorer"))
        if len(scores) == 1 and not is_ambiguous:
            columns += scores
        if columns:
            found = {"metric_name": (name,), "metric_value": (columns[0],)}
    if found or given.get("metric_name"):  # `success` is left out: it may be about the call
        found["passed"] = tuple(sample.filled("passed", (*names.VERDICTS, "verdict"))[:1])
    return found


def choose_sentinel(scales: list[Field]) -> FieldMap:
    """Read -1 as a grader's failure, unless the grades can be negative."""
    if all(field.is_named(names.SIGNED) for field in scales):
        return {}
    negative = {word for field in scales for word in field.distinct if word.startswith(("-", "−"))}
    return {"sentinel": ("-1",) if negative <= {"-1", "-1.0"} else ()}


def _unrivalled(sample: Sample, role: str, *unwanted: str) -> list[Field]:
    """The best fields for a role, or none if two share a name, as `a.score` and `b.score` do."""
    found = sample.find(role, [n for n in names.USUAL[role] if n not in unwanted], nearest=True)
    return [] if sum(f.name == found[0].name for f in found if f.values) > 1 else found


def _verdicts(sample: Sample) -> tuple[str, ...]:
    failures = [f for f in sample.find("passed", names.FAILURE_FLAGS) if "." not in f and f.is_flag]
    passes = _unrivalled(sample, "passed", *names.CALL_FLAGS)
    return tuple(passes or map(Field.as_test, failures))


def _score(sample: Sample, grades: list[Field], has_verdict: bool) -> list[Field]:
    unwanted = ["grade", "rating"] if has_verdict else []  # these may rate the question
    if _judges_correctness(grades) or not all(field.is_named(names.FLAG) for field in grades):
        unwanted += names.EXACT_MATCH
    named = _unrivalled(sample, "score", *unwanted)
    own = [field for field in grades if not field.is_named(names.OF_THE_OUTPUT)]
    if has_verdict or any(field.is_mostly(values.is_number) and not field.is_flag for field in own):
        named, grades = [field for field in named if not field.is_named(names.OF_THE_OUTPUT)], own
    if named and named[0].name in names.SURE_SCORES:
        sure = [field for field in named if field.name in names.SURE_SCORES]
        return sure if sure[0].is_named(names.WHOLE_RESULT) or not has_verdict else widespread(sure)
    numbers = [f for f in grades if f.is_mostly(values.is_number) and not f.is_verdict_flag()]
    numbers = [field for field in numbers if field.name not in names.EXACT_MATCH]
    lone = [f for f in numbers if len(numbers) == 1 and not f.is_named(names.DIFFERENCE)]
    if has_verdict:
        lone = [f for f in lone if "score" in f.words and f.is_named(names.WHOLE_RESULT)]
    return _common(sample, named[:1] or lone, grades)


def _checks(
    sample: Sample, grades: list[Field], score: list[Field], has_verdict: bool
) -> tuple[str, ...]:
    """The flags that a row must all pass, unless it has a verdict or a score of its own."""
    if not has_verdict and any(field.name in names.USUAL["score"] for field in score):
        return ()
    flags = [field for field in grades if field.is_verdict_flag() and field not in score]
    has_only_flags = flags == grades
    flags = preferred(flags, lambda field: not field.is_named(names.OF_THE_OUTPUT))
    checks = [f for f in flags if f.is_named(names.PASS_FLAG) or f.distinct & names.GRADING_WORDS]
    if not has_verdict and (checks or has_only_flags):
        # A name such as `safety_triggered` does not say which value is the good one.
        checks = [f for f in flags if f in checks or _is_good_if_true(f) or f.is_inverted()]
        if any(field.words.startswith("final ") for field in checks):
            checks = [field for field in checks if not field.is_named(names.OF_AN_EARLY_STEP)]
        if _judges_correctness(checks):
            checks = preferred(checks, lambda field: not field.is_named(names.TEXT_MATCH))
        checks = _common(sample, checks, grades)
    return tuple(map(Field.as_test, checks))


def _is_good_if_true(flag: Field) -> bool:
    """Whether the name says that true is good, as `is_faithful` and `found_correct_chunk` do."""
    return flag.is_named(names.CHOSE_WELL) or bool(names.GRADE.search(flag.words.split()[-1]))


def _judges_correctness(grades: list[Field]) -> bool:
    """Whether a flag such as `sql_correct` or `exec_match` makes an exact match a mere metric."""
    return any(field.is_named(names.CORRECTNESS) for field in grades)


def _call_flag(sample: Sample, calls: list[Field], chosen: FieldMap, is_graded: bool) -> FieldMap:
    """Read `success` or `status` as the verdict, or as `completed` if there is another verdict."""
    calls = calls + [field for field in sample.find("status") if field.distinct & _CALL_WORDS]
    if not calls:
        return {}
    flag, is_status = calls[0], calls[0].name == "status"
    if flag.distinct & names.GRADING_WORDS or (is_status and not flag.distinct & _CALL_WORDS):
        return {} if chosen["passed"] else {"passed": (flag,)}
    if chosen["passed"] and is_status and not flag.distinct & _ENDING_WORDS:
        return {}  # `failed` may only repeat the verdict
    has_failures = False in map(values.VERDICT_WORDS.get, flag.distinct)
    if chosen["passed"] or (is_status and (is_graded or not has_failures)):
        if has_failures:
            rule = f"a row whose `{flag}` says that it failed is read as an error"
            sample.warn("call-or-verdict", rule, "if it is a wrong answer", completed="")
        return {"completed": (flag,)}
    # Such a flag is often set on wrong answers too, so it does not outvote a score of zero.
    checks = (flag, *chosen["checks"], *(f"{path}!=0" for path in chosen["score"][:1]))
    return {"checks": checks} if flag.is_mostly(values.is_verdict) else {}


def _common(sample: Sample, chosen: list[Field], grades: list[Field]) -> list[Field]:
    """`chosen`, unless so few rows have them that they cannot speak for the run."""
    most = max((len(field.values) for field in grades), default=0)
    if not chosen or 2 * sum(len(field.values) for field in chosen) > most:
        return chosen
    cause = f"few rows have `{chosen[0]}`, so it is only a metric"
    sample.warn("sparse-grade", cause, "to grade by it", score=chosen[0])
    return []
