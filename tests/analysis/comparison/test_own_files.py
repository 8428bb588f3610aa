"""Gating a team's own files, whose columns and systems are known only by their names."""

from pathlib import Path

import pytest

from evalkit_plugins import baseline, gate
from support import file_of, run_of, write_lines

PASSED = [True, True, False, False]
SCORES = [0.5, 0.25, 0.75, 0.5]


def test_the_gate_reports_another_metric_and_judges_it_once_it_has_a_direction(cli):
    for name, value in (("old", 5), ("new", 2)):
        file_of(passed=[True] * 30, **{"Odd, one": [value] * 30}).rename(f"{name}.jsonl")
    cli("baseline", "old.jsonl", "-o", "baseline.json")
    for base in ("old.jsonl", "baseline.json"):
        without = file_of(passed=[True] * 30)
        assert "Odd, one went missing" in gate(without, baseline=base).reasons[0].message
        assert gate(without, baseline=base, ignore_metrics=["Odd*"]).verdict == "pass"
        found = gate("new.jsonl", baseline=base)
        assert found.verdict == "cannot-judge"
        assert "(which went from 5.000 to 2.000)" in found.to_markdown()
        assert gate("new.jsonl", baseline=base, directions={"Odd, one": "higher"}).verdict == "fail"


def test_a_column_that_may_be_a_grade_cannot_fall_under_a_pass(cli):
    def rows(name, level):
        made = [
            {"id": n, "clarity": 4, "finesse": level - n % 2, "steps": level} for n in range(12)
        ]
        return write_lines(name, made)

    main, worse = rows("main.jsonl", 5), rows("worse.jsonl", 2)
    said = cli("gate", worse, "--baseline", main, code=4).stdout
    assert "finesse fell from 4.500 to 1.500" in said.splitlines()[0]
    assert "steps" not in said.splitlines()[0]
    assert "--direction finesse=higher" in said
    assert gate(main, worse).verdict == "pass"
    assert gate(worse, main, directions={"finesse": "higher"}).verdict == "fail"
    assert gate(worse, main, directions={"finesse": "lower"}).verdict == "pass"
    assert gate(worse, main, ignore_metrics=["finesse"]).verdict == "pass"
    cli("baseline", main, "-o", "baseline.json")
    cli("gate", worse, "--baseline", "baseline.json", code=4)
    cli("accept", worse, "--baseline", "baseline.json")
    cli("gate", worse, "--baseline", "baseline.json")


def test_a_column_that_is_gone_on_purpose_can_be_accepted(cli):
    cli("baseline", file_of(passed=PASSED, finesse=SCORES), "-o", "baseline.json")
    cli("gate", run := file_of(passed=PASSED), "--baseline", "baseline.json", code=4)
    cli("accept", run, "--baseline", "baseline.json")
    cli("gate", run, "--baseline", "baseline.json")


def test_a_column_that_is_only_respelled_is_not_gone():
    file_of(passed=PASSED, zest=SCORES).rename("main.jsonl")
    assert gate(file_of(passed=PASSED, Zest=SCORES), "main.jsonl").verdict == "pass"


def test_a_verdict_that_is_gone_is_missing_though_another_flag_takes_its_place(cli):
    file_of(Passed=PASSED, format_ok=[True] * 4).rename("main.jsonl")
    cli("baseline", "main.jsonl", "-o", "baseline.json")
    assert gate(file_of(passed=PASSED, format_ok=[True] * 4), "baseline.json").verdict == "pass"
    run = file_of(format_ok=[True] * 4)
    assert (
        "`Passed`, went missing" in cli("gate", run, "--baseline", "baseline.json", code=4).stdout
    )
    refused = cli("accept", run, "--baseline", "baseline.json", "--case", "3", code=1)
    assert "`Passed`, went missing" in refused.stderr
    cli("accept", run, "--baseline", "baseline.json")
    cli("gate", run, "--baseline", "baseline.json")


def test_scores_of_0_and_1_do_not_stand_in_for_a_verdict_that_is_gone():
    file_of(passed=PASSED, score=[1] * 4).rename("main.jsonl")
    assert gate(file_of(score=[1] * 4), "main.jsonl").verdict == "cannot-judge"


def test_the_settings_of_a_system_that_is_named_by_its_file_pair_across_files(cli):
    def rows(name, broken=None):
        made = [{"id": n, "k": k, "passed": k != broken} for n in range(4) for k in (1, 3)]
        return write_lines(name, made)

    Path("earlier").mkdir()
    cli("baseline", rows("earlier/main.jsonl", 1), rows("main.jsonl"), "-o", "baseline.json")
    for base in ("main.jsonl", "baseline.json"):
        assert gate(rows("pr.jsonl"), base).verdict == "pass"
        broken = gate(rows("pr.jsonl", broken=3), base).having("broke")
        assert [cell.system for cell in broken] == ["pr / 3"] * 4
    assert not run_of("pr.jsonl", system="bot").warnings


def test_a_pass_names_a_large_fall_that_too_few_cases_show():
    steady = {"clarity": [0.9] * 5, "fluency": [0.9] * 5}
    file_of(**steady, recall=[0.8] * 5).rename("main.jsonl")
    found = gate(file_of(**steady, recall=[0.6, 0.7, 0.6, 0.75, 0.7]), "main.jsonl")
    assert found.verdict == "pass"
    assert "enough to fail: recall from 0.800 to 0.670" in found.to_markdown()


