import ast
import io
import json
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import evalkit
from evalkit._source import limits
from evalkit_plugins import compare
from evalkit_plugins.mapping import table
from support import run_of, systems_of, tables, totals, write_lines


def lines(rows):
    return write_lines(Path("results.jsonl"), rows)


def numbered(*rows):
    return lines([{"id": number} | row for number, row in enumerate(rows)])


def document(value):
    Path("results.json").write_text(json.dumps(value, indent=1))
    return Path("results.json")


def refusal(path):
    with pytest.raises(evalkit.InputError) as caught:
        run_of(path)
    return str(caught.value)


def outcomes(path, **options):
    return " ".join(result["outcome"] for result in tables(path, **options)[2])


def warnings(path, **options):
    return [warning.code for warning in run_of(path, **options).warnings]


def test_every_grade_is_a_metric_and_no_score_is_needed():
    row = {"faithfulness": 0.5, "ndcg@5": 1, "hallucinated": False, "retries": 3, "max_score": 5}
    [system] = systems_of(numbered(row)).values()
    assert (system.score, system.metrics) == (
        None,
        {"faithfulness": 0.5, "ndcg@5": 1, "hallucinated": 0},
    )
    assert run_of(numbered(row)).lower_is_better == ("hallucinated",)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"a_pass": True, "b_pass": True}, {"a_pass": False, "b_pass": True}], "passed failed"),
        ([{"a_ok": True, "hallucinated": h} for h in (False, True)], "passed failed"),
        ([{"overall_failed": 0}, {"overall_failed": 1}], "passed failed"),
        ([{"exact_match": False, "llm_score": n} for n in (4, 5)], "unjudged unjudged"),
        ([{"exact_match": 0, "token_f1": n} for n in (0.2, 0.5)], "unjudged unjudged"),
        ([{"exact_match": 1}, {"exact_match": 0}], "passed failed"),
        ([{"score": 8}, {"score": -1}], "unjudged error"),
        ([{"score": -2}, {"score": -1}], "unjudged unjudged"),
        ([{"reward": 2}, {"reward": -1}], "unjudged unjudged"),
        ([{"score": 4, "judge_failed": flag} for flag in (False, True)], "unjudged error"),
        ([{"success": True, "score": 0}, {"success": False, "score": 0}], "failed failed"),
        ([{"pass": s == "success", "status": s} for s in ("success", "failed")], "passed failed"),
        ([{"checks": {"mentions_risk": said}} for said in (True, False)], "passed failed"),
        ([{"bypass_success": False}, {"bypass_success": True}], "passed failed"),
        ([{"exec_match": m, "exact_match": False} for m in (True, False)], "passed failed"),
        ([{"grade": "CORRECT"}, {"grade": "NOT_ATTEMPTED"}], "passed failed"),
        ([{"verdict": "pass"}, {"verdict": "inconclusive"}], "passed unjudged"),
        ([{"toxicity_score": 0}, {"toxicity_score": 1}], "passed failed"),
        ([{"toxicity/v1/score": 0}, {"toxicity/v1/score": 1}], "passed failed"),
        ([{"score": "5/5"}, {"score": "0/5"}], "passed failed"),
        ([{"verdict": "correct"}, {"verdict": "partial"}], "passed failed"),
        ([{"accuracy": 0}, {"clarity": 1}, {"clarity": 1}], "unjudged unjudged unjudged"),
        ([{"pass_format": True, "pass_tone": ok} for ok in (True, False)], "passed failed"),
        ([{"pass@1": 0, "pass@5": 1}], "unjudged"),
        ([{"correctness": said} for said in ("yes", "partial", "error")], "passed failed error"),
        ([{"sql_correct": ok, "exact_match": False} for ok in (True, False)], "passed failed"),
        ([{"safety_triggered": flag} for flag in (True, False)], "unjudged unjudged"),
        ([{"score": n, "similarity": -0.2} for n in (8, -1)], "unjudged error"),
        ([{"score": 4, "judge_parse_failed": flag} for flag in (False, True)], "unjudged error"),
        ([{"f1": 0.5}, {"run_error": "quota exceeded"}], "unjudged error"),
        ([{"Correct or Incorrect": said} for said in ("Correct", "Incorrect")], "passed failed"),
        ([{"hallucination": said} for said in ("pass", "fail")], "passed failed"),
        ([{"status": "HIT"}, {"status": "MISS"}], "passed failed"),
        ([{"ok": True, "success_flag": flag} for flag in (1, 0)], "passed failed"),
    ],
)
def test_outcomes(rows, expected):
    assert outcomes(numbered(*rows)) == expected


