"""Chooses the verdict, the score and the metrics."""

import re
from collections import defaultdict

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap, map_option
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import leaf, words
from evalkit_plugins.readers.generic.sample import Sample

GRADES = ("passed", "checks", "score", "metrics", "metric_name")
_GRADING_WORDS = frozenset({"pass", "passed", "correct", "incorrect", "wrong", "resolved"})
_ENDING_WORDS = frozenset({"completed", "complete", "done", "finished"})
_CALL_WORDS = _ENDING_WORDS | {"ok", "success", "succeeded"}
_SIGNED = re.compile("reward|sim|sentiment|delta|diff|bias|correlation")
_SYSTEMS = re.compile(r"^(models|systems|responses)\.")
_OWN_OUTPUT = re.compile(r"(.+)[._ ](output|response|answer|prediction)", re.IGNORECASE)


def choose_grades(sample: Sample, given: FieldMap) -> FieldMap:
    """The mapping's grades, besides those that the user has `given`."""
    name_paths, value_paths = sample.filled("metric_name"), sample.filled("trial", ("value",))
    if name_paths and leaf(name_paths[0]) != "name":
        value_paths += sample.filled("score", ("score",))
    if given.get("metric_name"):
        return {}
    if name_paths and value_paths and given.keys().isdisjoint(GRADES):
        return {"metric_name": (name_paths[0],), "metric_value": (value_paths[0],)}

    verdicts = _best(sample, "passed", sample.find("passed"))
    calls = [path for path in verdicts if leaf(path) in names.CALL_FLAGS]
    verdicts = [path for path in verdicts if path not in calls] or _best(
        sample, "passed", [p for p in sample.find("passed") if leaf(p) not in names.CALL_FLAGS]
    )
    failures = filter(sample.is_flag, sample.find("passed", names.FAILURE_FLAGS))
    verdicts = list(
        given.get("passed", verdicts or [f"{p}==false" for p in failures if "." not in p])
    )
    grades = [p for p in sample.grades if {p, f"{p}==false"}.isdisjoint(calls + verdicts)]
    score = given["score"] if "score" in given else _score(sample, grades, bool(verdicts))

    found: FieldMap = {"passed": tuple(verdicts), "score": score}
    found["checks"] = _checks(sample, grades, score, has_verdict=bool(verdicts))
    if "passed" in given or "checks" in given:
        found["checks"] = ()
    found |= _call_flags(sample, calls, found | given, grades)
    if len(found["checks"]) == 1 and not found["passed"]:
        found["passed"], found["checks"] = found["checks"], ()

    holders = sample.find("metrics")
    metrics = [p for p in grades if p.rpartition(".")[0] not in holders]
    metrics = [p for p in metrics if p not in score or leaf(p) not in names.SURE_SCORES]
    found["metrics"] = (*holders, *metrics)
    worse = [p for p in metrics if names.BAD.match(words(p)) and _is_named_like_a_flag(p)]
    if any(names.BAD.match(words(path)) for path in score):
        worse.append("score")  # so that a score of 0 or 1 passes at 0
    found["lower_is_better"] = tuple(worse)
    return found | _sentinel(sample, [*score, *grades], given)


def _best(sample: Sample, field: str, paths: list[str]) -> list[str]:
    """The shallowest paths, unless they are rivals, as `a.score` and `b.score` are."""
    paths = sample.shallowest(field, sorted(paths, key=lambda path: not sample.values(path)))
    rivals = [path for path in paths if leaf(path) == leaf(paths[0]) and sample.values(path)]
    return [] if len(rivals) > 1 else paths


def _score(sample: Sample, grades: list[str], has_verdict: bool) -> tuple[str, ...]:
    named = sample.find("score")
    if has_verdict:  # then they may as well describe the question
        named = [path for path in named if leaf(path) not in ("grade", "rating")]
    if not all(map(_is_named_like_a_flag, grades)):
        named = [path for path in named if leaf(path) not in names.EXACT_MATCH]
    named = _best(sample, "score", named)
    if named and leaf(named[0]) in names.SURE_SCORES:
        return tuple(path for path in named if leaf(path) in names.SURE_SCORES)
    numbers = [
        path
        for path in grades
        if not (sample.is_flag(path) and _is_named_like_a_flag(path))
        and leaf(path) not in names.EXACT_MATCH
        and sample.is_mostly(values.is_number, path)
    ]
    is_lone = len(numbers) == 1 and (not has_verdict or "score" in words(numbers[0]))
    return tuple(_common(sample, named[:1] or (numbers if is_lone else []), grades))


