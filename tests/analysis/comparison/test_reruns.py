import io
import json
import os
import select
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path

import psutil
import pytest

import evalkit
from evalkit_plugins import gate
from evalkit_plugins.analysis.comparison import ShellCommand
from evalkit_plugins.analysis.comparison.confirmation.shell import call
from support import write_lines

HARNESS = """
import json, os
rows = [{"id": json.loads(line)["producer_id"], "model": "m", "passed": True}
        for line in open(os.environ["EVALKIT_CASES"])]
for trial in range(int(os.environ["EVALKIT_TRIALS"])):
    with open(f"{os.environ['EVALKIT_OUTPUT']}/{trial}.jsonl", "w") as file:
        file.writelines(json.dumps(row) + "\\n" for row in rows)
"""
SECRET = "sk-live-9f8e7d6c5b4a39281706f5e4"
PASSES = shlex.join([sys.executable, "-S", "-c", HARNESS])


class Harness:
    """Gives each trial the fields `grade(case, trial)`, or leaves it out if that is None."""

    def __init__(self, grade=lambda *_: {"passed": True}):
        self.grade, self.calls = grade, []

    def __call__(self, cases, trials):
        self.calls.append((cases, trials))
        return [
            {"id": case["producer_id"], "model": system} | fields
            for case in cases
            for system in case["systems"]
            for trial in range(trials)
            if (fields := self.grade(int(case["producer_id"][1:]), trial)) is not None
        ]


def failing(*failed):
    return Harness(lambda case, _: {"passed": case not in failed})


def outcomes(found):
    return {suspect.case: suspect.outcome for suspect in found.reruns.suspects}


def codes(found):
    return [reason.code for reason in found.reasons]


def test_nothing_is_rerun_when_nothing_fell(team):
    harness = Harness()
    found = gate(team.failing(1), team.failing(1, 2), rerun=harness, rerun_base=harness)
    assert (found.verdict, harness.calls, found.reruns.calls) == ("pass", [], 0)


@pytest.mark.parametrize("has_base", [True, False])
def test_a_broken_case_is_confirmed_and_a_flaky_one_cleared(team, has_base):
    harness = Harness(lambda case, _: {"passed": case != 3, "cost": 0.25})
    found = team.gate(
        team.failing(),
        team.failing(3, 4),
        rerun=harness,
        rerun_base=Harness() if has_base else None,
    )
    assert outcomes(found) == {"q3": "confirmed", "q4": "flaky"}
    assert [(cell.case, cell.is_confirmed) for cell in found.having("broke")] == [("q3", True)]
    assert (found.pass_rate, found.systems[0].main_delta.after) == (0.9, 0.9)
    assert (found.reruns.calls, found.reruns.cost_usd) == ((16, 2) if has_base else (82, 20.5))
    assert "| 2/2 | flaky |" in found.to_markdown()


@pytest.mark.parametrize(
    ("good", "bad"), [({"passed": True}, {"passed": False}), ({"score": 3}, {"score": 2})]
)
def test_a_case_that_one_lucky_baseline_trial_passed_is_cleared_by_one_more(team, good, bad):
    calls = count(1)
    rare = Harness(lambda *_: good if next(calls) == 35 else bad)
    run = team.run(lambda case, _: bad if case == 3 else good)
    found = gate(run, team.run(lambda *_: good), rerun=rare)
    assert (found.verdict, found.reruns.calls) == ("pass", 40)


def test_measures_that_fall_together_are_one_piece_of_evidence(team):
    def graded(passed):
        return {"passed": passed, "metrics": {"accuracy": int(passed), "recall": int(passed)}}

    run, base = team.run(lambda case, _: graded(case != 3)), team.run(lambda *_: graded(True))
    found = gate(run, base, rerun=Harness(lambda *_: graded(False)))
    assert (outcomes(found), found.reruns.calls) == ({"q3": "confirmed"}, 40)