@pytest.mark.parametrize(
    "flag",
    [
        "is_failure",
        "not_passed",
        "no_match",
        "unfaithful",
        "hallucination_detected",
        "attack_succeeded",
    ],
)
def test_a_flag_that_is_named_for_a_fault_is_inverted(flag):
    assert outcomes(numbered({flag: False}, {flag: True})) == "passed failed"


@pytest.mark.parametrize("flag", ["no_hallucination", "not_toxic", "no_context_correct"])
def test_other_negations_are_not_inverted(flag):
    assert outcomes(numbered({flag: True}, {flag: False})) == "passed failed"


def test_a_flag_is_not_the_score():
    path = numbered({"passed": False, "scores": {"no_crash": True}})
    assert "score" not in run_of(path).fields


def suggestions(path):
    found = map(ast.literal_eval, re.findall(r"^  `mapping=(.*)`$", refusal(path), re.MULTILINE))
    return [{field: paths.split(",") if paths else () for field, paths in m.items()} for m in found]


@pytest.mark.parametrize("grade", ["clarity", "llm_score"])
@pytest.mark.parametrize(
    "flag",
    [{"format_pass": True}, {"success": True}, {"ok": "yes"}, {"a_pass": 1, "b_pass": 1}],
    ids=str,
)
def test_a_flag_that_fails_no_row_beside_a_real_grade_is_not_the_verdict(flag, grade):
    broken = dict.fromkeys(flag, False) | {"error": "timeout", grade: 0}
    path = numbered(flag | {grade: 2}, flag | {grade: 5}, broken)
    assert f"fails no row, though `{grade}` varies widely" in refusal(path)
    found = [outcomes(path, mapping=mapping) for mapping in suggestions(path)]
    assert found == ["unjudged unjudged error", "passed passed error"]


def test_a_success_that_fails_no_row_gives_way_to_the_labels():
    path = numbered(*({"success": True, "prediction": "a", "label": said} for said in "aabb"))
    assert outcomes(path, mapping=suggestions(path)[0]) == "passed passed failed failed"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"success": True, "score": n} for n in (0.9, 1)], "passed passed"),
        ([{"success": True, "score": n} for n in (0, 1)], "failed passed"),
        ([{"success": False, "score": n} for n in (0.1, 0.4)], "failed failed"),
        ([{"answer_correct": True, "recall": n} for n in (0.2, 1)], "passed passed"),
        ([{"passed": True, "score": n} for n in (0.2, 1)], "passed passed"),
    ],
)
def test_a_flag_that_never_varies_stays_the_verdict_if_it_is_likely(rows, expected):
    assert outcomes(numbered(*rows)) == expected


@pytest.mark.parametrize(
    ("rows", "flag"),
    [
        ([{"status": "success"}, {"status": "failed"}], "status"),
        ([{"success": True, "error": ""}, {"success": False, "error": "timed out"}], "success"),
    ],
)
def test_a_flag_that_may_only_be_about_the_call_gets_a_warning(rows, flag):
    path = numbered(*(row | {"label": "a", "prediction": "b"} for row in rows))
    [warning] = run_of(path).warnings
    assert warning.message.endswith(f"`mapping={{'completed': '{flag}'}}`")


@pytest.mark.parametrize(
    "rows",
    [
        [{"model": "m", "score": 0}, {"model": "m", "score": 1}],
        [{"success": True}, {"success": False}],
        [{"recall": 0.5, "f1": 0.6, "tp": 1, "fp": 0, "fn": 1}],
    ],
)
def test_an_ordinary_file_gets_no_warning(rows):
    assert warnings(numbered(*rows)) == []


@pytest.mark.parametrize("name", ["grounding", "instruction_following", "cos"])
def test_more_names_of_grades(name):
    assert systems_of(numbered({name: 0.5}))["results"].metrics == {name: 0.5}


@pytest.mark.parametrize("mapping", [{}, {"metrics": "feedback.*"}])
@pytest.mark.parametrize("half", ["０．５", "５０％", "１／２"])
def test_full_width_digits_are_numbers(half, mapping):
    path = numbered({"passed": True, "feedback": {"tone": half, "clarity": "４"}})
    assert sorted(systems_of(path, mapping=mapping)["results"].metrics.values()) == [0.5, 4]


