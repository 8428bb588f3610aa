"""The gate on the producer's figures."""

import json
from pathlib import Path

import pytest

import evalkit
from evalkit import Case, Figure, Result, RunInfo, System
from evalkit_plugins import accept, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, read_baseline, write_baseline
from support import FIXTURES, PROMPTFOO, write_lines

BOT = System("bot")


def run(value, *, day=0, cases=4, name="bleu", **facts):
    """A run with no scores, and one headline."""
    figures = [] if value is None else [Figure(name, value, headline=True, **facts)]
    rows = [Result(Case(f"c{n}"), BOT, output=str(value)) for n in range(cases)]
    return [RunInfo(suite="wmt", time=evalkit.as_time(day + 1)), *figures, *rows]


def baseline_of(*runs):
    with open_workspace(runs) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return "baseline.json"


@pytest.mark.parametrize(
    ("before", "after", "facts", "settings", "verdict"),
    [
        (30, 20, {}, {}, "fail"),
        (30, 29.5, {}, {}, "pass"),
        (30, 40, {}, {}, "pass"),
        (0.5, 0.47, {}, {}, "fail"),
        (0.5, 0.48, {}, {}, "pass"),
        (30, 40, {"lower_is_better": True}, {}, "fail"),
        (30, 40, {"name": "hallucination_rate"}, {}, "fail"),
        (30, 20, {"stderr": 1}, {}, "fail"),
        (30, 20, {"stderr": 5}, {}, "cannot-judge"),
        (30, 40, {"lower_is_better": None}, {}, "cannot-judge"),
        (30, 40, {"lower_is_better": None}, {"directions": {"bleu": "higher"}}, "pass"),
        (30, 20, {}, {"lower_is_better": True}, "pass"),
        (30, 20, {}, {"fail_on": "suite"}, "fail"),
        (30, 20, {}, {"fail_on": "thresholds", "min_metrics": {"bleu": 15}}, "pass"),
        (30, 29.5, {}, {"max_drop": 0.1}, "fail"),
        (30, 20, {}, {"metric": "bleu"}, "fail"),
        (30, None, {}, {}, "cannot-judge"),
    ],
)
def test_a_headline_that_got_worse_is_no_pass(before, after, facts, settings, verdict):
    base = baseline_of(run(before, **facts))
    assert gate(run(after, **facts), baseline=base, **settings).verdict == verdict


def test_the_reason_names_the_figure():
    found = gate(run(20), baseline=run(30))
    assert [reason.message for reason in found.reasons] == ["bleu fell from 30.0 to 20.0"]
    assert "| bot | bleu | 30.0 | 20.0 |" in found.to_markdown()
    assert "bleu 30.0 → 31.0" in repr(gate(run(31), baseline=run(30)))


def test_a_headline_that_another_metric_displaced_is_still_reported():
    base, later = ([*run(bleu), Figure("chrf", 50)] for bleu in (30, 20))
    found = gate(later, baseline=base, metric="chrf")
    assert found.verdict == "pass"
    assert "bleu fell from 30.0 to 20.0, but only chrf is judged" in [
        note.message for note in found.notes
    ]


def test_a_fall_over_other_cases_cannot_be_judged():
    assert gate(run(20, cases=5), baseline=run(30)).verdict == "cannot-judge"


@pytest.mark.parametrize(
    ("history", "verdict"), [((30, 28, 31, 29, 30), "pass"), ((10, 10, 30, 30), "fail")]
)
def test_a_pooled_baseline_shows_noise_but_a_step_is_none(history, verdict):
    base = baseline_of(*(run(value, day=day) for day, value in enumerate(history)))
    assert read_baseline(base).figures["bot"]["bleu"].values == list(reversed(history))
    assert gate(run(27), baseline=base).verdict == verdict


def trials(passes, day=0):
    rows = [
        Result(Case(f"c{n}"), BOT, passed=trial < count, trial=trial)
        for n, count in enumerate(passes)
        for trial in range(4)
    ]
    accuracy = Figure("acc", sum(passes) / len(rows), headline=True, mean_of="passed")
    return [RunInfo(suite="sums", time=evalkit.as_time(day + 1)), accuracy, *rows]


