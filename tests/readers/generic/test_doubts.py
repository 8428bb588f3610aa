"""What a file holds and its mapping leaves out is named, and a clean file gets no warning."""

import json
from pathlib import Path

import pytest

import evalkit
from support import run_of, systems_of, write_lines


def file_of(**columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return write_lines(Path("results.jsonl"), [{"id": n} | row for n, row in enumerate(rows)])


def document(value):
    Path("results.json").write_text(json.dumps(value, indent=1))
    return Path("results.json")


def warnings(path, **mapping):
    return {warning.code: warning.message for warning in run_of(path, mapping=mapping).warnings}


def refusal(path):
    with pytest.raises(evalkit.InputError) as caught:
        run_of(path)
    return str(caught.value)


PASSED = [True, True, False, False]
SCORES = [0.5, 0.25, 0.75, 0.5]
NOTES = ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("columns", "mean"),
    [
        ({"passed": PASSED, "odd": [True, True, True, False]}, 0.75),
        ({"score": SCORES, "odd": ["yes", "no", "no", "no"]}, 0.25),
        ({"passed": PASSED, "note": NOTES, "odd": SCORES}, 0.5),
        ({"score": SCORES, "odd": [2, 4, 4, 2]}, 3),
    ],
)
def test_an_unread_grade_is_named_with_the_mapping_that_reads_it(columns, mean):
    path = file_of(**columns)
    assert "{'metrics': 'odd'}" in warnings(path)["unread-grades"]
    assert not warnings(path, metrics="odd")
    assert systems_of(path, mapping={"metrics": "odd"})["results"].metrics == {"odd": mean}


@pytest.mark.parametrize(
    "columns",
    [
        {"passed": PASSED, "long": [True, False, True, False]},
        {"score": SCORES, "must_refuse": PASSED, "live": [True] * 4},
        {"passed": PASSED, "page": [3, 9, 1, 4], "quality": ["high", "high", "low", "low"]},
        {"score": SCORES, "judge_scores": ["[1, 2]", "[1, 2]", "[3, 3]", "[3, 3]"]},
        {f"{grade}_at_{k}": SCORES for grade in ("recall", "ndcg") for k in (1, 3, 5)},
        {f"{part}_{grade}": SCORES for grade in ("recall", "mrr") for part in ("chunk", "page")},
    ],
)
def test_ordinary_fields_get_no_warning(columns):
    assert not warnings(file_of(**columns))


def test_words_under_the_name_of_a_grade():
    path = file_of(score=SCORES, quality=["high", "high", "low", "low"])
    assert "quality==VALUE" in warnings(path)["unread-grades"]


def test_letter_grades_have_a_way_out():
    path = file_of(grade=["A-", "B+", "F", "C"])
    assert 'grade!="F"' in refusal(path)
    assert run_of(path, mapping={"passed": 'grade!="F"'}).passed == 3


def test_python_dicts_are_named():
    dicts = [str({"clarity": score}) for score in SCORES]
    assert "`marks` holds Python dicts" in refusal(file_of(marks=dicts))
    assert "Python dicts" in warnings(file_of(passed=PASSED, marks=dicts))["unread-grades"]


def test_an_object_for_each_metric_is_not_taken_for_totals():
    path = document({"recall": {"mean": 0.5, "per_query": {"q1": 1, "q2": 0}}})
    assert "an object for each column" in refusal(path)


@pytest.mark.parametrize(("holder", "mapping"), [("scores", {}), ("fb", {"metrics": "fb.*"})])
def test_text_amid_the_numbers_of_a_metric(holder, mapping):
    cells = [{"tone": tone, "note": "saw 2 slips"} for tone in (3, "about 4", 5, "n/a")]
    [message] = warnings(file_of(score=SCORES, **{holder: cells}), **mapping).values()
    assert f"`{holder}.tone` has text" in message


@pytest.mark.parametrize(
    "columns",
    [
        {f"{s}_{grade}": SCORES for s in ("ann", "bo") for grade in ("f1", "mrr", "recall")},
        {"ann_f1": SCORES, "bo_f1": SCORES, "winner": ["Ann", "Bo", "tie", "Bo"]},
    ],
)
def test_systems_that_are_read_as_metrics(columns):
    path = file_of(**columns)
    assert "{'system': '*_f1'}" in warnings(path)["metrics-or-systems"]
    assert systems_of(path, mapping={"system": "*_f1"}).keys() == {"ann", "bo"}


def test_a_system_with_no_name_is_not_dropped_from_a_wide_table():
    path = file_of(bleu=[0.125] * 4, bleu_ft=SCORES, bleu_gpt=SCORES)
    assert "a row of its own" in warnings(path)["metrics-or-systems"]
    assert systems_of(path)["results"].metrics == {"bleu": 0.125, "bleu_ft": 0.5, "bleu_gpt": 0.5}


def test_a_dash_for_a_grade_in_a_wide_table_is_no_row_of_totals():
    path = file_of(old_score=["1", "-", "0.5"], new_score=["1", "1", "1"])
    assert systems_of(path)["old"].score == 0.75


def test_trials_that_expect_different_answers():
    rows = [{"question": "Which?", "expected": answer, "passed": True} for answer in "AB"]
    path = write_lines(Path("results.jsonl"), rows)
    assert "differ in `expected`" in warnings(path)["trials-or-cases"]


def test_an_array_of_verdicts_under_unknown_names():
    verdicts = [{"id": 1, "ann": "correct", "bo": "wrong"}]
    path = document({"results": [{"id": 1, "f1": 0.5}], "votes": verdicts})
    assert "`votes` was not read" in warnings(path)["unread-grades"]


def test_an_id_is_the_first_suggestion_for_the_case():
    rows = [{"host": f"h{n}", "riddle_id": n % 2, "passed": True} for n in range(4)]
    message = refusal(write_lines(Path("results.jsonl"), rows))
    assert message.index("'case': 'riddle_id'") < message.index("'case': 'host'")
