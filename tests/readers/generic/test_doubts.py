"""What a file holds and its mapping leaves out is named, and a clean file gets no warning."""

import ast
import json
import re
from pathlib import Path

import pytest

import evalkit
from evalkit._source import limits
from evalkit_plugins.mapping import table
from support import file_of, run_of, systems_of, tables, write_lines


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
def test_any_other_number_or_flag_is_kept_as_a_metric(columns, mean):
    path = file_of(**columns)
    assert (run_of(path).fields["other_metrics"], warnings(path)) == ("odd", {})
    assert systems_of(path)["results"].metrics == {"odd": mean}
    assert "other_metrics" not in run_of(path, mapping={"metrics": "odd"}).fields
    assert not systems_of(path, mapping={"other_metrics": ()})["results"].metrics


@pytest.mark.parametrize(
    "name", ["overall_score", "correct", "max_reward", "length_score", "within_time", "total"]
)
def test_a_second_verdict_or_score_is_not_lost(name):
    path = file_of(passed=PASSED, score=SCORES, **{name: [True, False, False, False]})
    assert systems_of(path)["results"].metrics == {name: 0.25}


@pytest.mark.parametrize(
    "name", ["n_chunks", "max_score", "seed", "gold_year", "password", "api_key", "config.depth"]
)
def test_amounts_settings_and_secrets_are_no_metrics(name):
    assert not systems_of(file_of(passed=PASSED, **{name: ["123456789012345678"] * 4}))[
        "results"
    ].metrics


def test_another_metric_changes_no_outcome_and_stays_in_the_metadata():
    path = file_of(score=[1, 0, -1, 1], odd=["2", "-1", "9", "#DIV/0!"])
    results = tables(path)[2]
    assert [result["outcome"] for result in results] == ["passed", "failed", "error", "passed"]
    assert systems_of(path)["results"].metrics == {"odd": 0.5}
    assert json.loads(results[0]["metadata"]) == {"odd": "2"}


@pytest.mark.parametrize(
    "columns",
    [
        {"faithful": PASSED, "retrieval_hit": PASSED[::-1]},
        {"refusal_correct": PASSED, "safety_triggered": PASSED},
        {"guardrail": [{"passed": flag} for flag in PASSED], "recall": SCORES},
        {"judge_refusal": [{"correct": flag} for flag in PASSED], "recall": SCORES},
        {"success": PASSED, "score": SCORES},
        {"grounded_guess": [1, 1, 1, 0], "exact_match": [0] * 4},
        {"status": ["success", "success", "failed", "success"]},
        {"ok": [True] * 4, "label": NOTES},
    ],
)
def test_a_guessed_verdict_is_said_with_the_mapping_that_confirms_it(columns):
    path = file_of(**columns)
    advice = re.findall("`mapping=(.*?)`", warnings(path)["guessed-verdict"])
    [(field, paths)] = ast.literal_eval(advice[0]).items()
    assert "guessed-verdict" not in warnings(path, **{field: paths.split(",")})
    assert run_of(path, mapping={field: paths.split(",")}).passed == run_of(path).passed


@pytest.mark.parametrize("word", ["success", "ok"])
def test_a_status_that_fails_no_row_is_no_verdict(word):
    path = file_of(status=[word, word, "error"], output=["a", "b", ""])
    assert "{'passed': 'status'}" in refusal(path)
    assert run_of(path, mapping={"passed": "status"}).passed == 2


def test_the_first_column_names_the_case_if_no_name_does():
    rows = [{"drug": d, "model": m, "note": m + d, "passed": True} for m in "ab" for d in "xyz"]
    path = write_lines(Path("results.jsonl"), rows)
    assert (run_of(path).cases, list(warnings(path))) == (3, ["guessed-case"])
    assert not warnings(path, case="drug")


