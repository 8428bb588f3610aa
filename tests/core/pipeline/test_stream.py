"""`read` agrees with `load`."""

from collections import Counter

import pytest

import evalkit
from evalkit import Case, Options, Reader, Result, RunInfo, System
from support import BASIC, FIXTURES, plugins_with, write_lines


def loaded(path, options=None, plugins=None):
    with evalkit.load(path, options, plugins=plugins) as runs:
        rows = [row for data in runs for row in evalkit.rows_of(data.batches("results"))]
    return [(row["outcome"], row["score"], row["system"]) for row in rows]


def assert_agree(path, options=None, plugins=None):
    expected = loaded(path, options, plugins)
    results = list(evalkit.read(path, options, plugins=plugins))
    assert [(result.outcome, result.score) for result in results] == [row[:2] for row in expected]
    for result, (*_, name) in zip(results, expected, strict=True):
        assert name.startswith(evalkit.mask(result.system.label))
    return Counter(result.outcome for result in results)


@pytest.mark.parametrize("folder", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)
def test_every_sample(folder):
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        try:
            loaded(path)
        except evalkit.InputError:
            continue
        assert_agree(path)


@pytest.mark.parametrize(("last", "outcomes"), [(0, {"passed", "failed"}), (0.5, {"unjudged"})])
def test_only_the_last_score_tells_whether_scores_are_verdicts(last, outcomes, monkeypatch):
    monkeypatch.setattr("evalkit._source.limits.SPAN_BYTES", 50)
    write_lines("a.jsonl", [{"id": n, "model": "m", "score": 1} for n in range(9)])
    write_lines(
        "b.jsonl", [{"id": n, "model": "m", "score": s} for n, s in enumerate([1] * 8 + [last])]
    )
    assert assert_agree("b.jsonl").keys() == outcomes
    assert assert_agree(["a.jsonl", "b.jsonl"], Options(merge=True)).keys() == outcomes


def test_a_system_that_is_named_after_its_rows():
    records = [Result(Case("a"), passed=True), RunInfo(system=System("late"))]
    plugins = plugins_with(Reader("own", lambda _: None, lambda _: records))
    assert_agree(BASIC, Options(format="own"), plugins)
    assert_agree(records)


def test_a_row_id_counts_once():
    assert assert_agree([Result(Case("a"), passed=True, id="row")] * 2) == {"passed": 1}


def test_a_result_whose_system_is_text_is_refused():
    with pytest.raises(evalkit.InputError, match=r"`Result\.system` must be"):
        list(evalkit.read([evalkit.Result(evalkit.Case("a"), "bot")]))
