import pytest

import evalkit
from evalkit import Options
from support import BASIC, write_lines

NIGHTS = {"steady": "11111", "broke for good": "11000", "on and off": "10101", "mixed": "11M11"}


@pytest.fixture
def ids():
    """Five nights' runs, oldest first."""
    trials = {"1": [True], "0": [False], "M": [True, False]}
    for night in range(5):
        rows = [
            {
                "id": case,
                "passed": passed,
                "cost": night,
                "latency_ms": 5,
                "reason": f"night {night}",
            }
            for case, nights in NIGHTS.items()
            for passed in trials[nights[night]]
        ]
        write_lines(f"{night}.jsonl", rows)
    report = evalkit.ingest([f"{n}.jsonl" for n in range(5)], "evalkit.duckdb", Options(suite="s"))
    return [item.run.id for item in report.runs]


def test_trends(cli, ids):
    trends = [line.split() for line in cli("history").stdout.splitlines()[-4:]]
    assert trends[2] == ["s", "cost", "$0.00", "▁▃▅▆█", "$16.00"]
    assert [run["pass_rate"] for run in cli.json("history")["runs"]] == [0.75, 0.5, 0.625, 0.75, 1]


def test_one_case(cli, ids):
    [system] = cli.json("history", "--case", "FOR GOOD")["systems"]
    assert [seen["passes"] for seen in system["runs"]] == [1, 1, 0, 0, 0]
    assert (system["first_broke"], system["runs"][2]["reason"]) == (ids[2], "night 2")
    assert f"first broke in run {ids[1]}\n" in cli("history", "--case", "on and off").stdout
    assert "2 cases match" in cli.error("history", "--case", "o")


def test_flaky(cli, ids):
    assert [case["case"] for case in cli.json("history", "--flaky")["flaky"]] == [
        "on and off",
        "mixed",
    ]


def flaky_among(cli, nights):
    """Each case's nights are passes (1), failures (0) and errors (E). Twenty more always pass."""
    length = len(next(iter(nights.values())))
    nights = nights | {f"steady {n}": "1" * length for n in range(20)}
    outcomes = {"1": {"passed": True}, "0": {"passed": False}, "E": {"error": "503"}}
    for night in range(length):
        rows = [{"id": case, "cost": night} | outcomes[o[night]] for case, o in nights.items()]
        evalkit.ingest(write_lines(f"{night}.jsonl", rows), "evalkit.duckdb", Options(suite="s"))
    return [case["case"] for case in cli.json("history", "--flaky")["flaky"]]


@pytest.mark.parametrize("hit", ["110111", "111101", "11E111"])
def test_one_bad_night_makes_nothing_flaky(cli, hit):
    nights = {f"hit {n}": hit for n in range(12)} | {"flips": "101010"}
    assert flaky_among(cli, nights | {"failed that night": hit.replace("E", "0")}) == ["flips"]


def test_a_long_streak_of_failures_is_not_flakiness(cli):
    nights = {"now broken": "10110000", "as before": "10001000", "errors between": "1E0E1111"}
    assert flaky_among(cli, nights) == ["as before", "errors between"]


def test_in_ci_a_run_is_tagged_but_is_still_the_same_run(cli):
    github = {"GITHUB_ACTIONS": "true", "GITHUB_HEAD_REF": "fix", "GITHUB_REF_NAME": "7/merge"}
    runs = [cli.json("ingest", BASIC, env=github | {"GITHUB_SHA": sha})["runs"][0] for sha in "ab"]
    assert (runs[1]["status"], runs[1]["tags"]) == ("exists", {"commit": "a", "branch": "fix"})


def store_nights(*nights):
    """Each is a suite, a branch and whether the one case passed."""
    for n, (suite, branch, passed) in enumerate(nights):
        path = write_lines(f"{n}.jsonl", [{"id": "q", "passed": passed, "latency_ms": n}])
        evalkit.ingest(path, "evalkit.duckdb", Options(suite=suite, tags={"branch": branch}))


def test_a_case_does_not_break_by_failing_in_another_suite(cli):
    store_nights(("easy", "main", True), ("hard", "main", False))
    shown = cli("history", "--case", "q").stdout
    assert "system in easy: never broke" in shown
    assert "system in hard: never passed" in shown


def test_a_case_that_a_branch_broke_is_not_flaky(cli):
    store_nights(("s", "main", True), ("s", "pr", False), ("s", "main", True))
    assert cli.json("history", "--flaky")["flaky"] == []


def test_no_runs_are_not_called_stable(cli):
    done = cli("history", "--flaky")
    assert (done.stdout, done.stderr) == ("", "No runs yet: try `evalkit ingest`.\n")