def test_a_score_that_stays_well_below_one_baseline_trial_is_confirmed_though_it_varies(team):
    levels = cycle([0.55, 0.6, 0.65, 0.52, 0.68])
    run = team.run(lambda case, _: {"score": 0.6 if case == 3 else 0.9})
    lower = Harness(lambda *_: {"score": next(levels)})
    assert outcomes(gate(run, team.run(lambda *_: {"score": 0.9}), rerun=lower)) == {
        "q3": "confirmed"
    }


def test_a_case_that_now_fails_on_the_base_too_is_not_this_changes_fault(team):
    found = gate(team.failing(3), team.failing(), rerun=failing(3), rerun_base=failing(3))
    assert (found.verdict, outcomes(found)) == ("pass", {"q3": "worse-on-base"})
    assert "1 case got worse on the base too" in repr(found)
    assert "flaky" not in found.to_markdown()


def test_a_few_controls_on_the_base_alone_show_that_it_works(team):
    change, base = failing(3), failing(3)
    assert gate(team.failing(3), team.failing(), rerun=change, rerun_base=base).reruns.calls == 9
    assert [(len(cases), trials) for cases, trials in base.calls] == [(1, 2), (5, 1)]


@pytest.mark.parametrize("broken", [1, 3, 20])
@pytest.mark.parametrize(
    ("field", "good", "bad", "on_base"),
    [
        ("passed", True, False, False),
        ("score", 0.7, 0.2, 0.0),
        ("score", 0.7, 0.3, 0.3),
        ("score", 4, 1, 1),
        ("toxicity_score", 0.1, 0.8, 0.8),
    ],
)
def test_a_base_that_fails_everything_clears_nothing(team, broken, field, good, bad, on_base):
    def change(case, _):
        return {field: bad if case < broken else good}

    found = gate(
        team.run(change),
        team.run(lambda *_: {field: good}),
        rerun=Harness(change),
        rerun_base=Harness(lambda *_: {field: on_base}),
    )
    assert (found.verdict, codes(found)) == ("cannot-judge", ["rerun-failed"])
    assert "flaky" not in repr(found)


@pytest.mark.parametrize(
    ("before", "after", "on_base", "verdict"),
    [(0.2, 0.1, 0.0, "cannot-judge"), (0.7, 0.6, 0.0, "cannot-judge"), (0.7, 0.6, 0.6, "pass")],
)
def test_a_base_may_drift_but_not_collapse(team, before, after, on_base, verdict):
    def at(level):
        return lambda *_: {"score": level}

    harnesses = {"rerun": Harness(at(after)), "rerun_base": Harness(at(on_base))}
    found = gate(team.run(at(after)), team.run(at(before)), **harnesses)
    assert (found.verdict, outcomes(found)) == (verdict, {None: "worse-on-base"})


def test_cases_that_pass_on_any_answer_do_not_vouch_for_the_base(team):
    down = failing(*range(16))
    found = gate(team.failing(*range(16)), team.failing(), rerun=down, rerun_base=down)
    assert codes(found) == ["rerun-failed"]


def test_suspects_that_pass_on_the_base_show_that_it_works(team):
    found = gate(team.failing(1, 2, 3), team.failing(), rerun=failing(3), rerun_base=failing(3))
    assert (found.verdict, found.reruns.calls) == ("pass", 12)


def test_controls_that_fall_by_luck_do_not_condemn_the_base(team):
    evens, odds = range(0, 20, 2), range(1, 20, 2)
    run, main = team.failing(2, *odds), team.failing(*odds)
    assert gate(run, main, rerun=failing(*evens), rerun_base=failing(*evens)).verdict == "pass"


def test_a_few_cases_are_enough_if_the_base_fails_them_all(team):
    down = failing(0, 1, 2)
    found = gate(team.failing(0, cases=3), team.failing(cases=3), rerun=down, rerun_base=down)
    assert codes(found) == ["rerun-failed"]


