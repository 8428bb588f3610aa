import hashlib
import json
import os
import re
import subprocess
from pathlib import Path

import psutil
import pytest

import evalkit
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.folders import read_dataset
from evalkit_plugins.datasets.judging import run_and_gate
from support import EVALKIT, ROOT, read_lines, write_lines

BASELINE = Path("datasets/capitals/baseline.json")
CASES = Path("datasets/capitals/cases.jsonl")
RUN = ("run", "capitals", "--model", "a")


pytestmark = pytest.mark.usefixtures("fake_promptfoo")


def plan(**behaviour):
    return {"FAKE_PROMPTFOO": json.dumps(behaviour)}


def run(*arguments, update=False, models=("a",), config=None, name="capitals", **behaviour):
    dataset = name and read_dataset(name)
    evaluation = Evaluation(
        dataset=dataset, config=config, models=() if config else models, arguments=arguments
    )
    env = os.environ | plan(**behaviour)
    return run_and_gate(evaluation, store(), env=env, update_baseline=update)


def store():
    return evalkit.open_store("evalkit.duckdb")


def codes(outcome):
    return [reason.code for reason in outcome.comparison.reasons]


def set_thresholds(**thresholds):
    manifest = {"name": "capitals", "type": "qa", "thresholds": thresholds}
    Path("datasets/capitals/dataset.json").write_text(json.dumps(manifest))


def last_call():
    return json.loads(Path("call.json").read_text())


def leftovers():
    return sorted(Path().glob("*evalkit-run-*"))


def own_config(name="evals/promptfooconfig.json"):
    config = {"prompts": ["{{n}}"], "providers": ["a"], "tests": [{"vars": {"n": 1}}]}
    Path(name).parent.mkdir(exist_ok=True)
    return write_lines(Path(name), [config])


def test_from_a_first_run_to_a_failing_gate(cli):
    first = cli(*RUN, "--model", "b", "--update-baseline", "--", "--repeat", "2")
    assert "of capitals: 8 results, 2 cases, 2 systems" in first.stdout
    assert f"Wrote {BASELINE}" in first.stdout
    assert last_call()["config"]["providers"] == ["a", "b"]
    before = BASELINE.read_bytes()

    env = plan(fail=[0]) | {"PROMPTFOO_FAILED_TEST_EXIT_CODE": "1"}
    reports = "--markdown", "gate.md", "--junit", "gate.xml"
    second = cli(*RUN, "--model", "b", "--tag", "pr=7", "--json", *reports, env=env, code=3)
    report = json.loads(second.stdout)
    assert "Promptfoo is talking" in second.stderr
    assert (report["verdict"], report["counts"]["broke"]) == ("fail", 2)
    assert (report["run"]["tags"], report["baseline_updated"]) == ({"pr": "7"}, False)
    assert "France" in Path("gate.md").read_text()
    assert "Japan" in Path("gate.xml").read_text()
    assert BASELINE.read_bytes() == before
    assert store().runs()[0].id == report["run"]["id"]
    assert [stored.suite for stored in store().runs()] == ["capitals"] * 2
    assert leftovers() == []


def test_without_a_baseline_the_other_thresholds_are_checked():
    set_thresholds(max_score_drop=0.1)
    outcome = run()
    assert outcome.comparison.verdict == "pass"
    assert "update_baseline=True" in outcome.comparison.notes[0].message
    assert not BASELINE.exists()
    set_thresholds(max_cost_usd=0.9, max_p95_latency_ms=99)
    assert codes(run(fail=[0])) == ["min-pass-rate", "max-p95-latency", "max-cost"]


def test_regressions_count_as_the_thresholds_say():
    run(update=True)
    set_thresholds(pass_rate=0.5)
    assert codes(run(fail=[0])) == ["broke"]
    set_thresholds(pass_rate=0.5, fail_on_regression=False)
    assert codes(run(fail=[0])) == []
    set_thresholds(pass_rate=0.5, fail_on_regression=False, max_score_drop=0.4)
    assert codes(run(fail=[0])) == ["max-drop"]


def test_options_beat_the_thresholds_and_the_settings(cli):
    Path("evalkit.toml").write_text(f'[run]\nconfig = "{own_config()}"')
    cli(*RUN, "--prompt", "Q: {{query}}", "--min-pass-rate", "50%", env=plan(fail=[0]))
    assert last_call()["config"]["prompts"] == ["Q: {{query}}"]


def test_a_baseline_of_superevals_own_pairs():
    cases = [
        {
            "key": hashlib.sha256(text.encode()).hexdigest()[:16],
            "vars": json.loads(text),
            "passed": True,
            "score": 1.0,
            "latency_ms": 0,
            "cost_usd": 0.0,
        }
        for text in (json.dumps(row["input"], ensure_ascii=False) for row in read_lines(CASES))
    ]
    header = {"run_id": "r", "dataset": "capitals", "ran_at": "", "providers": [], "summary": {}}
    write_lines(BASELINE, [header | {"cases": cases}])
    found = run(fail=[1]).comparison
    assert (found.paired, [cell.case for cell in found.having("broke")]) == (2, ["Japan"])


