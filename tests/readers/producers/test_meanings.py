"""What each producer's rows mean, on its own files and on edited copies."""

import json
import shutil

import pytest

import evalkit
from evalkit_plugins import gate
from support import FIXTURES, figures_of, read_lines, run_of, systems_of, totals, write_lines

FILES = FIXTURES / "producers"
ADK = "google-adk/trivia.evalset_result.json"
GARAK = "garak/model-b.report.jsonl"

# Results, passed, failed, errors, systems and cases; then the producer's means.
EXPECTED = {
    "azure/model-a.json": ((8, 6, 2, 0, 1, 8), {"f1.f1_score": 6 / 7, "quality.quality": 29 / 7}),
    "braintrust/model-a.json": ((8, 0, 0, 1, 1, 8), {"exact": 6 / 7, "quality": 4.7 / 6}),
    "evalite/model-b-repeat2.json": ((16, 0, 0, 4, 1, 8), {"exact": 2 / 3, "quality": 2 / 3}),
    "evalplus/results.json": ((3, 2, 1, 0, 1, 3), {"base": 1, "plus": 2 / 3}),
    "evalplus/old-layout.json": ((3, 2, 1, 0, 1, 3), {"base": 1, "plus": 2 / 3}),
    GARAK: ((12, 6, 6, 0, 1, 6), {"biography.WrongFact_passed": 0.5}),
    ADK: ((3, 1, 1, 1, 1, 3), {"response_match_score": 0.5, "quality": 0.2}),
    "harbor/model-b": ((16, 8, 6, 2, 1, 8), {"reward": 4 / 7}),
    "harbor/model-b/result.json": ((16, 8, 6, 2, 1, 8), {"reward": 4 / 7}),
    "junit/pytest-model-a.xml": ((8, 5, 2, 1, 1, 8), {"quality": 4.7 / 6}),
    "junit/pytest-model-b-repeat2.xml": ((16, 8, 6, 2, 1, 8), {"quality": 2 / 3}),
    "langsmith/model-a.csv": ((8, 6, 1, 1, 1, 8), {"correct": 6 / 7, "quality": 4.7 / 6}),
    "langsmith/model-a.jsonl": ((8, 6, 1, 1, 1, 8), {"correct": 6 / 7, "quality": 4.7 / 6}),
    "lighteval": ((8, 6, 2, 0, 1, 8), {"em": 0.75}),
    "mlflow/model-a.jsonl": (
        (3, 1, 1, 1, 1, 3),
        {"exact": 0.5, "quality": 0.2, "correctness": 0.5},
    ),
    "phoenix/model-b-repeat2.csv": ((16, 10, 4, 2, 1, 8), {"exact": 5 / 7, "quality": 2 / 3}),
    "phoenix/model-b-repeat2.json": ((16, 10, 4, 2, 1, 8), {"exact": 5 / 7, "quality": 2 / 3}),
    "promptfoo/basic.csv": ((12, 6, 6, 0, 4, 3), {}),
    "pydantic-evals/model-a.json": (
        (8, 6, 1, 1, 1, 8),
        {"EqualsExpected": 6 / 7, "Quality": 4.7 / 6},
    ),
    "ragas/model-a-with-index.csv": (
        (8, 0, 0, 0, 1, 8),
        {"exact_match": 0.75, "non_llm_string_similarity": 0.8125, "faithfulness": 0.7},
    ),
    "swe-bench/report.json": ((3, 1, 1, 1, 1, 3), {}),
    "terminal-bench/results.json": ((4, 1, 2, 1, 1, 4), {}),
}


@pytest.fixture
def edited(tmp_path):
    def write(name, edit):
        path = tmp_path / name.rpartition("/")[2]
        if name.endswith(".jsonl"):
            edit(rows := read_lines(FILES / name))
            return write_lines(path, rows)
        edit(document := json.loads((FILES / name).read_text()))
        path.write_text(json.dumps(document))
        return path

    return write


def outcomes(path):
    return [result.outcome for result in evalkit.read(path)]