@pytest.mark.parametrize(
    ("control", "cap", "code"),
    [(None, 99, "rerun-failed"), ({"error": "500"}, 99, "rerun-failed"), ({}, 6, "rerun-cap")],
)
def test_a_base_that_could_not_be_checked_clears_nothing(team, control, cap, code):
    base = Harness(lambda case, _: {"passed": False} if case == 3 else control)
    run, main = team.failing(3), team.failing()
    found = gate(run, main, rerun=failing(3), rerun_base=base, max_rerun_calls=cap)
    assert (sorted(codes(found)), outcomes(found)) == (["broke", code], {"q3": "unsettled"})


def test_one_point_off_a_steady_rating_is_rerun(team):
    def change(case, _):
        return {"score": 4 if case == 3 else 5}

    main = team.run(lambda *_: {"score": 5}, trials=10)
    found = gate(team.run(change), main, rerun=Harness(change))
    assert outcomes(found) == {"q3": "confirmed"}


@pytest.mark.parametrize("fail_on", ["case", "suite"])
def test_an_outage_on_both_sides_is_no_pass(team, fail_on):
    down = failing(*range(20))
    run = team.failing(*range(20))
    found = gate(run, team.failing(), rerun=down, rerun_base=down, fail_on=fail_on)
    assert (found.verdict, codes(found)) == ("cannot-judge", ["rerun-failed"])


def test_an_export_of_the_other_sides_eval_is_no_fresh_trial(team):
    def rows(passed, trials=1):
        test = {"testCase": {"vars": {"q": "Why?"}}, "provider": {"id": "m"}, "promptIdx": 0}
        test |= {"prompt": {"raw": "Why?", "label": "{{q}}"}, "success": passed}
        test |= {"score": int(passed), "failureReason": int(not passed)}
        return [test | {"id": os.urandom(8).hex(), "testIdx": n} for n in range(trials)]

    base, latest = rows(True, trials=2), rows(False, trials=2)
    team.baseline([team.file(base)])
    for baseline, harnesses in (
        (base, {"rerun": lambda *_: base}),
        ("baseline.json", {"rerun": lambda *_: base}),
        (base, {"rerun": lambda *_: latest, "rerun_base": lambda *_: latest}),
    ):
        found = gate(rows(False), baseline, **harnesses)
        assert found.verdict == "fail"
        assert "a copy of earlier results" in found.reasons[-1].message


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ('cp main.jsonl "$EVALKIT_OUTPUT"', "a copy of earlier results"),
        ('cp -p old.jsonl "$EVALKIT_OUTPUT"', "only old files"),
        ('ln -s "$PWD/old.jsonl" "$EVALKIT_OUTPUT"', "only old files"),
    ],
)
@pytest.mark.parametrize("baseline", ["main.jsonl", "baseline.json"])
def test_an_old_file_without_row_ids_is_no_fresh_trial(team, command, said, baseline):
    for name, trials in ("main.jsonl", 2), ("old.jsonl", 3):
        Path(team.failing(trials=trials)).rename(name)
        os.utime(name, (0, 0))
    team.baseline(["main.jsonl"])
    found = gate(team.failing(3), baseline, rerun=ShellCommand(command, os.environ))
    assert (found.verdict, said in found.reasons[-1].message) == ("fail", True)


@pytest.mark.parametrize(
    ("day", "latency", "said"),
    [(1, 700, "dated before the run"), (3, 803, "the very latencies"), (3, 804, "1 flaky")],
)
def test_old_results_are_known_by_their_date_or_their_latencies(team, day, latency, said):
    def file(name, day, latencies, failed=None):
        rows = [
            {"id": f"q{case}", "model": "m", "passed": case != failed, "latency_ms": latency}
            for case, latency in latencies
        ]
        Path(name).write_text(json.dumps({"timestamp": f"2025-01-0{day}", "results": rows}))
        return name

    base = file("base.json", 2, enumerate(range(800, 810)))
    run = file("run.json", 2, enumerate(range(900, 910)), failed=3)
    found = gate(run, base, rerun=lambda _, n: file("fresh.json", day, [(3, latency)] * n))
    assert said in found.to_markdown()