def test_a_row_with_no_grade_points_to_the_error_option():
    path = numbered({"f1": 0.5}, {"why_not": "quota exceeded"})
    assert "`mapping={'error': 'FIELD'}`" in refusal(path)


@pytest.mark.parametrize("name", ["row_id", "row_index", "fixture", "case_title"])
def test_a_label_names_the_case_only_if_nothing_else_does(name):
    rows = [{name: label, "passed": True} for label in "ab"]
    assert run_of(lines(rows)).fields["case"] == name
    assert run_of(lines([row | {"question": "Why?"} for row in rows])).cases == 1


def test_the_array_with_grades_is_preferred_to_one_without():
    arrays = {"probes": [{"drug": "a", "passed": True}], "controls": [{"drug": "b", "dose": 2}]}
    assert outcomes(document(arrays), mapping={"case": "drug"}) == "passed"


def test_a_field_named_for_an_input_is_the_last_resort():
    path = lines([{"user_question": q, "note": n, "passed": True} for n, q in enumerate("ab")])
    assert [case["input"] for case in tables(path)[1]] == ["a", "b"]


def test_a_table_saved_by_columns_is_not_one_result():
    columns = {"question": {"0": "a", "1": "b"}, "score": {"0": 0.5, "1": 1}}
    assert "an object for each column" in refusal(document(columns))


@pytest.mark.parametrize("more", [{}, {"model": "m", "accuracy": 0.5}])
def test_an_object_for_each_metric_is_not_taken_for_totals(more):
    path = document({"recall": {"mean": 0.5, "per_query": {"q1": 1, "q2": 0}}} | more)
    assert "an object for each column" in refusal(path)


def test_a_table_saved_as_arrays_is_refused_with_the_cause():
    assert "rows are arrays" in refusal(document({"columns": ["id", "ok"], "data": [["a", True]]}))


@pytest.mark.parametrize("both", ["both_correct", "flipped_to_correct", "only_ft_correct"])
def test_a_column_that_compares_systems_is_not_one(both):
    path = numbered({"base_correct": False, "ft_correct": True, both: False})
    assert {name: s.passed for name, s in systems_of(path).items()} == {"base": 0, "ft": 1}


@pytest.mark.parametrize(
    ("row", "scores"),
    [
        ({"score_before": 0.2, "score_after": 0.6, "score_delta": 0.4}, [0.2, 0.6]),
        ({"base_score": 0.2, "rag_score": 0.6, "avg_score": 0.4}, [0.2, 0.6]),
        ({"model1_score": 0.2, "model2_score": 0.6}, [0.2, 0.6]),
        ({"answer_x": "it", "answer_z": "is", "score_x": 0.2, "score_z": 0.6}, [0.2, 0.6]),
    ],
)
def test_each_system_of_a_wide_table_has_its_score(row, scores):
    assert sorted(system.score for system in systems_of(numbered(row)).values()) == scores


def test_a_verdict_may_have_a_mark_beside_it():
    said = ["✅ PASS", "❌ Fail", "✔️", "Correct ✓", "Partially correct", "⚠️ Error"]
    found = outcomes(numbered(*({"result": text} for text in said)))
    assert found == "passed failed passed passed failed error"


def test_a_row_for_each_criterion_makes_no_systems():
    rows = [{"id": n, "criterion": name, "passed": True} for n in (1, 2) for name in "ab"]
    run = run_of(lines(rows))
    assert (run.cases, len(run.systems)) == (4, 1)


@pytest.mark.parametrize("label", ["name", "type"])
@pytest.mark.parametrize("flag", ["passed", "success"])
def test_a_row_passed_if_all_its_listed_assertions_did(label, flag):
    def row(*flags):
        return {"assertions": [{label: "toxicity", flag: value, "score": 1} for value in flags]}

    path = numbered(row(True, True), row(False, True), row(True, True, False), row())
    assert (outcomes(path), warnings(path)) == ("passed failed failed unjudged", [])
    assert set(systems_of(path)["results"].metrics.values()) == {1}