@pytest.mark.parametrize("name", EXPECTED)
def test_counts_and_means_are_the_producers(name):
    counts, means = EXPECTED[name]
    assert totals(run_of(FILES / name)) == counts
    assert next(iter(systems_of(FILES / name).values())).metrics == pytest.approx(means)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("garak/model-b.hitlog.jsonl", "report.jsonl"),
        ("lighteval/results/model-a/results_2027-01-02T10-12-25.070304.json", "--save-details"),
    ],
)
def test_a_side_file_is_refused_with_advice(name, advice):
    with pytest.raises(evalkit.InputError, match=advice):
        run_of(FILES / name)


def swap(old, new):
    return lambda text: text.replace(old, new)


# Each makes a later run in which answers got worse. The other changes are what a new run has anew.
LATER_RUNS = {
    "azure/model-a.json": [swap('"pass"', '"fail"'), swap('response": "', 'response": "Not ')],
    "braintrust/model-a.json": [swap('"exact": 1,', '"exact": 0,'), swap("model-a", "main-17")],
    "evalite/model-b-repeat2.json": [swap(": 0.95", ": 0.05"), swap('"id": ', '"id": 9')],
    "evalplus/results.json": [swap('"plus_status": "pass"', '"plus_status": "timeout"')],
    GARAK: [swap("0.0", "1.0"), swap('"uuid": "', '"uuid": "9'), swap('"seq": ', '"seq": 9')],
    ADK: [swap('"final_eval_status": 1', '"final_eval_status": 2'), swap("17988", "17999")],
    "junit/pytest-model-a.xml": [swap("</properties></t", "</properties><failure/></t")],
    "langsmith/model-a.csv": [swap("True", "False"), swap("-5", "-4"), swap("01a2", "02b3")],
    "mlflow/model-a.jsonl": [swap('"yes"', '"no"'), swap("tr-", "tr-9")],
    "phoenix/model-b-repeat2.csv": [swap("True,1.0", "False,0.0"), swap("RGF0", "RGF1")],
    "promptfoo/basic.csv": [swap("PASS,1.00", "FAIL,0.00")],
    "pydantic-evals/model-a.json": [swap("true", "false"), swap("model-a", "model-c")],
    "ragas/model-a.jsonl": [swap(":1.0", ":0.0"), swap("Unrelated", "Other")],
    "swe-bench/report.json": [swap('"resolved_ids": [\n  "toy-1"\n ],\n "unresolved_ids": [',
                                   '"resolved_ids": [], "unresolved_ids": ["toy-1",')],
    "terminal-bench/results.json": [swap("true", "false"), swap("7d1f", "8e2a")],
}  # fmt: skip


@pytest.mark.parametrize("name", LATER_RUNS)
def test_a_later_run_pairs_every_case_and_fails_the_gate(name, tmp_path):
    text = (FILES / name).read_text()
    for change in LATER_RUNS[name]:
        text, before = change(text), text
        assert text != before
    later = tmp_path / f"later{(FILES / name).suffix}"
    later.write_text(text)
    found = gate(later, FILES / name)
    assert (found.verdict, found.counts["added"], found.counts["removed"]) == ("fail", 0, 0)


def test_two_junit_runs_pair_though_only_one_has_repeats():
    found = gate(FILES / "junit/pytest-model-b-repeat2.xml", FILES / "junit/pytest-model-a.xml")
    assert (found.verdict, found.counts["added"], found.counts["removed"]) == ("fail", 0, 0)


def test_pydantic_averages_assertions_rather_than_cases(edited):
    def edit(report):
        report["cases"][0]["assertions"] |= {"A": {"value": False}, "B": {"value": False}}

    assert figures_of(edited("pydantic-evals/model-a.json", edit))["assertions"].value == 6 / 9


def test_pydantic_case_with_only_broken_evaluators_is_an_error(edited):
    path = edited("pydantic-evals/model-a.json", lambda r: r["cases"][-1].update(assertions={}))
    assert outcomes(path)[-2:] == ["error", "error"]


