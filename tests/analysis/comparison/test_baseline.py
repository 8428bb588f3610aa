import json
from pathlib import Path

import pytest

import evalkit
from evalkit import Options
from evalkit_plugins import baseline, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, read_baseline, write_baseline
from support import BASIC, FIXTURES, PROMPTFOO, promptfoo_row, write_lines

SECRET = "sk-live-9f8e7d6c5b4a39281706f5e4"


def written(*paths, **options):
    with open_workspace(paths, options=Options(**options)) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return Path("baseline.json").read_text()


def night(number, **fields):
    return write_lines(
        f"night-{number}.jsonl", [{"id": "a", "passed": True, "output": number} | fields]
    )


def trials(baseline):
    verdicts = baseline.trials["passed"]
    return verdicts.pooled(verdicts.cell).count.tolist()


def test_it_keeps_superevals_fields_and_keys():
    ours = json.loads(written(PROMPTFOO / "regression-a-0.126.0.json"))
    theirs = json.loads((FIXTURES / "supereval" / "baseline-regression-a.json").read_text())
    assert ours.keys() >= theirs.keys()
    assert ours["summary"].keys() == theirs["summary"].keys()
    assert ours["cases"][0].keys() >= theirs["cases"][0].keys()
    assert ours["providers"] == theirs["providers"]
    same = ("key", "vars", "passed", "score", "cost_usd")
    one, other = ({str([case[n] for n in same]) for case in b["cases"]} for b in (ours, theirs))
    assert one == other


def test_the_same_runs_give_the_same_bytes():
    paths = [night(number, cost=0.1 * number) for number in range(3)]
    assert written(*paths) == written(*paths)
    assert trials(read_baseline("baseline.json")) == [3]


def test_it_holds_no_prompt_or_output():
    text = written(BASIC) + written(write_lines("r.jsonl", [{"prompt": "Say x", "passed": True}]))
    assert not any(word in text.lower() for word in ("say", "please repeat"))


def test_a_row_id_counts_once_across_pooled_runs():
    kept = promptfoo_row(0, id="kept")
    first = write_lines("a.jsonl", [kept, promptfoo_row(1, id="x", passed=False, failureReason=2)])
    written(first, write_lines("b.jsonl", [kept, promptfoo_row(1, id="retried")]))
    assert trials(read_baseline("baseline.json")) == [1, 1]


def test_other_systems_do_not_pool():
    with pytest.raises(evalkit.EvalkitError, match="different systems"):
        written(night(1, model="a"), night(2, model="b"))


def test_a_partial_run_is_refused_and_the_old_file_stays(cli):
    before = written(BASIC)
    Path("cut.jsonl").write_bytes(BASIC.read_bytes()[:-100])
    assert "partial" in cli.error("baseline", "cut.jsonl", "--skip-invalid", "-o", "baseline.json")
    assert Path("baseline.json").read_text() == before


def test_last_pools_one_suite_branch_and_set_of_systems(cli):
    stored = [("s", "main", "m"), ("s", "main", "old"), ("s", "pr", "m"), ("t", "main", "m")]
    for number, (suite, branch, model) in enumerate([*stored, ("s", "main", "m")]):
        options = Options(suite=suite, auto_tags={"branch": branch})
        evalkit.ingest(night(number, model=model), "evalkit.duckdb", options)
    assert len(cli.json("baseline", "--last", 10)["runs"]) == 2
    assert len(cli.json("baseline", "--last", 10, "--branch", "pr")["runs"]) == 1
    assert "branches" in cli.error("baseline", "latest", "latest~1")


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"passed":true', '"passed":"false"', r"cases\[\d\].passed"),
        ('"passed":[[1,', '"passed":[[7,', "more passes than trials"),
        ('"evalkit_format": 2', '"evalkit_format": 99', "newer evalkit"),
        ('"cases": [', '"cases": [\n<<<<<<< HEAD', r"baseline.json:\d+:1"),
    ],
)
def test_a_damaged_baseline(old, new, says):
    text = written(PROMPTFOO / "regression-a-0.126.0.json")
    Path("baseline.json").write_text(text.replace(old, new, 1))
    with pytest.raises(evalkit.InputError, match=says):
        read_baseline("baseline.json")


def test_a_baseline_in_a_folder_is_not_taken_for_a_run():
    written(night(1))
    report = evalkit.ingest(".", "store/s.duckdb")
    assert (len(report.runs), report.skipped[0].message) == (1, "it is a baseline, not a run")


def test_runs_are_pooled_by_their_time_in_whatever_order_they_are_given():
    paths = [write_lines(f"{n}.jsonl", [{"id": "q", "passed": bool(n)}]) for n in range(2)]
    with open_workspace(paths, options=Options(suite="s")) as workspace:
        one, other = (
            make_baseline(workspace, workspace.runs[::step], newest_cases=True) for step in (1, -1)
        )
    assert one == other


def test_a_secret_in_an_assertion_is_not_kept():
    case = {"vars": {"q": "a"}, "assert": [{"type": "not-contains", "value": f"key {SECRET}"}]}
    text = written(write_lines("r.jsonl", [promptfoo_row(0, case=case)]))
    assert ("not-contains" in text, SECRET[-12:] in text) == (True, False)


def test_the_file_gives_back_the_trials_that_it_was_made_from(team):
    def grade(case, trial):
        if (case + trial) % 5 == 0:
            return {"error": "timeout"}
        return {"score": (case * trial % 4) / 3, "cached": case == 3, "metrics": {f"m{case}": 1}}

    nights = [team.run(grade, cases=6 + n, trials=1 + n, models="ab") for n in range(3)]
    with open_workspace(team.store(nights), "evalkit.duckdb") as workspace:
        made = make_baseline(workspace)
    write_baseline(made, "baseline.json")
    read = read_baseline("baseline.json")
    assert read.trials.keys() == made.trials.keys()
    for measure, trials in made.trials.items():
        for column in ("key", "count", "mean", "variance"):
            assert (
                getattr(read.trials[measure], column).tolist() == getattr(trials, column).tolist()
            )


@pytest.mark.parametrize(("slower", "is_warned"), [(0, True), (7, False)])
def test_a_file_that_is_gated_against_its_own_old_baseline(team, slower, is_warned):
    def timed(ms):
        return team.run(lambda case, _: {"passed": True, "latency_ms": ms + case}, cases=5)

    team.baseline([timed(100)])
    old = json.loads(Path("baseline.json").read_text())
    for [test] in (case["tests"] for case in old["cases"]):
        cell = {"passes": 1, "trials": 1, "scores": {"mean": 1}}
        test["systems"] = {"m": cell | {"latency_ms": test.pop("results")["latency"][0][0]}}
    Path("baseline.json").write_text(json.dumps(old | {"evalkit_format": 1, "runs": ["old"]}))
    assert gate(timed(100 + slower), "baseline.json").has("same-run") == is_warned


def test_counting_back_from_a_run_of_another_store_is_an_error():
    evalkit.ingest([{"id": "a", "passed": True}], "a.duckdb")
    [other] = evalkit.ingest([{"id": "b", "passed": True}], "b.duckdb").runs
    with pytest.raises(evalkit.EvalkitError, match="cannot find the results"):
        baseline(other.run, last=2, store="a.duckdb")