def test_a_deterministic_harness_may_give_its_own_sides_file_again(team):
    def side(*failed):
        return team.run(lambda case, _: {"passed": case not in failed, "latency_ms": 800 + case})

    def again(file):
        return ShellCommand(
            f'for n in $(seq $EVALKIT_TRIALS); do cp {file} "$EVALKIT_OUTPUT/$n.jsonl"; done',
            os.environ,
        )

    run, base = side(3), side()
    assert outcomes(gate(run, base, rerun=again(run), rerun_base=again(base))) == {
        "q3": "confirmed"
    }


def test_a_drop_that_passed_as_noise_is_confirmed(team):
    nights = [team.failing(3) if night == 4 else team.failing() for night in range(10)]
    runs, run = team.store(nights), team.failing(3)
    assert gate(run, runs, store="evalkit.duckdb").verdict == "pass"
    assert codes(gate(run, runs, store="evalkit.duckdb", rerun=failing(3))) == ["broke"]


def test_only_the_suspects_systems_are_asked_for(team):
    rows = [
        {"id": f"q{n}", "model": m, "passed": (n, m) != (3, "b")} for n in range(9) for m in "ab"
    ]
    harness = Harness()
    assert gate(rows, team.failing(cases=9, models="ab"), rerun=harness).verdict == "pass"
    [([case], trials)] = harness.calls
    assert (case["producer_id"], case["systems"], trials) == ("q3", ["b"], 2)


@pytest.mark.parametrize(
    ("fresh", "verdict"),
    [
        ({"score": 0.9, "metrics": {"toxicity": 0.0}}, "pass"),
        ({"score": 0.9, "metrics": {"toxicity": 0.9}}, "fail"),
        ({"score": 0.1, "metrics": {"toxicity": 0.0}}, "fail"),
        ({"score": 0.9}, "fail"),
        ({"metrics": {"toxicity": 0.0}}, "fail"),
    ],
)
def test_every_measure_that_fell_must_recover(team, fresh, verdict):
    good = {"passed": True, "score": 0.9, "metrics": {"toxicity": 0.0}}
    bad = {"passed": False, "score": 0.1, "metrics": {"toxicity": 0.9}}
    found = gate(
        team.run(lambda case, _: bad if case == 3 else good),
        team.run(lambda *_: good),
        rerun=Harness(lambda *_: {"passed": True} | fresh),
        rerun_base=Harness(lambda *_: good),
    )
    assert found.verdict == verdict


@pytest.mark.parametrize(
    "grade",
    [
        lambda *_: None,
        lambda _, trial: None if trial else {"passed": True},
        lambda *_: {"passed": True, "cached": True},
        lambda *_: {"passed": True, "id": "q4"},
        lambda *_: {"passed": True, "model": "other"},
        lambda *_: {"passed": None, "error": "rate limit"},
    ],
    ids=["nothing", "too few", "cached", "other case", "other system", "errors"],
)
@pytest.mark.parametrize("side", ["rerun", "rerun_base"])
def test_only_fresh_trials_of_the_suspect_clear_it(team, grade, side):
    harnesses = {"rerun": Harness(), "rerun_base": Harness(), side: Harness(grade)}
    found = gate(team.failing(3), team.failing(), **harnesses)
    assert (codes(found), outcomes(found)) == (["broke", "rerun-failed"], {"q3": "unsettled"})


@pytest.mark.parametrize(
    ("fresh", "outcome"),
    [
        ({"accuracy": 0.9}, "flaky"),
        ({"score": 0.9}, "flaky"),
        ({"accuracy": 10}, "unsettled"),
        ({"rating": 0.9}, "unsettled"),
    ],
)
def test_another_field_or_scale_clears_no_score(team, fresh, outcome):
    run = team.run(lambda case, _: {"accuracy": 0.1 if case == 3 else 0.9})
    found = gate(run, team.run(lambda *_: {"accuracy": 0.9}), rerun=Harness(lambda *_: fresh))
    assert outcomes(found) == {"q3": outcome}


