"""JUnit XML. A first pass finds what no single test says: its repeats, reruns and models."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import isfinite

from evalkit import (
    Case,
    Notice,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    System,
    as_time,
    counted,
)
from evalkit_plugins.readers.producers.xml_elements import Element, elements

_REPEAT = re.compile(r"(.*?)(?:\[|(\[.*)-)(\d{1,9})-(\d{1,9})\]", re.DOTALL)
_RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_NOT_RUN = ("notrun", "disabled", "skipped")
_GO_MESSAGES = ("Failed", "Build error", "Runtime error")
"""go-junit-report has the cause only in the element's text."""
_AMOUNTS = ("score", "cost", "latency_ms", "input_tokens", "output_tokens", "total_tokens")
_NOT_A_METRIC = re.compile(
    r"(?i)(^|[\W_])(id|index|line|seed|version|threshold|temperature|tokens|latency|duration|time"
    r"|cost|count|attempts?|retries|priority|answer|response|question|prompt|actual|expected)"
    r"($|[\W_])"
)


def read(source: Source) -> Iterator[Record]:
    survey = _Survey(source)
    yield RunInfo(time=min(filter(None, map(as_time, survey.times)), default=None))
    if len(survey.models) == 1:  # a test that crashed early has not recorded it
        yield RunInfo(system=System(min(survey.models)))
    skipped = flaky = 0
    for test in _tests(source):
        tags = [child.tag for child in test.children]
        has_failed = "failure" in tags or "error" in tags
        if not has_failed and ("skipped" in tags or test.attributes.get("status") in _NOT_RUN):
            skipped += 1
        elif not _name(test) and _pytest_key(test):  # the one that was running
            yield RunInfo(partial=True, notices=(Notice("interrupted", "pytest was interrupted"),))
        elif not _name(test):
            yield RowError("the test has no `name`", at=test.start)
        elif attempts := survey.attempts_ending_in(test):
            reruns = attempts - 1 + sum(tag in _RERUNS for tag in tags)
            flaky += bool(reruns and not has_failed)
            yield _result(test, survey, reruns)
    if skipped:
        message = f"left out {counted(skipped, 'test')} that the runner skipped or expected to fail"
        yield RunInfo(notices=(Notice("skipped-tests", message),))
    if flaky:
        message = f"{counted(flaky, 'test')} passed only on a rerun"
        yield RunInfo(notices=(Notice("passed-on-rerun", message),))


def _tests(source: Source) -> Iterator[Element]:
    """The test cases, and each suite that has an error of its own or broke before its tests."""
    last_start = -1
    for element in elements(source, ("testcase", "testsuite"), ("system-out", "system-err")):
        if element.tag == "testsuite":
            counts = (_number(element.attributes.get(name)) for name in ("errors", "failures"))
            if last_start < element.start and any(counts):
                cause = {"message": "the suite failed before it ran a test"}
                element.children.append(Element("error", cause, element, element.start))
            if not any(child.tag == "error" for child in element.children):
                continue
        last_start = max(last_start, element.start)
        yield element


class _Survey:
    def __init__(self, source: Source) -> None:
        self.models: set[str] = set()
        self.times: set[str | None] = set()
        self._attempts: Counter[tuple[object, ...]] = Counter()
        self._deciding: dict[tuple[object, ...], int] = {}
        names: defaultdict[tuple[str | None, str], set[str]] = defaultdict(set)
        for test in _tests(source):
            name = _name(test)
            names[_group(test), name.partition("[")[0]].add(name)
            self.models.update(filter(None, [_model(test)]))
            self.times.update(suite.attributes.get("timestamp") for suite in _suites(test))
            # pytest lists a failed test again if its teardown fails, and each rerun as if passed.
            if (key := _pytest_key(test)) and not (key in self._deciding and _is_teardown(test)):
                self._attempts[key] += 1
                self._deciding[key] = test.start
        self._repeated = {function for function, own in names.items() if _are_repeats(own)}

    def attempts_ending_in(self, test: Element) -> int:
        """How often the test was run, or 0 if another element has its outcome."""
        if not (key := _pytest_key(test)):
            return 1
        return self._attempts[key] if self._deciding[key] == test.start else 0

    def identify(self, test: Element) -> Result:
        """A repeat's number and the model leave the test's parameters, so that cases pair."""
        group, name, trial = _group(test), _name(test), None
        is_repeated = (group, name.partition("[")[0]) in self._repeated
        if is_repeated and (repeat := _REPEAT.fullmatch(name)):
            name, trial = repeat[1] + (f"{repeat[2]}]" if repeat[2] else ""), int(repeat[3])
        own = _model(test)
        for model in [own] if own else sorted(self.models, key=lambda m: (-len(m), m)):
            m = re.escape(model)
            shorter = re.sub(rf"\[{m}\]$|(?<=\[){m}-|-{m}(?=[-\]])", "", name, count=1)
            if "[" in name and shorter != name:
                name, own = shorter, model
                break
        system = System(own if len(self.models) > 1 else None)
        return Result(Case(name, task=group), system, trial=trial)


