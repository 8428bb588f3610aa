"""A comparison as JUnit XML: a suite for the gate's own checks, and one for each system."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit_plugins.analysis.comparison import Cell, Comparison, outline

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"fail": "failure", "cannot-judge": "error"}
_REASON_OF_STATUS = {"broke": "broke", "errored": "errors", "missing": "missing-cells"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def to_junit(found: Comparison) -> bytes:
    """It holds a failure or an error exactly when the gate does not pass."""
    root = Element("testsuites", name="evalkit")
    gate = SubElement(root, "testsuite", name="gate")
    own = [
        r
        for r in found.reasons
        if r.code not in _REASON_OF_STATUS.values() or not _has_cells(found, r.code)
    ]
    for reason in own:
        _outcome(_testcase(gate, reason.code), _TAGS[reason.verdict], reason.message)
    if not own:
        _testcase(gate, "thresholds and evidence")

    verdicts = {reason.code: reason.verdict for reason in found.reasons}
    by_system: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in found.cells:
        by_system[cell.system].append(cell)
    for system, cells in sorted(by_system.items()):
        suite = SubElement(root, "testsuite", name=_legal(system))
        for cell in cells:
            case = _testcase(suite, cell.case)
            tag = _TAGS.get(verdicts.get(_REASON_OF_STATUS.get(cell.status, ""), ""), "skipped")
            if cell.status not in ("same", "fixed"):
                before, after = outline.grades(cell)
                _outcome(case, tag, f"{cell.status}: {before} → {after}", cell.reason)

    for element in (*root, root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # which the schema allows only on a suite
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _has_cells(found: Comparison, code: str) -> bool:
    return any(_REASON_OF_STATUS.get(cell.status) == code for cell in found.cells)


def _testcase(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", name=_legal(name), classname=suite.get("name", ""))


def _outcome(case: Element, tag: str, message: str, detail: str | None = None) -> None:
    SubElement(case, tag, message=_legal(message)).text = _legal(detail or message)


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text[:10_000])
