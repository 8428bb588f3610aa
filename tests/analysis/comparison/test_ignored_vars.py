"""Ignoring a var gives the same pairs in files, stores and baselines, in any mixture."""

import json
from itertools import product

import pytest

import evalkit
from evalkit_plugins import audit, export, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, read_baseline, write_baseline
from support import FIXTURES, promptfoo_row, write_lines

RELEASED = FIXTURES / "format-1-baselines"
"""What evalkit 0.1.0 wrote for `day("mon", ...)`. One was read with `day` ignored."""

VARS = {
    "masked": lambda n, day: {"api_key": f"sk-live-{n}9f8e7d6c5b4a39281706f5e4"},
    "files": lambda n, day: {"doc": f"file:///checkout/{day}/docs/{n}/a.txt"},
    "redacted": lambda n, day: {"n": n, "api_key": evalkit.MASK},
    "plain": lambda n, day: {"n": n},
}


def day(name, kind, broken=None, system="bot"):
    rows = [
        {"vars": VARS[kind](n, name) | {"day": name}, "model": system, "passed": n != broken}
        for n in range(4)
    ]
    return write_lines(f"{name}.jsonl", rows)


def stored(path, **options):
    [added] = evalkit.ingest(path, "runs.duckdb", evalkit.Options(**options)).runs
    return added.run.id


def as_baseline(reference):
    with open_workspace([reference], "runs.duckdb") as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return "baseline.json"


def judged(run, base):
    found = gate(run, base, ignore_vars=["day"], store="runs.duckdb")
    return found.verdict, found.paired, len(found.having("broke"))


@pytest.mark.parametrize("kind", VARS)
def test_every_mixture_gives_the_same_pairs(kind):
    before, after = day("mon", kind), day("tue", kind, broken=1)
    bases = [before, stored(before), as_baseline(before)]
    for run, base in product([after, stored(after)], bases):
        assert judged(run, base) == ("fail", 4, 1), (run, base)


@pytest.mark.parametrize("field", ["description", "assert"])
def test_cases_with_no_other_var_pair_by_what_else_they_have(field):
    def run(name, broken=None):
        rows = []
        for n, word in enumerate(["refund", "shipping", "tax"]):
            own = {"description": word, "assert": [{"type": "contains", "value": word}]}[field]
            case = {"vars": {"day": name}, field: own}
            rows.append(promptfoo_row(n, case=case, passed=n != broken))
        return write_lines(f"{name}.jsonl", rows)

    before, after = run("mon"), run("tue", broken=1)
    for new, old in product([after, stored(after)], [before, stored(before), as_baseline(before)]):
        found = gate(new, old, ignore_vars=["day"], store="runs.duckdb")
        assert (found.verdict, found.paired, found.edited) == ("fail", 3, []), (new, old)


def test_cases_that_only_an_ignored_var_told_apart_are_not_guessed_at():
    before, after = (
        stored(
            write_lines("r.jsonl", [{"vars": {"day": f"{d}{n}"}, "passed": True} for n in "abc"])
        )
        for d in ("mon", "tue")
    )
    [reason] = gate(after, before, ignore_vars=["day"], store="runs.duckdb").reasons
    assert (reason.verdict, "have no other var" in reason.message) == ("cannot-judge", True)


def test_a_baseline_keeps_digests_and_no_secret():
    path = as_baseline(stored(day("mon", "masked")))
    baseline = read_baseline(path)
    assert baseline.evalkit_format == 2
    assert len({case.var_digests["api_key"] for case in baseline.cases}) == 4
    assert "9f8e7d" not in repr(baseline)


def test_the_shown_keys_stay_those_of_the_stored_run():
    base, run = stored(day("mon", "masked")), stored(day("tue", "masked", broken=1))
    [cell] = gate(run, base, ignore_vars=["day"], store="runs.duckdb").having("broke")
    cases = evalkit.rows_of(evalkit.open_store("runs.duckdb").scan("cases", [run]))
    assert cell.key in {case["key"] for case in cases}


@pytest.mark.parametrize("name", ["plain", "masked-day-ignored"])
def test_released_baselines_pair(name):
    path = RELEASED / f"{name}.json"
    assert json.loads(path.read_text())["evalkit_format"] == 1
    assert judged(day("tue", name.split("-")[0], broken=1), path) == ("fail", 4, 1)


def test_a_released_baseline_with_masked_vars_still_gates_the_same_cases():
    run = day("mon", "masked", broken=1)
    assert gate(run, RELEASED / "masked.json").counts["broke"] == 1
    assert judged(stored(run), RELEASED / "masked.json") == ("fail", 4, 1)


def test_masked_vars_without_digests_are_never_guessed_at():
    run = day("tue", "masked", broken=1)
    for each in (run, stored(run)):
        assert judged(each, RELEASED / "masked.json") == ("cannot-judge", 0, 0)


def test_a_few_cases_that_cannot_be_paired_do_not_fail_unnoticed():
    def exported(name, broken):
        rows = [{"vars": {"n": n, "day": name}, "model": "bot", "passed": True} for n in range(9)]
        rows += [
            {"vars": VARS["masked"](n, name) | {"day": name}, "model": "bot", "passed": n != broken}
            for n in range(2)
        ]
        export(write_lines(f"{name}.jsonl", rows), to=f"{name}-export.jsonl")  # without digests
        return stored(f"{name}-export.jsonl")

    base, run = exported("mon", None), exported("tue", 1)
    found = gate(run, base, ignore_vars=["day"], store="runs.duckdb")
    assert (found.verdict, found.paired) == ("cannot-judge", 9)
    assert "2 cases cannot be paired" in found.reasons[0].message


@pytest.mark.parametrize("kind", ["masked", "files"])
def test_the_audit_joins_files_and_stored_runs_alike(kind):
    one, other = day("mon", kind), day("tue", kind, broken=1, system="rival")
    for runs in product([one, stored(one)], [other, stored(other)]):
        found = audit(*runs, ignore_vars=["day"], store="runs.duckdb")
        assert (len(found.cases), found.coverage, len(found.having("always passed"))) == (4, 1, 3)


def test_cases_that_differ_only_in_a_masked_var_are_not_duplicates():
    assert audit(day("mon", "masked")).duplicates == []


def test_the_advice_never_names_the_var_that_tells_cases_apart():
    def asked(name, *questions):
        rows = [{"vars": {"q": q, "lang": "en", "day": name}, "passed": True} for q in questions]
        return write_lines(f"{name}.jsonl", rows)

    found = gate(asked("tue", "rent", "tax"), asked("mon", "lease", "fee"), ignore_vars=["day"])
    assert "ignore_vars=['q']" not in found.reasons[0].message
    assert [reason.code for reason in found.reasons] == ["unpaired"]