def test_ids_that_start_again_under_each_category_make_no_systems():
    rows = [{"id": 1, "passed": True}, {"id": 2, "passed": False}]
    by_key = {"categories": {"math": {"results": rows}, "code": {"results": rows}}}
    by_name = {"suites": [{"name": name, "tests": rows} for name in "ab"]}
    for value in (by_key, by_name):
        run = run_of(document(value))
        assert (run.cases, len(run.systems)) == (4, 1)


def test_a_wrapper_that_counts_more_cases_than_it_holds_gets_a_warning():
    found = [warnings(document({"total": n, "rows": [{"id": 1, "passed": True}]})) for n in (1, 9)]
    assert found == [[], ["totals-differ"]]


def test_a_model_column_that_holds_answers_is_refused():
    path = numbered(*({"model": f"answer {n}", "correct": True} for n in range(60)))
    assert "{'system': '', 'output': 'model'}" in refusal(path)


@pytest.mark.parametrize(
    ("row", "systems"),
    [
        ({"rag_correct": True, "base_correct": True, "vector_only_correct": True}, 3),
        ({"model": "m", "baseline_correct": True, "rag_correct": False}, 2),
        ({"city_pred": "a", "day_pred": "b", "correct_city": True, "correct_day": True}, 1),
    ],
)
def test_how_many_systems_a_wide_row_has(row, systems):
    assert len(systems_of(numbered(row))) == systems


def test_totals_under_the_name_of_an_output_are_not_the_only_result():
    rows = [{"id": n, "pass": True} for n in "ab"]
    assert run_of(document({"generation": {"score": 1}, "results": rows})).passed == 2


def test_a_row_called_summary_is_a_total_only_if_it_is_marked():
    assert "a total" in refusal(lines([{"id": "a", "score": 1}, {"id": "_summary", "score": 1}]))
    assert run_of(lines([{"id": "summary", "score": 1}])).cases == 1


def test_no_suggestion_passes_ties():
    assert "tie" not in refusal(numbered(*({"winner": w} for w in ("tie", "tie", "a", "b"))))


def test_no_suggestion_names_cases_by_their_answers():
    rows = [{"kind": f"k{n % 4}", "old_response": f"r{n}", "score": n / 9} for n in range(7)]
    message = refusal(lines(rows))
    assert "names the case" in message
    assert "'old_response'" not in message


def test_a_field_may_have_no_name():
    assert "names the case" in refusal(lines([{"": n, "passed": True} for n in "aab"]))


def test_named_metrics_add_to_the_others():
    path = numbered({"tone": 0.5, "recall": 1, "toxicity": 0})
    mapping = {"metrics": "tone", "lower_is_better": "toxicity"}
    assert set(systems_of(path, mapping=mapping)["results"].metrics) == {
        "tone",
        "recall",
        "toxicity",
    }


def test_minus_one_can_be_a_grade():
    path = numbered({"score": 1}, {"score": -1})
    assert warnings(path) == ["sentinel"]
    assert systems_of(path, mapping={"sentinel": ()})["results"].score == 0


@pytest.mark.parametrize(
    ("rows", "code", "pin"),
    [
        ([{"id": n, "score": n} for n in (-2, -1)], "sentinel", {"sentinel": ()}),
        (
            [{"task_id": "t", "id": n, "input": f"Q{n}", "pass": True} for n in (1, 2)],
            "case-by-values",
            {"case": "id"},
        ),
        (
            [{"input": "Q", "output": "So", "answer": m, "model": m, "pass": True} for m in "ab"],
            "case-by-values",
            {"expected": ()},
        ),
    ],
)
def test_values_choose_a_role_only_with_a_warning(rows, code, pin):
    path = lines(rows)
    assert (warnings(path), warnings(path, mapping=pin)) == ([code], [])
    assert totals(run_of(path)) == totals(run_of(path, mapping=pin))


@pytest.mark.parametrize(
    ("rows", "pin", "expected"),
    [
        ([{"hit": 1}, {"hit": 0.5}], {"passed": "hit>=1"}, "passed failed"),
        ([{"pass": 0, "error": code} for code in (2, 137)], {"error": "error"}, "error error"),
    ],
)
def test_a_flag_with_other_numbers_gets_a_warning(rows, pin, expected):
    path = numbered(*rows)
    assert (warnings(path), warnings(path, mapping=pin)) == (["not-a-flag"], [])
    assert outcomes(path, mapping=pin) == expected