def test_an_update_accepts_a_regression_but_reports_it_once():
    set_thresholds(pass_rate=0)
    run(update=True)
    accepted = run(update=True, fail=[0])
    assert (accepted.comparison.verdict, accepted.is_baseline_updated) == ("fail", True)
    assert run(fail=[0]).comparison.verdict == "pass"


def test_a_run_with_ungraded_cells_is_no_baseline(cli):
    done = cli(*RUN, "--update-baseline", env=plan(error=[0]), code=4)
    assert "was not written" in done.stderr
    assert not BASELINE.exists()


@pytest.mark.parametrize(
    ("arguments", "behaviour", "said"),
    [
        ((), {"exit": 1}, "promptfoo exited with 1"),
        ((), {"kill": True}, "killed by signal 9"),
        ((), {"http": {"status": 401}}, "gave up when a provider answered HTTP 401"),
        ((), {"drafts": True}, "stopped before it finished"),
        ((), {"tail": '{"testIdx": '}, "results.jsonl:5"),
        ((), {"rows": 3}, "incomplete: promptfoo gave 3 results"),
        ((), {"rows": 2, "exit": 100}, "incomplete"),
        (("--repeat", "2"), {"rows": 4}, "incomplete: promptfoo gave 4 results on 1 case"),
        (("--repeat", "2"), {"rows": 6}, "incomplete"),
    ],
)
def test_a_broken_run_is_kept_but_neither_stored_nor_a_baseline(arguments, behaviour, said):
    with pytest.raises(evalkit.EvalkitError, match=said) as caught:
        run(*arguments, update=True, models=("a", "b"), **behaviour)
    [kept] = leftovers()
    assert caught.value.hint.endswith(str(kept.absolute() / "results.jsonl"))
    assert (kept / "results.jsonl").stat().st_size
    assert not BASELINE.exists()
    assert not Path("evalkit.duckdb").exists()


@pytest.mark.parametrize(("status", "said"), [(0, "wrote no results"), (1, "exited with 1")])
def test_nothing_is_kept_where_nothing_came(status, said):
    with pytest.raises(evalkit.EvalkitError, match=said) as caught:
        run(rows=0, exit=status)
    assert (caught.value.hint, leftovers()) == (None, [])


def test_an_old_promptfoo_never_gives_its_rows_ids():
    assert run(drafts=True, version="0.118.0").comparison.verdict == "pass"


def test_a_case_that_stands_twice_does_not_make_a_run_incomplete():
    write_lines(CASES, [*read_lines(CASES), read_lines(CASES)[0]])
    stored = run("--repeat", "2").summary.run
    assert (stored.results, stored.cases) == (6, 2)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupt_stops_promptfoo_too(cli, name):
    code = {"SIGINT": 130, "SIGTERM": 143}[name]
    error = cli(*RUN, "--update-baseline", env=plan(interrupt=name), code=code).stderr
    [kept] = leftovers()
    assert "the run was interrupted" in error
    assert f"{kept}/results.jsonl" in error
    assert not psutil.pid_exists(last_call()["pid"])
    assert not BASELINE.exists()


def test_a_closed_pipe_stops_neither_promptfoo_nor_the_gate():
    reading, writing = os.pipe()
    os.close(reading)
    command = [EVALKIT, *RUN, "--min-pass-rate", "1", "--junit", "junit.xml"]
    env = os.environ | plan(fail=[0])
    done = subprocess.run(command, stdout=writing, stderr=writing, env=env, timeout=60)
    os.close(writing)
    assert done.returncode == 3
    assert Path("junit.xml").exists()


def test_results_outlive_a_failed_ingest(cli):
    Path("evalkit.duckdb").write_text("not a store")
    kept = cli.error(*RUN, "--update-baseline").split("are kept in ")[1].strip()
    assert cli.json("show", kept)["results"] == 2
    assert not BASELINE.exists()