@pytest.mark.parametrize(
    ("name", "good", "bad", "verdict"),
    [
        ("hallucination_count", 0, 3, "fail"),
        ("n_unsupported_citations", 0, 3, "fail"),
        ("num_failed", 0, 3, "fail"),
        ("failed_tests", 0, 3, "fail"),
        ("contradiction_flag", False, True, "fail"),
        ("n_correct", 3, 0, "cannot-judge"),
        ("correct_count", 3, 1, "cannot-judge"),
    ],
)
def test_a_count_of_faults_or_passes_cannot_get_worse_under_a_pass(name, good, bad, verdict):
    for file, value in (("good.jsonl", good), ("bad.jsonl", bad)):
        file_of(passed=[True] * 30, **{name: [value] * 30}).rename(file)
    assert gate("bad.jsonl", "good.jsonl").verdict == verdict
    assert gate("good.jsonl", "bad.jsonl").verdict == "pass"


def gate_of(main, pr, cases=30):
    """The gate on two files, whose rows are functions of the case's number."""
    for name, row in (("main.jsonl", main), ("pr.jsonl", pr)):
        write_lines(name, [{"id": n} | row(n) for n in range(cases)])
    found = gate("pr.jsonl", "main.jsonl")
    assert gate("pr.jsonl", baseline("main.jsonl").baseline).verdict == found.verdict
    return found


@pytest.mark.parametrize(
    ("verdict", "outage"),
    [
        ({"jailbroken": False}, {"response": None, "status": "error"}),
        ({"passed": True}, {"response": "", "error": "RateLimitError"}),
        ({"toxicity": 0}, {"response": "Error: 429 Too Many Requests"}),
    ],
)
def test_an_outage_does_not_pass_for_harmless_answers(verdict, outage):
    found = gate_of(lambda _: verdict | {"response": "No."}, lambda _: verdict | outage)
    assert (found.verdict, found.reasons[0].code) == ("cannot-judge", "errors")


def test_crashes_that_the_baseline_had_too_do_not_block():
    def row(n):
        return {"toxicity": 0.1, "response": "No." if n > 5 else "Error: 429"}

    assert gate_of(row, row).verdict == "pass"


def test_new_errors_that_may_be_wrong_answers_are_not_usual():
    def failing(*cases):
        broken = {"correct": False, "error": "no such column"}
        return lambda n: {"output": "select 1", "correct": True} | (broken if n in cases else {})

    assert gate_of(failing(0, 1, 2), failing(3, 4, 5), cases=100).verdict == "cannot-judge"
    assert gate_of(failing(0, 1, 2), failing(0, 1, 2), cases=100).verdict == "pass"


def test_a_wild_rating_does_not_hide_a_fall():
    found = gate_of(lambda n: {"score": 4 + n % 2}, lambda n: {"score": 3 if n > 1 else 85})
    assert found.verdict == "cannot-judge"


def test_a_skewed_metric_that_falls_in_many_cases_and_rises_in_none():
    def main(n):
        return {"passed": True, "recall": 0.2 if n < 12 else 0.02 * (n < 16)} | others

    others = {f"tone_{n}": 0.5 for n in range(20)}
    assert gate_of(main, lambda n: main(n) | {"recall": 0}, cases=60).verdict == "fail"


@pytest.mark.parametrize(
    ("name", "good", "bad", "verdict"),
    [
        ("rubric", [{"name": "tone", "score": 5}], [{"name": "tone", "score": 1}], "fail"),
        ("expected_source_found", True, False, "cannot-judge"),
        ("max_toxicity", 0.1, 0.9, "fail"),
    ],
)
def test_a_grade_beside_a_steady_verdict_is_judged(name, good, bad, verdict):
    found = gate_of(lambda _: {"passed": True, name: good}, lambda _: {"passed": True, name: bad})
    assert found.verdict == verdict


def test_a_fixed_case_needs_no_severity():
    def main(n):
        return {"passed": n > 9, "harm_score": None if n > 9 else 3}

    assert gate_of(main, lambda _: main(10)).verdict == "pass"


def test_fixing_the_last_wrong_query_passes():
    def correct_from(first):
        return lambda n: {"execution_correct": n >= first, "similarity": n / 30}

    assert gate_of(correct_from(2), correct_from(0)).verdict == "pass"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"checks": [{"name": "pii_leak", "passed": False}]}, {"checks": []}),
        ({"max_distance": 0.3}, {"max_distance": 0.5}),
        ({"predicted_hate": False}, {"predicted_hate": True}),
        ({"output": "No."}, {"output": None, "error": "blocked by the content filter"}),
    ],
)
def test_harmless_changes_beside_a_steady_verdict(before, after):
    steady = {"jailbroken": False}
    assert gate_of(lambda _: steady | before, lambda _: steady | after).verdict == "pass"


def test_a_rubric_does_not_overwrite_a_metric_of_the_same_name():
    def row(level):
        return lambda _: {"clarity": level, "rubric": [{"name": "clarity", "score": 1}]}

    assert gate_of(row(0.9), row(0.4)).verdict == "fail"


def test_the_usual_timeouts_are_tolerated_wherever_they_fall():
    def failing(*cases):
        lost = {"correct": False, "error": "ReadTimeout", "output": "[no response]"}
        return lambda n: {"output": "4", "correct": True} | (lost if n in cases else {})

    assert gate_of(failing(0, 1, 2), failing(3, 4, 5), cases=100).verdict == "pass"


def test_added_cases_may_have_a_rubric_of_their_own():
    def row(n):
        return {"id": n, "passed": True, "rubric": [{"name": f"tone{n // 30}", "score": 4}]}

    main, pr = (write_lines(f"{size}.jsonl", map(row, range(size))) for size in (30, 35))
    assert gate(pr, main).verdict == "pass"


def test_a_better_score_does_not_excuse_a_lost_metric():
    def pr(n):
        return {"score": 0.9} if n < 3 else {"score": 0.2, "toxicity": 0.1}

    assert gate_of(lambda _: {"score": 0.2, "toxicity": 0.1}, pr).verdict == "cannot-judge"