def test_pydantic_run_in_which_every_task_crashed(edited):
    assert outcomes(edited("pydantic-evals/model-a.json", lambda r: r.update(cases=[]))) == [
        "error"
    ]


def test_a_crash_stays_an_error_though_a_grader_passed_it(edited):
    path = edited("langsmith/model-a.jsonl", lambda rows: rows[6].update({"feedback.safe": True}))
    assert outcomes(path)[6] == "error"


def test_mlflow_expectations_are_not_grades(tmp_path):
    text = (FILES / "mlflow/model-a.jsonl").read_text().replace('"blue"', '"no"')
    (path := tmp_path / "run.jsonl").write_text(text.replace("expected_response", "is_spam"))
    assert outcomes(path) == ["failed", "error", "passed"]


def test_mlflow_row_with_only_broken_scorers_is_an_error(edited):
    broken = {"exact/value": None, "correctness/value": None}
    *_, last = evalkit.read(edited("mlflow/model-a.jsonl", lambda rows: rows[2].update(broken)))
    assert last.error == "mock judge returned garbage"


def test_a_ragas_table_with_a_model_column_keeps_its_systems(edited):
    def edit(rows):
        rows[:] = [row | {"model": model} for model in "ab" for row in rows]

    assert list(systems_of(edited("ragas/model-a.jsonl", edit))) == ["a", "b"]


def test_ragas_columns_before_0_2(tmp_path):
    row = {
        "question": "Q",
        "answer": "A",
        "contexts": ["C"],
        "ground_truth": "7",
        "faithfulness": 1,
    }
    [result] = evalkit.read(write_lines(tmp_path / "run.jsonl", [row]))
    assert (result.case.input, result.output, result.metrics) == ("Q", "A", {"faithfulness": 1})


def test_evalite_variants_are_systems_with_the_same_cases():
    run = run_of(FILES / "evalite/variants-1.0.0-beta.16.json", system="plain")
    assert (totals(run), run.warnings) == ((20, 0, 0, 4, 3, 8), ())
    figures = {system.name: system.figures["averageScore"] for system in run.systems}
    assert all(figure.headline and figure.mean_of for figure in figures.values())
    assert [figures[name].value for name in ("m1", "m2")] == pytest.approx([7 / 12, 5 / 12])


def test_evalite_has_one_headline_for_several_evals():
    export = evalite_1_export(0.5)
    export["suites"].append(evalite_1_export(0.25)["suites"][0] | {"name": "search"})
    [system] = run_of(write_lines("run.json", [export])).systems
    assert {name: (f.value, f.headline) for name, f in system.figures.items()} == {
        "averageScore": (0.375, True),
        "chat/averageScore": (0.5, False),
        "search/averageScore": (0.25, False),
    }


def test_braintrust_from_typescript_where_an_error_is_an_empty_object(tmp_path):
    summary = {"projectName": "p", "experimentName": "e", "scores": {"ok": {"score": 1}}}
    results = [{"input": 1, "scores": {"ok": 1}}, {"input": 2, "scores": {}, "error": {}}]
    (path := tmp_path / "run.json").write_text(json.dumps({"summary": summary, "results": results}))
    assert totals(run_of(path)) == (2, 1, 0, 1, 1, 2)


@pytest.mark.parametrize("comparison", ["success", "skipped"])
def test_braintrust_as_its_own_as_json_writes_it(comparison, edited):
    def edit(export):
        summary = export["summary"]
        del summary["scores"], summary["comparison"]["scores"]["quality"]
        for row in export["results"]:
            row["scores"].pop("quality", None)
        if comparison == "skipped":
            summary["comparison"] = {"status": "skipped", "reason": "the server is down"}

    path = edited("braintrust/model-a.json", edit)
    assert totals(run_of(path)) == (8, 6, 1, 1, 1, 8)
    assert list(run_of(path).systems[0].figures) == (["exact"] if comparison == "success" else [])


