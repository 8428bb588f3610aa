"""A file to which several runs were appended."""

import json
from pathlib import Path

import pytest

import evalkit
from evalkit._source import limits
from evalkit_plugins import gate
from evalkit_plugins.mapping import table
from support import run_of, totals, write_lines

DAYS = ["2026-03-01T09:00:00", "2026-03-02T09:00:00", "2026-03-03T09:00:00"]


def history(field, names=DAYS):
    """Four cases in each run, of which one more fails each time."""
    return [
        {field: name, "id": case, "question": f"Q{case}", "passed": case >= number}
        for number, name in enumerate(names)
        for case in range(4)
    ]


def lines(rows):
    return write_lines(Path("results.jsonl"), rows)


def runs_of(path, **options):
    with evalkit.load(path, evalkit.Options(**options)) as loaded:
        return [data.run for data in loaded]


def codes(run):
    return [warning.code for warning in run.warnings]


@pytest.mark.parametrize("field", ["timestamp", "run_date", "date", "run_id", "run_name"])
def test_each_is_a_run_with_its_own_time(field):
    runs = runs_of(lines(history(field)))
    assert [(run.results, run.passed, run.time.day) for run in runs] == [
        (4, 4, 1),
        (4, 3, 2),
        (4, 2, 3),
    ]
    assert [codes(run) for run in runs] == [["trials-or-runs"]] * 3


def test_a_mapping_settles_it_either_way():
    path = lines(history("run_id", "abc"))
    assert [codes(run) for run in runs_of(path, mapping={"run": "run_id"})] == [[]] * 3
    pooled = run_of(path, mapping={"run": ()})
    assert (totals(pooled), codes(pooled)) == ((12, 9, 3, 0, 1, 4), [])


def test_the_gate_does_not_let_old_passes_hide_a_failure():
    rows = history("run_id", "ab")
    with pytest.raises(evalkit.EvalkitError, match="one run is needed"):
        gate(lines(rows), baseline=write_lines("base.jsonl", rows[:4]))


def test_runs_with_the_same_results_stay_apart():
    rows = [row | {"passed": True} for row in history("run_id", "ab")]
    assert len({run.id for run in runs_of(lines(rows))}) == 2


def test_runs_may_be_mixed_in_a_large_file_and_have_ids_that_count_rows(monkeypatch):
    monkeypatch.setattr(limits, "SPAN_BYTES", 300)
    monkeypatch.setattr(table, "SMALL_FILE", 0)
    monkeypatch.setattr(table, "SAMPLED_ROWS_OF_A_SPAN", 2)
    rows = sorted(history("run_id", "abc"), key=lambda row: row["id"])
    runs = runs_of(lines([row | {"id": number} for number, row in enumerate(rows)]))
    assert [(run.cases, run.passed) for run in runs] == [(4, 4), (4, 3), (4, 2)]


@pytest.mark.parametrize("wrap", [list, lambda runs: {"runs": runs}])
def test_a_wrapper_for_each_run(wrap):
    rows = [{"id": case, "passed": True} for case in range(2)]
    runs = [{"timestamp": day, "results": rows} for day in DAYS]
    Path("results.json").write_text(json.dumps(wrap(runs)))
    assert [(run.results, run.time.day) for run in runs_of("results.json")] == [
        (2, 1),
        (2, 2),
        (2, 3),
    ]


def test_a_declared_format_may_name_the_run():
    mine = {"requires": "batch", "run": "batch", "case": "id", "passed": "passed"}
    runs = runs_of(lines(history("batch", "abc")), formats={"mine": mine})
    assert [run.passed for run in runs] == [4, 3, 2]


@pytest.mark.parametrize("field", ["model", "trial"])
def test_an_id_for_each_system_or_trial_makes_no_runs(field):
    rows = [row | {field: ord(row["run_id"])} for row in history("run_id", "ab")]
    assert codes(run_of(lines(rows))) == []


def test_ids_that_count_up_are_trials_with_a_warning():
    assert codes(run_of(lines(history("run_id", (1, 2, 3))))) == ["trials-or-runs"]


@pytest.mark.parametrize(("hour", "expected"), [(9, []), (15, ["trials-or-runs"])])
def test_rows_with_times_of_their_own_are_doubted_after_a_pause(hour, expected):
    rows = history("timestamp", (9, hour))
    for number, row in enumerate(rows):
        row["timestamp"] = f"2026-03-01T{row['timestamp']:02}:00:{number // 2:02}"
    assert codes(run_of(lines(rows))) == expected


def test_a_log_that_is_read_as_trials_does_not_pass_with_a_broken_night():
    def log(name, *nights):
        rows = [
            {"id": case, "run_id": f"run_{night}", "passed": case >= broken}
            for night, broken in enumerate(nights, 1)
            for case in range(20)
        ]
        return write_lines(name, rows)

    main = log("main.jsonl", 0, 0, 0)
    found = gate(log("pr.jsonl", 0, 0, 0, 2), main)
    assert (found.verdict, found.reasons[0].code) == ("cannot-judge", "several-runs")
    assert gate("pr.jsonl", main, options=evalkit.Options(mapping={"run": ()})).verdict == "pass"
    assert gate(log("pr.jsonl", 0, 0, 0, 0), main).verdict == "pass"
    assert gate(log("pr.jsonl", 0, 1, 0), main).verdict == "pass"
