import json
from itertools import count

import pytest

import evalkit
from evalkit import Options
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import (
    Policy,
    compare,
    make_baseline,
    open_comparison,
    write_baseline,
)
from support import FIXTURES, PROMPTFOO, promptfoo_row, write_lines

BEFORE, AFTER = (PROMPTFOO / f"regression-{x}-0.126.0.json" for x in "ab")
_names = count()


def run(*, model="m", **cases):
    """A generic file. A case is a score, or its trials: 1, 0, E (error) or ? (unjudged)."""
    trial = {
        "1": {"passed": True},
        "0": {"passed": False},
        "E": {"error": "boom"},
        "?": {"passed": None},
    }
    rows = [
        {"id": case, "model": model} | fields
        for case, given in cases.items()
        for fields in ([trial[t] for t in given] if isinstance(given, str) else [{"score": given}])
    ]
    return rows_file(rows)


def rows_file(rows):
    return write_lines(f"run-{next(_names)}.jsonl", rows)


def many(trials, number, prefix="c"):
    return {f"{prefix}{n}": trials for n in range(number)}


def direct(base, candidate, options=None, by=None, **policy):
    with open_comparison(base, candidate, options=options) as opened:
        return compare(*opened, Policy(**policy), by=by, outputs=True)


def through_a_baseline(base, candidate, options=None, **policy):
    with open_workspace([base], options=options) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return direct("baseline.json", candidate, options, **policy)


@pytest.fixture(params=[direct, through_a_baseline])
def judged(request):
    return request.param


def moved(found):
    return {name: number for name, number in found.counts.items() if number and name != "paired"}


def codes(found):
    return found.verdict, [reason.code for reason in found.reasons]


def test_a_real_regression(judged):
    found = judged(BEFORE, AFTER)
    assert moved(found) == {"added": 1, "removed": 1, "broke": 2, "fixed": 1, "errored": 1}
    assert [(c.case, c.system, c.reason) for c in found.having("broke")] == [
        ("pear case", "candidate", 'Expected output to contain "pear"'),
        ("plum case", "candidate", 'Expected output to contain "plum"'),
    ]
    assert ([c.case for c in found.removed], codes(found)) == (
        ["date case"],
        ("fail", ["broke", "errors", "removed"]),
    )
    assert "fail_on='suite'" in found.reasons[0].message


def test_outputs_before_and_after():
    [cell] = direct(BEFORE, AFTER).having("fixed")
    assert (cell.base_output, cell.output) == ("no idea", "Say fig")


def test_superevals_baseline():
    found = direct(FIXTURES / "supereval" / "baseline-regression-a.json", AFTER)
    assert moved(found) == {"added": 1, "removed": 1, "broke": 2, "fixed": 1, "errored": 1}
    assert found.having("broke")[0].reason == 'Expected output to contain "pear"'


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("1", "0", {"broke": 1}),
        ("111", "00E", {"broke": 1}),
        ("111", "110", {"noisy": 1}),
        ("110", "000", {"noisy": 1}),
        ("1" * 29 + "0", "000", {"broke": 1}),
        ("000", "111", {"fixed": 1}),
        ("100", "110", {}),
        ("1", "EE", {"errored": 1}),
        ("1", "?", {"missing": 1}),
        ("E", "0", {}),
    ],
)
def test_a_cell(judged, before, after, expected):
    assert moved(judged(run(a=before, b="1"), run(a=after, b="1"))) == expected


def test_a_broad_drop_fails_though_no_cell_broke(judged):
    found = judged(run(**many("111", 12)), run(**many("110", 12)))
    assert (codes(found), moved(found)) == (("fail", ["dropped"]), {"noisy": 12})
    assert found.systems[0].p == pytest.approx(0.5**12, abs=1e-3)


def test_fail_on():
    base, one, all_ = (run(**many("1", 9) | many("0", broken)) for broken in (0, 1, 9))
    assert [direct(base, new, fail_on="suite").verdict for new in (one, all_)] == ["pass", "fail"]
    assert direct(base, all_, fail_on="thresholds", min_pass_rate=0).verdict == "pass"
    assert codes(direct(base, one, fail_on="suite", max_drop=0.1)) == ("fail", ["max-drop"])


def test_cached_rows_are_one_trial():
    rows = [{"id": "a", "passed": True, "cached": True}] * 5 + [{"id": "a", "passed": True}]
    [cell] = direct(rows_file(rows), run(a="0")).cells
    assert (cell.base_passes, cell.base_trials) == (2, 2)


GAPS = {
    "errors": lambda: (run(a="1"), run(a="1", b="E")),
    "missing-cells": lambda: (run(a="1", b="1"), run(a="1", b="?")),
    "removed": lambda: (run(a="1", b="1"), run(a="1")),
    "unpaired": lambda: (run(a="1", b="1", c="1"), run(a="1", x="1", y="1")),
    "missing-systems": lambda: (
        rows_file([{"id": "a", "model": m, "passed": True} for m in "mn"]),
        run(a="1"),
    ),
    "no-checks": lambda: (None, run(a="1")),
}


