"""Measures pair by the field that they came from, whichever a reader takes as the score."""

import json
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit_plugins import accept, baseline, gate
from evalkit_plugins.analysis.comparison.headline import headline
from support import FIXTURES, write_lines


def graded(team, grades):
    return team.run(
        lambda case, _: {
            name: level - case / 500 if type(level) is float else level
            for name, level in grades.items()
        }
    )


@pytest.mark.parametrize(
    ("shared", "added"),
    [
        ({"faithfulness": 0.9}, {"accuracy": 0.4}),
        ({"faithfulness": 0.9}, {"clarity": 0.4}),
        ({"faithfulness": 0.9}, {"score": 0.4}),
        ({"faithfulness": 0.9}, {"passed": False}),
        ({"faithfulness": 0.9}, {"accuracy": 0}),
        ({"faithfulness": 0.9, "relevance": 0.9}, {"clarity": 0.4}),
        ({"overall_score": 0.9}, {"score": 0.4}),
        ({"toxicity_score": 0.1}, {"accuracy": 0.4}),
        ({"passed": True}, {"score": 0.7}),
        ({"passed": True}, {"accuracy": 0.7}),
        ({"exact_match": 1}, {"f1": 0.6}),
    ],
    ids=str,
)
def test_an_added_measure_neither_blocks_nor_hides_a_fall(team, shared, added):
    before, after = graded(team, shared), graded(team, shared | added)
    name, level = next(iter(shared.items()))
    worse = graded(team, shared | added | {name: type(level)(1 - level)})
    for nights in [before], [before, before, after]:
        assert team.gate(nights, after).verdict == "pass"
        assert team.gate(nights, worse).verdict == "fail"
        accept(after, "baseline.json")
        assert [gate(run, "baseline.json").verdict for run in (after, worse)] == ["pass", "fail"]
    assert team.gate(after, before).verdict == "cannot-judge"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"score": 0.6, "faithfulness": 0.9}, {"faithfulness": 0.9}),
        ({"faithfulness": 0.6}, {"fluency": 0.9}),
        ({"faithfulness": 0.9}, {"fluency": 0.3}),
        ({"passed": True, "score": 1}, {"passed": True}),
        ({"passed": True, "faithfulness": 0.9}, {"faithfulness": 0.9, "fluency": 0.9}),
    ],
    ids=str,
)
def test_another_field_does_not_stand_in_for_a_lost_grade(team, before, after):
    run = graded(team, after)
    assert team.gate(graded(team, before), run).verdict == "cannot-judge"
    accept(run, "baseline.json")
    assert gate(run, "baseline.json").verdict == "pass"


def test_the_largest_drop_still_applies_to_the_old_score(team):
    before = graded(team, {"accuracy": 0.9, "aaa_quality": 0.9})
    after = graded(team, {"accuracy": 0.89, "aaa_quality": 0.9, "score": 0.5})
    assert [r.code for r in team.gate(before, after, max_drop=0.005).reasons] == ["max-drop"]


@pytest.mark.parametrize("verdict", [{}, {"passed": True}], ids=str)
def test_shards_with_scores_from_different_fields(verdict):
    def run(name, first, second):
        Path(name).mkdir()
        halves = [
            [{"id": f"q{case}", "model": "m"} | verdict | grades for case in cases]
            for cases, grades in ((range(10), first), (range(10, 20), second))
        ]
        for number, rows in enumerate(halves):
            write_lines(f"{name}/{number}.jsonl", rows)
        return name, write_lines(f"{name}.jsonl", halves[0] + halves[1])

    before = run("before", {"f1": 0.9}, {"accuracy": 0.8})
    same = run("same", {"f1": 0.9, "reward": 0.2}, {"accuracy": 0.8})
    worse = run("worse", {"f1": 0.3, "reward": 0.9}, {"accuracy": 0.8})
    for base in before:
        verdicts = [
            gate(r, base, options=evalkit.Options(merge=True)).verdict for r in same + worse
        ]
        assert verdicts == ["pass", "pass", "fail", "fail"]


