"""Promptfoo's named and derived metrics, and its costs."""

import json

import pytest

import evalkit
from evalkit_plugins import gate
from support import PROMPTFOO, promptfoo_row, run_of, systems_of, write_lines


def test_a_named_metric_is_weighted_by_assertion():
    [system] = systems_of(PROMPTFOO / "uneven-assertions-0.126.0.json").values()
    assert (system.figures["acc"], system.metrics["acc"]) == pytest.approx((1 / 3, 2 / 3))


@pytest.mark.parametrize("name", ["uneven-assertions-0.126.0.json", "metrics-0.118.0.json"])
def test_rows_alone_give_the_named_metrics_of_the_totals(name):
    rows = json.loads((PROMPTFOO / name).read_text())["results"]["results"]
    of_rows = systems_of(write_lines("run.jsonl", rows)).values()
    for ours, theirs in zip(of_rows, systems_of(PROMPTFOO / name).values(), strict=True):
        assert ours.figures == pytest.approx({n: theirs.figures[n] for n in ours.metrics})


def test_a_limit_on_jsonl_is_on_promptfoos_number():
    rows = [
        promptfoo_row(n, namedScores={"acc": n}, gradingResult={"namedScoreWeights": {"acc": w}})
        for n, w in enumerate((3, 1))
    ]
    path = write_lines("run.jsonl", rows)
    assert gate(path, min_metrics={"acc": 0.3}).verdict == "fail"
    assert gate(path, min_metrics={"acc": 0.25}).verdict == "pass"


def test_json_adds_its_derived_metrics_to_its_jsonl():
    whole = PROMPTFOO / "derived-0.126.0.json"
    lines = write_lines("run.jsonl", json.loads(whole.read_text())["results"]["results"])
    evalkit.ingest([lines], store="apart.duckdb")
    evalkit.ingest([whole], store="apart.duckdb")
    evalkit.ingest([lines, whole], store="merged.duckdb", options=evalkit.Options(merge=True))
    for name in ("apart.duckdb", "merged.duckdb"):
        [run] = evalkit.open_store(name).runs()
        assert run.systems[0].figures["f1"].value == pytest.approx(4 / 7)


def test_derived_metrics_are_figures():
    [system] = systems_of(PROMPTFOO / "derived-0.126.0.json").values()
    assert system.figures == pytest.approx(
        {"tp": 2 / 6, "fp": 1 / 6, "fn": 2 / 6, "precision": 2 / 3, "recall": 0.5, "f1": 4 / 7}
    )


def test_each_column_has_its_own_figures():
    systems = run_of(PROMPTFOO / "metrics-0.118.0.json").systems
    assert [system.figures["blend"].value for system in systems] == [3.5, 2.5]


def test_the_sums_of_old_versions_become_the_means_of_new_ones():
    old, new = (
        {(r.case.test, r.system.column): r.metrics for r in evalkit.read(PROMPTFOO / name)}
        for name in ("metrics-0.118.0.json", "metrics-0.126.0.jsonl")
    )
    assert old == new


def test_an_old_sum_is_weighted_as_it_would_be_today():
    parts = [
        {"pass": bool(score), "score": score, "assertion": {"metric": "acc", "weight": weight}}
        for score, weight in ((1, 3), (0, 1))
    ]
    row = promptfoo_row(0, namedScores={"acc": 1}, gradingResult={"componentResults": parts})
    [result] = evalkit.read(write_lines("old.jsonl", [row]))
    assert result.metrics == {"acc": 0.75}


@pytest.mark.parametrize(
    ("provider", "cost"),
    [("ollama:chat:llama3", 0), ("ollama:chat:big-cloud", None), ("openai:unpriced", None)],
)
def test_only_a_local_model_is_known_to_be_free(provider, cost):
    row = promptfoo_row(0, provider={"id": provider}, cost=0)
    [result] = evalkit.read(write_lines("run.jsonl", [row]))
    assert result.cost == cost
