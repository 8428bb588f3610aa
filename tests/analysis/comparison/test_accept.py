from pathlib import Path

import pytest

from evalkit import EvalkitError
from evalkit_plugins import accept, gate
from support import FIXTURES, PROMPTFOO


def broke(run):
    return [cell.case for cell in gate(run, "baseline.json").having("broke")]


def test_one_case_is_accepted_and_the_rest_stay_protected(team, cli):
    team.baseline([team.failing()])
    assert "Accepted 1 case" in cli("accept", team.failing(1, 8), "--case", "q1").stdout
    assert broke(team.failing(1, 8)) == ["q8"]


def test_flaky_cells_keep_their_history(team):
    team.baseline([team.failing(*[0] * (night % 2)) for night in range(6)])
    assert accept(team.failing(5), "baseline.json").cases == ["q5"]
    assert gate(team.failing(0, 5), "baseline.json").verdict == "pass"


@pytest.mark.parametrize(
    "changed",
    [
        {"grade": lambda c, _: {"passed": True, "metrics": {"tone": 0.7}}},
        {"grade": lambda c, _: {"passed": True}},
        {"cases": 12},
        {"models": "ac"},
    ],
    ids=["a metric fell", "a metric is gone", "cases removed", "a system replaced"],
)
def test_the_gate_passes_once_everything_is_accepted(team, changed):
    usual = {"grade": lambda c, _: {"passed": True, "metrics": {"tone": 0.9}}, "models": "ab"}
    team.baseline([team.run(**usual)] * 3)
    run = team.run(**usual | changed)
    assert gate(run, "baseline.json").verdict != "pass"
    accept(run, "baseline.json")
    assert gate(run, "baseline.json").verdict == "pass"


def test_errors_are_not_accepted(team):
    team.baseline([team.failing()])
    run = team.run(lambda c, _: {"passed": True} if c else {"error": "down"})
    assert accept(run, "baseline.json", cases=["q0"]).errored_cells == 1
    assert broke(team.failing(0)) == ["q0"]


@pytest.mark.parametrize(("case", "says"), [("q", "matches 20 cases"), ("nothing", "no case")])
def test_a_case_must_be_named_clearly(team, case, says):
    team.baseline([team.failing()])
    with pytest.raises(EvalkitError, match=says):
        accept(team.failing(1), "baseline.json", cases=[case])


def test_a_baseline_of_format_1_named_in_the_settings(cli):
    Path("old.json").write_bytes((FIXTURES / "format-1" / "baseline.json").read_bytes())
    Path("evalkit.toml").write_text('[gate]\nbaseline = "old.json"\nmax_errors = 1\n')
    run = PROMPTFOO / "regression-b-0.126.0.json"
    cli("gate", run, code=3)
    cli("accept", run)
    cli("gate", run)


def test_an_edited_case_answers_to_its_old_name_too(team):
    def asked(text, passed):
        return team.file([{"vars": {"q": text}, "passed": passed}])

    team.baseline([asked("what is the rnet", True)])
    run = asked("what is the rent", False)
    assert accept(run, "baseline.json", cases=["rnet"]).cases == ["what is the rent"]
    assert gate(run, "baseline.json")


def test_a_metric_that_was_added_is_protected_once_accepted(team):
    def toned(level):
        return team.run(lambda *_: {"passed": True, "metrics": {"tone": level}})

    team.baseline([team.failing(*[0] * (night % 2)) for night in range(6)])
    accept(toned(0.9), "baseline.json")
    assert gate(toned(0.9), "baseline.json")
    found = gate(toned(0.8), "baseline.json")
    assert (found.verdict, found.cells[0].base_trials) == ("fail", 6)


def test_a_cell_that_had_only_errors_is_protected_once_accepted(team):
    team.baseline([team.run(lambda c, _: {"passed": True} if c else {"error": "down"})])
    assert accept(team.failing(), "baseline.json").cases == ["q0"]
    assert broke(team.failing(0)) == ["q0"]