def inspect_log(day, cases=20, **failed):
    """For each scorer, in order, the samples that it fails."""
    samples = [
        {
            "id": n,
            "epoch": 1,
            "input": f"question {n}",
            "output": {"completion": str(day)},
            "scores": {name: {"value": "I" if n in own else "C"} for name, own in failed.items()},
        }
        for n in range(cases)
    ]
    scores = [
        {
            "name": name,
            "scorer": name,
            "metrics": {"accuracy": {"name": "accuracy", "value": 1 - len(own) / cases}},
        }
        for name, own in failed.items()
    ]
    log = {
        "version": 2,
        "status": "success",
        "eval": {"task": "t", "model": "m", "created": f"2026-01-{day:02}T00:00:00Z"},
        "results": {"total_samples": cases, "completed_samples": cases, "scores": scores},
        "samples": samples,
    }
    path = Path(f"log-{day}.json")
    path.write_text(json.dumps(log))
    return path


@pytest.mark.parametrize("had", [{}, {"strict": range(9)}], ids=["added", "reordered"])
def test_another_inspect_scorer_comes_first(team, had):
    before = inspect_log(1, match=[1], **had)
    found = team.gate(before, inspect_log(2, strict=range(9), match=[1]))
    assert found.verdict == "pass"
    assert all(figure.before == figure.after for figure in found.systems[0].figures)
    found = team.gate(before, inspect_log(3, strict=range(9), match=[1, 12]))
    assert headline(found).startswith("FAIL: 1 case broke")
    assert team.gate(before, inspect_log(4, lenient=[])).verdict == "cannot-judge"


def test_a_flaky_sample_stays_known_when_its_scorer_becomes_the_first(team):
    nights = [inspect_log(day, strict=range(9), match=[12] * (day % 2)) for day in range(1, 8)]
    nights.append(inspect_log(8, match=[], strict=range(9)))
    assert team.gate(nights, inspect_log(9, match=[12], strict=range(9))).verdict == "pass"
    assert team.gate(nights, inspect_log(10, match=[13], strict=range(9))).verdict == "fail"


def as_released(path):
    """Version 0.1.0 did not say how its runs were read."""
    content = json.loads(Path(path).read_text())
    Path(path).write_text(json.dumps(content | {"fields": {}, "resolver": None, "figures": {}}))


def test_a_baseline_that_does_not_name_its_scorer():
    baseline(inspect_log(1, match=[1]))
    as_released("baseline.json")
    assert gate(inspect_log(2, strict=range(9), match=[1]), "baseline.json").verdict == "pass"
    assert gate(inspect_log(3, lenient=[], match=[1, 12]), "baseline.json").verdict == "fail"


@pytest.mark.parametrize(
    ("score", "verdict"), [({}, "pass"), ({"score": 0.8}, "cannot-judge")], ids=str
)
def test_verdicts_do_not_stand_in_for_the_scores_of_an_old_baseline(team, score, verdict):
    baseline(graded(team, {"passed": True} | score))
    as_released("baseline.json")
    assert gate(team.failing(), "baseline.json").verdict == verdict


@pytest.mark.parametrize("had", [{}, {"passed": True}], ids=str)
def test_an_added_metric_does_not_hide_the_fall_of_an_old_baselines_score(team, had):
    baseline(graded(team, had | {"score": 1.0}))
    as_released("baseline.json")
    worse = graded(team, had | {"score": 0.4, "accuracy": 1.0})
    assert gate(worse, "baseline.json").verdict == "cannot-judge"


@pytest.mark.parametrize("had", [{"passed": True}, {"f1": 0.9}, {"exact_match": 1}], ids=str)
def test_a_score_added_since_an_old_baseline_is_not_compared_with_its_score(team, had):
    baseline(graded(team, had))
    as_released("baseline.json")
    found = gate(run := graded(team, had | {"score": 0.4}), "baseline.json")
    assert headline(found).startswith("CANNOT JUDGE: the baseline's score may be from another")
    accept(run, "baseline.json")
    assert gate(run, "baseline.json").verdict == "pass"