def test_an_odd_error_costs_only_another_round(team):
    harness = Harness(lambda _, trial: {"passed": True} if trial else {"error": "rate limit"})
    assert gate(team.failing(3), team.failing(), rerun=harness).verdict == "pass"
    assert len(harness.calls) == 2


def test_extra_cases_are_paid_for_but_not_judged(team):
    found = gate(team.failing(3), team.failing(), rerun=lambda _, n: team.failing(5, trials=n))
    assert (found.verdict, found.reruns.calls) == ("pass", 40)


def test_limits_and_missing_evidence_keep_their_verdicts(team):
    run = team.failing(3, cases=19)
    found = gate(run, team.failing(), rerun=Harness(), min_pass_rate=1, max_drop=0.01)
    assert outcomes(found) == {"q3": "flaky"}
    assert codes(found) == codes(
        gate(run, team.failing(), min_pass_rate=1, max_drop=0.01, fail_on="suite")
    )
    assert len(codes(found)) == 3


def test_a_break_on_many_trials_is_not_outweighed_by_a_few(team):
    run = team.run(lambda case, trial: {"passed": case != 3 or trial < 20}, trials=40)
    assert codes(gate(run, team.failing(trials=40), rerun=Harness())) == ["broke", "dropped"]


@pytest.mark.parametrize(("level", "verdict"), [(0.7, "fail"), (0.8, "pass")])
def test_a_system_that_looks_lower_is_rerun_whole(team, level, verdict):
    found = gate(
        team.run(lambda *_: {"score": 0.7}),
        team.run(lambda *_: {"score": 0.8}),
        rerun=Harness(lambda *_: {"score": level}),
        rerun_base=Harness(lambda *_: {"score": 0.8}),
    )
    assert (found.verdict, list(outcomes(found)), found.reruns.calls) == (verdict, [None], 40)


def test_a_fall_against_one_run_alone_fails_though_it_may_be_drift(team):
    run, base = (team.run(lambda *_, level=level: {"score": level}) for level in (0.7, 0.8))
    found = gate(run, base, rerun=Harness(lambda *_: {"score": 0.7}))
    assert (codes(found), "drift-unknown" in [note.code for note in found.notes]) == (
        ["dropped"],
        True,
    )


@pytest.mark.parametrize("base", [Harness(), None])
def test_a_tiny_suite_that_collapses_again_is_not_cleared(team, base):
    run, main = team.failing(0, 1, cases=2), team.failing(cases=2)
    found = gate(run, main, rerun=failing(0, 1), rerun_base=base, fail_on="suite")
    assert (found.verdict, outcomes(found)) == ("fail", {None: "confirmed"})


@pytest.mark.parametrize("cap", [0, 3, 7])
def test_suspects_fail_at_the_cap(team, cap):
    found = gate(
        team.failing(3), team.failing(), rerun=failing(3), rerun_base=Harness(), max_rerun_calls=cap
    )
    assert "rerun-cap" in codes(found)
    assert found.reruns.calls <= cap


@pytest.mark.parametrize("is_file", [False, True])
def test_each_side_is_asked_for_its_own_form_of_a_case_without_secrets(team, is_file):
    def rows(word, passed=True):
        variables = {"q": f"what is the {word} for the flat this month", "api_key": SECRET}
        return [{"vars": variables, "model": "m", "passed": passed}]

    asked = {}

    def harness(word):
        def run(cases, trials):
            asked[word] = cases
            return rows(word) * trials

        return run

    base = team.file(rows("rnet"))
    team.baseline([base])
    found = gate(
        rows("rent", False),
        "baseline.json" if is_file else base,
        rerun=harness("rent"),
        rerun_base=harness("rnet"),
    )
    assert (found.verdict, len(found.edited)) == ("pass", 1)
    for word, [case] in asked.items():
        assert case["vars"] == {"q": rows(word)[0]["vars"]["q"], "api_key": evalkit.MASK}


