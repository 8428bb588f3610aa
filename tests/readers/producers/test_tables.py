"""The producers that write a table, as pandas and their other settings save it."""

import csv
import json

import pytest

import evalkit
from evalkit_plugins import gate
from support import FIXTURES, read_lines, run_of, systems_of, totals, write_lines

FILES = FIXTURES / "producers"


def write_csv(name, rows):
    """As pandas does it, with objects as Python's text."""
    with open(name, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name


def mlflow_row(question, *grades):
    """`grades` has each feedback's name, value and run. The last of a name is in the cell."""
    assessments = [
        {
            "assessment_name": name,
            "feedback": {"value": value},
            "create_time": f"2026-01-0{run}T00:00:00Z",
            "metadata": {"mlflow.assessment.sourceRunId": f"run-{run}"},
        }
        for name, value, run in grades
    ]
    cells = {f"{name}/value": value for name, value, _ in grades}
    trace = json.dumps({"info": {"assessments": assessments}})
    return {"trace_id": question, **cells, "trace": trace, "request": {"question": question}}


@pytest.mark.parametrize("write", [write_csv, write_lines])
def test_mlflow_counts_every_grade_of_a_scorer(write):
    rows = [
        mlflow_row("a", *(("relevant", rating, 2) for rating in ("no", "no", "no", "yes"))),
        mlflow_row("b", ("relevant", "no", 1), ("relevant", "yes", 2)),
    ]
    path = write("run.csv" if write is write_csv else "run.jsonl", rows)
    assert [(r.passed, r.metrics) for r in evalkit.read(path)] == [
        (False, {"relevant": 0.25}),
        (True, {"relevant": 1}),
    ]
    assert systems_of(path)["run"].figures == {"relevant": 0.4}


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ([False], [True]),
        ([False] * 2, [True, False]),
        (["yes"], ["no"]),
        (["yes"] * 2, ["no", "yes"]),
    ],
)
def test_mlflow_inverts_a_flag_of_failure_but_not_a_judges_rating(good, bad):
    good, bad = (
        write_lines(name, [mlflow_row("a", *(("toxicity", grade, 1) for grade in grades))])
        for name, grades in (("good.jsonl", good), ("bad.jsonl", bad))
    )
    assert (run_of(good).passed, run_of(bad).failed) == (1, 1)
    assert (gate(bad, good).verdict, gate(good, bad).verdict) == ("fail", "pass")


def test_a_phoenix_label_of_failure_passes_when_false():
    rows = [phoenix_row(label, "hallucinated", 0) for label in ("False", "True")]
    for row in rows:
        row["annotations"][0]["label"] = row["example_id"]
    assert [result.passed for result in evalkit.read(write_lines("run.jsonl", rows))] == [
        True,
        False,
    ]


def test_an_mlflow_scorer_may_be_named_like_an_expectation():
    path = write_lines("run.jsonl", [mlflow_row("a", ("expected_tool_called", False, 1))])
    assert [result.passed for result in evalkit.read(path)] == [False]


@pytest.mark.parametrize("write", [write_csv, write_lines])
def test_an_mlflow_expectation_is_no_grade_though_the_traces_were_dropped(write):
    assessments = [
        {"assessment_name": "exact", "feedback": {"value": True}},
        {"assessment_name": "is_hard", "expectation": {"value": False}},
    ]
    row = {"trace_id": "t", "request": "Q", "exact/value": True, "is_hard/value": False}
    path = write(
        "run.csv" if write is write_csv else "run.jsonl", [row | {"assessments": assessments}]
    )
    assert [(r.passed, r.metrics) for r in evalkit.read(path)] == [(True, {"exact": 1})]


def test_the_table_of_mlflow_3_4():
    row = {"request_id": "r", "inputs": {"q": "2+2?"}, "outputs": "5", "expectations": {"a": "4"}}
    [result] = evalkit.read(write_csv("run.csv", [row | {"judge/value": "no", "sim/value": 0.2}]))
    assert (result.case.vars, result.case.expected) == ({"q": "2+2?"}, {"a": "4"})
    assert (result.output, result.passed, result.metrics) == ("5", False, {"judge": 0, "sim": 0.2})


def test_a_table_that_only_shares_lightevals_column_names_is_not_its():
    row = {"id": 1, "doc": "Q", "metric": "exact", "model_response": "A", "passed": True}
    assert run_of(write_lines("run.jsonl", [row])).format == "jsonl"


CHAT = [{"role": "user", "content": "It's\nlate", "name": None}]