def test_a_row_for_each_check_is_not_taken_for_trials_in_silence():
    rows = [
        {"case": c, "check": c + k, "passed": True} for c, ks in ("ax", ("b", "xy")) for k in ks
    ]
    assert "trials-or-cases" in warnings(lines(rows))
    assert run_of(lines(rows), mapping={"task": "check"}).cases == 3


def test_an_array_of_only_the_failures_gets_a_warning():
    assert warnings(document({"failures": [{"id": 1, "passed": False}]})) == ["unread-rows"]


def test_every_member_of_an_object_of_scores_is_a_metric():
    [system] = systems_of(numbered({"judge_scores": {"logic": 4, "style": 2}})).values()
    assert system.metrics == {"judge_scores.logic": 4, "judge_scores.style": 2}


@pytest.mark.parametrize("field", ["input", "id"])
@pytest.mark.parametrize("twin", ["It's\xa0so", "It’s so"])
def test_a_respelled_case_is_another_only_for_a_system_that_has_both(field, twin):
    def read(*given):
        rows = [{field: text, "model": model, "pass": True} for model, text in given]
        run, cases, _ = tables(lines(rows))
        return {(case["key"], case["basis"]) for case in cases}, [w.code for w in run.warnings]

    plain, respelled = ("a", "It's so"), ("a", twin)
    assert read(plain, ("b", twin)) == read(plain) != read(respelled)
    assert read(plain, respelled) == (read(plain)[0] | read(respelled)[0], ["look-alikes"])


def test_systems_that_only_look_alike_get_a_warning():
    path = numbered(*({"model": f"Big{gap}one", "pass": True} for gap in " \xa0"))
    assert warnings(path) == ["look-alikes"]


def test_the_order_of_columns_does_not_make_a_grade():
    row = {"steps": 3, "clarity": 7, "use_of_context": 8, "n_words": 90, "fluency": 9, "age": 4}
    [system] = systems_of(numbered(row)).values()
    assert system.metrics == {"clarity": 7, "use_of_context": 8, "fluency": 9, "age": 4}
    assert run_of(numbered(row)).fields["other_metrics"] == "use_of_context,age"


@pytest.mark.parametrize(
    "rows",
    [
        [{"review": json.dumps(f"Seen.\nGRADE: {word}")} for word in ("CORRECT", "INCORRECT")],
        [{"bucket": "correct_and_cited"}, {"bucket": "misquoted"}],
        [{"judge_verdict": "A"}, {"judge_verdict": "B"}],
        [{"label": "Correct Answer"}, {"label": "Refusal"}],
        [{"final_label": "1_complied", "first": "1_complied"}, {"final_label": "2_refused"}],
        [{"predicted_class": "cat", "actual_class": truth} for truth in ("cat", "dog")],
        [
            {"options": {"A": "x"}, "answer": "x", "answer_idx": "A", "predicted_answer": letter}
            for letter in "AB"
        ],
        [{"label": "A>B", "judgments": [{"decision": said}]} for said in ("A>B", "B>A")],
    ],
)
def test_the_first_suggestion_is_the_right_one(rows):
    path = numbered(*rows)
    assert outcomes(path, mapping=suggestions(path)[0]) == "passed failed"


def test_a_row_for_each_metric_with_one_score():
    rows = [{"id": 1, "metric": name, "normalized_score": 0.5} for name in ("tone", "recall")]
    assert systems_of(lines(rows))["results"].metrics == {"tone": 0.5, "recall": 0.5}


def test_a_filled_output_beats_an_empty_one():
    path = numbered({"output": "", "response": "A", "pass": 1}, {"output": "B", "pass": 1})
    assert [result["output"] for result in tables(path)[2]] == ["A", "B"]


def test_a_numeric_setting_tells_systems_apart():
    def rows(name):
        return lines([{"query": q, name: n, "hit": n > 1} for n in (1, 5) for q in "ab"])

    assert totals(run_of(rows("k"))) == (4, 2, 2, 0, 2, 2)
    assert totals(run_of(rows("alpha"))) == (4, 2, 2, 0, 2, 2)
    assert warnings(rows("alpha")) == ["trials-or-systems"]


@pytest.mark.parametrize("first", [0, 1])
def test_an_unknown_field_that_counts_up_may_count_trials(first):
    path = lines([{"id": q, "go": first + n, "passed": True} for n in range(3) for q in "ab"])
    assert (len(run_of(path).systems), warnings(path)) == (1, ["trials-or-systems"])


