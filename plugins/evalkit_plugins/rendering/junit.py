"""Suites of tests as JUnit XML."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol
from xml.etree.ElementTree import Element, SubElement, indent, tostring

Outcome = Literal["failure", "error", "skipped"]

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class JUnitTest(NamedTuple):
    name: str
    outcome: Outcome | None = None
    """None if it passed."""
    message: str = ""
    detail: str | None = None


class HasSuites(Protocol):
    def junit_suites(self) -> Iterable[tuple[str, Sequence[JUnitTest]]]:
        """Each suite's name and tests."""


def to_junit(found: HasSuites) -> bytes:
    root = Element("testsuites", name="evalkit")
    for name, tests in found.junit_suites():
        suite = SubElement(root, "testsuite", name=_legal(name))
        for test in tests:
            case = SubElement(suite, "testcase", name=_legal(test.name), classname=_legal(name))
            if test.outcome:
                outcome = SubElement(case, test.outcome, message=_legal(test.message))
                outcome.text = _legal(test.detail or test.message)

    for element in (*root, root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # which the schema allows only on a suite
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text[:10_000])
