"""Streams the elements of a JUnit file, within limits on their size and depth."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers.expat import ErrorString

from evalkit import MAX_ROW_BYTES, RowError, Source
from evalkit_plugins.readers.producers.claims import XML_PROLOG

_BLOCK_BYTES, _MAX_DEPTH = 1 << 16, 200


def elements(source: Source) -> Iterator[tuple[Element, list[Element]]]:
    """Each test case and suite as it ends, with its ancestors. It is then freed from the tree."""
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
