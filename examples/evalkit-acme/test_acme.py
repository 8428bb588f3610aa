from pathlib import Path

import evalkit
from evalkit.testing import check_reader

SAMPLE = Path(__file__).parent / "sample.jsonl"


def test_contract():
    check_reader("acme", SAMPLE)


def test_verdicts():
    assert [result.passed for result in evalkit.read(SAMPLE)] == [True, True, False, True]