@pytest.mark.parametrize("gap", GAPS)
def test_missing_evidence_never_passes_unless_allowed(gap):
    base, candidate = GAPS[gap]()
    assert codes(direct(base, candidate)) == ("cannot-judge", [gap])
    assert direct(base, candidate, allow=[gap]).verdict == "pass"


def test_a_partial_run_cannot_be_judged():
    candidate = rows_file([{"id": "a", "passed": True}, {"id": "b", "passed": "perhaps"}])
    found = direct(run(a="1"), candidate, Options(skip_invalid=True))
    assert codes(found) == ("cannot-judge", ["partial"])


def test_an_absent_cell_is_missing(judged):
    grid = [{"id": case, "model": model, "passed": True} for case in "ab" for model in "mn"]
    assert moved(judged(rows_file(grid), rows_file(grid[:-1]))) == {"missing": 1}


def test_a_case_under_a_new_id_is_another_case(judged):
    found = judged(run(a="1", b="1"), run(a="1", c="0"))
    assert (moved(found), codes(found)) == (
        {"added": 1, "removed": 1},
        ("cannot-judge", ["removed"]),
    )


def test_tolerated_errors_and_known_failures():
    base, candidate = run(a="1", b="1", c="1"), run(a="1", b="E", c="0")
    found = direct(base, candidate, max_errors=1, known_failures=["c", "typo"], min_pass_rate=1)
    assert (found.verdict, moved(found)) == ("pass", {"errored": 1, "known": 1})
    assert "'typo'" in found.notes[0].message


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        ({"min_pass_rate": 0.7}, "pass"),
        ({"min_pass_rate": 0.71}, "fail"),
        ({"min_metrics": {"f1": 0.1, "score": 0.7}}, "pass"),
        ({"min_metrics": {"f1": 0.11}}, "fail"),
        ({"max_metrics": {"f1": 0.09}}, "fail"),
        ({"min_metrics": {"absent": 0}}, "cannot-judge"),
        ({"max_cost_usd": 1}, "pass"),
        ({"max_cost_usd": 0.99}, "fail"),
        ({"max_p95_latency_ms": 100}, "pass"),
        ({"max_p95_latency_ms": 99}, "fail"),
        ({"max_drop": 0.1}, "cannot-judge"),
    ],
)
def test_thresholds_without_a_baseline(policy, verdict):
    rows = [
        {"id": n, "passed": n < 7, "score": int(n < 7), "metrics": {"f1": 0.1}, "cost": 0.1}
        | {"latency_ms": 100 if n else 9000, "cached": not n}
        for n in range(10)
    ]
    assert direct(None, rows_file(rows), **policy).verdict == verdict


def test_a_limit_on_what_was_not_measured_cannot_be_judged():
    found = direct(None, run(a=0.5), min_pass_rate=0, max_cost_usd=1, max_p95_latency_ms=1)
    assert codes(found) == ("cannot-judge", ["min-pass-rate", "max-p95-latency", "max-cost"])


@pytest.mark.parametrize(
    ("unpriced", "policy", "verdict"),
    [
        ({"passed": True}, {}, "cannot-judge"),
        ({"passed": True}, {"allow": ["missing-cells"]}, "pass"),
        ({"passed": True, "cached": True}, {}, "pass"),
        ({"error": "boom"}, {"max_errors": 1}, "pass"),
    ],
)
def test_a_cost_limit_needs_the_cost_of_every_call(unpriced, policy, verdict):
    path = rows_file([{"id": "a", "passed": True, "cost": 0.5}, {"id": "b"} | unpriced])
    assert direct(None, path, max_cost_usd=1, **policy).verdict == verdict


def test_scores_without_verdicts(judged):
    base, candidate = run(a=9, b=9, c=1, d=5), run(a=4, b=6, c=8, d=5)
    assert moved(judged(base, candidate)) == {"broke": 1, "noisy": 1, "fixed": 1}
    assert moved(judged(base, candidate, score_drop=2)) == {"broke": 2, "fixed": 1}
    assert [c.case for c in judged(base, candidate, lower_is_better=True).having("broke")] == ["c"]


def test_a_score_within_the_baselines_own_trials_is_noise(judged):
    base = rows_file([{"id": "a", "score": score} for score in (0.1, 0.9, 0.9, 0.9, 0.9)])
    assert moved(judged(base, run(a=0.2))) == {"noisy": 1}


def test_a_broad_drop_in_scores(judged):
    base, candidate = (run(**{f"c{n}": n - fall for n in range(1, 31)}) for fall in (0, 1))
    assert codes(judged(base, candidate)) == ("fail", ["dropped"])
    assert judged(candidate, base).verdict == "pass"


def test_zero_or_one_scores_where_lower_is_better(judged):
    found = judged(run(a=0, b=1), run(a=1, b=1), lower_is_better=True)
    assert moved(found) == {"broke": 1}


def test_one_side_with_verdicts_and_one_without(judged):
    assert moved(judged(run(a=1, b=0), run(a=0.2, b=0))) == {"broke": 1}


