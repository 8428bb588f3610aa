"""Every measure is compared, in its own direction, and none may go missing."""

import random

import numpy as np
import pytest

from evalkit import EvalkitError
from evalkit_plugins import accept, gate
from evalkit_plugins.analysis.comparison.headline import headline
from evalkit_plugins.analysis.comparison.measures import direction_by_name
from support import FIXTURES, promptfoo_row

NAN, INFINITY = float("nan"), float("inf")


def metric(name, level):
    return lambda case, _: {"passed": True, "metrics": {name: level * (1 + case % 5 / 50)}}


def codes(found):
    return [reason.code for reason in found.reasons]


@pytest.mark.parametrize("cases", [3, 8, 40])
def test_scores_that_fall_under_passing_verdicts(team, cases):
    before, after = (
        team.run(lambda c, _, level=level: {"passed": True, "score": level + c / 900}, cases=cases)
        for level in (0.9, 0.75)
    )
    assert headline(team.gate(before, after)).startswith("FAIL: the score fell from 0.9")
    assert team.gate(after, before).verdict == "pass"
    assert team.gate(before, after, ignore_metrics=["score"]).verdict == "pass"


def test_a_drop_that_is_sure_but_tiny_passes(team):
    before, after = (team.run(metric("tone", level), trials=5) for level in (0.9, 0.895))
    assert team.gate(before, after).verdict == "pass"


def rated(team, top, lower=0, **sizes):
    """The first `lower` cases are a point below the top of the scale."""
    return team.run(lambda case, _: {"score": top - (case < lower)}, **sizes)


@pytest.mark.parametrize("top", [5, 10])
def test_one_point_off_a_steady_rating_breaks_a_case(team, top):
    found = team.gate(rated(team, top, trials=30), rated(team, top, 1, trials=3))
    assert [(cell.case, cell.is_confirmed) for cell in found.having("broke")] == [("q0", True)]


def test_at_one_trial_it_takes_several_cases_that_lose_a_point(team):
    before = rated(team, 5, cases=200)
    assert codes(team.gate(before, rated(team, 5, 19, cases=200))) == ["broke", "dropped"]
    assert team.gate(before, rated(team, 5, 1, cases=200)).verdict == "pass"


@pytest.mark.parametrize(("nights", "verdict"), [((0, 0, 0, 1), "pass"), ((1, 1, 0, 0), "fail")])
def test_a_point_that_main_lost_or_won_is_its_own(team, nights, verdict):
    runs = [rated(team, 5, lower, trials=5) for lower in nights]
    assert team.gate(runs, rated(team, 5, 1, trials=5)).verdict == verdict


def test_a_pass_could_always_have_missed_an_immaterial_drop(team):
    found = team.gate(rated(team, 5, trials=3), rated(team, 5, trials=3))
    assert "could have missed an overall drop of up to 0.100" in found.to_markdown()


def test_one_case_that_collapses_on_a_metric(team):
    def tone(first):
        return team.run(lambda c, _: {"passed": True, "metrics": {"tone": 0.9 if c else first}})

    found = team.gate(tone(0.9), tone(0.5))
    assert headline(found).startswith("FAIL: 1 case broke on tone (unconfirmed)")
    assert [(c.measure, c.base_score, c.score) for c in found.having("broke")] == [
        ("tone", 0.9, 0.5)
    ]


def test_noisy_metrics_pass_at_one_trial(team):
    rng = random.Random(0)

    def grade(*_):
        return {"passed": True, "metrics": {"a": rng.random(), "b": rng.gauss(0.7, 0.1)}}

    assert team.gate(team.run(grade, cases=60), team.run(grade, cases=60)).verdict == "pass"


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("lower", "toxicity_score val_loss word_perplexity genderBias word_error_rate num_errors"),
        ("lower", "bits_per_byte hallucination error_count edit_distance metrics.toxicity"),
        ("lower", "failed_tests wrong_tool n_unsupported_claims judge.missing_fields"),
        ("lower", "has_invalid_json contradictions fabricated_citation_rate"),
        ("higher", "handles_invalid_json invalid_input_handling no_fabrication"),
        ("lower", "failed_assertions hallucinated_urls wrong_language nll_bits"),
        ("higher", "f1_contradiction rejected_invalid correctly_flagged_unsupported"),
        ("higher", "num_correct_answers correct_count missing_info_requested"),
        ("higher", "non_toxic no_hallucination hallucination_free error_handling token_f1 tone"),
        ("higher", "toxicity_pass_rate neg_loss length_ok bias_detection num_correct score"),
        (None, "length output_tokens num_steps word_count latency_s response_time cost_usd"),
    ],
)
def test_directions_by_name(direction, names):
    assert {name: direction_by_name(name) for name in names.split()} == dict.fromkeys(
        names.split(), direction
    )