def _are_repeats(names: set[str]) -> bool:
    """Whether all of a function's tests end in `-N-COUNT]`, as pytest-repeat names them."""
    found = [repeat for name in names if (repeat := _REPEAT.fullmatch(name))]
    counts = {int(repeat[4]) for repeat in found}
    if len(found) < len(names) or len(counts) != 1 or (count := counts.pop()) < 2:
        return False
    steps = {int(repeat[3]) for repeat in found}
    return len(steps) == count and (min(steps), max(steps)) == (1, count)


def _result(test: Element, survey: _Survey, reruns: int) -> Result:
    result = survey.identify(test)
    result.passed = True
    for tag in ("error", "failure"):  # a failure stands, though the clean-up broke as well
        if problem := next((child for child in test.children if child.tag == tag), None):
            message, text = problem.attributes.get("message"), "".join(problem.text).strip()
            if not message or message in _GO_MESSAGES:
                message = text or message or tag
            result.passed = False
            result.error, result.reason = (message, None) if tag == "error" else (None, message)
    seconds = _number(test.attributes.get("time", "").replace(",", ""))
    result.latency_ms = seconds and seconds * 1000
    recorded = _properties(test)
    recorded.pop("model", None)
    result.case.input, result.output = recorded.pop("input", None), recorded.pop("output", None)
    result.case.expected = recorded.pop("expected", None)
    metrics = {}
    for name, text in list(recorded.items()):
        if (value := _number(text)) is None:
            continue
        if name in _AMOUNTS:
            setattr(result, name, value)
        elif not _NOT_A_METRIC.search(name):
            metrics[name] = value
        else:
            continue
        del recorded[name]
    result.metrics = metrics
    result.metadata = {**recorded, "reruns": reruns} if reruns else recorded
    return result


def _suites(test: Element) -> list[Element]:
    """Those around a test, from the innermost."""
    found = []
    while test.parent:
        test = test.parent
        found.append(test)
    return found


def _name(test: Element) -> str:
    """Surefire gives only the class if that failed as a whole."""
    return test.attributes.get("name") or test.attributes.get("classname", "")


def _group(test: Element) -> str | None:
    """A suite's name may hold a time or a shard, so it only stands in for a class."""
    classname = test.attributes.get("classname")
    if classname and classname not in ("test", test.attributes.get("name")):  # Node's and Jest's
        return classname
    names = (s.attributes.get("name") for s in reversed(_suites(test)) if s.tag == "testsuite")
    return " > ".join(filter(None, names)) or None


def _pytest_key(test: Element) -> tuple[object, ...] | None:
    suites = _suites(test)
    if not any(suite.attributes.get("name") in ("pytest", "pytest tests") for suite in suites):
        return None
    return suites[0].start, test.attributes.get("classname"), test.attributes.get("name")


def _is_teardown(test: Element) -> bool:
    return any("on teardown" in child.attributes.get("message", "") for child in test.children)


def _properties(element: Element) -> dict[str, str]:
    lists = (child for child in element.children if child.tag == "properties")
    return {
        item.attributes.get("name", ""): item.attributes.get("value", "".join(item.text))
        for properties in lists
        for item in properties.children
    }


def _model(test: Element) -> str | None:
    return next(filter(None, (_properties(e).get("model") for e in (test, *_suites(test)))), None)


def _number(text: str | None) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if isfinite(value) else None