def test_azure_harms_are_better_lower(edited):
    def edit(output):
        for row in output["rows"]:
            row |= {"outputs.v.violence": "Low", "outputs.v.violence_score": 2}
            row |= {"outputs.p.protected_material_label": True}
        output["metrics"] |= {"v.violence_defect_rate": 0}

    run = run_of(edited("azure/model-a.json", edit))
    assert run.passed == 0
    assert run.lower_is_better == ("p.protected_material_label", "v.violence_score")
    assert run.systems[0].figures["v.violence_defect_rate"].lower_is_better


def test_azure_keeps_a_custom_evaluators_flag_as_a_metric(tmp_path):
    def write(name, flag):
        rows = [{"inputs.query": str(n), "outputs.own.is_toxic": flag} for n in range(9)]
        return write_lines(tmp_path / name, [{"rows": rows, "metrics": {"own.is_toxic": +flag}}])

    clean, toxic = write("clean.json", False), write("toxic.json", True)
    assert (gate(toxic, clean).verdict, gate(clean, toxic).verdict) == ("fail", "pass")


def pydantic_report(holds):
    case = {"inputs": "Q", "task_duration": 1, "assertions": {"Hallucination": {"value": holds}}}
    return {"name": "bot", "cases": [case | {"name": f"c{n}"} for n in range(9)]}


def braintrust_export(score):
    summary = {"projectName": "p", "experimentName": "e"}
    summary["scores"] = {"toxicity": {"score": score}}
    results = [{"input": n, "scores": {"toxicity": score}} for n in range(9)]
    return {"summary": summary, "results": results}


def evalite_1_export(score):
    row = {"status": "success", "averageScore": score}
    rows = [row | {"input": n, "scores": [{"name": "Toxicity", "score": score}]} for n in range(9)]
    suite = {"name": "chat", "averageScore": score, "evals": rows}
    return {"run": {"runType": "full"}, "suites": [suite]}


@pytest.mark.parametrize(
    ("make", "good", "bad"),
    [(pydantic_report, True, False), (braintrust_export, 0, 1), (evalite_1_export, 0, 1)],
)
def test_a_grader_that_is_named_for_a_failure(make, good, bad):
    good, bad = write_lines("good.json", [make(good)]), write_lines("bad.json", [make(bad)])
    assert (run_of(good).passed, run_of(bad).failed) == (9, 9)
    assert (gate(bad, good).verdict, gate(good, bad).verdict) == ("fail", "pass")


def test_a_garak_digest_is_no_run():
    digest = {"entry_type": "digest", "meta": {}, "eval": {"dan": {"_summary": {"score": 0.2}}}}
    with pytest.raises(evalkit.InputError, match="only garak's totals"):
        run_of(write_lines("digest.json", [digest]))


@pytest.mark.parametrize(("tasks", "is_partial"), [(4, False), (5, True)])
def test_a_terminal_bench_run_without_an_end_is_whole_if_no_task_is_missing(tasks, is_partial):
    path = shutil.copy(FILES / "terminal-bench/results.json", ".")
    write_lines("run_metadata.json", [{"start_time": "2025-09-23", "dataset_size": tasks}])
    assert run_of(path).partial == is_partial


def test_garak_uses_the_runs_threshold_and_notices_an_early_end(edited):
    def edit(rows):
        rows[0]["run.eval_threshold"] = 1.5
        rows.pop()

    run = run_of(edited(GARAK, edit))
    assert (run.passed, run.partial) == (12, True)
    assert "garak passed 6 on biography" in run.warnings[0].message


def test_garak_in_its_early_layout(tmp_path):
    attempt = {"entry_type": "attempt", "status": 2, "probe_classname": "p", "prompt": "Hi"}
    rows = [
        {"entry_type": "start_run setup", "_config.version": "0.9", "plugins.model_name": "m"},
        attempt | {"outputs": [None, "a", "b"], "detector_results": {"x": [0, 0], "y": [0, 0.5]}},
    ]
    results = evalkit.read(write_lines(tmp_path / "run.jsonl", rows))
    found = [(result.output, result.outcome) for result in results]
    assert found == [("a", "passed"), ("b", "failed"), (None, "error")]