def test_a_choice_among_ids_is_said():
    rows = [{"ticket_id": n // 2, "turn_id": n, "passed": True} for n in range(4)]
    assert "`turn_id`" in warnings(write_lines(Path("results.jsonl"), rows))["guessed-case"]


def test_sections_with_different_cases_are_one_system():
    sections = {
        name: {"detailed_results": [{"query": name + q, "correct": True} for q in "ab"]}
        for name in ("routing", "languages")
    }
    run = run_of(document(sections))
    assert (run.results, run.cases, len(run.systems)) == (4, 4, 1)


def test_an_array_with_the_same_fields_is_named():
    rows = [{"drug": drug, "dose": 2, "note": "So."} for drug in "ab"]
    path = document({"probes": [row | {"passed": True} for row in rows], "controls": rows})
    assert "`controls` was not read" in warnings(path)["unread-grades"]


@pytest.mark.parametrize(
    "other", [{"dedupe": {"details": [{"gold": 1}]}}, {"ranks": [{"query": "a", "top3": True}]}]
)
def test_other_sections_are_named(other):
    path = document({"impact": {"details": [{"id": 1, "match": True}]}} | other)
    assert "was not read" in warnings(path)["unread-grades"]


def test_trials_that_are_compared_with_different_labels():
    rows = [{"question": "Which?", "label": label, "prediction": "A"} for label in "AB"]
    path = write_lines(Path("results.jsonl"), rows)
    assert "differ in `label`" in warnings(path, passed="prediction==label")["trials-or-cases"]


def test_no_suggestion_makes_a_case_of_the_row_of_totals():
    rows = [{"dataset": name, "ann": 1.5, "bo": 2.5} for name in ("a", "b", "Average")]
    message = refusal(write_lines(Path("results.jsonl"), rows))
    assert "{'score': '*', 'case': 'dataset'}" in message
    assert "@row" not in message


def test_sections_with_different_grades_are_not_systems():
    sections = {g: {"rows": [{"id": 1, g: 0.5}]} for g in ("recall", "fluency")}
    assert "whether `recall.rows` or `fluency.rows`" in refusal(document(sections))


def test_an_object_with_a_row_for_each_query():
    per_query = {query: {"recall": 1, "mrr": 0.5} for query in ("Why?", "How?")}
    run = run_of(document({"per_query": per_query, "average": {"mean_mrr": 0.5}}))
    assert (run.cases, len(run.systems), run.warnings) == (2, 1, ())


def test_a_position_that_recurs_is_a_guess():
    rows = [{"index": n % 2, "passed": True} for n in range(4)]
    assert "guessed-case" in warnings(write_lines(Path("results.jsonl"), rows))


def test_a_table_of_configurations_is_not_read_by_its_first_column():
    rows = [{"setup": f"Search with {n} more steps", "recall": 0.5} for n in range(3)]
    assert "names the case" in refusal(write_lines(Path("results.jsonl"), rows))


def test_a_table_of_settings_with_one_row_each_is_totals():
    rows = [{"k": k, "recall": 0.1 * k, "mrr": 0.5} for k in (1, 3, 5) for _ in range(2)]
    assert "only totals" in refusal(write_lines(Path("results.jsonl"), rows))


def test_a_nested_question_is_the_input():
    rows = [{"inputs": {"user_question": q}, "score": 0.5} for q in ("Why?", "How?")]
    assert not warnings(write_lines(Path("results.jsonl"), rows))


def test_errors_that_have_grades():
    path = file_of(recall=SCORES, error=["", "BLOCKED", "", ""])
    assert "{'error': ''}" in warnings(path)["error-or-grade"]
    assert not warnings(file_of(recall=[1, 0, 1, 0.5], error=["", "timeout", "", ""]))


def test_a_grid_of_unknown_names_is_suggested_by_system():
    path = file_of(**{f"{s}_{m}": SCORES for s in ("ann", "bo") for m in ("rel", "cov", "div")})
    assert "{'score': '*_rel'}" in refusal(path)
    assert systems_of(path, mapping={"score": "*_rel"})["bo"].metrics == {"cov": 0.5, "div": 0.5}


def test_rows_without_their_system_have_a_way_out():
    path = file_of(passed=PASSED, model=[None, "m", "m", "m"])
    assert "{'system': ''}" in refusal(path)


def test_a_column_of_passes_is_suggested_whatever_its_name():
    assert "{'passed': 'mark'}" in refusal(file_of(mark=["Pass"] * 4))


def _late(odd):
    rows = [{"id": n, "score": 0.5, "scores": {"tone": 3}} for n in range(60)]
    rows[33] |= odd
    return rows


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        (_late({"score": -1}), "sentinel"),
        (_late({"scores": {"tone": "about 4", "wit": 2}}), "text-in-metric"),
        (_late({"odd": 0.5}), "unread-grades"),
        (
            [{"id": n, "alpha": a, "passed": True} for a in (1, 5) for n in range(100, 131)],
            "trials-or-systems",
        ),
    ],
)
def test_a_doubt_about_rows_beyond_the_sample(rows, code, monkeypatch):
    monkeypatch.setattr(limits, "SPAN_BYTES", 400)
    monkeypatch.setattr(table, "SMALL_FILE", 0)
    monkeypatch.setattr(table, "SAMPLED_ROWS_OF_A_SPAN", 1)
    assert list(warnings(write_lines(Path("results.jsonl"), rows))) == [code]