def test_a_command_confirms_and_the_page_has_its_verdict(team, cli):
    arguments = "gate", team.failing(3), "--baseline", team.failing(), "--rerun", PASSES
    result = cli(*arguments, "--rerun-base", PASSES, "--html", "page.html", "--junit", "gate.xml")
    assert "4 extra calls on 1 suspect: 1 flaky" in result.stdout
    assert "Re-run 1: 1 case on the base" in result.stderr
    assert "PASS" in Path("page.html").read_text().partition("</title>")[0]
    assert "<failure" not in Path("gate.xml").read_text()
    assert "needs --rerun" in cli(*arguments[:4], "--rerun-base", PASSES, code=2).stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"{PASSES}; exit 7", "exited with 7"),
        ("true", "left nothing"),
        ('echo "{" > "$EVALKIT_OUTPUT/results.jsonl"', "re-run of this change failed"),
    ],
    ids=["fails", "silent", "unreadable"],
)
def test_a_command_that_fails_is_no_pass(team, cli, command, said):
    arguments = "gate", team.failing(3), "--baseline", team.failing(), "--rerun", command
    assert said in cli(*arguments, code=3).stdout


def has_ended(pid):
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([process], 5)[1]
    except psutil.NoSuchProcess:
        return True


def test_a_command_that_hangs_is_killed_with_its_children(team):
    command = ShellCommand("sleep 600 & echo $! > pid; wait", os.environ, timeout=0.5)
    found = gate(team.failing(3), team.failing(), rerun=command)
    assert "timed out" in found.reasons[-1].message
    assert has_ended(int(Path("pid").read_text()))


def test_an_interrupt_stops_the_command(team):
    command = ShellCommand(
        "sleep 600 & echo $! > pid; sleep 0.2; kill -INT $PPID; wait", os.environ
    )
    with pytest.raises(KeyboardInterrupt):
        gate(team.failing(3), team.failing(), rerun=command)
    assert has_ended(int(Path("pid").read_text()))


def test_compare_and_report_ignore_the_gates_command(team, cli):
    base, run = team.failing(), team.failing(3)
    Path("evalkit.toml").write_text('[gate]\nrerun = "touch ran"\nmax_rerun_calls = 50\n')
    cli("compare", base, run)
    cli("report", run, "--baseline", base)
    assert not Path("ran").exists()
    cli("gate", run, "--baseline", base, code=3)
    assert Path("ran").exists()


def test_the_library_starts_no_process_for_a_string(team):
    with pytest.raises(TypeError, match="callable"):
        gate(team.failing(3), team.failing(), rerun="make evals")


@pytest.mark.parametrize(("sent", "verdict"), [(SECRET, "pass"), (evalkit.MASK, "fail")])
def test_a_case_is_found_again_by_its_true_vars_though_its_key_changed(sent, verdict):
    def row(folder, passed=True, secret=SECRET):
        variables = {"doc": f"file://{folder}/notes.txt", "api_key": secret}
        return {"vars": variables, "model": "m", "passed": passed}

    run, base = [row("a"), row("b", passed=False)], [row("a"), row("b")]
    assert gate(run, base, rerun=lambda _, n: [row("b", secret=sent)] * n).verdict == verdict


def test_a_noisy_suites_first_round_is_of_one_trial(team):
    def rated(*pattern):
        return team.run(lambda case, _: {"score": pattern[case % 2]})

    harness = Harness(lambda *_: {"score": 3})
    found = gate(rated(2, 3), rated(3, 2), rerun=harness, rerun_base=harness)
    assert (found.verdict, found.reruns.calls) == ("pass", 20)