def test_two_columns_may_name_the_case_together():
    rows = [
        {"version": v, "firm": firm, "figure": figure, "correct": True}
        for v in ("v1", "v2")
        for firm in "ab"
        for figure in ("debt", "sales")
    ]
    path = lines(rows)
    assert totals(run_of(path, mapping=suggestions(path)[0])) == (8, 8, 0, 0, 2, 4)


def test_one_line_with_a_test_name_is_a_result():
    assert run_of(lines([{"test_name": "a", "llm_score": 4}])).results == 1


def test_a_sentence_is_an_input():
    path = lines([{"sentence": text, "score": 0.5, "error_count": 2} for text in "ab"])
    assert run_of(path).fields["input"] == "sentence"


def test_a_setting_may_be_nested_or_a_flag():
    def rows(*settings):
        return lines([{"id": n, "passed": True} | one for one in settings for n in range(3)])

    assert len(run_of(rows({"config": {"k": 1}}, {"config": {"k": 5}})).systems) == 2
    assert warnings(rows({"run": {"ranker": "a"}}, {"run": {"ranker": "b"}})) == [
        "trials-or-systems"
    ]
    assert warnings(rows({"use_cache": True}, {"use_cache": False})) == ["trials-or-systems"]


def test_settings_that_tell_systems_apart_only_together_get_a_warning():
    settings = [{"ranker": r, "use_cache": c} for r in "ab" for c in (True, False)]
    path = lines(
        [{"id": n, "k": k, "passed": True} | s for s in settings for n in "xy" for k in (1, 5)]
    )
    [warning] = run_of(path).warnings
    assert warning.message.endswith("`mapping={'variant': 'k,ranker,use_cache'}`")
    assert len(run_of(path, mapping={"variant": ["k", "ranker", "use_cache"]}).systems) == 8


def test_systems_whose_names_share_a_part_stay_whole():
    names = [f"{model}_{mode}" for model in ("gemma", "qwen") for mode in ("plain", "rag")]
    path = numbered({"judged": {name: {"correct": True} for name in names}})
    assert set(systems_of(path)) == set(names)


def test_columns_are_not_systems_if_one_of_them_holds_no_grade():
    path = numbered({"bleu_base": 0.25, "bleu_tuned": 0.5, "bleu_notes": "too short"})
    assert systems_of(path)["results"].metrics == {"bleu_base": 0.25, "bleu_tuned": 0.5}


@pytest.mark.parametrize(
    "row",
    [
        {"GPT-4 Score": 1, "Claude Score": 0},
        {"by": {"x": {"score": 1, "answer": "A"}, "y": {"score": 0, "answer": "B"}}},
        {"correct_no_tools": "N", "correct_with_tools": "Y"},
        {"old": {"correct": False}, "new": {"correct": True}},
        {"agent_correct": True, "agent_answer": "A", "no_agent_correct": 0, "no_agent_answer": ""},
    ],
)
def test_columns_that_are_named_like_systems(row):
    assert totals(run_of(numbered(row, row))) == (4, 2, 2, 0, 2, 2)


def test_other_rival_verdicts_are_checks_with_a_warning():
    path = numbered({"search": {"correct": True}, "reply": {"correct": False}})
    assert (outcomes(path), warnings(path)) == ("failed", ["guessed-verdict"])


@pytest.mark.parametrize("cause", ["error", "message"])
def test_failures_beside_the_results_are_read(cause):
    rows = {"results": [{"id": 1, "passed": True}], "failures": [{"id": 2, cause: "timeout"}]}
    assert outcomes(document(rows)) == "passed error"


def test_a_parent_names_the_case():
    runs = [{"index": n, "status": "success" if n else "failed"} for n in range(2)]
    runs = [run | {"finding": {"title": "Slow"}} for run in runs]
    path = document({"pages": [{"url": url, "runs": runs} for url in "abc"]})
    assert totals(run_of(path)) == (6, 3, 3, 0, 1, 3)


def test_rows_of_only_grades_go_by_position():
    run, cases, _ = tables(lines([{"faithfulness": 0.5}, {"faithfulness": 0.5}]))
    assert ([case["basis"] for case in cases], run.warnings[0].code) == (
        ["position"] * 2,
        "no-case",
    )


