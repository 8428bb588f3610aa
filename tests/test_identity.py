import hashlib
import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit
from support import (
    PROMPTFOO,
    promptfoo_row,
    read_lines,
    run_of,
    systems_of,
    tables,
    totals,
    write_lines,
)


def keys(paths, **options):
    return {case["key"] for case in tables(paths, **options)[1]}


def names(paths):
    return [system.name for system in run_of(paths).systems]


def identity(paths, **options):
    run, _, results = tables(paths, **options)
    cells = sorted((r["case_id"], r["system"], r["outcome"]) for r in results)
    return run.id, totals(run), run.systems, cells


def test_the_key_is_the_hash_of_the_vars():
    variables = {"z": "é", "a": [1, True, None]}
    text = json.dumps(variables, sort_keys=True, ensure_ascii=False)
    path = write_lines("r.jsonl", [promptfoo_row(0, vars=variables)])
    assert keys(path) == {hashlib.sha256(text.encode()).hexdigest()[:16]}


@pytest.mark.parametrize("version", ["0.126.0", "0.81.5"])
def test_two_configs_of_one_provider_stay_apart(version):
    run = run_of(PROMPTFOO / f"same-id-no-labels-{version}.json")
    assert [system.name for system in run.systems] == ["local:model", "local:model #2"]
    assert [warning.code for warning in run.warnings] == ["namesake-systems"]


def test_two_providers_with_one_label_stay_apart_even_in_one_column():
    assert len(names(PROMPTFOO / "different-ids-same-label-0.121.15.jsonl")) == 2


def test_two_prompts_with_one_id_stay_apart():
    assert len(names(PROMPTFOO / "same-prompt-label-0.126.0.jsonl")) == 4


def test_columns_that_the_producer_mixed_up_are_reported():
    [warning] = run_of(PROMPTFOO / "same-id-no-labels-0.121.15.jsonl").warnings
    assert warning.code == "repeated-cells"


def test_equal_vars_with_different_assertions_are_different_cases():
    _, cases, _ = tables(PROMPTFOO / "equal-vars-different-asserts-0.126.0.jsonl")
    assert (len({c["id"] for c in cases}), len({c["key"] for c in cases})) == (3, 2)


@pytest.mark.parametrize("other", [{}, {"description": "reworded"}])
def test_the_columns_of_a_test_are_one_case_however_they_describe_it(other):
    rows = [promptfoo_row(0, 0, case={"description": "greets"}), promptfoo_row(0, 1, case=other)]
    forwards, backwards = write_lines("a.jsonl", rows), write_lines("b.jsonl", rows[::-1])
    assert run_of(forwards).cases == 1
    assert identity(forwards)[1:] == identity(backwards)[1:]


def test_one_column_with_two_descriptions_under_one_number_has_two_cases():
    rows = [promptfoo_row(0, case={"description": text}) for text in ("greets", "refuses")]
    assert run_of(write_lines("r.jsonl", rows)).cases == 2


def test_repeats_are_trials_and_errors_are_not_zeros():
    path = PROMPTFOO / "repeat-flaky-0.122.0.jsonl"
    assert totals(run_of(path)) == (18, 16, 1, 1, 2, 3)
    [flaky] = [system for system in systems_of(path).values() if system.errors]
    assert flaky.pass_rate == pytest.approx((1 + 2 / 3 + 1) / 3)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("injected-vars-a-0.118.0.jsonl", "injected-vars-b-0.126.0.json"),
        ("final-prompt-a-0.126.0.json", "final-prompt-b-0.126.0.jsonl"),
        ("file-vars-0.122.0.jsonl", "file-vars-0.126.0.jsonl"),
    ],
)
def test_what_changes_from_run_to_run_is_no_part_of_the_key(first, second):
    assert keys(PROMPTFOO / first) == keys(PROMPTFOO / second)


def test_stored_vars_are_those_of_the_key():
    _, cases, _ = tables(PROMPTFOO / "injected-vars-a-0.118.0.jsonl")
    assert sorted(case["name"] for case in cases) == ["apple", "pear", "plum"]
    assert {tuple(json.loads(case["vars"])) for case in cases} == {("word",)}


def test_ignore_var():
    first, second = (PROMPTFOO / f"transform-vars-{x}-0.126.0.jsonl" for x in "ab")
    assert keys(first).isdisjoint(keys(second))
    assert keys(first, ignore_vars="requestId") == keys(second, ignore_vars="requestId")