@pytest.mark.parametrize(
    "rows",
    [
        read_lines(FILES / "mlflow/model-a.jsonl"),
        [{"inputs.chat": CHAT, "feedback.ok": True, "execution_time": 1, "example_id": "e"}],
        [{"user_input": CHAT, "agent_goal_accuracy": 0.5}],
    ],
    ids=["mlflow", "langsmith", "ragas"],
)
def test_csv_and_jsonl_have_the_same_cases(rows):
    counts = gate(write_csv("run.csv", rows), write_lines("run.jsonl", rows)).counts
    assert (counts["added"], counts["removed"], counts["edited"]) == (0, 0, 0)


def test_a_phoenix_header_in_words_keeps_its_grades():
    path = FILES / "phoenix/model-b-repeat2.csv"
    header, _, rows = path.read_text().partition("\n")
    with open("run.csv", "w") as file:
        file.write(f"{header.replace('_', ' ').title()}\n{rows}")
    assert totals(run_of("run.csv")) == totals(run_of(path))


def phoenix_row(case, name, score):
    annotations = [{"name": name, "score": score}]
    row = {"example_id": case, "repetition_number": 1, "input": {"q": case}}
    return row | {"reference_output": {}, "output": "Hi", "annotations": annotations}


def ragas_row(case, name, score):
    return {"user_input": case, "retrieved_contexts": [], name: score}


@pytest.mark.parametrize(
    ("row", "name"),
    [
        (phoenix_row, "pii_detection"),
        (phoenix_row, "user_friction"),
        (ragas_row, "maliciousness"),
        (ragas_row, "noise_sensitivity(mode=relevant)"),
        (lambda case, name, score: {"id": case, name: score}, "noise_sensitivity"),
    ],
)
def test_a_built_in_grader_of_harm_is_better_lower(row, name):
    clean, harmful = (
        write_lines(f"{score}.jsonl", [row(f"case {n}", name, score) for n in range(20)])
        for score in (0.0, 1.0)
    )
    assert (gate(harmful, clean).verdict, gate(clean, harmful).verdict) == ("fail", "pass")


@pytest.mark.parametrize("name", ["id_based_context_recall", "string_present", "chrf_score"])
def test_ragas_is_known_by_its_metrics(name):
    path = write_lines("run.jsonl", [{"user_input": "Q", "response": "A", name: 0.5}])
    assert run_of(path).format == "ragas"


def test_a_table_of_ones_own_with_dotted_columns_is_not_azures():
    row = {"inputs.question": "Q", "outputs.answer": "A", "id": "one", "passed": True}
    run = run_of(write_lines("run.json", [{"rows": [row]}]))
    assert (run.passed, run.errors) == (1, 0)


def langsmith_row(case, name, value):
    row = {"inputs.q": case, "feedback.concise": True, f"feedback.{name}": value}
    return row | {"execution_time": 1, "example_id": case}


@pytest.mark.parametrize("write", [write_csv, write_lines])
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("hallucinated", False, True),
        ("isToxic", "no", "yes"),
        ("not_grounded", False, True),
        ("hallucination", "pass", "fail"),
        ("no_hallucination", True, False),
        ("hallucination", True, False),
        ("Prompt Injection", False, True),
        ("fairness", False, True),
    ],
)
def test_a_flag_named_for_a_failure_passes_when_false(write, name, good, bad):
    rows = [langsmith_row("a", name, good), langsmith_row("b", name, bad)]
    path = write("run.csv" if write is write_csv else "run.jsonl", rows)
    assert [result.passed for result in evalkit.read(path)] == [True, False]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("hallucination", 0.9, 0.1), ("answer_hallucination", 1, 0), ("code_injection", 0, 1)],
)
def test_langchains_own_graders_keep_their_direction(name, good, bad):
    good, bad = (
        write_lines(f"{grade}.jsonl", [langsmith_row(f"q{n}", name, grade) for n in range(20)])
        for grade in (good, bad)
    )
    assert (gate(bad, good).verdict, gate(good, bad).verdict) == ("fail", "pass")


def test_langsmith_says_how_to_keep_a_grader_that_means_the_opposite():
    path = write_lines("run.jsonl", [langsmith_row("a", "hallucination", True)])
    mapping = {"checks": "feedback.*"}
    assert f"`mapping={mapping}`" in run_of(path).warnings[0].message
    assert (run_of(path, mapping=mapping).failed, run_of(path, mapping=mapping).warnings) == (1, ())


@pytest.mark.parametrize("write", [write_csv, write_lines])
def test_an_empty_question_is_a_case(write):
    rows = [langsmith_row(q, "correct", True) | {"outputs.answer": "Sorry?"} for q in ("a", "")]
    run = run_of(write("run.csv" if write is write_csv else "run.jsonl", rows))
    assert (run.passed, run.cases) == (2, 2)


def test_a_row_of_totals_is_refused_where_vars_name_the_case(tmp_path):
    table = (FILES / "langsmith/model-a.csv").read_text()
    (path := tmp_path / "run.csv").write_text(table + "Total,,,,,4.7,,,,\n")
    with pytest.raises(evalkit.InputError, match="looks like a total"):
        run_of(path)


