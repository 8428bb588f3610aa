"""Chooses the verdict, the score and the metrics."""

import re
from collections import defaultdict

from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap, map_option
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import leaf, words
from evalkit_plugins.readers.generic.sample import Sample

GRADES = ("passed", "checks", "score", "metrics", "metric_name")
_GRADING_WORDS = frozenset({"pass", "passed", "correct", "incorrect", "wrong", "resolved"})
_ENDING_WORDS = frozenset({"completed", "complete", "done", "finished"})
_CALL_WORDS = _ENDING_WORDS | {"ok", "success", "succeeded"}
_MINUS_ONE = frozenset({"-1", "-1.0"})
_SIGNED = re.compile("reward|sim|sentiment|delta|diff|bias|correlation")
_SYSTEMS = re.compile(r"^(models|systems|responses)\.")
_OWN_OUTPUT = re.compile(r"(.+)[._ ](output|response|answer|prediction)", re.IGNORECASE)


def choose_grades(sample: Sample, given: FieldMap) -> FieldMap:
    """The mapping's grades, besides those that the user has `given`."""
    if given.get("metric_name"):
        return {}
    if given.keys().isdisjoint(GRADES) and (by_row := _row_for_each_metric(sample)):
        return by_row

    stated = sample.find("passed")
    calls = [path for path in sample.best("passed", stated) if leaf(path) in names.CALL_FLAGS]
    verdicts = given.get("passed", _verdicts(sample, stated))
    grades = [p for p in sample.grades if {p, f"{p}==false"}.isdisjoint([*calls, *verdicts])]
    score = given["score"] if "score" in given else _score(sample, grades, bool(verdicts))
    found: FieldMap = {"passed": verdicts, "score": score, "checks": ()}
    if given.keys().isdisjoint(("passed", "checks")):
        found["checks"] = _checks(sample, grades, score, has_verdict=bool(verdicts))
    found |= _call_flag(sample, calls, found | given, grades)
    if found["checks"] and not found["passed"]:
        _doubt_checks(sample, found["checks"], grades)
        if len(found["checks"]) == 1:
            found["passed"], found["checks"] = found["checks"], ()

    holders = sample.find("metrics")
    metrics = [p for p in grades if p.rpartition(".")[0] not in holders]
    metrics = [p for p in metrics if p not in score or leaf(p) not in names.SURE_SCORES]
    found["metrics"] = (*holders, *metrics)
    flags = [path for path in metrics if path in sample.flags or names.FLAG.search(words(path))]
    found["lower_is_better"] = tuple(filter(is_failure_name, flags))
    if any(map(is_failure_name, score)):
        found["lower_is_better"] += ("score",)  # so that a score of 0 or 1 passes at 0
    if "sentinel" not in given:
        found |= _sentinel(sample, score, [p for p in grades if p not in sample.flags])
    return found


def _row_for_each_metric(sample: Sample) -> FieldMap:
    for name in sample.filled("metric_name")[:1]:
        usual = ("value",) if leaf(name) == "name" else ("value", "score")
        for value in sample.filled("metric_name", usual):
            return {"metric_name": (name,), "metric_value": (value,)}
    return {}


def _verdicts(sample: Sample, stated: list[str]) -> tuple[str, ...]:
    failures = [p for p in sample.find("passed", names.FAILURE_FLAGS) if "." not in p]
    passes = sample.best("passed", [p for p in stated if leaf(p) not in names.CALL_FLAGS])
    return tuple(passes or [f"{path}==false" for path in failures if sample.is_flag(path)])


def _score(sample: Sample, grades: list[str], has_verdict: bool) -> tuple[str, ...]:
    named = sample.find("score")
    if has_verdict:  # then they may as well describe the question
        named = [path for path in named if leaf(path) not in ("grade", "rating")]
    if _judges_correctness(grades) or not all(names.FLAG.search(words(p)) for p in grades):
        named = [path for path in named if leaf(path) not in names.EXACT_MATCH]
    named = sample.best("score", named)
    if named and leaf(named[0]) in names.SURE_SCORES:
        return tuple(path for path in named if leaf(path) in names.SURE_SCORES)
    numbers = [p for p in grades if p not in sample.flags and leaf(p) not in names.EXACT_MATCH]
    numbers = [path for path in numbers if sample.is_mostly(values.is_number, path)]
    is_lone = len(numbers) == 1 and (not has_verdict or "score" in words(numbers[0]))
    return tuple(_common(sample, named[:1] or (numbers if is_lone else []), grades))


def _checks(
    sample: Sample, grades: list[str], score: tuple[str, ...], *, has_verdict: bool
) -> tuple[str, ...]:
    """The flags that a row must all pass, unless it has a verdict or a score of its own."""
    if not has_verdict and any(leaf(path) in names.USUAL["score"] for path in score):
        return ()
    flags = [path for path in grades if path in sample.flags and path not in score]
    checks = [path for path in flags if names.PASS_FLAG.search(words(path))]
    if not has_verdict and (checks or flags == grades):
        # A name such as `safety_triggered` does not say which value is the good one.
        checks = [p for p in flags if p in checks or is_failure_name(p) or _ends_in_a_grade(p)]
        if _judges_correctness(checks):
            checks = [path for path in checks if not names.TEXT_MATCH.search(words(path))] or checks
        checks = _common(sample, checks, grades)
    return tuple(f"{path}==false" if is_failure_name(path) else path for path in checks)