def test_a_named_metric(judged):
    def scored(*values):
        return rows_file(
            [{"id": n, "passed": True, "metrics": {"it's": v}} for n, v in enumerate(values)]
        )

    base, candidate = scored(0.9, 0.1), scored(0.2, 0.1)
    assert judged(base, candidate).having("broke")[0].measure == "it's"
    assert judged(base, candidate, ignore_metrics=["it*"]).verdict == "pass"
    assert moved(judged(base, candidate, metric="it's")) == {"broke": 1}
    with pytest.raises(evalkit.EvalkitError, match="The metrics are: it's"):
        judged(base, candidate, metric="its")


def test_paired_changes_and_slices():
    def graded(passes):
        rows = [
            {"id": n, "passed": n < passes, "cost": passes, "metadata": {"k.x": "ab"[n // 5]}}
            for n in range(10)
        ]
        return rows_file(rows)

    [system] = direct(graded(8), graded(6), by="k.x").systems
    changes = {delta.measure: delta for delta in system.deltas}
    assert (changes["pass rate"].change, changes["cost"].change) == (-0.2, -2)
    assert changes["pass rate"].interval == pytest.approx((-0.4794, 0.1461), abs=1e-4)
    assert {value: delta.change for value, delta in system.slices.items()} == {"a": 0, "b": -0.4}


def columns(*systems):
    """A Promptfoo file with one passing test, from each column's provider, prompt and config."""
    return rows_file(
        promptfoo_row(
            0, n, provider={"id": id_, "config": config}, prompt={"raw": "x", "label": label}
        )
        for n, (id_, label, config) in enumerate(systems)
    )


def test_swapped_namesakes_pair_by_fingerprint(judged):
    found = judged(*(PROMPTFOO / f"same-id-{x}-0.126.0.json" for x in ("no-labels", "swapped")))
    assert (found.verdict, moved(found)) == ("pass", {})


def test_an_edited_prompt_and_config_still_pair_and_are_reported(judged):
    base = columns(("a", "Say {{n}}", {}), ("a", "Shout {{n}}", {}), ("b", "p", {"temperature": 0}))
    candidate = columns(
        ("b", "p", {"temperature": 1}), ("a", "Yell {{n}}", {}), ("a", "Say {{n}}", {})
    )
    found = judged(base, candidate)
    assert [s.changes for s in found.systems] == [["temperature: 0 → 1"], ["prompt changed"], []]


def test_adding_a_prompt_does_not_lose_the_first(judged):
    found = judged(columns(("a", "p", {})), columns(("a", "q", {}), ("a", "p", {})))
    assert ([s.name for s in found.systems], found.added_systems) == (["a / p"], ["a / q"])


def test_pair_settles_the_rest():
    base, candidate = (
        columns(*[(id_, "p", {}) for id_ in ids]) for ids in (["a", "t=1"], ["a", "t=2"])
    )
    assert "pairs=['OLD=NEW']" in direct(base, candidate).reasons[0].message
    assert direct(base, candidate, pairs=["t=1=t=2"]).verdict == "pass"


def test_two_systems_of_one_run():
    found = direct(BEFORE, BEFORE, pairs=["alpha=candidate"])
    assert (moved(found), found.missing_systems) == ({"broke": 2}, [])


def test_namesake_cases_pair_by_their_assertions(judged):
    def suite(*tests):
        return rows_file(
            promptfoo_row(
                n, passed=value != "y", vars={"q": q}, case={"assert": [{"value": value}]}
            )
            for n, (q, value) in enumerate(tests)
        )

    found = judged(suite((1, "x"), (1, "y"), (2, "x")), suite((2, "z"), (1, "y"), (1, "x")))
    assert (found.paired, moved(found), len(found.edited)) == (3, {"edited": 1}, 1)


def test_a_var_that_spoils_the_pairing_is_named_and_can_be_ignored_later(judged):
    base, candidate = (PROMPTFOO / f"transform-vars-{x}-0.126.0.jsonl" for x in "ab")
    described = judged(base, candidate)
    assert (described.paired, len(described.edited)) == (2, 2)
    assert "ignore_vars=['requestId']" in described.notes[0].message
    found = judged(base, candidate, ignore_vars=["requestId"])
    assert (found.verdict, found.paired) == ("pass", 2)


def test_positions_pair_only_when_asked(judged):
    path = PROMPTFOO / "strip-all-0.126.0.jsonl"
    assert "pair_by_position=True" in judged(path, path).reasons[0].message
    assert judged(path, path, pair_by_position=True).verdict == "pass"


def test_the_command_on_files_and_on_stored_runs(cli):
    lines = cli("compare", BEFORE, AFTER, "--diff").stdout.splitlines()
    assert lines[0].startswith("FAIL: 2 cases broke (unconfirmed); 1 case had only errors on")
    assert "  + no idea" in lines
    evalkit.ingest([BEFORE, AFTER], "evalkit.duckdb")
    for base in ("latest~1", BEFORE):
        assert json.loads(cli("compare", base, "latest", "--json").stdout)["counts"]["broke"] == 2