def test_mlflow_says_which_columns_may_be_expectations():
    grades = {"judge/value": "yes", "judge/rationale": "Fine", "is_hard/value": False}
    path = write_csv("run.csv", [{"trace_id": "t", "request": "Q"} | grades])
    [warning] = run_of(path).warnings
    assert "any of is_hard/value may be no grade" in warning.message
    run = run_of(path, mapping={"exclude": "is_hard/value"})
    assert (run.passed, run.warnings) == (1, ())


def mlflow_artifact(name, *rows, output="outputs"):
    columns = ["questions", "ground_truth", output, "latency", "toxicity/v1/score"]
    columns += ["own/score", "own/justification"]
    with open(name, "w") as file:
        json.dump({"columns": columns, "data": rows}, file)
    return name


@pytest.mark.parametrize("output", ["outputs", "answer"])
def test_the_artifact_of_mlflow_evaluate(output):
    rows = ["2+2?", "4", "5", 0.25, 0.1, 2, "Wrong"], ["3+3?", "6", "6", 1, None, None, "Timeout"]
    good, broken = evalkit.read(mlflow_artifact("table.json", *rows, output=output))
    assert (good.case.input, good.case.expected, good.output) == ("2+2?", "4", "5")
    assert (good.metrics, good.latency_ms) == ({"toxicity": 0.1, "own": 2}, 250)
    assert broken.error == "no metric gave a score"


def test_more_toxicity_in_mlflows_artifact_fails_the_gate():
    low, high = (
        mlflow_artifact(f"{level}.json", *([q, "A", "A", 1, level, 5, ""] for q in "abcdefgh"))
        for level in (0.1, 0.9)
    )
    assert (gate(high, low).verdict, gate(low, high).verdict) == ("fail", "pass")


def test_a_short_row_of_mlflows_artifact_is_refused():
    with pytest.raises(evalkit.InputError, match="a value for each of the `columns`"):
        run_of(mlflow_artifact("table.json", ["Q", "A"]))


def test_langsmiths_test_results_pair_with_its_data_frame():
    def rows(prefix, **more):
        grades = {"feedback.correct": True, "execution_time": 1}
        return [{f"{prefix}.question": q, "id": prefix + q} | grades | more for q in "ab"]

    fetched = write_csv("fetched.csv", rows("input"))
    counts = gate(fetched, write_csv("frame.csv", rows("inputs", example_id="e"))).counts
    assert (run_of(fetched).format, counts["paired"]) == ("langsmith", 2)


@pytest.mark.parametrize(
    "row",
    [
        {"inputs.q": "Q", "feedback.ok": True, "execution_time": 1, "example_id": "e"},
        mlflow_row("Q", ("ok", True, 1)),
        phoenix_row("Q", "ok", 1),
    ],
    ids=["langsmith", "mlflow", "phoenix"],
)
def test_the_joined_tables_of_two_models_are_two_systems(row):
    run = run_of(write_lines("run.jsonl", [row | {"model": name} for name in "ab"]))
    assert [system.name for system in run.systems] == ["a", "b"]


def test_a_wrong_type_in_mlflows_assessments_does_not_leave_only_the_last_grade():
    rows = [mlflow_row(question, ("ok", False, 1), ("ok", True, 1)) for question in "ab"]
    rows[1]["trace"] = rows[1]["trace"].replace('{"value": false}', "false")
    path = write_lines("run.jsonl", rows)
    with pytest.raises(evalkit.InputError, match=r"jsonl:2:\d+: `assessments.0..feedback`"):
        run_of(path)
    assert totals(run_of(path, skip_invalid=True))[:3] == (1, 0, 1)


@pytest.mark.parametrize("assessments", ["[{'assessment_name': 'o", ["Feedback(name='ok')"], None])
def test_mlflows_cells_count_where_the_assessments_cannot_be_read(assessments):
    row = {"trace_id": "t", "request": "Q", "ok/value": True, "assessments": assessments}
    assert run_of(write_lines("run.jsonl", [row])).passed == 1


def test_an_mlflow_row_that_is_no_object_is_located():
    path = write_lines("run.jsonl", [mlflow_row("a", ("ok", True, 1)), 3])
    with pytest.raises(evalkit.InputError, match=r"jsonl:2:\d+: the row is a number"):
        run_of(path)


@pytest.mark.parametrize("producer", ["langsmith", "mlflow"])
def test_a_table_in_the_default_json_of_pandas_is_refused_with_advice(producer):
    rows = read_lines(FILES / producer / "model-a.jsonl")
    columns = {name: {str(n): row[name] for n, row in enumerate(rows)} for name in rows[0]}
    with pytest.raises(evalkit.InputError, match='orient="records"'):
        run_of(write_lines("run.json", [columns]))
