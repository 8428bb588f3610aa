"""XML as a stream of elements. It expands no entity of the file's own, and fetches nothing."""

import re
from collections.abc import Container, Iterator
from xml.parsers import expat

from attrs import Factory, define

from evalkit import MAX_ROW_BYTES, RowError, Source

_BLOCK_BYTES = 1 << 18
_MAX_DEPTH = 200


@define
class Element:
    tag: str
    attributes: dict[str, str]
    parent: "Element | None"
    start: int
    """Its offset in the file."""
    children: "list[Element]" = Factory(list)
    text: list[str] = Factory(list)


def elements(source: Source, tags: Container[str], ignored: Container[str]) -> Iterator[Element]:
    """Each element with one of `tags`, as it ends. Its parent does not keep it.

    `ignored` names the elements whose text is not needed.
    """
    # A source is in UTF-8 already, though its declaration may still say otherwise.
    was_wide = re.match(rb"(?i)<\?xml[^>]*utf-?(16|32)", source.head)
    parser = expat.ParserCreate("utf-8" if was_wide else None)
    parser.buffer_text = True
    open_elements: list[Element] = []
    ended: list[Element] = []

    def fault(message: str, hint: str | None = None) -> RowError:
        line, column = parser.CurrentLineNumber, parser.CurrentColumnNumber + 1
        return RowError(message, hint=hint, line=line, column=column)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) >= _MAX_DEPTH:
            raise fault(f"the XML is nested more than {_MAX_DEPTH} deep")
        parent = open_elements[-1] if open_elements else None
        open_elements.append(Element(tag, attributes, parent, parser.CurrentByteIndex))

    def end(tag: str) -> None:
        element = open_elements.pop()
        if tag in tags:
            ended.append(element)
        elif element.parent:
            element.parent.children.append(element)

    def text(data: str) -> None:
        if (tag := open_elements[-1].tag) not in ignored and tag not in tags:
            open_elements[-1].text.append(data)

    def doctype(name: str, system_id: str | None, public_id: str | None, declares: int) -> None:
        if declares:
            raise fault("declarations in a DOCTYPE are not allowed", "Remove the DOCTYPE.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = text, doctype
    with source.path.open("rb") as file:
        unyielded, is_last = 0, False
        while not is_last:
            unparsed = file.tell() - parser.CurrentByteIndex  # a long tag is scanned anew each time
            block = file.read(min(max(_BLOCK_BYTES, unparsed), MAX_ROW_BYTES // 8))
            is_last = not block
            try:
                parser.Parse(block, is_last)
            except expat.ExpatError as error:
                raise fault(f"malformed XML: {expat.ErrorString(error.code)}") from None
            except (LookupError, ValueError):
                raise fault("the XML's encoding cannot be read", "Save it as UTF-8.") from None
            unyielded = 0 if ended else unyielded + len(block)
            if unyielded > MAX_ROW_BYTES:
                raise fault(f"an element is larger than the limit of {MAX_ROW_BYTES >> 20} MiB")
            yield from ended
            ended.clear()
