"""JSON objects with a member for each case read alike at any size, or are refused."""

import json
from pathlib import Path

import pytest

import evalkit
from evalkit_plugins.mapping import table
from support import run_of, systems_of


def document(value):
    Path("results.json").write_text(json.dumps(value))
    return Path("results.json")


def refusal(value):
    with pytest.raises(evalkit.InputError) as caught:
        run_of(document(value))
    return str(caught.value)


def rows(count):
    return {
        f"q{n}": {"question": f"Is {n} even?", "tags": ["parity"], "passed": n % 4 > 0}
        for n in range(count)
    }


def counts(path):
    return {name: (system.passed, system.failed) for name, system in systems_of(path).items()}


@pytest.mark.parametrize("count", [8, 1200])
@pytest.mark.parametrize(
    ("layout", "system", "trials"),
    [
        (lambda rows: rows, "results", 1),
        (lambda rows: {"results": rows, "model": "small"}, "small", 1),
        (lambda rows: {key: [row, row] for key, row in rows.items()}, "results", 2),
        (lambda rows: {key: {"runs": [row, row]} for key, row in rows.items()}, "results", 2),
        (lambda rows: {k: [row] for k, row in rows.items()} | {"model": "small"}, "small", 1),
    ],
    ids=["rows", "wrapped", "arrays", "wrapped-arrays", "arrays-and-a-model"],
)
def test_every_member_is_read(layout, system, trials, count, monkeypatch):
    monkeypatch.setattr(table, "_JOINED_BYTES", 10_000)
    failed = count // 4 * trials
    assert counts(document(layout(rows(count)))) == {system: (3 * failed, failed)}


def test_the_results_are_found_after_many_other_arrays():
    traces = {f"trace_{n}": [{"step": "search"}] for n in range(400)}
    path = document(traces | {"results": list(rows(8).values())})
    assert counts(path) == {"results": (6, 2)}


def test_a_bad_value_in_a_late_member_is_placed():
    found = rows(1200)
    found["q1100"]["passed"] = "perhaps"
    assert "results.json[q1100]" in refusal(found)


def test_metrics_under_keys_that_are_plainly_cases_are_read():
    path = document({"q1": {"recall": 1, "mrr": 0.5}, "q2": {"recall": 0, "mrr": 0}})
    assert run_of(path).results == 2


def test_metrics_under_other_keys_may_be_totals():
    metrics = {"refunds": {"recall": 1, "mrr": 0.5}, "billing": {"recall": 0, "mrr": 0}}
    assert "{'rows': '*', 'case': '@1'}" in refusal(metrics)
    assert run_of(document(metrics), mapping={"rows": "*", "case": "@1"}).results == 2
    assert "'@1'" not in refusal(dict(zip(("gpt-4o", "claude-3"), metrics.values(), strict=True)))


@pytest.mark.parametrize(
    "columns",
    [
        {"question": {"0": "a?", "1": "b?"}, "score": {"0": 1, "1": 0.5}},
        {"question": {"x": "a?", "y": "b?"}, "score": {"x": 1, "y": 0.5}},
        {"question": ["a?", "b?"], "score": [1, 0.5]},
        {"question": ["a?", "b?"], "passed": [True, False]},
        {"recall": {"per_query": {"q1": 1, "q2": 0}}},
    ],
)
def test_a_table_saved_by_columns_is_refused(columns):
    assert "an object for each column" in refusal(columns)


def test_lone_results_beside_arrays_of_results_are_refused():
    found = rows(8)
    assert "`q0` is one result, but `q7` is an array" in refusal(found | {"q7": [found["q7"]] * 2})
    assert "is one result" in refusal({"results": {"q1": found["q1"], "q2": [found["q2"]]}})
    with_an_example = {"first_failure": found["q0"], "qa_results": list(found.values())}
    assert run_of(document(with_an_example)).results == 8
    totals = {name: {"recall": 0.5, "f1": 0.5} for name in ("mean", "std", "min", "max")}
    per_question = [{"id": n, "recall": 0.5, "f1": 0.5} for n in range(3)]
    assert run_of(document(totals | {"per_question": per_question})).results == 3


def test_an_unread_array_is_named_however_late_it_has_rows():
    topics = {f"t{n}": {"results": [{"id": n, "passed": True}], "failures": []} for n in range(300)}
    topics["t299"]["failures"] = [{"id": "late", "passed": False}]
    assert "unread-rows" in [w.code for w in run_of(document({"categories": topics})).warnings]


@pytest.mark.parametrize("key", ["", " ", "*"])
def test_no_key_loses_its_row(key):
    rows = {name: {"passed": True, "output": "x"} for name in (key, "a", "b")}
    Path("results.json").write_text(json.dumps(rows))
    assert run_of("results.json").cases == 3


def test_rows_under_a_blank_key_are_read():
    rows = {name: [{"id": name + "1", "passed": True}] for name in ("", "maths")}
    Path("results.json").write_text(json.dumps({"results": rows}))
    assert run_of("results.json").cases == 2