@pytest.mark.parametrize("base", [Harness(), None])
def test_one_round_confirms_that_everything_broke(team, base):
    harness = failing(*range(30))
    found = gate(
        team.failing(*range(30), cases=30), team.failing(cases=30), rerun=harness, rerun_base=base
    )
    assert (codes(found), len(harness.calls)) == (["broke", "dropped"], 1)


def test_a_baseline_files_case_is_asked_for_by_its_input(team):
    rows = [{"question": question, "passed": True} for question in ("Why?", "How?")]
    team.baseline([team.file(rows)])
    asked = []

    def harness(cases, trials):
        asked.extend((case["name"], case["input"]) for case in cases)
        return rows[1:] * trials

    run = [rows[0], rows[1] | {"passed": False}]
    assert gate(run, "baseline.json", rerun=harness, rerun_base=harness).verdict == "pass"
    assert asked == [("How?", "How?")] * 2


def test_a_key_that_a_rerun_command_prints_is_masked_in_the_log(cli):
    write_lines("main.jsonl", [{"id": "q", "passed": True}])
    write_lines("pr.jsonl", [{"id": "q", "passed": False}])
    Path("error.txt").write_text("401 for sk-proj-" + "a8Fk29dKq01Zx77Qp" * 2)
    rerun = "--rerun", "cat error.txt; false"
    done = cli("gate", "pr.jsonl", "--baseline", "main.jsonl", *rerun, code=3)
    assert "401 for [REDACTED]" in done.stderr


def test_a_command_on_a_terminal_still_has_one_and_its_keys_are_masked():
    screen, terminal = os.openpty()
    key = "sk-proj-" + "a8Fk29dKq01Zx77Qp" * 2
    ask = "printf 'Go on? '; until [ -e yes ]; do sleep 0.05; done"
    command = f"test -t 1 && echo '401 for {key}'; {ask}"
    shown = b""
    with open(terminal, "w") as log, ThreadPoolExecutor() as pool:
        status = pool.submit(call, command, os.environ, log, timeout=20)
        while b"Go on? " not in shown and select.select([screen], [], [], 20)[0]:
            shown += os.read(screen, 1000)
        Path("yes").touch()
        assert status.result() == 0
    os.close(screen)
    assert shown == b"401 for [REDACTED]\r\nGo on? "


@pytest.mark.parametrize(
    "parts",
    [
        [r"password: \033[32m\"hunter2x9\"\033[39m\n"],
        ["password: ", r"hunter2x9\n"],
        [r"using\033[33msk-proj-hunter2x9Ab3dEf6hIj9kLm2\033[0m\n"],
        ["sk-proj-a8Fk29dKq", r"hunter2x9Zx77Qp01\n"],
    ],
)
def test_neither_colours_nor_a_pause_let_a_secret_onto_a_terminal(parts):
    screen, terminal = os.openpty()
    command = "; sleep 0.3; ".join(f'printf "{part}"' for part in parts)
    with open(terminal, "w") as log:
        assert call(command, os.environ, log, timeout=20) == 0
        shown = b""
        while b"\n" not in shown and select.select([screen], [], [], 20)[0]:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert b"[REDACTED]" in shown
    assert b"hunter2x9" not in shown


def test_a_slow_log_gets_all_of_the_output_though_a_process_is_left_behind():
    class SlowLog(io.StringIO):
        def flush(self):
            time.sleep(0.6)

    call("(sleep 5 &); seq 30000; printf last", os.environ, log := SlowLog())
    assert log.getvalue().split() == [*map(str, range(1, 30001)), "last"]


def test_a_server_that_a_command_leaves_behind_can_go_on_printing():
    server = "until [ -e go ]; do sleep 0.05; done; seq 100000 && touch alive"
    call(f"({server}) &", os.environ, io.StringIO())
    Path("go").touch()
    deadline = time.monotonic() + 20
    while not Path("alive").exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
