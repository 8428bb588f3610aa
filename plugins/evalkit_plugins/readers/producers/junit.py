"""JUnit XML. A first pass finds what no single test says: its repeats, reruns and models."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import isfinite
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, SubElement, XMLPullParser
from xml.parsers.expat import ErrorString

from evalkit import (
    MAX_ROW_BYTES,
    Case,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    System,
    as_time,
    counted,
)
from evalkit_plugins.readers.common import milliseconds, warning
from evalkit_plugins.readers.producers.claims import XML_PROLOG

_BLOCK_BYTES, _MAX_DEPTH = 1 << 16, 200
_REPEAT = re.compile(r"(.*?)(?:\[|(\[.*)-)(\d{1,9})-(\d{1,9})\]", re.DOTALL)
_RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_GO_MESSAGES = ("Failed", "Build error", "Runtime error")
"""go-junit-report has the cause only in the element's text."""
_JEST_HOOK = "Test execution failure"
"""What jest-junit calls the entry that it adds for a broken hook."""
_AMOUNTS = ("score", "cost", "latency_ms", "input_tokens", "output_tokens", "total_tokens")
_NOT_A_METRIC = re.compile(
    r"(?i)(^|[\W_])(id|index|line|seed|version|threshold|temperature|tokens|latency|duration|time"
    r"|cost|count|attempts?|retries|priority|answer|response|question|prompt|actual|expected)"
    r"($|[\W_])"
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
    """Those around it, from the outermost."""
    pytest_key: object
    """What a test of pytest's shares with its reruns."""

    @property
    def function(self) -> tuple[str | None, str]:
        return self.group, self.name.partition("[")[0]


class _Survey:
    def __init__(self, source: Source) -> None:
        self.models: set[str] = set()
        self.times: set[str | None] = set()
        self.attempts: Counter[object] = Counter()
        self.last_attempt: dict[object, int] = {}
        names: defaultdict[object, set[str]] = defaultdict(set)
        listed: Counter[Element] = Counter()
        like_todo: defaultdict[Element, list[int]] = defaultdict(list)
        for number, test in enumerate(_tests(source)):
            names[test.function].add(test.name)
            self.models.update(filter(None, [test.model]))
            self.times.update(suite.get("timestamp") for suite in test.suites)
            # pytest lists each rerun as if it passed, and a test again if its teardown fails.
            is_teardown = any("on teardown" in child.get("message", "") for child in test.element)
            if (key := test.pytest_key) and not (is_teardown and key in self.attempts):
                self.attempts[key] += 1
                self.last_attempt[key] = number
            for suite in test.suites[-1:] if _JEST_HOOK not in test.name else ():
                listed[suite] += 1
                if test.status == "passed" and test.element.get("time") == "0":
                    like_todo[suite].append(number)
        self.repeated = {function for function, own in names.items() if _are_repeats(own)}
        # Jest writes a todo as a test that passed in no time, but leaves it out of the count.
        self.todos: set[int] = set()
        self.maybe_todos: set[int] = set()
        for suite, numbers in like_todo.items():
            count = _number(suite.get("tests"))
            if count is not None and 0 < (uncounted := listed[suite] - count) <= len(numbers):
                (self.todos if uncounted == len(numbers) else self.maybe_todos).update(numbers)

    def identify(self, test: _Test) -> Result:
        """A repeat's number and the model leave the test's parameters, so that cases pair."""
        name, trial, own = test.name or "unnamed test", None, test.model
        if test.function in self.repeated and (repeat := _REPEAT.fullmatch(name)):
            name, trial = repeat[1] + (f"{repeat[2]}]" if repeat[2] else ""), int(repeat[3])
        for model in [own] if own else sorted(self.models, key=lambda m: (-len(m), m)):
            m = re.escape(model)
            shorter = re.sub(rf"\[{m}\]$|(?<=\[){m}-|-{m}(?=[-\]])", "", name, count=1)
            if "[" in name and shorter != name:
                name, own = shorter, model
                break
        system = System(own if len(self.models) > 1 else None)
        return Result(Case(name, task=test.group), system, trial=trial)


def read(source: Source) -> Iterator[Record]:
    survey, counts = _Survey(source), Counter[str]()
    yield RunInfo(time=min(filter(None, map(as_time, survey.times)), default=None))
    if len(survey.models) == 1:  # a test that crashed early has not recorded it
        yield RunInfo(system=System(min(survey.models)))
    for number, test in enumerate(_tests(source)):
        if test.status == "skipped" or number in survey.todos:
            counts["skipped-tests"] += 1
        elif test.pytest_key and not test.name:  # the one that was running
            yield warning("interrupted", "pytest was interrupted", partial=True)
        elif survey.last_attempt.get(test.pytest_key, number) == number:
            reruns = survey.attempts.get(test.pytest_key, 1) - 1
            reruns += sum(child.tag in _RERUNS for child in test.element)
            result = _completed(survey.identify(test), test, reruns)
            counts["passed-on-rerun"] += bool(reruns and result.passed)
            if number in survey.maybe_todos:
                result.passed = None
                counts["maybe-todo"] += 1
            yield result
    for code, count in (+counts).items():
        yield warning(code, _WARNINGS[code].format(counted(count, "test")))


def _are_repeats(names: set[str]) -> bool:
    """Whether all of a function's tests end in `-N-COUNT]`, as pytest-repeat names them."""
    found = [repeat for name in names if (repeat := _REPEAT.fullmatch(name))]
    counts = {int(repeat[4]) for repeat in found}
    if len(found) < len(names) or len(counts) != 1 or (count := counts.pop()) < 2:
        return False
    steps = {int(repeat[3]) for repeat in found}
    return len(steps) == count and (min(steps), max(steps)) == (1, count)


def _completed(result: Result, test: _Test, reruns: int) -> Result:
    result.passed = test.status == "passed"
    if (problem := test.element.find(test.status)) is not None:
        message = problem.get("message")
        if not message or message in _GO_MESSAGES:
            message = (problem.text or "").strip() or message or test.status
        result.error, result.reason = (message, None) if test.status == "error" else (None, message)
    result.latency_ms = milliseconds(_number(test.element.get("time", "").replace(",", "")))
    recorded = _properties(test.element)
    recorded.pop("model", None)
    result.case.input, result.output = recorded.pop("input", None), recorded.pop("output", None)
    result.case.expected = recorded.pop("expected", None)
    metrics, metadata = {}, dict[str, Any]({"reruns": reruns} if reruns else {})
    for name, text in recorded.items():
        if (value := _number(text)) is not None and name in _AMOUNTS:
            setattr(result, name, value)
        elif value is None or _NOT_A_METRIC.search(name):
            metadata[name] = text
        else:
            metrics[name] = value
    result.metrics, result.metadata = metrics, metadata
    return result


def _tests(source: Source) -> Iterator[_Test]:
    """The test cases, and each suite that has an error of its own or broke before its tests."""
    with_tests: dict[Element, int] = {}
    for element, parents in _elements(source):
        if element.tag == "testsuite":
            counts = (_number(element.get(name)) for name in ("errors", "failures"))
            if element not in with_tests and any(counts):
                SubElement(element, "error", message="the suite failed before it ran a test")
            if element.find("error") is None:
                continue
        numbers = [with_tests.setdefault(suite, len(with_tests)) for suite in parents]
        yield _test(element, tuple(parents), max(numbers, default=0))


def _test(element: Element, suites: tuple[Element, ...], suite_number: int) -> _Test:
    given, classname = element.get("name"), element.get("classname")
    name = given or classname or ""  # Surefire gives only the class if that failed as a whole
    group = classname
    # A suite's name may hold a time or a shard, so it only stands in for Node's and Jest's class.
    if not classname or classname in ("test", given):
        group = " > ".join(s.get("name", "") for s in suites if s.tag == "testsuite").strip(" >")
    tags = [child.tag for child in element]
    if element.get("status") in ("notrun", "disabled", "skipped"):
        tags.append("skipped")
    # A failure stands, though the clean-up broke as well.
    status = next((tag for tag in ("failure", "error", "skipped") if tag in tags), "passed")
    models = (_properties(holder).get("model") for holder in (element, *reversed(suites)))
    model = next(filter(None, models), None)
    is_pytest = any(each.get("name") in ("pytest", "pytest tests") for each in suites)
    key = (suite_number, classname, name) if is_pytest else None
    return _Test(name, group or None, model, status, element, suites, key)


def _properties(element: Element) -> dict[str, str]:
    listed = element.find("properties")
    items = () if listed is None else listed
    return {item.get("name", ""): item.get("value", item.text or "") for item in items}


def _number(text: str | None) -> float | None:
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if isfinite(value) else None


def _elements(source: Source) -> Iterator[tuple[Element, list[Element]]]:
    """Each test case and suite as it ends, with the elements around it, which then drop it."""
    prolog = re.match(XML_PROLOG + rb"<\w", source.head)
    if not prolog or re.search(rb"<!DOCTYPE[^>]*\[", prolog[0]):  # entities could expand vastly
        raise RowError("expected XML, without declarations in a DOCTYPE", at=source.start)
    parser: Any = XMLPullParser(("start", "end"))
    parents: list[Element] = []
    with source.path.open("rb") as file:
        # A source is in UTF-8 already, though its declaration may still say otherwise.
        if declaration := re.match(rb"(?i)<\?xml[^>]*utf-?(16|32)[^>]*>", source.head):
            file.seek(source.start + declaration.end())
        yielded_at = 0
        try:
            # The parser scans an unfinished tag anew each time, so the blocks grow with it.
            while block := file.read(max(_BLOCK_BYTES, (file.tell() - yielded_at) // 16)):
                if file.tell() - yielded_at > MAX_ROW_BYTES:
                    raise RowError(f"a test is larger than the limit of {MAX_ROW_BYTES >> 20} MiB")
                parser.feed(block)
                for event, element in parser.read_events():
                    if event == "start":
                        parents.append(element)
                        if len(parents) > _MAX_DEPTH:
                            raise RowError(f"the XML is nested more than {_MAX_DEPTH} deep")
                    elif parents.pop().tag in ("testcase", "testsuite"):
                        yielded_at = file.tell()
                        if parents:
                            parents[-1].remove(element)
                        yield element, parents
                        del element[:]  # a suite is remembered, but its output is not needed
            parser.close()
        except ParseError as error:
            cause, (line, column) = ErrorString(error.code), error.position
            raise RowError(f"malformed XML: {cause}", line=line, column=column + 1) from None
        except (LookupError, ValueError):
            raise RowError("the XML's encoding cannot be read", hint="Save it as UTF-8.") from None
