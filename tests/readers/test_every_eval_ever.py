import json
import random
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import evalkit
from support import FIXTURES, read_lines, run_of, systems_of, tables, totals, write_lines

FOLDER = FIXTURES / "every-eval-ever"
[FROM_INSPECT] = FOLDER.glob("arithmetic-epochs/*.jsonl")
[FROM_LM_EVAL] = FOLDER.glob("gsm8k-two-filters/*.jsonl")
[AGGREGATE] = FOLDER.glob("gsm8k-two-filters/*.json")


def line(number, score=1, **fields):
    return {
        "schema_version": "0.3.0",
        "evaluation_id": "sums/a/1",
        "model_id": "acme/a",
        "evaluation_name": "acme/sums",
        "sample_id": number,
        "input": {"raw": f"{number} + 1?"},
        "evaluation": {"score": score, "is_correct": score > 0.7},
    } | fields


def beside_aggregate(lines, **changes):
    Path("run.json").write_text(json.dumps(json.loads(AGGREGATE.read_text()) | changes))
    return write_lines("run_samples.jsonl", lines)


def codes(run):
    return [warning.code for warning in run.warnings]


def test_filters_are_metrics_of_one_result():
    run = run_of(FROM_LM_EVAL)
    assert (run.format, run.suite, run.warnings) == ("every-eval-ever", "gsm8k_local", ())
    assert totals(run) == (20, 5, 15, 0, 1, 20)
    assert run.time == datetime.fromtimestamp(1798869448, UTC)
    assert systems_of(FROM_LM_EVAL)["acme/model-b"].metrics == {
        "exact_match:strict-match": 0.25,
        "exact_match:flexible-extract": 0.4,
    }


def test_a_conversion_from_inspect_has_its_means_and_no_made_up_verdicts():
    run, _, results = tables(FROM_INSPECT)
    assert totals(run) == (12, 0, 0, 1, 1, 6)
    assert codes(run) == ["no-verdicts"]
    figures = run.systems[0].figures
    assert figures["graded:accuracy"].mean_of == "graded:accuracy"
    assert figures["polite:mean"].value == 1
    means = dict.fromkeys(["graded:accuracy", "match:accuracy"], 7 / 12)
    assert systems_of(FROM_INSPECT)["hf/model-c"].metrics == pytest.approx(means)
    assert (results[0]["total_tokens"], results[0]["latency_ms"]) == (51, 99)
    [error] = [result for result in results if result["error"]]
    assert (error["score"], error["trial"], error["metrics"]) == (None, 1, [])


def test_a_verdict_of_the_producers_own_is_kept():
    path = write_lines("a.jsonl", [line(1, 0.8), line(2, 0.6)])
    assert totals(run_of(path))[:3] == (2, 1, 1)


def test_schema_0_2():
    said = [{"role": "user", "content": "1 + 1?"}, {"role": "assistant", "content": "two"}]
    lines = [line(1, output=None, interactions=said), line(2, output={"raw": "three"})]
    first, second = evalkit.read(write_lines("a.jsonl", lines))
    assert (first.output, second.output) == ("two", "three")
    assert (first.case.id, first.case.task, first.metrics) == ("1", "acme/sums", {"score": 1})


def test_a_repeated_line_is_a_trial_and_tasks_and_models_stay_apart():
    lines = [line(1), line(1, 0), line(1, evaluation_name="other"), line(1, model_id="acme/b")]
    assert totals(run_of(write_lines("a.jsonl", lines))) == (4, 3, 1, 0, 2, 2)


@pytest.mark.parametrize("name", ["run_samples.jsonl", "alone.jsonl"])
def test_the_order_of_lines_changes_nothing(name, monkeypatch):
    lines = read_lines(FROM_LM_EVAL)
    beside_aggregate(lines)
    before = run_of(write_lines(name, lines))
    random.Random(0).shuffle(lines)
    monkeypatch.setattr("evalkit._source.limits.SPAN_BYTES", 5000)
    assert run_of(write_lines(name, lines)).id == before.id


def test_a_folder_gives_each_run_once_and_the_aggregate_stands_for_its_samples():
    report = evalkit.ingest(FOLDER, "store.duckdb")
    assert [item.status for item in report.runs] == ["added", "added"]
    assert run_of(AGGREGATE).id == report.runs[1].run.id
    assert run_of([AGGREGATE, FROM_LM_EVAL], merge=True).results == 20


def test_an_aggregate_alone_is_no_run():
    Path("only").mkdir()
    copy = shutil.copy(AGGREGATE, "only")
    assert evalkit.ingest("only", "store.duckdb").runs == []
    with pytest.raises(evalkit.InputError, match=r"_samples\.jsonl is not beside it"):
        run_of(copy)


def test_fewer_lines_than_the_aggregate_counts_make_a_partial_run():
    run = run_of(beside_aggregate(read_lines(FROM_LM_EVAL)[:30]))
    assert (run.partial, codes(run)) == (True, ["missing-rows"])


def test_the_aggregate_gives_the_direction():
    entry = {"evaluation_name": "acme/sums", "metric_config": {"lower_is_better": True}}
    path = beside_aggregate([line(1, evaluation_result_id="wer")], evaluation_results=[entry])
    assert run_of(path).lower_is_better == ("score", "wer")


@pytest.mark.parametrize("named", ["run.json", "run_samples.jsonl"])
def test_a_bad_line_is_located_in_its_own_file_and_can_be_skipped(named):
    beside_aggregate([line(1), line(2, evaluation={"score": "high"})])
    with pytest.raises(evalkit.InputError, match=r"run_samples.jsonl:2:\d+: `evaluation.score`"):
        run_of(named)
    assert run_of(named, skip_invalid=True).results == 1


def test_a_damaged_aggregate_is_named():
    path = beside_aggregate([line(1)])
    Path("run.json").write_text('{"schema_version": ')
    with pytest.raises(evalkit.InputError, match=r"run\.json:1:\d+: the JSON ends too early"):
        run_of(path)


@pytest.mark.parametrize("metric", [None, "bleu"])
def test_the_zero_that_stands_in_for_bleu_is_no_failure(metric):
    noted = {"lm_eval_metrics": json.dumps({"bleu": ["le chat", "le chien"]})}
    lines = [line(n, 0, metadata=noted, evaluation_result_id=metric) for n in range(3)]
    bleu = {
        "evaluation_name": "acme/sums",
        "evaluation_result_id": metric,
        "metric_config": {"metric_name": "bleu"},
        "score_details": {"score": 67.3},
    }
    path = beside_aggregate(lines, evaluation_results=[bleu], detailed_evaluation_results=None)
    [system] = systems_of(path).values()
    assert (system.unjudged, system.score, system.metrics) == (3, None, {})
    assert (system.figures, system.headlines) == ({"bleu": 67.3}, ["bleu"])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("score_details", {"score": "high"}),
        ("score_details", {"score": True}),
        ("score_details", {"uncertainty": {"standard_error": 0.1}}),
        ("generation_config", {"generation_args": "greedy"}),
    ],
)
def test_a_wrong_type_in_the_aggregate_is_located(field, value):
    path = beside_aggregate([line(1)], evaluation_results=[{field: value}])
    with pytest.raises(evalkit.InputError, match=rf"run\.json:1:\d+: `.*{field}.*`: expected"):
        run_of(path)


def test_the_aggregates_count_of_lines_must_be_a_number():
    path = beside_aggregate([line(1)], detailed_evaluation_results={"total_rows": "many"})
    with pytest.raises(evalkit.InputError, match="total_rows`: expected `int"):
        run_of(path)
