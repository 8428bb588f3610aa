"""JUnit XML. A first pass finds what no single test says: its repeats, reruns and models."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

from evalkit import Case, Record, Result, RunInfo, Source, System, as_time, counted
from evalkit_plugins.readers.common import as_number, milliseconds, warning
from evalkit_plugins.readers.producers.junit_xml import elements

_REPEAT = re.compile(r"(.*?)(?:\[|(\[.*)-)(\d{1,9})-(\d{1,9})\]", re.DOTALL)
_RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_GO_MESSAGES = ("Failed", "Build error", "Runtime error")
"""go-junit-report has the cause only in the element's text."""
_JEST_HOOK = "Test execution failure"
"""What jest-junit calls the entry that it adds for a broken hook."""
_AMOUNTS = ("score", "cost", "latency_ms", "input_tokens", "output_tokens", "total_tokens")
_NOT_A_METRIC = re.compile(
    r"(?i)(^|[\W_])(id|index|line|seed|version|threshold|temperature|tokens|latency|duration|time"
    r"|cost|count|attempts?|retries|priority|actual|expected)($|[\W_])"
    r"|(^|[\W_])(answer|response|question|prompt)($|[\W_](?!.*(relevan|correct|quality|align"
    r"|faithful|similar|accura|complete|ground|coheren|adheren|precision|recall|match|f1|score)))"
)
_WARNINGS = {
    "skipped-tests": "left out {} that the runner skipped or expected to fail",
    "passed-on-rerun": "{} passed only on a rerun",
    "maybe-todo": "gave no verdict to {} of 0 ms, since Jest writes a `test.todo` the same way",
}


class _Test(NamedTuple):
    name: str
    group: str | None
    model: str | None
    status: str
    """`failure`, `error`, `skipped` or `passed`."""
    element: Element
    suites: tuple[Element, ...]
    """The enclosing suites, outermost first."""

    @property
    def function(self) -> tuple[str | None, str]:
        return self.group, self.name.partition("[")[0]

    @property
    def is_pytest(self) -> bool:
        return any(suite.get("name") in ("pytest", "pytest tests") for suite in self.suites)

    @property
    def failed_on_teardown(self) -> bool:
        return any("on teardown" in child.get("message", "") for child in self.element)


class _Survey:
    """What the first pass finds. It refers to each test by its position in the file."""

    def __init__(self, source: Source) -> None:
        self.models: set[str] = set()
        self.times: set[str | None] = set()
        names: defaultdict[object, set[str]] = defaultdict(set)
        attempts: defaultdict[object, list[int]] = defaultdict(list)
        self.superseded: set[int] = set()
        listed: Counter[Element] = Counter()
        like_todo: defaultdict[Element, list[int]] = defaultdict(list)
        for number, test in enumerate(_tests(source)):
            names[test.function].add(test.name)
            if test.model:
                self.models.add(test.model)
            self.times.update(suite.get("timestamp") for suite in test.suites)
            # pytest lists each rerun as if it passed, and a test again if its teardown fails.
            if test.is_pytest:
                earlier = attempts[test.suites[-1], test.group, test.name]
                if earlier and test.failed_on_teardown:
                    self.superseded.add(number)
                else:
                    if earlier:
                        self.superseded.add(earlier[-1])
                    earlier.append(number)
            if test.suites and _JEST_HOOK not in test.name:
                suite = test.suites[-1]
                listed[suite] += 1
                if test.status == "passed" and test.element.get("time") == "0":
                    like_todo[suite].append(number)
        self.reruns = Counter({numbers[-1]: len(numbers) - 1 for numbers in attempts.values()})
        self.repeated = {function for function, own in names.items() if _are_repeats(own)}
        # Jest writes a todo as a test that passed in no time, but leaves it out of the count.
        self.todos: set[int] = set()
        self.maybe_todos: set[int] = set()
        for suite, numbers in like_todo.items():
            count = as_number(suite.get("tests"))
            uncounted = 0 if count is None else listed[suite] - count
            if uncounted == len(numbers):
                self.todos.update(numbers)
            elif 0 < uncounted < len(numbers):
                self.maybe_todos.update(numbers)

    def identify(self, test: _Test) -> Result:
        """A result with only the test's case, system and trial.

        The repeat's number and the model are cut from the test's parameters, so that cases pair.
        """
        name, trial, model = test.name or "unnamed test", None, test.model
        if test.function in self.repeated and (repeat := _REPEAT.fullmatch(name)):
            function, parameters, step, _ = repeat.groups()
            name = f"{function}{parameters}]" if parameters else function
            trial = int(step)
        for candidate in [model] if model else sorted(self.models, key=lambda m: (-len(m), m)):
            shorter = _without_parameter(name, candidate)
            if shorter != name:
                name, model = shorter, candidate
                break
        system = System(model if len(self.models) > 1 else None)
        return Result(Case(name, task=test.group), system, trial=trial)