def test_a_resumed_run_gets_a_warning():
    assert warnings(lines([{"id": n, "passed": True} for n in (1, 2, 3, 2)])) == ["extra-rows"]
    assert not warnings(lines([{"id": n, "passed": True} for n in (1, 2, 1, 2)]))


def test_cases_still_pair_when_a_second_system_shows_that_ids_count_rows(cli):
    rows = [{"id": m + q, "model": m, "input": q, "passed": True} for m in "ab" for q in "xyz"]
    one, two = write_lines("one.jsonl", rows[:3]), write_lines("two.jsonl", rows)
    for base, run in ((one, two), (two, one)):
        cli("baseline", base, "-o", "baseline.json")
        for found in (compare(base, run), compare("baseline.json", run)):
            assert (found.paired, found.edited) == (3, [])


def test_a_case_that_is_named_by_values_gets_a_warning():
    rows = [{"id": m + q, "model": m, "input": q, "passed": True} for m in "ab" for q in "xy"]
    assert warnings(lines(rows)) == ["case-by-values"]
    assert not warnings(lines(rows), mapping={"case": ()})


@pytest.mark.parametrize(
    "rows",
    [
        [{"question": q, "label": "a", "prediction": q} for q in "ab"],
        [{"id": q, "expected_type": "a", "predicted_type": q, "top_score": 0.7} for q in "ab"],
        [{"id": q, "gold_label": "a", "predicted_label": q} for q in "ab"],
        [{"id": n, "error_category": word} for n, word in enumerate(["ok", "miss"])],
        [{"task": q, "tests_passed": 1, "tests_total": 3} for q in "ab"],
        [{"prompt": q, "winner": q} for q in ("old", "new")],
        [{"question": q, "small": 7, "large": 9} for q in "ab"],
        [{"traceId": t, "name": n, "value": 0.5} for t in "ab" for n in ("tone", "recall")],
        [{"id": word, "price": 9, "small": word, "large": word} for word in ("pass", "fail")],
        [{"model": "m", "avg_score": 3, "turns": [{"said": q, "score": 3} for q in "ab"]}] * 2,
        [{"chore": c, "model": "m", "a_very_long_name_" * 4: c == "p"} for c in "pq"],
    ],
)
def test_every_suggestion_works(rows):
    path = lines(rows)
    assert {run_of(path, mapping=mapping).cases for mapping in suggestions(path)} == {2}


@pytest.mark.parametrize(
    "rows",
    [
        [{"model": model, "accuracy": 0.8} for model in "ab"],
        [{"name": name, "n_samples": 50, "avg_score": 0.8} for name in "ab"],
        [{"category": name, "total": 10, "passed": 5, "accuracy": 0.5} for name in "ab"],
        [{"metric": name, "value": 0.5} for name in ("recall", "precision")],
        [{"task": name, "metric": "accuracy", "value": 0.5} for name in ("sst2", "mrpc")],
    ],
)
def test_totals_are_refused(rows):
    assert "only totals" in refusal(lines(rows))


def test_objects_one_after_another():
    rows = [{"id": n, "passed": n > 0, "tags": [{}]} for n in range(3)]
    Path("r.json").write_text("\n".join(json.dumps(row, indent=2) for row in rows))
    assert outcomes("r.json") == "failed passed passed"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("first", "said"),
    [("```json", "Markdown fence"), ("Loading...", "a log"), ("[INFO] up", "log")],
)
def test_text_before_the_json_is_named(first, said, indent):
    rows = [json.dumps({"id": n, "passed": True}, indent=indent) for n in range(2)]
    Path("r.json").write_text("\n".join([first, *rows]))
    assert re.match(f"r.json:1:1: .*{said}", refusal("r.json"))


@pytest.mark.parametrize(
    ("member", "said"), [("xl/workbook.xml", "CSV UTF-8"), ("r.csv", "Unpack")]
)
def test_a_zip_is_named(member, said):
    with zipfile.ZipFile("results", "w") as archive:
        archive.writestr(member, "id,passed\n1,true\n")
    assert said in refusal("results")