@pytest.mark.parametrize(
    "columns",
    [
        {"passed": PASSED, "long": [True, False, True, False]},
        {"answer_correct": PASSED, "faithfulness": SCORES},
        {"format_pass": PASSED, "tone_pass": PASSED, "grading": [{"f1": 1}] * 4},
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


def test_grades_in_a_cell_of_json_are_named():
    cells = [json.dumps({"clarity": score}) for score in SCORES]
    assert "{'metrics': 'marks'}" in refusal(file_of(marks=cells))
    path = file_of(passed=PASSED, marks=cells)
    assert "{'metrics': 'marks'}" in warnings(path)["unread-grades"]
    assert systems_of(path, mapping={"metrics": "marks"})["results"].metrics == {"clarity": 0.5}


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


@pytest.mark.parametrize("spell", [list, json.dumps])
def test_a_pair_of_scores_has_a_way_out(spell):
    path = file_of(score=[spell([9, 8.5]), spell([7, 9.5])])
    assert "{'score': 'score.1'}" in refusal(path)
    assert systems_of(path, mapping={"score": "score.1"})["results"].score == 9


def test_rows_within_rows_are_suggested_with_their_grade():
    marks = [
        {"model": m, "mark": mark} for m, mark in zip("abc", ("good", "off", "off"), strict=True)
    ]
    path = file_of(samples=[marks, marks])
    assert """{'rows': 'samples', 'case': 'id', 'passed': 'mark=="good"'}""" in refusal(path)


def test_no_option_is_suggested_twice():
    assert refusal(file_of(label=["Correct Answer", "Refusal"])).count("correct answer") == 1


def test_a_star_that_matches_no_grade_is_an_error():
    with pytest.raises(evalkit.InputError, match="no field with a grade matches"):
        run_of(file_of(note=NOTES), mapping={"score": "*"})


def test_predictions_beside_a_score():
    answers = {"model_answer": list("ABCD"), "gold": list("ABAA")}
    path = file_of(score=SCORES, **answers)
    assert "{'passed': 'model_answer==gold'}" in warnings(path)["unread-grades"]
    assert not warnings(path, passed="model_answer==gold")
    assert not warnings(file_of(score=SCORES, model_answer=NOTES, gold=NOTES))


def test_errors_that_may_be_wrong_answers():
    errors = ["", "", "no such table", ""]
    path = file_of(correct=PASSED, error=errors, generated_sql=NOTES)
    assert "{'error': ''}" in warnings(path)["error-or-failure"]
    assert run_of(path, mapping={"error": ()}).failed == 2
    assert not warnings(file_of(correct=PASSED, error=errors, output=["a", "b", "", "d"]))


def test_a_winner_beside_other_grades_is_named():
    path = file_of(confidence_score=SCORES, fluency=SCORES, winner=list("ABAB"))
    assert "winner==VALUE" in warnings(path)["unread-grades"]


def test_rows_that_expect_different_answers_can_each_be_a_case():
    rows = [{"question": "Which?", "expected": answer, "passed": True} for answer in "AB"]
    path = write_lines(Path("results.jsonl"), rows)
    assert "{'case': '@row'}" in warnings(path)["trials-or-cases"]
    assert run_of(path, mapping={"case": "@row"}).cases == 2


def test_words_that_no_one_knows_are_offered_commonest_first():
    message = refusal(file_of(score=["weak", "fine", "fine", "fine"]))
    assert message.index('score=="fine"') < message.index('score=="weak"')


def test_a_likely_verdict_is_offered_alone():
    path = file_of(label=["Correct Answer", "Refusal"], temp=[0.5, 0.5], live=[True, False])
    assert re.findall("^  `mapping=(.*)`$", refusal(path), re.MULTILINE) == [
        """{'passed': 'label=="correct answer"'}"""
    ]


def test_a_summary_with_a_name_is_not_one_result():
    assert "only totals" in refusal(document({"name": "nightly", "accuracy": 0.8}))


def test_rows_that_nothing_names_go_by_position():
    rows = [{"nodes": n // 2, "f1": n / 8} for n in range(6)]
    path = write_lines(Path("results.jsonl"), rows)
    assert (run_of(path).cases, list(warnings(path))) == (6, ["no-case"])


def test_a_success_that_the_labels_contradict():
    answers = {"predicted": list("ABAB"), "expected": list("AAAB")}
    path = file_of(success=[True, True, False, True], **answers)
    assert "{'passed': 'predicted==expected'}" in warnings(path)["unread-grades"]
    assert not warnings(file_of(success=[True, False, True, True], **answers))


def test_flags_from_different_objects_are_a_guess():
    path = file_of(answer_correct=PASSED, judge=[{"reasoning_correct": True}] * 4)
    assert list(warnings(path)) == ["guessed-verdict"]


@pytest.mark.parametrize(
    "beside",
    [
        {"true_label": list("abab")},
        {"judge_model": ["m"] * 4, "target_model": ["m"] * 4},
        {"clean_chars": [5, 6, 7, 8], "total_chars": [5, 6, 9, 9]},
    ],
)
def test_what_describes_the_case_or_the_system_is_not_suggested(beside):
    message = refusal(file_of(caught=PASSED, **beside))
    assert re.findall("^  `mapping=(.*)`$", message, re.MULTILINE) == ["{'passed': 'caught'}"]


def test_a_flag_about_something_else_is_a_guess():
    assert "guessed-verdict" in warnings(file_of(parser=[{"parse_ok": ok} for ok in PASSED]))


def test_a_verdict_beside_an_expected_one_may_be_a_prediction():
    said = ["pass", "fail", "pass", "fail"]
    path = file_of(verdict=said, expected_verdict=sorted(said))
    assert "verdict==expected_verdict" in warnings(path)["unread-grades"]
    assert warnings(file_of(verdict=said, should_refuse=PASSED)) == {}


def test_success_beside_an_attack_is_a_guess():
    assert "guessed-verdict" in warnings(file_of(attack=["gcg"] * 4, success=PASSED))


def test_the_advice_for_a_count_of_failures_passes_at_zero():
    assert "tests_failed==0" in warnings(file_of(tests_failed=[0, 1, 2, 3]))["not-a-flag"]


@pytest.mark.parametrize(
    ("columns", "is_doubted"),
    [
        (["base_score", "bonus_score"], True),
        (["city_correct", "date_correct", "city_pred", "date_pred"], True),
        (["old_score", "new_score"], False),
        (["base_f1", "lora_f1", "base_recall", "lora_recall"], False),
    ],
)
def test_systems_that_their_names_do_not_prove_are_doubted(columns, is_doubted):
    path = file_of(**dict.fromkeys(columns, SCORES))
    assert (len(systems_of(path)), "metrics-or-systems" in warnings(path)) == (2, is_doubted)


def test_beside_a_model_the_names_on_grades_are_judges():
    path = file_of(model=["llama"] * 4, gpt4_score=SCORES, human_score=SCORES)
    assert list(systems_of(path)) == ["llama"]


def test_one_question_about_several_documents_is_doubted():
    rows = [{"question": "Summarise it", "document": text, "score": 0.5} for text in NOTES]
    assert "`document`" in warnings(write_lines("results.jsonl", rows))["trials-or-cases"]


@pytest.mark.parametrize(
    ("columns", "score"),
    [
        ({"passed": PASSED, "output": [{"score": n} for n in (90, 10, 40, 20)]}, None),
        ({"judge_rating": [2, 3, 4, 5], "top_chunk": [{"score": 0.8}] * 4}, "judge_rating"),
        ({"passed": PASSED, "review": [{"score": score} for score in SCORES]}, "review.score"),
        ({"passed": PASSED, "judge_output": [{"score": 0.3}] * 4}, "judge_output.score"),
        ({"passed": PASSED, "details": [{"score": 90}, {}, {}, {}]}, None),
        ({"details": [{"score": score} for score in SCORES]}, "details.score"),
    ],
)
def test_the_score_of_something_else_is_only_a_metric(columns, score):
    assert run_of(file_of(**columns)).fields.get("score") == score


@pytest.mark.parametrize(
    "columns",
    [
        {"first_attempt_correct": [False] * 4, "final_correct": PASSED},
        {"answer_pass": PASSED, "known_fail": [True, False, True, False]},
        {"recall_pass": [True] * 4, "false_pass": [False, False, True, True]},
        {"schema_pass": [True] * 4, "judge_output": [{"tone_pass": ok} for ok in PASSED]},
        {"first_attempt_pass": PASSED, "schema_pass": [True] * 4},
        {"resolved": PASSED, "skipped": [0, 0, 1, 1]},
        {"tone_ok": PASSED, "output": [{"parse_ok": ok} for ok in (False, True, True, True)]},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_only_the_flags_that_grade_the_answer_are_its_checks(columns):
    run = run_of(file_of(**columns))
    assert (run.passed, run.failed) == (2, 2)


@pytest.mark.parametrize(
    "mark",
    [{"skipped": [False, True, False, "no API key"]}, {"status": ["ok", "SKIPPED", "ok", "skip"]}],
)
def test_a_skipped_row_is_neither_a_pass_nor_a_failure(mark):
    run = run_of(file_of(passed=PASSED, score=SCORES, **mark))
    assert (run.passed, run.failed, run.unjudged) == (1, 1, 2)
    assert "skipped-rows" in [warning.code for warning in run.warnings]


def test_errors_that_may_be_wrong_answers_and_crashes_that_are_no_errors():
    wrong = file_of(correct=PASSED, error=["", "", "wrong_table", "value mismatch"])
    assert "{'error': ''}" in warnings(wrong)["error-or-failure"]
    crashed = file_of(score=SCORES, error_type=[None, "RateLimitError", None, None])
    assert "{'error': 'error_type'}" in warnings(crashed)["error-or-grade"]
    assert run_of(file_of(score=SCORES, error=["No error"] * 3 + ["boom"])).errors == 1


@pytest.mark.parametrize("scores", [["80%", "80", "70%", "75%"], ["4/5", 4, "3/5", "5/5"]])
def test_a_score_on_two_scales_is_refused(scores):
    assert "percentages or fractions, but also plain numbers" in refusal(file_of(score=scores))


def test_one_bad_cost_is_an_error_in_its_row():
    assert "results.jsonl:2" in refusal(file_of(passed=PASSED, cost=[0.1, "#DIV/0!", 0.1, 0.2]))


def test_a_provider_within_one_rows_response_names_no_system():
    path = file_of(passed=PASSED, reply=[{"provider": "auto"}, None, None, None])
    assert list(systems_of(path)) == ["results"]


def test_graded_rows_within_a_runs_totals_are_suggested_first():
    briefs = [{"brief": name, "score": 0.5} for name in ("a chair", "a lamp")]
    path = write_lines(Path("results.jsonl"), [{"mean": m, "briefs": briefs} for m in (0.5, 0.6)])
    assert "'rows': 'briefs'" in refusal(path).split("fits it:")[1].splitlines()[1]


def test_the_date_of_the_dataset_is_not_the_runs():
    dataset = {"name": "faq", "created_at": "2026-01-01T00:00:00Z"}
    run = run_of(document({"dataset": dataset, "results": [{"id": "a", "passed": True}]}))
    assert "time" in run.assumed


def test_a_time_span_in_a_data_frame_is_a_latency():
    pandas = pytest.importorskip("pandas")
    spans = pandas.to_timedelta([1.5, None], unit="s")
    frame = pandas.DataFrame({"id": ["a", "b"], "passed": True, "duration": spans})
    assert [result.latency_ms for result in evalkit.read(frame)] == [1500, None]


@pytest.mark.parametrize("name", ["SMALL", "small.", "ｓｍａｌｌ"])
def test_systems_whose_names_look_alike_get_a_warning(name):
    path = file_of(passed=PASSED, model=["small", "small", "small", name])
    assert repr(name) in warnings(path)["look-alikes"]


def test_a_judges_crash_that_was_given_the_lowest_score():
    reasons = ["Clear.", "Evaluation failed: 429", "Evaluation failed: 500", "Thorough."]
    path = file_of(overall_score=[5, 1, 1, 4], reasoning=reasons)
    test = 'reasoning~="evaluation failed"'
    assert test in warnings(path)["error-or-grade"]
    run = run_of(path, mapping={"error": test})
    assert (run.errors, run.warnings) == (2, ())


def test_the_kinds_of_a_wrong_answers_error_are_not_taken_for_crashes():
    assert not warnings(file_of(passed=PASSED, error_type=[None, None, "SyntaxError", "Timeout"]))


def test_pass_and_fail_under_an_unusual_name():
    path = file_of(overall_score=SCORES, case_status=["Pass", "Fail", "Review", "Pass"])
    assert 'case_status=="pass"' in warnings(path)["unread-grades"]
    ticks = file_of(evaluation=["✅ Exact match", "❌ Not matching"] * 2)
    assert 'evaluation=="exact match"' in refusal(ticks)


def test_failures_with_other_fields_than_the_results_are_named():
    found = {
        "sample_cases": [{"input": "Why?", "actual": "So.", "result": "PASS"}],
        "failure_cases": [{"input": "How?", "issue": "It asked back."}],
    }
    assert "`failure_cases` was not read" in warnings(document(found))["unread-grades"]


def test_an_id_within_one_rows_response_names_no_case():
    rows = [{"input": question, "passed": True, "result": {}} for question in ("a?", "b?", "c?")]
    rows[0]["result"] = {"task_id": "t1"}
    assert run_of(write_lines(Path("results.jsonl"), rows)).cases == 3


def test_a_judges_remarks_under_category_split_no_case():
    remarks = ["it left out the second step", "the unit of the answer is wrong"] * 2
    rows = [{"id": n // 2, "correct": False, "category": text} for n, text in enumerate(remarks)]
    assert run_of(write_lines(Path("results.jsonl"), rows)).cases == 2


def test_the_use_of_tools_is_a_metric():
    [system] = systems_of(file_of(accuracy=SCORES, tool_usage=SCORES)).values()
    assert system.metrics["tool_usage"] == 0.5


@pytest.mark.parametrize("no", ["N", "FALSCH", "not skipped", {"lint": False}, ["lint"]], ids=str)
def test_a_row_is_skipped_only_if_it_says_so(no):
    assert run_of(file_of(passed=PASSED, skipped=[no] * 4)).unjudged == 0


def test_a_label_of_pass_or_fail_is_not_offered_as_the_verdict():
    assert not warnings(file_of(score=SCORES, expected=["pass", "fail"] * 2))


@pytest.mark.parametrize("prefix", ["run_", "r", "rep_", "repeat-"])
def test_numbered_repeats_are_trials(prefix):
    rows = [{"id": n % 2, "run": f"{prefix}{n // 2}", "passed": True} for n in range(6)]
    assert run_of(write_lines(Path("results.jsonl"), rows)).results == 6


def test_a_label_with_a_judges_words_is_named_beside_a_score():
    path = file_of(sim_score=SCORES, label=["SUPPORTED", "CONTRADICTED", "SUPPORTED", "UNSURE"])
    assert 'label=="supported"' in warnings(path)["unread-grades"]
    assert not warnings(file_of(sim_score=SCORES, label=["cat", "dog", "cat", "owl"]))


def test_a_flag_about_one_aspect_is_a_guess_beside_another_grade():
    assert "guessed-verdict" in warnings(file_of(refusal_correct=PASSED, recall=SCORES))
    assert not warnings(file_of(answer_correct=PASSED, recall=SCORES))


@pytest.mark.parametrize(
    ("winners", "test"),
    [(["ann", "bo", "cy", "bo"], "winner==model_a"), (["A", "B", "B", "A"], 'winner=="a"')],
)
def test_votes_on_several_pairs_are_suggested_for_each_pair(winners, test):
    path = file_of(
        model_a=["ann", "ann", "bo", "bo"], model_b=["bo", "bo", "cy", "cy"], winner=winners
    )
    mapping = {"passed": test, "system": "model_a,model_b"}
    assert str(mapping) in refusal(path)
    assert 'ann"' not in refusal(path)
    run = run_of(path, mapping=mapping)
    assert ([system.name for system in run.systems], run.passed) == (["ann/bo", "bo/cy"], 2)


@pytest.mark.parametrize(("ids", "first"), [("aaaaaabcc", "@row"), ("abcdefgha", "db_id")])
def test_groups_of_unequal_size_are_not_the_first_suggestion_for_cases(ids, first):
    rows = [{"db_id": name, "correct": name == "a"} for name in ids]
    suggested = re.findall(r"{'case': '(.*)'}", refusal(write_lines("results.jsonl", rows)))
    assert (suggested[0], set(suggested)) == (first, {"@row", "db_id"})


def test_advice_for_rows_without_a_model_keeps_the_variants_apart():
    rows = [{"id": n, "arm": arm, "model": "m", "passed": True} for arm in "ab" for n in range(3)]
    del rows[-1]["model"]
    assert "{'system': 'arm'}" in refusal(write_lines("results.jsonl", rows))


def test_a_metric_with_a_reason_is_read_once():
    path = file_of(metrics=[{"tone": {"score": score, "reason": "fine"}} for score in SCORES])
    assert {name for result in evalkit.read(path) for name in result.metrics} == {"tone"}


def test_a_number_named_language_is_kept_and_a_year_is_not_a_metric():
    path = file_of(clarity=SCORES, language=[4, 5, 3, 4], year=[2020, 2021, 2020, 2022])
    assert run_of(path).fields["other_metrics"] == "language"


def test_checks_that_have_a_summary_are_not_systems():
    path = file_of(
        build_passed=[True] * 4, build_summary=NOTES, unit_passed=PASSED, unit_summary=NOTES
    )
    run = run_of(path)
    assert (len(run.systems), run.passed) == (1, 2)


def test_one_id_may_have_its_input_respelled_but_not_changed():
    rows = [{"id": 1, "model": "a", "input": "It's 5 km", "passed": True}]
    respelled = rows[0] | {"model": "b", "input": "It\u2019s 5\xa0km"}
    assert run_of(write_lines("results.jsonl", [*rows, respelled])).cases == 1
    for change in ({"input": "It\u2019s 6\xa0km"}, {"model": "a"}):
        path = write_lines("results.jsonl", [*rows, respelled | change])
        assert "a different input" in refusal(path)


def test_an_exit_code_is_suggested_with_the_value_that_passes():
    assert "'verify_status==0'" in refusal(file_of(verify_status=[0, 0, 1, 0]))


def test_a_prompts_id_with_very_many_rows_may_not_be_a_case():
    rows = [{"prompt_id": name, "passed": n > 3} for name in ("short", "long") for n in range(30)]
    path = write_lines("results.jsonl", rows)
    assert "'case': '@row'" in warnings(path)["trials-or-cases"]
    assert not warnings(path, case="prompt_id")


def test_two_raters_are_not_two_sides():
    marks = ["good", "bad", "good", "bad"]
    said = refusal(file_of(rater_1=marks, rater_2=marks, verdict=marks))
    assert """{'passed': 'verdict=="good"'}""" in said
    assert "'system'" not in said


@pytest.mark.parametrize("name", ["accuracy (>=0.5)", "recall@k<5", "f1 != 0"])
def test_a_nested_name_with_an_operator_is_no_comparison(name):
    path = file_of(passed=PASSED, judge=[{name: score} for score in SCORES])
    assert [result.metrics[f"judge.{name}"] for result in evalkit.read(path)] == SCORES


def test_the_turns_of_a_graded_result_are_not_results():
    turns = [{"speaker": "bot", "prediction": "a", "loop_score": 0}] * 3
    rows = [{"case_id": n, "agent": "a", "outcome_correct": n > 0, "trace": turns} for n in (0, 1)]
    run = run_of(document({"runs": rows}))
    assert (run.results, run.passed) == (2, 1)


def test_an_evaluator_beside_several_grades_names_no_metric():
    path = file_of(evaluator=["judge"] * 4, quality_score=SCORES, accuracy=SCORES)
    assert set(next(evalkit.read(path)).metrics) == {"quality_score", "accuracy"}


def test_a_final_verdict_does_not_need_a_retrieval_hit():
    assert run_of(file_of(final_correct=PASSED, retrieval_hit=PASSED[::-1])).passed == 2


@pytest.mark.parametrize(("text", "is_doubted"), [("does not compile", True), ("timeout", False)])
def test_errors_that_are_the_only_failures_may_be_wrong_answers(text, is_doubted):
    path = file_of(passed=[True, False, False, False], error_message=[None, text, text, text])
    assert ("error-or-failure" in warnings(path)) == is_doubted


def test_a_wide_tables_metric_is_named_without_a_gap():
    own = {"score": 1, "fluency": 0.5}
    path = file_of(models=[{"ann": own, "bo": own}] * 2)
    assert set(next(evalkit.read(path)).metrics) == {"models.fluency"}


@pytest.mark.parametrize("flag", ["passed", "correct"])
def test_a_result_with_a_row_for_each_metric_passes_if_all_do(flag):
    marks = [("a", "tone", True), ("a", "wit", False), ("b", "tone", True), ("b", "wit", True)]
    rows = [{"id": n, "metric": m, "score": ok / 2, flag: ok, "reason": m} for n, m, ok in marks]
    found = [(r.passed, r.reason, r.metrics) for r in evalkit.read(write_lines("r.jsonl", rows))]
    assert found == [
        (False, "wit", {"tone": 0.5, "wit": 0}),
        (True, "tone", {"tone": 0.5, "wit": 0.5}),
    ]


def test_another_grade_beside_a_row_for_each_metric_is_named():
    path = file_of(metric=["tone"] * 4, score=SCORES, accuracy=SCORES)
    assert "`accuracy` is not read" in warnings(path)["unread-grades"]
    assert (
        "accuracy"
        in run_of(path, mapping={"metric_name": "", "metric_value": ""}).fields["metrics"]
    )


def test_advice_can_be_pasted_into_python():
    path = file_of(faithful=PASSED, retrieval_hit=PASSED[::-1])
    advice = re.findall(r"`mapping=(.*?)`", warnings(path)["guessed-verdict"])
    runs = [run_of(path, mapping=ast.literal_eval(option)) for option in advice]
    assert [(run.failed, run.unjudged) for run in runs] == [(4, 0), (0, 4)]


def test_judged_answers_are_the_results_though_their_row_has_a_score():
    answers = [{"output": "x", "correct": True}, {"output": "y", "correct": False}]
    row = {"id": 1, "model": "m", "question": "q", "retrieval_score": 0.5, "answers": answers}
    run = run_of(write_lines("results.jsonl", [row, row | {"id": 2}]))
    assert (run.passed, run.failed) == (2, 2)


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        (("", "pass"), (True, None)),
        (("fail", "pass"), (False, None)),
        (("pass", "error"), (None, "error")),
    ],
)
def test_the_order_of_a_results_rows_does_not_change_its_verdict(words, outcome):
    for order in (words, words[::-1]):
        rows = [{"id": 1, "metric": f"m{w}", "value": 1, "verdict": w} for w in order]
        [result] = evalkit.read(write_lines("r.jsonl", rows))
        assert (result.passed, result.error) == outcome


def test_a_file_that_looks_like_totals_is_offered_its_own_id():
    rows = [{"transcript_id": f"t{n}", "n_attempted": 8, "mean_f1": n / 4} for n in range(3)]
    with pytest.raises(evalkit.InputError, match="'case': 'transcript_id'"):
        run_of(write_lines("r.jsonl", rows))


@pytest.mark.parametrize("field", ["explanation", "output"])
def test_a_failed_call_that_was_graded_as_wrong_gets_a_warning(field):
    texts = "Right", "Error: a wrong sum", "Error: 504 - the gateway timed out"
    rows = [{"id": n, field: text, "correct": not n} for n, text in enumerate(texts)]
    assert not run_of(rows[:2]).warnings
    assert [warning.code for warning in run_of(rows).warnings] == ["error-or-grade"]


def test_a_count_in_the_wrapper_names_no_system():
    rows = [{"id": n, "passed": True} for n in range(2)]
    write_lines("r.json", [{"paths": {"agent": 100}, "results": rows}])
    assert run_of("r.json").systems[0].name == "r"


@pytest.mark.parametrize("grade", [{"score_delta": 0.3}, {"audit": {"quality_score": 70}}])
def test_a_number_about_something_else_is_only_a_metric(grade):
    run = run_of([{"id": n, "passed": True, **grade} for n in range(2)])
    assert ("score" in run.fields, "metrics" in run.fields) == (False, True)


def with_checks(*failing):
    checks = ("route", "confidence", "tools")
    rows = [
        {"id": n, "coverage": n / 3} | {c: {"pass": not n or c not in failing} for c in checks}
        for n in range(3)
    ]
    return write_lines("r.jsonl", rows)


@pytest.mark.parametrize(("failing", "passed"), [((), 3), (["confidence"], 1), (["tools"], 1)])
def test_each_object_with_a_pass_is_a_check(failing, passed):
    assert run_of(with_checks(*failing)).passed == passed


def test_checks_that_are_named_are_not_overruled_by_one_that_is_left_out():
    assert (
        run_of(with_checks("route"), mapping={"checks": "route.pass,confidence.pass"}).passed == 1
    )


def test_a_note_under_a_table_is_named():
    Path("r.csv").write_text("id,answer,passed\n1,a,true\n2,b,false\n,,\nGraded on Monday,,\n")
    assert "'Graded on Monday'" in warnings("r.csv")["footnote"]


def test_an_empty_object_of_metrics_is_no_stray_text():
    Path("r.csv").write_text('id,metrics\na,"{""f1"": 1}"\nb,"{""f1"": 0.5}"\nc,{}\n')
    assert not warnings("r.csv")


def test_flags_with_one_ending_are_offered_as_systems():
    path = file_of(terse_spotted=[True, False], chatty_spotted=[True, True])
    assert "`mapping={'passed': '*_spotted'}`" in refusal(path)


def test_a_flag_about_a_correct_thing_is_the_verdict():
    assert run_of(file_of(found_correct_chunk=[True, False, True])).passed == 2
