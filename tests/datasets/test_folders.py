import json
from pathlib import Path

import pytest

from evalkit import InputError
from evalkit_plugins.analysis.comparison import Policy
from evalkit_plugins.datasets.export import default_prompt, promptfoo_tests
from evalkit_plugins.datasets.folders import read_dataset
from evalkit_plugins.datasets.records import Thresholds
from support import write_lines

CASES = Path("datasets/capitals/cases.jsonl")
MANIFEST = Path("datasets/capitals/dataset.json")
GOOD = {"input": {"query": "CANARY?"}, "expected": {"ground_truth": "CANARY"}}


def fault_of(name="capitals"):
    with pytest.raises(InputError) as caught:
        read_dataset(name)
    assert "CANARY" not in str(caught.value)
    return caught.value


def test_each_type_becomes_promptfoo_tests():
    france, japan = promptfoo_tests(read_dataset("capitals"))
    assert france == {
        "description": "France",
        "vars": {"query": "What is the capital of France?"},
        "assert": [
            {"type": "icontains", "value": "Paris"},
            {"type": "llm-rubric", "value": "The answer agrees with this: Paris"},
        ],
        "metadata": {"id": "tc_8a4aa03b", "tags": ["europe"]},
    }
    assert japan["metadata"]["difficulty"] == "easy"
    review, _ = promptfoo_tests(read_dataset("sentiment"))
    assert review["vars"] == {"text": "A positive surprise."}
    assert review["assert"] == [{"type": "icontains", "value": "positive"}]
    shorten, greet = promptfoo_tests(read_dataset("rewrite"))
    assert list(shorten["vars"]) == ["instruction", "document"]
    assert greet["vars"] == {"instruction": "Greet the reader."}
    assert greet["assert"] == [{"type": "llm-rubric", "value": "Is a greeting"}]
    assert "positive, negative" in default_prompt(read_dataset("sentiment"))


def test_optional_fields_have_defaults_and_unknown_ones_are_ignored():
    MANIFEST.write_text('{"name": "other", "type": "qa", "new": 1}')
    write_lines(CASES, [GOOD | {"new": 1}])
    dataset = read_dataset("capitals")
    assert (dataset.name, len(dataset.cases)) == ("capitals", 1)
    assert dataset.manifest.thresholds.policy() == Policy(min_pass_rate=1.0)


def test_thresholds_become_a_policy():
    assert Thresholds(0.9, 0.05, False, 2, 300).policy() == Policy(
        min_pass_rate=0.9,
        max_drop=0.05,
        fail_on="thresholds",
        max_cost_usd=2,
        max_p95_latency_ms=300,
    )


def test_lines_end_only_at_line_feeds():
    line = json.dumps(GOOD | {"description": "a\u2028b"}, ensure_ascii=False)
    CASES.write_bytes(f"\ufeff{line}\r\n\r\n{line}".encode())
    assert [case.description for case in read_dataset("capitals").cases] == ["a\u2028b"] * 2


@pytest.mark.parametrize("empty", [Path.unlink, lambda path: path.write_text("\n")])
def test_a_dataset_may_have_no_cases_yet(empty):
    empty(CASES)
    assert read_dataset("capitals").cases == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input": {"text": "CANARY"}}, "`input.query`: missing"),
        ({"input": {"query": 7}}, "`input.query`: expected text"),
        ({"input": {"query": None}}, "`input.query`: expected text"),
        ({"input": {"query": ["CANARY", "b"]}}, "`input.query`: expected text"),
        ({"input": "CANARY"}, "`input`: expected an object"),
        ({"expected": {"ground_truth": " "}}, "`expected.ground_truth`: it is empty"),
        ({"tags": "CANARY"}, "`tags`: expected an array"),
        ({"tags": ["a", 1]}, "`tags[1]`: expected text"),
        ({"difficulty": "CANARY"}, "`difficulty`: expected one of easy, medium, hard"),
    ],
)
def test_a_malformed_case_is_an_error_at_its_line(change, message):
    CASES.write_text(f"{json.dumps(GOOD)}\n\n{json.dumps(GOOD | change)}\n")
    fault = fault_of()
    assert (fault.location.file, fault.location.line) == (str(CASES), 3)
    assert fault.message.startswith(message)