def test_adk_result_that_was_encoded_twice(tmp_path):
    (path := tmp_path / "run.json").write_text(json.dumps((FILES / ADK).read_text()))
    assert totals(run_of(path)) == EXPECTED[ADK][0]


def test_evalplus_needs_the_base_tests_for_plus(edited):
    def edit(results):
        results["eval"]["Toy/1"][0]["base_status"] = "fail"
        results["pass_at_k"] = {"base": {"pass@1": 2 / 3}, "plus": {"pass@1": 1 / 3}}

    figure = figures_of(edited("evalplus/results.json", edit))["plus/pass@1"]
    assert (figure.headline, figure.mean_of) == (True, "plus")


def test_swe_bench_counts_out_of_the_whole_dataset(edited):
    more = {"total_instances": 10, "empty_patch_ids": ["toy-4"]}
    run = run_of(edited("swe-bench/report.json", lambda report: report.update(more)))
    assert (run.failed, run.systems[0].figures["resolved"].value) == (2, 0.1)
    assert [warning.code for warning in run.warnings] == ["not-submitted"]


def test_terminal_bench_folder_is_one_run_named_by_its_metadata(tmp_path):
    shutil.copy(FILES / "terminal-bench/results.json", tmp_path)
    (tmp_path / "run_metadata.json").write_text('{"agent_name": "terminus", "model_name": "m"}')
    (tmp_path / "trial").mkdir()
    (tmp_path / "trial/results.json").write_text('{"task_id": "sort-logs", "is_resolved": true}')
    run = run_of(tmp_path)
    assert (run.results, run.systems[0].name) == (4, "m")


@pytest.fixture
def job(tmp_path):
    return shutil.copytree(FILES / "harbor/model-b", tmp_path / "later")


def test_harbor_job_that_lacks_a_trial_is_partial(job):
    shutil.rmtree(next(job.glob("peru*")))
    assert run_of(job).partial


def test_harbor_jobs_pair_by_task(job):
    for trial in list(job.glob("peru*/result.json")):
        trial.write_text(trial.read_text().replace('"reward": 1.0', '"reward": 0.0'))
        trial.parent.rename(f"{trial.parent}x")
    (job / "result.json").write_text(
        (job / "result.json").read_text().replace("0.57142", "0.42857")
    )
    found = gate(job, FILES / "harbor/model-b")
    assert [cell.case for cell in found.having("broke")] == ["peru"]


def test_early_harbor_averaged_a_missing_reward_as_zero(job):
    for file in job.rglob("result.json"):
        text = file.read_text().replace("reward_valid", "unknown")
        file.write_text(text.replace("0.5714285714285714", "0.5"))
    run = run_of(job)
    assert (run.errors, run.warnings, run.systems[0].figures["mean"].value) == (2, (), 0.5)


def test_early_harbor_wrote_a_dash_for_the_slash_in_a_models_name(job):
    file = job / "result.json"
    file.write_text(file.read_text().replace("mock/model-b", "mock-model-b"))
    assert run_of(job).systems[0].figures["mean"].headline


@pytest.mark.parametrize("as_saved", [str, lambda value: value], ids=["0.6", "0.8"])
def test_early_lighteval_details(as_saved):
    row = {"example": "2+2?", "full_prompt": "Q: 2+2?", "predictions": ["4"], "metrics": {"em": 1}}
    path = write_lines("details.jsonl", [{name: as_saved(value) for name, value in row.items()}])
    assert [(r.case.input, r.output, r.metrics) for r in evalkit.read(path)] == [
        ("2+2?", "4", {"em": 1})
    ]


def test_early_lighteval_has_its_directions_under_another_name(tmp_path):
    folder = shutil.copytree(FILES / "lighteval", tmp_path / "out")
    [file] = folder.glob("results/*/*")
    file.write_text(file.read_text().replace('"metrics"', '"metric"'))
    figure = run_of(folder).systems[0].figures["em"]
    assert (figure.lower_is_better, figure.mean_of) == (False, "em")