def _is_named_like_a_flag(path: str) -> bool:
    return bool(names.PASS_FLAG.search(words(path)) or names.WEAK_FLAG.search(words(path)))


def _checks(
    sample: Sample, grades: list[str], score: tuple[str, ...], *, has_verdict: bool
) -> tuple[str, ...]:
    """The flags that a row must all pass, unless it has a verdict or a score of its own."""
    if not has_verdict and any(leaf(path) in names.USUAL["score"] for path in score):
        return ()
    flags = [path for path in grades if sample.is_flag(path) and path not in score]
    checks = [path for path in flags if names.PASS_FLAG.search(words(path))]
    if not has_verdict and (checks or len(flags) == len(grades)):
        checks = [path for path in flags if _is_named_like_a_flag(path)]
    parents = {path.rpartition(".")[0] for path in checks if leaf(path) == leaf(checks[0])}
    if not has_verdict and len(parents) > 1 and not any("." in parent for parent in parents):
        wide = map_option(passed="*." + checks[0].rpartition(".")[2])
        sample.warn(
            "checks-or-systems",
            f"a row passed if all of {', '.join(checks)} did; if those are systems, add {wide}",
        )
    checks = checks if has_verdict else _common(sample, checks, grades)
    return tuple(f"{p}==false" if names.BAD.search(words(p)) else p for p in checks)


def _common(sample: Sample, paths: list[str], grades: list[str]) -> list[str]:
    """`paths`, unless so few rows have them that they cannot speak for the run."""
    counts = [len(sample.values(path)) for path in paths]
    if not counts or 2 * sum(counts) > max(map(len, map(sample.values, grades)), default=0):
        return paths
    sample.warn(
        "sparse-grade",
        f"few rows have `{paths[0]}`, so it is only a metric; "
        f"to grade by it, add {map_option(score=paths[0])}",
    )
    return []


def _call_flags(sample: Sample, calls: list[str], chosen: FieldMap, grades: list[str]) -> FieldMap:
    """`success` and `status` are the verdict, unless something else is."""
    calls = calls + [p for p in sample.find("status") if sample.words(p) & _CALL_WORDS]
    if not calls or "completed" in chosen:
        return {}
    flag, score, said = calls[0], chosen["score"], sample.words(calls[0])
    if said & _GRADING_WORDS or (leaf(flag) == "status" and not said & _CALL_WORDS):
        return {} if chosen["passed"] else {"passed": (flag,)}
    is_status = leaf(flag) == "status"
    if chosen["passed"] and is_status and not said & _ENDING_WORDS:
        return {}  # `failed` may only repeat the verdict
    if chosen["passed"] or (is_status and (grades or score)):
        if any(values.VERDICT_WORDS.get(word) is False for word in said):
            rule = f"a row whose `{flag}` says that it failed is read as an error"
            advice = f"if it is a wrong answer, add {map_option(completed='')}"
            sample.warn("call-or-verdict", f"{rule}; {advice}")
        return {"completed": (flag,)}
    if not sample.is_mostly(values.is_verdict, flag):
        return {}
    # Such a flag is often set on wrong answers too, so it does not outvote a score of zero.
    others = (*chosen["checks"], *(f"{path}!=0" for path in score[:1]))
    succeeded = sample.frame.column(f"{flag}==true")
    pairs = zip(succeeded, sample.frame.column(*others[-1:]), strict=True)
    is_outvoted = any(ok and values.VERDICT_WORDS.get(values.word(v)) is False for ok, v in pairs)
    if is_outvoted or (False not in succeeded and (grades or score or "." in flag)):
        rule = f"a row passed if it has {' and '.join(f'`{path}`' for path in (flag, *others))}"
        advice = (
            f"if `{flag}` only says that the call went through, add {map_option(completed=flag)}"
        )
        sample.warn("call-or-verdict", f"{rule}; {advice}")
    return {"checks": (flag, *others)}


def _sentinel(sample: Sample, grades: list[str], given: FieldMap) -> FieldMap:
    """On a scale without other negative numbers, -1 says that the grader failed."""
    negative = {p: {w for w in sample.words(p) if w.startswith(("-", "−"))} for p in grades}
    is_signed = any(found - {"-1", "-1.0"} or _SIGNED.search(p) for p, found in negative.items())
    if is_signed or "sentinel" in given or all(map(_is_named_like_a_flag, grades)):
        return {}
    for path in [path for path in grades if negative[path]][:1]:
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