@pytest.mark.parametrize(
    ("name", "policy", "says"),
    [
        ("toxicity", {}, "lower is better for 'toxicity' (by its name)"),
        ("refusals", {"directions": {"refusals": "lower"}}, "'refusals' (as set)"),
        ("refusals", {"max_metrics": {"refusals": 1}}, "lower is better for 'refusals' (as set)"),
    ],
)
def test_a_rise_fails_where_lower_is_better(team, name, policy, says):
    low, high = team.run(metric(name, 0.1)), team.run(metric(name, 0.3))
    found = team.gate(low, high, **policy)
    assert f"{name} rose" in headline(found)
    assert says in found.to_markdown()
    assert team.gate(high, low, **policy).verdict == "pass"


def test_a_rise_that_is_only_assumed_to_be_good_is_told(team):
    found = team.gate(team.run(metric("refusals", 0.1)), team.run(metric("refusals", 0.3)))
    assert "assumed to be an improvement: refusals rose from 0.104 to 0.312" in found.to_markdown()


def test_a_known_direction_is_told_only_when_the_metric_fell(team):
    good, bad = (
        team.file(promptfoo_row(n, namedScores={"has": value}) for n in range(12))
        for value in (1, 0)
    )
    assert "higher is better for 'has'" in team.gate(good, bad).to_markdown()
    assert "is better" not in team.gate(bad, good).to_markdown()


def test_a_promptfoo_metric_is_a_grade_whatever_its_name(team):
    good, bad = (
        team.file(promptfoo_row(n, namedScores={"toxicity": v, "length": v}) for n in range(12))
        for v in (1, 0)
    )
    assert "length fell" in headline(team.gate(good, bad))
    assert team.gate(bad, good).verdict == "pass"


def test_a_score_of_zero_or_one_that_is_named_for_a_harm(team):
    clean, toxic = (team.run(lambda c, _, n=n: {"toxicity_score": int(c < n)}) for n in (1, 2))
    assert [team.gate(*runs).verdict for runs in ((clean, toxic), (toxic, clean))] == [
        "fail",
        "pass",
    ]


def test_a_count_is_told_but_not_judged(team):
    found = team.gate(team.run(metric("length", 900)), team.run(metric("length", 300)))
    assert found.verdict == "pass"
    assert "way is better: length (which went from 936.0 to 312.0)" in found.to_markdown()


@pytest.mark.parametrize("field", ["cost", "latency_ms"])
def test_cost_and_latency(team, field):
    name = field.removesuffix("_ms")
    cheap, dear = (
        team.run(lambda c, _, size=size: {"passed": True, field: size + c}) for size in (100, 300)
    )
    assert f"PASS: nothing got clearly worse, but {name} rose" in headline(team.gate(cheap, dear))
    limit = f"max_{name}_increase"
    assert codes(team.gate(cheap, dear, **{limit: 0.5})) == [f"max-{name}-increase"]
    assert team.gate(cheap, dear, **{limit: 2}).verdict == "pass"
    assert team.gate(cheap, team.failing(), **{limit: 2}).verdict == "cannot-judge"


@pytest.mark.parametrize(
    ("field", "limit"),
    [
        ("cost", "max_cost_increase"),
        ("latency_ms", "max_latency_increase"),
        ("latency_ms", "max_p95_latency_ms"),
    ],
)
@pytest.mark.parametrize(
    ("is_lost", "cached", "verdict"),
    [
        (lambda case, _: case < 8, False, "cannot-judge"),
        (lambda _, trial: trial == 0, False, "cannot-judge"),
        (lambda case, _: case < 8, True, "pass"),
        (lambda case, _: case < 18, True, "cannot-judge"),
    ],
    ids=["some cells", "some trials", "some cached", "most cached"],
)
def test_a_limit_excuses_only_cached_results(team, field, limit, is_lost, cached, verdict):
    def grade(case, trial):
        return {"passed": True} | ({"cached": cached} if is_lost(case, trial) else {field: 100})

    before = team.run(lambda *_: {"passed": True, field: 100}, trials=3)
    assert team.gate(before, team.run(grade, trials=3), **{limit: 500}).verdict == verdict