def _judges_correctness(paths: list[str]) -> bool:
    """Beside a flag such as `sql_correct`, an exact match is only a metric."""
    return any(words(path).endswith(" correct") for path in paths)


def _ends_in_a_grade(path: str) -> bool:
    return bool(names.GRADE.search(words(path).rpartition(" ")[2]))


def _doubt_checks(sample: Sample, checks: tuple[str, ...], grades: list[str]) -> None:
    """Warn if flags that make the verdict look like systems, or tell no rows apart."""
    rule = f"a row passed if it has {' and '.join(f'`{check}`' for check in checks)}"
    parents, _, leaves = zip(*(check.rpartition(".") for check in checks), strict=True)
    cells = (cell for check in checks for cell in sample.frame.column(check))
    all_pass = False not in {values.VERDICT_WORDS.get(values.word(cell)) for cell in cells}
    if leaves.count(leaves[0]) > 1 and "." not in "".join(parents):
        advice = f"if those are systems, add {map_option(passed=f'*.{leaves[0]}')}"
        sample.warn("checks-or-systems", f"{rule}; {advice}")
    elif all_pass and any(len(sample.words(path)) > 1 for path in grades):
        is_a_call = leaf(checks[0]) in names.CALL_FLAGS
        option = map_option(completed=checks[0]) if is_a_call else map_option(checks="")
        advice = f"if that is not the verdict, add {option}"
        sample.warn(
            "constant-verdict", f"{rule}, but every row does, though their grades differ; {advice}"
        )


def _common(sample: Sample, paths: list[str], grades: list[str]) -> list[str]:
    """`paths`, unless so few rows have them that they cannot speak for the run."""
    counts = [len(sample.values(path)) for path in paths]
    if not counts or 2 * sum(counts) > max(map(len, map(sample.values, grades)), default=0):
        return paths
    advice = f"to grade by it, add {map_option(score=paths[0])}"
    sample.warn("sparse-grade", f"few rows have `{paths[0]}`, so it is only a metric; {advice}")
    return []


def _call_flag(sample: Sample, calls: list[str], chosen: FieldMap, grades: list[str]) -> FieldMap:
    """`success` and `status` are the verdict, unless something else is."""
    calls = calls + [p for p in sample.find("status") if sample.words(p) & _CALL_WORDS]
    if not calls or "completed" in chosen:
        return {}
    flag, score, said = calls[0], chosen["score"], sample.words(calls[0])
    is_status = leaf(flag) == "status"
    if said & _GRADING_WORDS or (is_status and not said & _CALL_WORDS):
        return {} if chosen["passed"] else {"passed": (flag,)}
    if chosen["passed"] and is_status and not said & _ENDING_WORDS:
        return {}  # `failed` may only repeat the verdict
    if chosen["passed"] or (is_status and (grades or score)):
        if False in map(values.VERDICT_WORDS.get, said):
            rule = f"a row whose `{flag}` says that it failed is read as an error"
            advice = f"if it is a wrong answer, add {map_option(completed='')}"
            sample.warn("call-or-verdict", f"{rule}; {advice}")
        return {"completed": (flag,)}
    if not sample.is_mostly(values.is_verdict, flag):
        return {}
    # Such a flag is often set on wrong answers too, so it does not outvote a score of zero.
    return {"checks": (flag, *chosen["checks"], *(f"{path}!=0" for path in score[:1]))}


def _sentinel(sample: Sample, score: tuple[str, ...], numbers: list[str]) -> FieldMap:
    """On a scale without other negative numbers, -1 says that the grader failed."""
    scales = score or numbers
    negative = {w for path in scales for w in sample.words(path) if w.startswith(("-", "−"))}
    if negative - _MINUS_ONE or all(map(_SIGNED.search, scales)):
        return {}
    for path in [p for p in (*score, *numbers) if sample.words(p) & _MINUS_ONE][:1]:
        message = f"-1 in `{path}` is read as a grader's failure; if it is a grade, add"
        sample.warn("sentinel", f"{message} {map_option(sentinel='')}")
    return {"sentinel": ("-1",)}


def find_wide(sample: Sample) -> str | None:
    """A path such as `*.correct`, if the rows hold a grade for each of several systems."""
    shared = [path for field in ("passed", "score", "output") for path in sample.find(field)]
    if any("." not in path and leaf(path) != "answer" for path in shared):
        return None
    patterns: defaultdict[str, list[str]] = defaultdict(list)
    for path in sample.grades:
        name = ".".join(path.split(".")[-2:]) if path.partition(".")[0] in sample.columns else path
        holder = path.removesuffix(name)
        for gap in re.finditer("[._ ]", name):
            patterns[f"{holder}*{name[gap.start() :]}"].append(name[: gap.start()])
            patterns[f"{holder}{name[: gap.end()]}*"].append(name[gap.end() :])
    answering = {found[1] for path in sample.paths if (found := _OWN_OUTPUT.fullmatch(path))}
    for pattern, systems in patterns.items():
        if len(systems) > 1 and not any(names.GRADE.search(words(s)) for s in systems):
            is_named = any(names.SYSTEM_NAME.match(words(system)) for system in systems)
            has_outputs = answering.issuperset(pattern.partition("*")[0] + s for s in systems)
            if is_named or has_outputs or _SYSTEMS.match(pattern):
                return pattern
    return None