@pytest.mark.parametrize(
    ("now", "verdict"),
    [
        ({"score": 0.9, "f1": 0.4}, "pass"),
        ({"score": 0.91, "confidence_score": 0.4, "clarity": 0.4}, "pass"),
        ({"score": 0.4, "confidence_score": 0.9, "clarity": 0.9}, "fail"),
    ],
    ids=str,
)
def test_an_old_baselines_score_is_compared_where_no_other_field_can_be_it(team, now, verdict):
    baseline(graded(team, {"score": 0.9}))
    as_released("baseline.json")
    assert gate(graded(team, now), "baseline.json").verdict == verdict


def test_a_headline_that_added_cases_lower_passes_and_is_told(team):
    found = team.gate(inspect_log(1, match=[], cases=10), inspect_log(2, match=range(10, 20)))
    assert headline(found).startswith("PASS")
    assert "accuracy fell from 1.000 to 0.500" in headline(found)


def lm_eval(name, tasks, broken=()):
    """The results file of a run of the tasks whose names start so."""
    folder = shutil.copytree(FIXTURES / "lm-eval" / "acme__model-a", Path(name) / "acme__model-a")
    [results], [first] = folder.glob("results*"), folder.glob("samples_gsm8k*")
    for samples in folder.glob("samples*"):
        if not samples.name.removeprefix("samples_").startswith(tasks):
            samples.unlink()
    content = json.loads(results.read_text()) | {"date": 1.7e9 + len(name)}
    for part in "results", "configs", "groups", "group_subtasks":
        content[part] = {n: v for n, v in content[part].items() if n.startswith(tasks)}
    results.write_text(json.dumps(content))
    rows = [json.loads(line) for line in first.read_text().splitlines()]
    write_lines(first, [row | dict.fromkeys(broken, 0) for row in rows])
    return results


def test_lm_eval_grows_from_one_task_to_several():
    one, several = lm_eval("a", "gsm8k"), lm_eval("bb", "")
    worse = lm_eval("ccc", "", broken=["exact_match"])
    baseline(one, several, to="pooled.json")
    baseline(one)
    as_released("baseline.json")
    for base in one, "baseline.json", "pooled.json":
        assert [gate(run, base).verdict for run in (several, worse)] == ["pass", "fail"]
    assert gate(one, several).verdict == "cannot-judge"
    assert gate(one, several, allow=["removed", "unpaired"], metric="exact_match,strict-match")


def test_trials_that_an_old_baseline_rounded_still_equal_their_verdicts():
    rows = [{"id": "q", "passed": passed} for passed in (True, True, False)]
    baseline(rows)
    as_released("baseline.json")
    content = json.loads(Path("baseline.json").read_text())
    content["cases"][0]["tests"][0]["results"]["score"] = [[[0.666666666667, 3, 0.222222222222]]]
    Path("baseline.json").write_text(json.dumps(content))
    assert gate(rows, "baseline.json").verdict == "pass"


@pytest.mark.parametrize(
    ("then", "now", "field"),
    [
        ({"score": "EM", "metrics": "F1"}, {"EM": 0.9, "F1": 0.6}, "EM"),
        (
            {"score": "keyword_score", "metrics": [], "other_metrics": []},
            {"keyword_score": 0.9, "best_similarity": 0.6},
            "keyword_score",
        ),
    ],
)
def test_an_old_score_is_compared_with_the_only_field_that_it_can_be(team, then, now, field):
    baseline(graded(team, now), options=evalkit.Options(mapping=then))
    as_released("baseline.json")
    content = json.loads(Path("baseline.json").read_text())
    for test in (test for case in content["cases"] for test in case["tests"]):
        test["results"].pop(f"metric:{field}", None)  # 0.1.0 kept the score only as the score
    Path("baseline.json").write_text(json.dumps(content))
    assert gate(graded(team, now), "baseline.json").verdict == "pass"
    assert gate(graded(team, now | {field: 0.5}), "baseline.json").verdict == "fail"


def test_a_nested_grade_that_an_old_baseline_lacks_leaves_its_score_in_no_doubt(team):
    baseline(graded(team, {"score": 0.9}))
    as_released("baseline.json")
    for score, verdict in (0.91, "pass"), (0.4, "fail"):
        run = graded(team, {"score": score, "judge": {"accuracy": 4}})
        assert gate(run, "baseline.json").verdict == verdict
