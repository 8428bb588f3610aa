"""Arrays are split in batches, which must find the same elements as a decoder does."""

import json
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from evalkit._source.scanning import Scanner

# Each of these holds text that looks like the gap between two elements.
ELEMENTS = [{"a": 1}, {"a": [{"a": 1}, {"a": 2}]}, {"a": '}, {"a": 1'}, [], [[], []], 12, '", "']


@given(
    st.lists(st.tuples(st.sampled_from(ELEMENTS), st.sampled_from([", "] * 8 + [",", " ,"]))),
    st.sampled_from([1, 40]),
    st.integers(16, 400),
)
def test_each_element_is_found_whatever_it_holds_and_however_it_is_spaced(items, times, batch):
    items = [*items * times, (0, "")]
    array = "[" + "".join(json.dumps(value) + gap for value, gap in items) + "]"
    text = f"{array}, {array}".encode()
    scanner = Scanner(memoryview(text), 0)
    with patch("evalkit._source.scanning._BATCH_BYTES", batch):
        found = [text[start:end].decode() for start, end in scanner.elements()]
    assert found == [json.dumps(value) for value, _ in items]
    assert scanner.at == len(array)
