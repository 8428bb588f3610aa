"""The gate on the producer's figures."""

import json
import runpy
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

import evalkit
from evalkit import Case, Figure, Result, RunInfo, System
from evalkit_plugins import accept, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, read_baseline, write_baseline
from support import FIXTURES, PROMPTFOO, ROOT, promptfoo_row, write_lines

BOT = System("bot")
SIMULATION = runpy.run_path(str(ROOT / "benchmarks" / "gate_errors.py"))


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
        (0.02, 0, {}, {}, "fail"),
        (0.002, 0.004, {"lower_is_better": True}, {}, "pass"),
        (-30, -40, {}, {}, "fail"),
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
    ("history", "verdict"),
    [((30, 28, 31, 29, 30), "pass"), ((10, 10, 30, 30), "fail"), ((10, 20, 30, 29, 40), "fail")],
)
def test_a_pooled_baseline_shows_noise_but_a_step_or_a_climb_is_none(history, verdict):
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


def scored(scores, day=0, *, scale=1, repeats=1, **facts):
    """A run whose headline is its mean score. A case has one score, or a list with each trial's."""
    rows = [
        Result(Case(f"c{n}"), BOT, score=score * scale, trial=trial, output=f"{day} {trial}")
        for n, own in enumerate(scores)
        for trial, score in enumerate(own if isinstance(own, list) else [own] * repeats)
    ]
    mean = Figure("mean", fmean(row.score for row in rows), headline=True, mean_of="score", **facts)
    return [RunInfo(suite="essays", time=evalkit.as_time(day + 1)), mean, *rows]


STEADY = [0.7] * 10
LOWER = [0.51] * 4 + [0.7] * 6
"""By 7.6 points, and no case by as much as a quarter of the scale."""


@pytest.mark.parametrize(
    ("after", "settings", "verdict"),
    [
        (LOWER, {}, "cannot-judge"),
        ([0.46, *STEADY[1:]], {}, "cannot-judge"),
        ([0.51, *STEADY[1:]], {}, "pass"),
        ([0.65] * 10, {}, "fail"),
        ([*LOWER, 1, 1, 1, 1], {}, "cannot-judge"),
        ([*STEADY, 0.1, 0.1], {}, "pass"),
        (LOWER, {"metric": "mean"}, "cannot-judge"),
        (LOWER, {"metric": "score"}, "cannot-judge"),
        (LOWER, {"fail_on": "suite"}, "cannot-judge"),
        (LOWER, {"max_drop": 0.5}, "cannot-judge"),
        (LOWER, {"known_failures": ["c0", "c1", "c2"]}, "cannot-judge"),
        (LOWER, {"known_failures": ["c0", "c1", "c2", "c3"]}, "pass"),
        (LOWER, {"ignore_metrics": ["mean"]}, "pass"),
        (LOWER, {"fail_on": "thresholds", "min_metrics": {"mean": 0.5}}, "pass"),
    ],
)
def test_a_mean_that_fell_at_one_trial_is_no_pass(after, settings, verdict):
    assert gate(scored(after, 1), baseline=scored(STEADY), **settings).verdict == verdict


@pytest.mark.parametrize(
    "facts", [{"scale": 100}, {"scale": -1, "lower_is_better": False}, {"lower_is_better": True}]
)
def test_a_mean_of_another_scale_or_direction_is_no_pass_either(facts):
    is_reversed = facts.get("lower_is_better") or facts["scale"] < 0
    good, bad = ([1 - s if is_reversed else s for s in side] for side in (STEADY, LOWER))
    assert not gate(scored(bad, 1, **facts), baseline=scored(good, **facts))
    assert gate(scored(good, 1, **facts), baseline=scored(bad, **facts)).verdict == "pass"


def test_a_headline_follows_the_direction_that_is_set_for_its_metric():
    def slang(share):
        rows = [Result(Case(f"c{n}"), BOT, metrics={"slang": share}) for n in range(5)]
        return [Figure("mean", share, headline=True, mean_of="slang"), *rows]

    lower = {"directions": {"slang": "lower"}}
    assert gate(slang(0.2), baseline=slang(0.6), **lower).verdict == "pass"
    assert gate(slang(0.6), baseline=slang(0.2), **lower).verdict == "fail"


def test_a_mean_that_cannot_be_judged_says_how_to_settle_it_and_can_be_accepted():
    base, after = baseline_of(scored(STEADY)), scored(LOWER, 1)
    [reason] = gate(after, baseline=base).reasons
    assert reason.message.startswith("mean fell from 0.700 to 0.624, and no measured noise")
    assert accept(after, base).cases == ["c0", "c1", "c2", "c3"]
    assert gate(after, baseline=base).verdict == "pass"