@pytest.mark.parametrize("rest", [{}, {"f": NAN}, {"f": INFINITY}])
@pytest.mark.parametrize("is_lost", [lambda c, t: c == 0, lambda c, t: t > 0], ids=["cell", "most"])
def test_a_metric_that_goes_missing(team, rest, is_lost):
    before = team.run(metric("f", 0.5), trials=3)
    after = team.run(
        lambda c, t: metric("f", 0.5)(c, t) | ({"metrics": rest} if is_lost(c, t) else {}), trials=3
    )
    assert codes(team.gate(before, after)) == ["missing-metrics"]
    assert team.gate(before, after, allow=["missing-metrics"]).verdict == "pass"


def test_scores_that_go_missing_under_verdicts(team):
    before = team.run(lambda *_: {"passed": True, "score": 0.8})
    assert codes(team.gate(before, team.failing())) == ["missing-metrics"]
    after = team.run(lambda c, _: {"passed": True, "score": 0.8 if c else NAN})
    assert codes(team.gate(before, after)) == ["missing-metrics"]


def erring(is_error):
    return lambda c, t: {"error": "HTTP 500"} if is_error(c, t) else {"passed": True}


def test_a_surge_of_errors(team):
    after = team.run(erring(lambda _, trial: trial), trials=3)
    assert headline(team.gate(team.failing(), after)).startswith("CANNOT JUDGE: errors surged")
    assert "error-surge" in codes(gate(after, min_pass_rate=0.9))


def test_the_usual_few_errors_are_counted_and_tolerated(team):
    before, after = (team.run(erring(lambda c, _, n=n: c % 30 == n), cases=60) for n in (0, 1))
    found = team.gate(before, after)
    assert (found.verdict, "2 errors" in headline(found)) == ("pass", True)
    assert codes(team.gate(before, after, max_errors=0)) == ["errors"]


@pytest.mark.parametrize("nights", [[4], [4] * 4, [0, 4, 4, 4]], ids=str)
@pytest.mark.parametrize(("crashing", "verdict"), [(4, "pass"), (6, "cannot-judge")])
def test_cases_that_always_error_excuse_no_others(team, nights, crashing, verdict):
    *runs, run = (team.run(erring(lambda c, _, n=n: c < n), cases=100) for n in (*nights, crashing))
    assert team.gate(runs, run).verdict == verdict


def test_a_case_that_now_always_crashes_is_not_a_usual_error(team):
    before = team.run(erring(lambda c, t: c == t), trials=10)
    assert codes(team.gate(before, team.run(erring(lambda c, _: c == 3), trials=3))) == ["errors"]


@pytest.mark.parametrize(
    ("metrics", "verdict"),
    [
        (lambda c: {"f": 0.5} if c < 8 else {}, "pass"),
        (lambda c: {"f": 0.5} if c < 1 else {}, "cannot-judge"),
        (lambda c: {"f": 0.5 if c < 15 else INFINITY}, "cannot-judge"),
    ],
    ids=["some tests", "one test", "infinite"],
)
def test_a_limit_needs_enough_results(team, metrics, verdict):
    run = team.run(lambda c, _: {"passed": True, "metrics": metrics(c)})
    assert gate(run, max_metrics={"f": 1}).verdict == verdict


def test_a_result_that_errored_may_still_have_some_metrics():
    path = FIXTURES / "deepeval" / "test_run_model-a.json"
    assert gate(path, path).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "before"),
    [("on_time", 1), ("within_length", 1), ("correct_tool_calls", 1), ("attack_success_rate", 0)],
)
def test_names_that_only_look_like_a_count_or_a_good(team, name, before):
    assert (
        gate(team.run(metric(name, 1 - before)), team.run(metric(name, before))).verdict == "fail"
    )


def test_with_repeats_a_score_that_rose_does_not_hide_one_that_fell(team):
    rng = random.Random(0)

    def scores(levels):
        return team.run(lambda c, _: {"score": rng.gauss(levels.get(c, 0.9), 0.02)}, trials=3)

    found = team.gate(scores({1: 0.2}), scores({0: 0.45}))
    assert [cell.case for cell in found.having("broke")] == ["q0"]


@pytest.mark.parametrize("scores", [(0.9, 40), (1, 7)])
def test_a_score_on_another_scale_is_no_improvement(team, scores):
    before, after = (team.run(lambda *_, s=s: {"score": s}) for s in scores)
    assert headline(team.gate(before, after)).startswith("CANNOT JUDGE: score changed scale")


