from pathlib import Path

import pytest

import evalkit
from evalkit import Case, Result, System
from evalkit_plugins import compare, gate, summarize
from support import write_lines


def result(name, passed=True, *, topic=None, system="m", **fields):
    return Result(Case(id=name, metadata={"topic": topic}), System(system), passed, **fields)


def rates(run, key):
    return {each.value: (each.cases, each.pass_rate) for each in summarize(run, by=key).slices}


@pytest.mark.parametrize(
    ("key", "described"),
    [
        ("k", lambda v: ({"metadata": {"k": v}, "vars": {"k": "hidden"}}, {"k": "hidden"})),
        ("k", lambda v: ({"vars": {"k": "hidden"}, "metadata": {"k": None}}, {"k": v})),
        ("k", lambda v: ({"vars": {"k": v}}, None)),
        ("k", lambda v: ({"metadata": {"k": [v, v]}}, None)),
        ("task", lambda v: ({"task": v}, None)),
        ("it's/a.k", lambda v: ({"metadata": {"it's/a.k": v}}, None)),
    ],
    ids=["case", "result", "var", "list", "task", "odd key"],
)
def test_every_feature_means_the_same_by_a_slice(key, described):
    def run(is_broken):
        results = []
        for n in range(20):
            case, metadata = described("a=b:c" if n < 5 else "rest")
            passed = not (is_broken and n < 5)
            results.append(Result(Case(id=f"q{n}", **case), passed=passed, metadata=metadata))
        return results

    assert rates(run(True), key) == {"a=b:c": (5, 0), "rest": (15, 1)}
    found = compare(run(False), run(True), by=key)
    assert {v: d.change for v, d in found.systems[0].slices.items()} == {"a=b:c": -1, "rest": 0}
    assert found.groups[0].summary == f"5 cases broke: all {key}=a=b:c"
    assert gate(run(True), min_pass_rate=f"{key}=a=b:c:1%").verdict == "fail"
    assert gate(run(True), min_pass_rate=[0.75, f"{key}=rest:100%"]).verdict == "pass"


def test_a_case_is_in_a_slice_for_each_tag_and_repeats_weigh_no_more():
    run = [result("a", topic=["x", "y"])] * 3 + [result("b", False, topic=["y"]), result("c")]
    assert rates(run, "topic") == {"y": (2, 0.5), "x": (1, 1), "(none)": (1, 1)}


def test_a_dot_leads_into_an_object():
    assert rates([result("a", topic={"area": 7})], "topic.area") == {"7": (1, 1)}


def test_an_unknown_key_is_an_error_that_lists_the_keys():
    with pytest.raises(evalkit.EvalkitError, match="The keys are: topic"):
        gate([result("a", topic="x")], by="topik")


@pytest.mark.parametrize(
    ("other", "minimum", "why"),
    [
        (result("b"), "topic=Safety:1", "no case has that value, only safety"),
        (result("b"), "topik=safety:1", "no case has that key, only topic"),
        (result("b", None, topic="safety"), "topic=safety:0.1", "no verdict for 1 of 2 cases"),
        (
            result("b", None, topic="safety", error="down"),
            "topic=safety:0",
            "no verdict for 1 of 2",
        ),
    ],
    ids=["value", "key", "unjudged", "error"],
)
def test_a_minimum_without_evidence_never_passes(other, minimum, why):
    run = [result("a", topic="safety"), other]
    found = gate(run, min_pass_rate=minimum, allow=["errors", "missing-cells"])
    assert found.verdict == "cannot-judge"
    assert why in found.reasons[0].message


def test_each_system_must_have_a_verdict_for_the_slice():
    tagged = Result(Case(id="a"), System("m"), True, metadata={"topic": "safety"})
    lost = Result(Case(id="a"), System("n"), error="timeout")
    for other in lost, result("b", system="n"):
        found = gate([tagged, other], min_pass_rate="topic=safety:1", allow=["errors"])
        assert found.verdict == "cannot-judge"


def test_known_failures_are_left_out_of_a_slice():
    run = [result("a", topic="x"), result("b", False, topic="x")]
    assert gate(run, min_pass_rate="topic=x:1", known_failures=["b"]).verdict == "pass"
    assert gate(run, min_pass_rate="topic=x:1", known_failures=["a", "b"]).verdict == "cannot-judge"


@pytest.mark.parametrize("text", ["topic=x", "topic=x:", "=x:1", "topic=:1", "t=x:90", "t=x:nan"])
def test_a_malformed_minimum_is_refused(text):
    with pytest.raises(ValueError, match="min_pass_rate"):
        gate([result("a")], min_pass_rate=text)


def test_a_typed_minimum_replaces_only_the_setting_for_its_slice(cli):
    rows = [{"id": f"q{n}", "passed": n > 0, "metadata": {"t": "ab"[n // 2]}} for n in range(4)]
    write_lines("run.jsonl", rows)
    Path("evalkit.toml").write_text('[gate]\nmin_pass_rate = [0.7, "t=a:100%"]')
    shown = cli("gate", "run.jsonl", "--min-pass-rate", "t=b:1", "--by", "t", code=3).stdout
    assert "the pass rate for t=a is below the minimum of 100.00%" in shown.splitlines()[0]
    assert shown.splitlines()[-2].split()[:4] == ["a", "run", "2", "50.0%"]
    cli("gate", "run.jsonl", "--min-pass-rate", "t=a:50%")