def read(source: Source) -> Iterator[Record]:
    survey, counts = _Survey(source), Counter[str]()
    yield RunInfo(time=min(filter(None, map(as_time, survey.times)), default=None))
    if len(survey.models) == 1:  # a test that crashed early has not recorded it
        yield RunInfo(system=System(min(survey.models)))
    for number, test in enumerate(_tests(source)):
        if test.status == "skipped" or number in survey.todos:
            counts["skipped-tests"] += 1
        elif test.is_pytest and not test.name:  # the test that was running has no name
            yield warning("interrupted", "pytest was interrupted", partial=True)
        elif number not in survey.superseded:
            reruns = survey.reruns[number] + sum(child.tag in _RERUNS for child in test.element)
            result = survey.identify(test)
            _fill_in(result, test, reruns)
            counts["passed-on-rerun"] += bool(reruns and result.passed)
            if number in survey.maybe_todos:
                result.passed = None
                counts["maybe-todo"] += 1
            yield result
    for code, count in counts.items():
        if count:
            yield warning(code, _WARNINGS[code].format(counted(count, "test")))


def _without_parameter(name: str, parameter: str) -> str:
    """A name such as `test[a-b]` without one of its parameters."""
    if "[" not in name:
        return name
    escaped = re.escape(parameter)
    return re.sub(rf"\[{escaped}\]$|(?<=\[){escaped}-|-{escaped}(?=[-\]])", "", name, count=1)


def _are_repeats(names: set[str]) -> bool:
    """Whether all of a function's tests end in `-N-COUNT]`, as pytest-repeat names them."""
    found = list(map(_REPEAT.fullmatch, names))
    steps = {(int(repeat[3]), int(repeat[4])) for repeat in found if repeat}
    count = len(steps)
    return all(found) and count > 1 and steps == {(n + 1, count) for n in range(count)}


def _fill_in(result: Result, test: _Test, reruns: int) -> None:
    """Add the test's verdict, duration and recorded properties to its result."""
    result.passed = test.status == "passed"
    if (problem := test.element.find(test.status)) is not None:
        message = problem.get("message")
        if not message or message in _GO_MESSAGES:
            message = (problem.text or "").strip() or message or test.status
        if test.status == "error":
            result.error = message
        else:
            result.reason = message
    result.latency_ms = milliseconds(as_number(test.element.get("time", "").replace(",", "")))
    recorded = _properties(test.element)
    recorded.pop("model", None)
    result.case.input, result.output = recorded.pop("input", None), recorded.pop("output", None)
    result.case.expected = recorded.pop("expected", None)
    metrics = {}
    metadata: dict[str, Any] = {"reruns": reruns} if reruns else {}
    for name, text in recorded.items():
        if (value := as_number(text)) is not None and name in _AMOUNTS:
            setattr(result, name, value)
        elif value is None or _NOT_A_METRIC.search(name):
            metadata[name] = text
        else:
            metrics[name] = value
    result.metrics, result.metadata = metrics, metadata


def _tests(source: Source) -> Iterator[_Test]:
    """The test cases, and each suite that has an error of its own or broke before its tests."""
    with_tests: set[Element] = set()
    for element, parents in elements(source):
        if element.tag == "testsuite":
            counts = (as_number(element.get(name)) for name in ("errors", "failures"))
            if element not in with_tests and any(counts):
                SubElement(element, "error", message="the suite failed before it ran a test")
            if element.find("error") is None:
                continue
        with_tests.update(parents)
        yield _test(element, tuple(parents))


def _test(element: Element, suites: tuple[Element, ...]) -> _Test:
    given, classname = element.get("name"), element.get("classname")
    name = given or classname or ""  # Surefire gives only the class if that failed as a whole
    group = classname
    # A suite's name may hold a time or a shard, so it is only used where the class says nothing,
    # as with Node and Jest.
    if not classname or classname in ("test", given):
        group = " > ".join(s.get("name", "") for s in suites if s.tag == "testsuite").strip(" >")
    tags = [child.tag for child in element]
    if element.get("status") in ("notrun", "disabled", "skipped"):
        tags.append("skipped")
    # A failure outranks an error, which may only be of the clean-up.
    status = next((tag for tag in ("failure", "error", "skipped") if tag in tags), "passed")
    models = (_properties(holder).get("model") for holder in (element, *reversed(suites)))
    return _Test(name, group or None, next(filter(None, models), None), status, element, suites)


def _properties(element: Element) -> dict[str, str]:
    listed = element.find("properties")
    if listed is None:
        return {}
    return {item.get("name", ""): item.get("value", item.text or "") for item in listed}