def test_what_can_be_foreseen_is_refused_before_promptfoo_starts(cli):
    assert "promptfoo is not on PATH" in cli.error(*RUN, env={"PATH": "nowhere"})
    assert "typo.json: no such file" in cli.error(*RUN, "--baseline", "typo.json")
    cli(*RUN, "--update-baseline", "--", "-n1", code=2)
    cli("run", "capitals", code=2)
    BASELINE.write_text("{")
    with pytest.raises(evalkit.InputError, match="malformed baseline"):
        run()
    Path("datasets/rewrite/cases.jsonl").unlink()
    with pytest.raises(evalkit.InputError, match="has no cases"):
        run(name="rewrite")
    assert not Path("call.json").exists()
    assert leftovers() == []


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"config": Path("c.yaml")}, "either `config=...` or `models=...`"),
        ({"dataset": None}, "needs a dataset"),
        ({"config": Path("c.yaml"), "models": (), "prompt": "p"}, "its own prompts"),
        ({"arguments": ["--tests=other.csv"]}, "--tests would change what is run"),
        ({"arguments": ["--resume"]}, "--resume would change what is run"),
    ],
)
def test_combinations_that_cannot_be_run(given, said):
    with pytest.raises(ValueError, match=said):
        Evaluation(**{"dataset": read_dataset("capitals"), "models": ["a"]} | given)


def test_a_filtered_run_is_partial():
    outcome = run("--filter-first-n", "1", update=True)
    assert (outcome.summary.run.results, codes(outcome)) == (1, ["partial"])
    assert outcome.summary.run.partial
    assert not BASELINE.exists()


def test_a_dataset_takes_the_place_of_a_configs_tests():
    config = own_config()
    assert run(config=config).summary.run.cases == 2
    assert last_call()["arguments"][:3] == ["eval", "--config", str(config)]


def test_a_config_alone_runs_its_own_tests(cli):
    config = own_config()
    report = json.loads(cli("run", "--config", config, "--json", "--", "--repeat=3", code=4).stdout)
    assert (report["run"]["suite"], report["run"]["results"]) == ("evals", 3)
    assert run(name=None, config=config, update=True).comparison.verdict == "pass"
    assert Path("evals/baseline.json").exists()
    assert codes(run(name=None, config=config, fail=[0])) == ["broke"]
    other = run(name=None, config=own_config("evals/safety.json"))
    assert (other.summary.run.suite, other.baseline.name) == ("safety", "safety.baseline.json")


@pytest.mark.parametrize("is_in_the_settings", [True, False])
def test_hidden_vars_stay_hidden(cli, is_in_the_settings):
    config = {"prompts": ["{{who}}"], "providers": ["a"], "tests": [{"vars": {"who": "Zebulon"}}]}
    run = "run", "--config", write_lines("promptfooconfig.json", [config]), "--update-baseline"
    if is_in_the_settings:
        Path("evalkit.toml").write_text('hide_vars = ["who"]')
    cli(*run, *(() if is_in_the_settings else ("--hide-var", "who")))
    failing = cli(*run, "--markdown", "verdict.md", env=plan(fail=[0]), code=3)
    stored = cli("sql", "from cases", "--csv").stdout + cli("sql", "from results", "--csv").stdout
    written = Path("verdict.md").read_text() + Path("baseline.json").read_text()
    assert "Zebulon" not in failing.stdout + stored + written


def test_derived_metrics_are_figures_and_change_no_system(cli):
    config = own_config()
    plain = run(name=None, config=config, update=True).summary.run
    derived = {"derivedMetrics": [{"name": "f1", "value": 0.75}]}
    write_lines(config, [json.loads(config.read_text()) | derived])
    assert "f1" in cli("run", "--config", config, "--min-metric", "f1=0.8", code=3).stdout
    [system] = store().runs()[0].systems
    assert (system.figures["f1"].value, system.fingerprint) == (0.75, plain.systems[0].fingerprint)
    assert leftovers() == []


def test_results_are_broken_down_as_the_gate_does(cli):
    assert (
        cli.json(*RUN, "--by", "query")["slices"]
        == cli.json("gate", "latest", "--by", "query", "--min-pass-rate", "1")["slices"]
        != []
    )


def test_a_config_has_the_suite_that_ingest_would_give_it():
    config = Path("promptfooconfig.yaml")
    config.write_text("prompts: [a]\ndescription: >\n  Support\n  bot\n")
    assert Evaluation(config=config).suite == "Support bot"
    assert Evaluation(config=config, arguments=["--description", "other"]).suite == "other"


def test_it_reads_the_gates_settings(cli):
    config = own_config()
    Path("evalkit.toml").write_text('[gate]\nmax_cost_usd = 0.1\nbaseline = "main.json"\n')
    assert "cost" in cli("run", "--config", config, "--update-baseline", code=3).stdout
    of_the_config = Path("main.json").read_text()
    cli(*RUN, "--update-baseline", code=3)
    assert (Path("main.json").read_text(), BASELINE.exists()) == (of_the_config, True)


def test_the_documented_dataset_and_script_work():
    page = (ROOT / "docs" / "datasets.md").read_text()
    manifest, case = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    CASES.with_name("dataset.json").write_text(manifest)
    CASES.write_text(case)
    [script] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(f"{script}\ntest_capitals()", {})
    assert [(stored.suite, stored.passed) for stored in store().runs()] == [("capitals", 1)]