@pytest.mark.parametrize(
    ("after", "settings", "verdict"),
    [
        ([3, 2, 3, 2, 2], {}, "pass"),
        ([1, 2, 1, 2, 1], {}, "cannot-judge"),
        ([1, 2, 1, 2, 1], {"metric": "acc"}, "cannot-judge"),
        ([1, 2, 1, 2, 1], {"fail_on": "suite"}, "pass"),
        ([1, 2, 1, 2, 1, 0], {"allow": ["unpaired"]}, "cannot-judge"),
        ([0, 0, 0, 0, 0], {}, "fail"),
    ],
)
def test_a_mean_that_fell_is_no_pass_though_no_case_broke(after, settings, verdict):
    assert gate(trials(after), baseline=trials([2, 3, 2, 3, 2]), **settings).verdict == verdict


@pytest.mark.parametrize("after", [[2, 2, 3, 2, 2], [2, 3, 2, 3, 2, 0, 0]], ids=["noise", "added"])
def test_a_mean_that_noise_or_added_cases_lowered_is_only_noted(after):
    found = gate(trials(after), baseline=trials([2, 3, 2, 3, 2]))
    assert found.verdict == "pass"
    assert "acc fell from 0.600" in repr(found)


def test_a_mean_that_an_accepted_case_lowered_passes():
    base, after = baseline_of(trials([4, 4, 4])), trials([4, 4, 0], day=1)
    assert gate(after, baseline=base).verdict == "fail"
    accept(after, base, cases=["c2"])
    assert gate(after, baseline=base).verdict == "pass"


def test_a_mean_may_move_as_it_does_between_the_baselines_runs():
    nights = [2, 3, 2, 3, 2], [2, 2, 2, 3, 2], [3, 3, 2, 3, 2], [2, 3, 2, 3, 2]
    base = baseline_of(*(trials(passes, day) for day, passes in enumerate(nights)))
    assert gate(trials([2, 2, 1, 2, 2], day=9), baseline=base).verdict == "pass"


@pytest.mark.parametrize(("minimum", "verdict"), [(0.56, "fail"), (0.55, "pass")])
def test_a_limit_on_a_mean(minimum, verdict):
    assert gate(trials([2, 2, 3, 2, 2]), min_metrics={"acc": minimum}).verdict == verdict


@pytest.mark.parametrize(
    ("name", "limits", "verdict"),
    [
        ("derived", {"min_metrics": {"f1": 0.5}}, "pass"),
        ("derived", {"min_metrics": {"f1": 0.6}}, "fail"),
        ("derived", {"max_metrics": {"f1": 0.5}}, "fail"),
        ("uneven-assertions", {"min_metrics": {"acc": 0.6}}, "fail"),
    ],
)
def test_a_limit_is_on_the_figure(name, limits, verdict):
    assert gate(PROMPTFOO / f"{name}-0.126.0.json", **limits).verdict == verdict


def test_accept_takes_a_figure_in(cli):
    baseline_of(run(30))
    evalkit.ingest(run(20), "evalkit.duckdb")
    cli("gate", "latest", "--baseline", "baseline.json", code=3)
    assert cli("accept", "latest").stdout == "Accepted 1 figure into baseline.json: bleu\n"
    cli("gate", "latest", "--baseline", "baseline.json")


def test_a_figure_without_values_is_a_malformed_baseline():
    path = Path(baseline_of(run(30)))
    path.write_text(path.read_text().replace('"values": [30.0]', '"values": []'))
    with pytest.raises(evalkit.InputError, match="malformed baseline"):
        read_baseline(path)


@pytest.mark.parametrize(("is_flaky", "verdict"), [(True, "pass"), (False, "fail")])
def test_a_flaky_test_case_of_deepeval_does_not_block(is_flaky, verdict):
    broken = json.loads((FIXTURES / "deepeval" / "flaky_bad.json").read_text())["testRunData"]
    first = broken["testCases"][0]
    first["flaky"] = is_flaky
    Path("new.json").write_text(json.dumps(broken))
    first["success"], broken["runDuration"] = True, 1
    first["metricsData"][0] |= {"success": True, "score": 1}
    Path("old.json").write_text(json.dumps(broken))
    assert gate("new.json", baseline="old.json").verdict == verdict


@pytest.mark.parametrize(
    ("usage", "verdict"), [({}, "pass"), ({"total_tokens": 9}, "cannot-judge")]
)
def test_a_free_system_beside_a_paid_one_does_not_stop_a_cost_limit(usage, verdict):
    rows = [
        {"id": "a", "model": "paid", "passed": True, "cost": 0.5},
        {"id": "a", "model": "local", "passed": True} | usage,
    ]
    assert gate(write_lines("run.jsonl", rows), max_cost_usd=1).verdict == verdict
