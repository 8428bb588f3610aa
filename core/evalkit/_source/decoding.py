"""One JSON value from bytes, with every fault located."""

import json
import re
from codecs import BOM_UTF8
from typing import Any

import orjson
from jiter import from_json

from evalkit._errors import RowError
from evalkit._source.limits import MAX_DEPTH

_ESCAPE = re.compile(
    rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<lone>\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_FAULT = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_PROSE = re.compile(rb"```|#|//|[A-Za-z]+[ :.]|\[[\w :.-]+\] ")
_PEEK_BYTES, _LONGEST_INDENT = 512, 16
CUT_SHORT = "the JSON ends too early, so it was probably cut short"
_CAUSES = {
    "EOF": CUT_SHORT,
    "trailing characters": "more text follows the end of the JSON value",
    "recursion limit": f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels",
    "invalid unicode": "the text is not valid UTF-8",
}


def decode(text: bytes, at: int = 0) -> Any:
    """Decode JSON that starts at byte `at` of its source. Duplicate member names are refused."""
    if len(text) > 2 * _PEEK_BYTES and _nests_objects(text[:_PEEK_BYTES]):
        # Looking for duplicates doubles the time that nested objects take. But a value that
        # encodes back to the very same bytes, as Node's output does, cannot have had any.
        try:
            if _encoded_like(text, value := orjson.loads(text)) == text:
                return value
        except (ValueError, TypeError):
            pass
    try:
        return from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        repaired = _repair(text)
        if repaired == text:
            raise _fault(str(error), text, at) from None
    return decode(repaired, at)


def _nests_objects(text: bytes) -> bool:
    return b'":{"' in text or b'": {\n' in text


def _encoded_like(text: bytes, value: Any) -> bytes:
    """`value` as JSON in the style of `text`: compact, or indented to the same depth."""
    if not text.endswith(b" }"):
        return orjson.dumps(value)
    last_line = text[-_LONGEST_INDENT:].rpartition(b"\n")[2]
    for _ in range(len(last_line) // 2):  # each enclosing list indents it by two more spaces
        value = [value]
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).strip(b"[] \n")


def _repair(text: bytes) -> bytes:
    """Replace a byte-order mark or lone surrogates, which the decoder refuses, keeping offsets.

    A model's output is often cut inside an emoji, and joined files keep their BOMs.
    """
    if text.startswith(BOM_UTF8):
        return text.replace(BOM_UTF8, b"   ", 1)
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape["lone"] else escape[0], text)


def _fault(message: str, text: bytes, at: int) -> RowError:
    """The decoder's message in plain words, with its line and column as a byte offset."""
    if _PROSE.match(text):
        return not_json(text, at)
    parts = _FAULT.fullmatch(message)
    if parts is None:
        return RowError(f"malformed JSON: {message}", at=at)
    cause, line, column = parts[1], int(parts[2]), int(parts[3])
    offset = len(text) - len(text.split(b"\n", line - 1)[-1]) + max(column - 1, 0)
    if name := cause.partition("duplicate key ")[2]:
        start = text.rfind(name.encode(), 0, offset + 1)
        return duplicate_member(name.strip('"'), at + (offset if start < 0 else start))
    known = (plain for start, plain in _CAUSES.items() if cause.startswith(start))
    return RowError(next(known, f"malformed JSON: {cause}"), at=at + offset)


def not_json(text: bytes, at: int = 0) -> RowError:
    if text.startswith(b"```"):
        hint = "Remove the lines of backticks around the data."
        return RowError("this line is a Markdown fence", hint=hint, at=at)
    hint = "Remove it, and have the script write its log to standard error."
    return RowError(
        "this line is not JSON, and may be a comment or a line of a log", hint=hint, at=at
    )


def duplicate_member(name: str, at: int) -> RowError:
    return RowError(
        f"duplicate member name {json.dumps(name[:60], ensure_ascii=False)}",
        hint="Only one of the two values can be right; remove the other.",
        at=at,
    )