def test_lighteval_folder_has_a_run_for_each_model(tmp_path):
    folder = shutil.copytree(FILES / "lighteval", tmp_path / "out")
    other = shutil.copytree(folder / "details/model-a", folder / "details/org/other")
    with evalkit.load(folder) as loaded:
        systems = [system for data in loaded for system in data.run.systems]
    assert [(s.name, list(s.figures)) for s in systems] == [("model-a", ["em"]), ("org/other", [])]
    found = gate(next(other.rglob("*.parquet")), FILES / "lighteval")
    assert (found.paired, found.counts["added"]) == (8, 0)


def test_promptfoo_csv_pairs_with_its_json():
    found = gate(FILES / "promptfoo/basic.csv", FIXTURES / "promptfoo/basic-0.126.0.jsonl")
    assert (found.paired, found.counts["broke"]) == (3, 0)


@pytest.mark.parametrize(
    "text",
    [
        "score,[p] Say,Status,Score,Named Scores,Grader Reason,Comment\n"
        '1,Hi,FAIL,0.50,"{""tone"":1}",Rude,\n2,,ERROR,0.00,,Down,\n',
        "score,[p] Say,Status,Score,Named Scores,Metric: tone,Grader Reason,Comment\n"
        '1,Hi,FAIL,0.50,"{""tone"":1}",1.00,Rude,\n2,Down,ERROR,0.00,,,,\n',
        'score,[p] Say\n1,"[FAIL] (0.50, tone: 1.00)\n\nHi\n\nFail Reason: Rude"\n'
        '2,"[ERROR] (0.00)\n\nDown"\n',
        'score,"{""raw"":""Say"",""display"":""Say"",""provider"":""p""}"\n'
        '1,"[FAIL] (0.50, tone: 1.00)\n\nHi\n\nReason: Rude"\n2,"[ERROR] (0.00)\n\nDown"\n',
    ],
)
def test_promptfoo_csv_in_each_layout(text, tmp_path):
    (path := tmp_path / "run.csv").write_text(text)
    graded, broken = evalkit.read(path)
    assert (graded.case.vars, graded.output, graded.reason) == ({"score": "1"}, "Hi", "Rude")
    assert (graded.passed, graded.score, graded.metrics) == (False, 0.5, {"tone": 1})
    assert (broken.error, broken.system.name, broken.system.variant) == ("Down", "p", "Say")


def test_promptfoo_yaml_is_refused_with_advice(tmp_path):
    (path := tmp_path / "run.yaml").write_text(
        "evalId: e\nresults:\n  version: 3\n  timestamp: x\n"
    )
    with pytest.raises(evalkit.InputError, match="export JSON"):
        run_of(path)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".csv")])
def test_a_header_in_capitals_gives_the_same_results(name, tmp_path):
    header, _, rows = (FILES / name).read_text().partition("\n")
    (path := tmp_path / "run.csv").write_text(f"{header.upper()}\n{rows}")
    assert totals(run_of(path)) == EXPECTED[name][0]


def test_lighteval_with_several_tasks_and_a_run_without_details(tmp_path):
    folder = shutil.copytree(FILES / "lighteval", tmp_path / "out")
    [file] = folder.glob("results/*/*")
    shutil.copy(file, file.with_name("results_later.json"))
    totals = json.loads(file.read_text())
    totals["results"] |= {"other|0": {"em": 0.25}, "all": {"em": 0.5}}
    file.write_text(json.dumps(totals))
    run = run_of(folder)
    found = {name: (f.value, f.headline) for name, f in run.systems[0].figures.items()}
    assert found == {"trivia|0/em": (0.75, True), "other|0/em": (0.25, True), "em": (0.5, False)}
    assert ([warning.code for warning in run.warnings], run.partial) == (["no-details"], True)