@pytest.mark.parametrize("bad", [b'{"input": CANARY}', b'{"input": {', b"[1]", b"7", b'"\xff"'])
@pytest.mark.parametrize(("line", "lines"), [(1, 1), (1, 2), (1, 3), (2, 2), (2, 3)])
def test_so_is_a_line_that_is_no_object(bad, line, lines):
    rows = [bad if number + 1 == line else json.dumps(GOOD).encode() for number in range(lines)]
    CASES.write_bytes(b"\n".join(rows))
    assert fault_of().location.line == line


def test_a_label_must_be_one_of_the_labels():
    case = {"input": {"text": "x"}, "expected": {"label": "CANARY"}}
    write_lines("datasets/sentiment/cases.jsonl", [case])
    assert "`expected.label`: expected one of the `labels`" in fault_of("sentiment").message


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ('"qa"', '"rag"', 4, "`type`: expected one of qa, classification, instruction"),
        ("1.0", "90", 9, "`thresholds.pass_rate`: expected a share"),
        ("1.0", '"1.0"', 9, "`thresholds.pass_rate`: expected a number"),
        ("true", '"false"', 11, "`thresholds.fail_on_regression`: expected true or false"),
        ('usd": null', 'usd": -1', 12, "`thresholds.max_cost_usd`: expected 0 or more"),
        ('"thresholds": {', '"thresholds": "lax", "x": {', 8, "`thresholds`: expected an object"),
    ],
)
def test_a_malformed_manifest_is_an_error_at_its_line(old, new, line, message):
    MANIFEST.write_text(MANIFEST.read_text().replace(old, new))
    fault = fault_of()
    assert (fault.location.file, fault.location.line) == (str(MANIFEST), line)
    assert fault.message.startswith(message)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("capitols", "Did you mean 'capitals'?"),
        ("", "there is no dataset ''"),
        ("..", "there is no dataset '..'"),
        ("../datasets/capitals", "there is no dataset"),
        ("datasets/capitals/", "Name 'capitals', with `root="),
    ],
)
def test_a_name_is_that_of_a_folder_of_datasets(name, said):
    assert said in str(fault_of(name))


@pytest.mark.parametrize("text", ["file://a.txt", "package:a:b", "{{ 6*7 }}", "{% if", "a #} b"])
def test_text_that_promptfoo_would_act_on_is_guarded(text):
    write_lines(CASES, [{"input": {"query": text}, "expected": {"ground_truth": text}}])
    [test] = promptfoo_tests(read_dataset("capitals"))
    assert test["vars"] == {"query": text}
    literal = test["options"]["transformVars"].removeprefix("({ query: new String(")[:-4]
    assert json.loads(literal) == text
    assert test["assert"][0]["value"] != text


def test_the_commands(cli, datasets):
    datasets.rename("evals")
    Path("evals/rag/nested").mkdir(parents=True)
    Path("evals/rewrite/cases.jsonl").write_text('{"input": {}}\n')
    env = {"EVALKIT_DATASETS_DIR": "evals"}
    listed = cli.json("dataset", "list", env=env)
    assert [(d["name"], d["cases"]) for d in listed["datasets"]] == [
        ("capitals", 2),
        ("sentiment", 2),
    ]
    assert listed["broken"] == ["rewrite"]
    assert "Capital cities" in cli("dataset", "--datasets-dir", "evals", "list").stdout

    Path("evalkit.toml").write_text('datasets_dir = "evals"')
    assert cli("dataset", "validate", "capitals").stdout == "capitals is valid: 2 qa cases\n"
    error = cli.error("dataset", "validate", "rewrite")
    assert "cases.jsonl:1:" in error
    assert "`input.instruction`: missing" in error
    Path("evals/sentiment/baseline.json").write_text("[]")
    assert "malformed baseline" in cli.error("dataset", "validate", "sentiment")

    cli("dataset", "export", "capitals", "-o", "tests.json")
    printed = json.loads(cli("dataset", "export", "capitals").stdout)
    assert printed == json.loads(Path("tests.json").read_bytes())
    assert printed == promptfoo_tests(read_dataset("capitals", "evals"))