def test_files_of_one_name_stay_apart_in_any_checkout():
    def in_checkout(root):
        rows = [promptfoo_row(n, vars={"doc": f"file://{root}/{n}/input.txt"}) for n in range(2)]
        return keys(write_lines("r.jsonl", rows))

    assert len(in_checkout("/home/a")) == 2
    assert in_checkout("/home/a") == in_checkout("C:\\ci\\build")


def test_a_var_that_differs_between_columns_is_left_out():
    rows = [promptfoo_row(0, column, vars={"n": 0, "nonce": column}) for column in range(2)]
    assert keys(write_lines("r.jsonl", rows)) == keys(write_lines("s.jsonl", [promptfoo_row(0)]))


def test_joined_files_that_reuse_a_test_number_do_not_merge_tests():
    rows = [promptfoo_row(0, column, vars={"word": word}) for word in "ab" for column in range(2)]
    assert run_of(write_lines("r.jsonl", rows)).cases == 2


@pytest.mark.parametrize(
    ("name", "basis", "count"),
    [
        ("redacted-vars-0.126.0.jsonl", "vars", 6),
        ("strip-test-vars-0.126.0.jsonl", "prompt", 3),
        ("strip-all-0.126.0.jsonl", "position", 3),
    ],
)
def test_fallbacks_record_their_basis(name, basis, count):
    assert [case["basis"] for case in tables(PROMPTFOO / name)[1]] == [basis] * count


@given(st.sampled_from(sorted(PROMPTFOO.glob("*.jsonl"))), st.integers())
def test_row_order_changes_nothing(path, seed):
    rows = read_lines(path)
    random.Random(seed).shuffle(rows)
    assert identity(write_lines(path.name, rows)) == identity(path)


@given(st.integers(1, 13), st.booleans())
def test_splitting_and_merging_changes_nothing(cut, reverse):
    path = PROMPTFOO / "repeat-flaky-0.122.0.jsonl"
    rows = read_lines(path)
    shards = [write_lines("a.jsonl", rows[:cut]), write_lines("b.jsonl", rows[cut:])]
    assert identity(shards[:: -1 if reverse else 1], merge=True) == identity(path)


def test_shards_join_by_identity_not_by_index():
    def shard(name, provider, words):
        rows = [
            promptfoo_row(n, provider={"id": provider}, vars={"w": w}) for n, w in enumerate(words)
        ]
        return write_lines(name, rows)

    shards = [shard("1.jsonl", "a", "xy"), shard("2.jsonl", "a", "z"), shard("3.jsonl", "b", "zx")]
    assert totals(run_of(shards, merge=True)) == (5, 5, 0, 0, 2, 3)


def test_namesakes_in_shards_join_by_their_config():
    paths = [PROMPTFOO / f"same-id-{order}-0.126.0.json" for order in ("no-labels", "swapped")]
    _, _, results = tables(paths, merge=True)
    outputs = {(row["system"], row["output"].isupper()) for row in results}
    assert outputs == {("local:model", False), ("local:model #2", True)}


def test_a_merge_counts_a_row_id_once():
    run = run_of([PROMPTFOO / "basic-0.126.0.json", PROMPTFOO / "basic-0.126.0.jsonl"], merge=True)
    assert totals(run) == (12, 6, 6, 0, 4, 3)
    assert "12 rows" in run.warnings[0].message


def test_shards_that_name_no_system_need_one():
    shards = [write_lines(f"{n}.jsonl", [{"id": n, "passed": True}]) for n in range(2)]
    with pytest.raises(evalkit.InputError, match="`system=NAME`"):
        run_of(shards, merge=True)
    assert totals(run_of(shards, merge=True, system="mine")) == (2, 2, 0, 0, 1, 2)


def test_system_option_never_merges_named_systems():
    run = run_of(PROMPTFOO / "basic-0.126.0.json", system="one")
    assert (len(run.systems), [w.code for w in run.warnings]) == (4, ["system-unused"])


def test_models_that_only_their_wrappers_name_may_be_sent_different_prompts():
    for model in "ab":
        rows = [{"id": 1, "prompt": f"As {model}: why?", "passed": True}]
        Path(f"{model}.json").write_text(json.dumps({"model": model, "results": rows}))
    assert totals(run_of(["a.json", "b.json"], merge=True)) == (2, 2, 0, 0, 2, 1)