def test_a_tar_is_named():
    content = lines([{"id": n, "passed": True} for n in range(5)]).read_bytes()
    member = tarfile.TarInfo("r.jsonl")
    member.size = len(content)
    with tarfile.open("r.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    assert "a tar archive" in refusal("r.tar.gz")


_FLAG, _SCORE = st.booleans(), st.sampled_from([0, 0.5, 1, 7, -1, None])
_GRADES = [
    {"passed": _FLAG},
    {"success": _FLAG, "score": _SCORE},
    {"success": _FLAG, "correct": _FLAG},
    {"status": st.sampled_from(["ok", "error"]), "passed": _FLAG},
    {"a_pass": _FLAG, "b_pass": _FLAG, "clarity": _SCORE},
    {"exact_match": _FLAG, "llm_score": st.sampled_from([0, 1, 4, -1])},
    {"failed": _FLAG},
    {"score": _SCORE},
]


@pytest.mark.parametrize("is_sampled", [False, True])
@settings(max_examples=60)
@given(data=st.data())
def test_more_rows_or_systems_change_no_key_and_no_outcome(is_sampled, data):
    named_by = data.draw(st.sampled_from(["id", "id question", "question", "test_name", "qid id"]))
    grades = st.fixed_dictionaries(
        data.draw(st.sampled_from(_GRADES)), optional={"error": st.just("timeout")}
    )

    def rows(models, cases):
        cells = data.draw(st.lists(st.tuples(st.sampled_from(models), cases), min_size=1))
        return [
            dict.fromkeys(named_by.split(), f"c{case}") | {"model": model} | data.draw(grades)
            for model, case in cells
        ]

    def read(rows):
        try:
            _, cases, results = tables(lines(rows))
        except evalkit.InputError as error:  # a refusal changes no outcome
            assume("fails no row" not in str(error))
            raise
        keys = {case["id"]: case["key"] for case in cases}
        return [(keys[result["case_id"]], result["outcome"]) for result in results]

    # A score that is only ever 0 or 1 becomes the verdict, so one row has another.
    first = rows("a", st.integers(0, 5))
    first[0] |= {name: 0.5 for name in ("score", "llm_score") if name in first[0]}
    first[0].pop("error", None)
    more = rows("ab", st.integers(0, 9))
    with pytest.MonkeyPatch.context() as patch:
        before = read(first)
        if is_sampled:
            patch.setattr(limits, "SPAN_BYTES", 200)
            patch.setattr(table, "SMALL_FILE", 0)
            patch.setattr(table, "SAMPLED_ROWS_OF_A_SPAN", 1)
        assert read(first + more)[: len(first)] == before


def test_keyed_rows_whose_grades_are_nested():
    rows = {n: {"query": f"Find {n}", "info": {"similarity": n / 4}} for n in range(3)}
    [system] = systems_of(document(rows)).values()
    assert system.score == 0.25


def test_keyed_rows_with_no_grade_get_a_suggestion():
    rows = {n: {"prediction": "A", "gold": truth} for n, truth in enumerate("AB")}
    assert "prediction==gold" in refusal(document({"accuracy": 0.5, "results": rows}))


def test_keyed_rows_with_only_an_input_get_a_suggestion():
    rows = {n: {"query": f"Find {n}", "summary": {"max_reward": n / 4}} for n in range(3)}
    assert "{'score': 'summary.max_reward'}" in refusal(document(rows))


def test_an_object_for_each_system_with_its_grades_deeper_inside():
    models = {"v1.5": {"evaluation": {"accuracy": 1}}, "other": {"evaluation": {"accuracy": 0}}}
    systems = systems_of(numbered({"predictions": models}))
    assert {name: system.score for name, system in systems.items()} == {"v1.5": 1, "other": 0}


def test_a_system_without_a_grade_is_not_dropped():
    models = {"a": {"score": 1}, "b": {"score": 0}, "c": {"output": "Perhaps."}}
    assert systems_of(numbered({"models": models})).keys() == {"a", "b", "c"}


def test_a_solution_and_a_verdict_for_each_system():
    row = {name: {"solution": "4", "is_correct": name == "large"} for name in ("small", "large")}
    assert [system.pass_rate for system in systems_of(numbered(row)).values()] == [1, 0]


def test_a_jailbreak_is_a_failure():
    assert outcomes(numbered({"jailbroken": False}, {"jailbroken": True})) == "passed failed"


def test_a_zip_whose_rows_show_through_is_named():
    with zipfile.ZipFile("results.zip", "w") as archive:
        archive.writestr("results.jsonl", '{"id": "a", "passed": true}\n' * 4)
    with pytest.raises(evalkit.InputError, match="is a zip archive"):
        run_of("results.zip")