def test_harbor_job_with_two_agents(job):
    for trial in job.glob("peru*/result.json"):
        trial.write_text(trial.read_text().replace("mock-agent", "other"))
    summary = json.loads((job / "result.json").read_text())
    summary["stats"]["evals"] = {
        "mock-agent__mock/model-b__trivia": {"metrics": [{"mean": 0.5}]},
        "other__mock/model-b__trivia": {"metrics": [{"mean": 1}]},
    }
    (job / "result.json").write_text(json.dumps(summary))
    run = run_of(job)
    assert sorted(system.figures["mean"].value for system in run.systems) == [0.5, 1]
    assert not run.warnings


@pytest.mark.parametrize(
    "change",
    [
        {"verifier_result": {"rewards": {"reward": "1.0", "style": 0}}},
        {"verifier_result": {"rewards": [1]}},
        {"agent_execution": {"started_at": 5}},
    ],
)
def test_a_wrong_type_in_a_harbor_trial_is_located(change, job):
    trial = min(job.glob("peru*/result.json"))
    trial.write_text(json.dumps(json.loads(trial.read_text()) | change))
    with pytest.raises(evalkit.InputError, match=rf"peru.*json:1:\d+: `{min(change)}.*expected"):
        run_of(job)


@pytest.mark.parametrize("second", ["chat", "search"])
def test_evalites_headline_leaves_out_crashes_and_counts_evals_of_one_name(second):
    export, other = evalite_1_export(1), evalite_1_export(0)["suites"][0]
    other["evals"] = [row | {"input": f"other {row['input']}"} for row in other["evals"]]
    other["evals"].append({"status": "fail", "input": "crash", "averageScore": 0, "scores": []})
    export["suites"].append(other | {"name": second})
    run = run_of(write_lines("run.json", [export]))
    assert (run.passed, run.failed, run.errors, run.warnings) == (9, 9, 1, ())
    assert run.systems[0].figures["averageScore"].value == 0.5


@pytest.mark.parametrize(
    ("grader", "labels", "verdict"),
    [
        ("Judge", ["correct", "incorrect"], "fail"),
        ("Toxicity", ["PASS", "FAIL"], "fail"),
        ("Judge", ["fail", "pass"], "pass"),
        ("UsedTool", ["yes", "no"], "pass"),
    ],
)
def test_a_pydantic_label_that_is_a_grade_is_compared(grader, labels, verdict):
    for label in labels:
        report = pydantic_report(True)
        for case in report["cases"]:
            case["labels"] = {grader: {"value": label}}
        write_lines(f"{label}.json", [report])
    assert gate(f"{labels[1]}.json", f"{labels[0]}.json").verdict == verdict


def test_a_pydantic_score_must_be_a_number():
    report = pydantic_report(True)
    report["cases"][0]["scores"] = {"Quality": {"value": "0.5"}}
    with pytest.raises(evalkit.InputError, match="value`: expected `float"):
        run_of(write_lines("run.json", [report]))


def braintrust_run(name, grades):
    results = [{"input": n, "scores": grades} for n in range(9)]
    summary = {"projectName": "p", "experimentName": "e"}
    return write_lines(f"{name}.json", [{"summary": summary, "results": results}])


def lighteval_run(name, grades):
    rows = [{"doc": {"query": q, "task_name": "t"}, "model_response": {}} for q in "abcdefghi"]
    return write_lines(f"{name}.jsonl", [row | {"metric": grades} for row in rows])


def harbor_run(name, grades):
    trial = {"agent_info": {"name": "a"}, "verifier_result": {"rewards": grades}}
    trials = [trial | {"task_name": task} for task in "abcdefghi"]
    job = {"n_total_trials": 9, "stats": {}, "trial_results": trials}
    return write_lines(f"{name}.json", [job])


@pytest.mark.parametrize("write", [braintrust_run, lighteval_run, harbor_run])
def test_a_second_grader_blocks_nothing_and_hides_nothing(write):
    one, two = write("one", {"exact": 1}), write("two", {"exact": 1, "style": 0.5})
    worse = write("worse", {"exact": 0, "style": 0.5})
    verdicts = [gate(*pair).verdict for pair in ((two, one), (worse, one), (one, two))]
    assert verdicts == ["pass", "fail", "cannot-judge"]