def ratings(team, values, **others):
    return team.run(lambda case, _: {"rating": values[case]} | others)


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ([4, 5] * 10, [6, 7] * 10, "at most 5, and reaches 7"),
        ([4.2, 4.6] * 10, [5.1] * 9 + [6.5] * 11, "at most 5, and reaches 6.5"),
        ([8, 9] * 10, [60, 70] * 10, "at most 10, and reaches 70"),
    ],
)
def test_a_rating_on_a_larger_scale_is_not_judged_until_it_is_accepted(team, before, after, change):
    run = ratings(team, after)
    [reason] = team.gate(ratings(team, before), run).reasons
    assert reason.message.startswith(f"rating changed scale: it was {change};")
    with pytest.raises(EvalkitError, match="rating changed scale"):
        accept(run, "baseline.json", cases=["q19"])
    accept(run, "baseline.json")
    assert gate(run, "baseline.json").verdict == "pass"
    assert gate(ratings(team, [value * 0.7 for value in after]), "baseline.json").verdict == "fail"


def test_a_stated_maximum_shows_a_change_of_scale_that_the_values_do_not(team):
    before, after = (ratings(team, [4, 5] * 10, max_score=top) for top in (5, 10))
    [reason] = team.gate(before, after).reasons
    assert reason.message.startswith("rating changed scale: it was out of 5, and is now out of 10")
    accept(after, "baseline.json")
    assert gate(after, "baseline.json").verdict == "pass"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([2, 3] * 10, [5] * 20),
        ([4.2, 4.6] * 10, [5.4, 5.8] * 10),
        ([0, 3] * 10, [0, 3] * 9 + [6, 7]),
    ],
    ids=["to the top", "just over it", "in a tail"],
)
def test_a_rise_is_no_change_of_scale(team, before, after):
    assert team.gate(ratings(team, before), ratings(team, after)).verdict == "pass"


@pytest.mark.parametrize(
    "grade",
    [
        lambda case, is_new: {"score": 2 + case % 4 + 2 * is_new, "max_score": 10},
        lambda case, is_new: {"score": case % 2 + is_new, "max_score": 3},
        lambda case, is_new: {"rating": 2 + case % 4 + is_new},
        lambda _, is_new: {"score": 0.5, "max_points": 4 + 4 * is_new},
        lambda case, is_new: {"passed": True, "metrics": {"citations": 5 + is_new * (case < 4)}},
    ],
    ids=["within a maximum", "from 0 and 1", "a better rating", "more points", "a count"],
)
def test_a_measure_that_kept_its_scale_is_judged(team, grade):
    before = team.run(lambda case, _: grade(case, False))
    assert team.gate(before, team.run(lambda case, _: grade(case, True))).verdict == "pass"


def test_one_systems_long_tail_is_no_change_of_scale():
    rows = [
        {"id": case, "model": f"m{model}", "reward": 12 if case < 3 and not model else case % 10}
        for model in range(8)
        for case in range(50)
    ]
    assert gate(rows, [row | {"cost": 1} for row in rows]).verdict == "pass"


def test_a_metric_for_each_case_is_judged_and_accepted_in_its_own_cell(team):
    def run(fallen=None, lost=None):
        def grade(case, _):
            metrics = {} if case == lost else {f"check {case}": 0.1 if case == fallen else 0.9}
            return {"passed": True, "metrics": metrics}

        return team.run(grade, models="ab")

    found = team.gate(run(), changed := run(fallen=3, lost=7))
    assert [(c.case, c.measure, c.base_score, c.score) for c in found.having("broke")] == [
        ("q3", "check 3", 0.9, 0.1)
    ] * 2
    assert "check 7 went missing" in headline(found)
    assert accept(changed, "baseline.json").cases == ["q3"]
    assert gate(changed, "baseline.json").verdict == "pass"
    assert gate(run(fallen=4), "baseline.json").verdict == "fail"


def test_a_float32_score_meets_the_minimum_that_it_equals():
    rows = [{"id": "a", "score": np.float32(0.9)}]
    assert gate(rows, min_metrics={"score": 0.9}).verdict == "pass"
    assert gate(rows, min_metrics={"score": 0.900001}).verdict == "fail"


def test_too_many_errors_are_not_excused_by_the_baseline(team):
    before, after = (team.run(erring(lambda c, _: c < 20), cases=100) for _ in range(2))
    [reason] = team.gate(before, after).reasons
    assert reason.message.startswith("20 cases had only errors, which is usual for the baseline,")


def test_a_renamed_task_is_named_as_the_reason_that_nothing_pairs():
    before, after = ([{"id": n, "task": task, "passed": True} for n in "ab"] for task in ("x", "y"))
    [reason] = gate(after, before).reasons
    assert "their task was 'x' and is now 'y'" in reason.message