def test_a_mean_is_judged_against_a_baseline_that_has_no_figures():
    base = [record for record in scored(STEADY) if not isinstance(record, Figure)]
    assert gate(scored(LOWER, 1), baseline=base).verdict == "cannot-judge"


def test_repeats_excuse_a_fall_only_if_they_vary_as_much():
    base, one_lower = scored(STEADY, repeats=3), [0.46, *STEADY[1:]]
    assert gate(scored(one_lower, 1, repeats=3), baseline=base).verdict == "cannot-judge"
    found = gate(scored([[s - 0.2, s, s + 0.2] for s in one_lower], 1), baseline=base)
    assert found.verdict == "pass"
    assert "mean fell from 0.700 to 0.676" in repr(found)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [([3, 3, 3, 4, 4], "pass"), ([2, 2, 3, 3, 3], "cannot-judge"), ([0, 0, 0, 0, 0], "fail")],
)
def test_a_pass_rate_may_fall_as_far_as_its_trials_vary(after, verdict):
    assert gate(trials(after), baseline=trials([4] * 5)).verdict == verdict


def test_a_fall_that_the_baselines_newest_run_has_too_is_not_the_changes():
    one_lower = [0.46, *STEADY[1:]]
    base = baseline_of(*(scored(STEADY, day) for day in range(15)), scored(one_lower, 20))
    assert gate(scored(one_lower, 21), baseline=base).verdict == "pass"


def rerun_as(scores):
    def harness(cases, trials):
        ids = [case["producer_id"] for case in cases] * trials
        return [Result(Case(name), BOT, score=scores[int(name[1:])]) for name in ids]

    return harness


@pytest.mark.parametrize("after", [LOWER, [0.46, *STEADY[1:]], [0.1, *STEADY[1:]]])
@pytest.mark.parametrize("base_harness", [None, rerun_as(STEADY)])
def test_reruns_settle_a_mean_that_fell(after, base_harness):
    for fresh, verdict in (STEADY, "pass"), (after, "fail"):
        settings = {"rerun": rerun_as(fresh), "rerun_base": base_harness}
        assert gate(scored(after, 1), baseline=scored(STEADY), **settings).verdict == verdict


@pytest.mark.parametrize(("cases", "headline"), [(10, "verdict"), (10, "score"), (100, "score")])
def test_a_headline_keeps_false_alarms_within_the_budget(cases, headline):
    suite = SIMULATION["Suite"](cases, headline=headline)
    assert SIMULATION["share_failed"](suite.draw, "none", 200) <= 0.02


@pytest.mark.parametrize("cases", [6, 10, 100])
def test_no_material_fall_at_one_trial_passes(cases):
    rng, falls = np.random.default_rng(0), 0
    while falls < 10:
        before = rng.uniform(0.4, 0.8, cases)
        after = before + rng.normal(-0.03, 0.06, cases)
        if before.mean() - after.mean() > 0.02:
            falls += 1
            assert not gate(scored(after.tolist(), 1), baseline=scored(before.tolist()))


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


def shards(value, *, suites, **facts):
    """Two shards, each with this headline and with cases of this score."""
    records = []
    for number, suite in enumerate(suites):
        records += [evalkit.RunBreak(), RunInfo(suite=suite)]
        records += [Figure("solved", value, headline=True, **facts)]
        score = value if facts else None
        records += [Result(Case(f"c{number}{n}"), BOT, score=score) for n in range(5)]
    return records


@pytest.mark.parametrize(("suites", "facts"), [("aa", {}), ("ab", {"mean_of": "score"})])
def test_a_headline_that_fell_is_no_pass_in_a_merge(suites, facts):
    before, after = (shards(value, suites=suites, **facts) for value in (0.9, 0.86))
    merge = evalkit.Options(merge=True)
    assert gate(before, before, options=merge).verdict == "pass"
    assert any("solved" in r.message for r in gate(after, before, options=merge).reasons)


def test_a_headline_that_the_baseline_lacks_gets_a_note():
    before, after = ([Result(Case("a"), BOT, passed=True), *f] for f in ([], run(30, cases=0)))
    assert "lacks the producer's figure bleu" in gate(after, before).to_markdown()


@pytest.mark.parametrize("name", ["fp", "false_negatives"])
def test_fewer_false_answers_are_better_even_where_metrics_are_grades(name):
    def counted(path, count):
        rows = [promptfoo_row(n, namedScores={name: count}, id=path + str(n)) for n in range(4)]
        return write_lines(path, rows)

    few, many = counted("few.jsonl", 0), counted("many.jsonl", 1)
    assert (gate(few, many).verdict, gate(many, few).verdict) == ("pass", "fail")
