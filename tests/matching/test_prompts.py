from pathlib import Path

import pytest

from evalkit import EvalkitError
from evalkit_plugins import compare, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, write_baseline
from evalkit_plugins.matching.prompts import prompt_names
from support import FIXTURES, promptfoo_row, run_of, write_lines

RELEASED = FIXTURES / "format-1-baselines"


def run(name, labels, providers=("gpt",), failing=()):
    columns = [(provider, label) for provider in providers for label in labels]
    rows = [
        promptfoo_row(
            0, n, passed=n not in failing, provider={"id": provider}, prompt={"label": label}
        )
        for n, (provider, label) in enumerate(columns)
    ]
    return write_lines(f"{name}.jsonl", rows)


def paired(found):
    return [(pair.base_name, pair.name) for pair in found.systems]


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("prompts/a.txt: Say {{x}}\nin b.txt: now", "prompts/a.txt"),
        ("very concise: prompts/a.txt: Say {{x}}", "very concise"),
        ("a.md: # Title...", "a.md"),
        ("a.j2: Say {{x}}...", "a.j2"),
        ('chat.json: [{"role":"user"}]', "chat.json"),
        ('chat.yaml: [{"role":"us', "chat.yaml"),
        ('chats: [{"role":"user"}]', "chats"),
        ("make.py: import sys", "make.py"),
        ("/home/ci/job 7/make.py:prompt", "make.py:prompt"),
        ("C:\\work\\my prompt.txt: Say", "my prompt.txt"),
        ("build.js", "build.js"),
        ("Prompt 2 - Say {{x}}", "Prompt 2"),
        ("Answer this: {{x}}", "Answer this: {{x}}"),
        ("Please sum up the file notes.txt: {{x}}", "Please sum up the file notes.txt: {{x}}"),
    ],
)
def test_a_prompt_is_named_by_its_label_or_path(label, name):
    assert prompt_names([(label, None)]) == [name]


def test_edited_files_pair_in_another_order_and_checkout():
    old = run("old", ["/ci/1/en/p.txt: CANARY", "/ci/1/fr/p.txt: CANARY deux"])
    new = run("new", ["/ci/2/fr/p.txt: trois", "/ci/2/en/p.txt: four"], failing=[0])
    with open_workspace([old]) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    assert "CANARY" not in Path("baseline.json").read_text()
    for base in old, "baseline.json":
        found = gate(new, base)
        assert paired(found) == [("gpt / fr/p.txt",) * 2, ("gpt / en/p.txt",) * 2]
        assert [cell.system for cell in found.having("broke")] == ["gpt / fr/p.txt"]


def test_the_prompts_of_one_file_are_numbered_and_pair_by_their_text_first():
    old = run("old", ["p.txt: one", "p.txt: two"])
    assert not run_of(old).warnings
    found = compare(old, run("new", ["p.txt: two", "p.txt: three"]))
    assert paired(found) == [("gpt / p.txt #2", "gpt / p.txt"), ("gpt / p.txt", "gpt / p.txt #2")]


def test_a_file_that_was_alone_pairs_when_another_joins_it():
    found = compare(run("old", ["a.txt: one"]), run("new", ["b.txt: new", "a.txt: edited"]))
    assert paired(found) == [("gpt", "gpt / a.txt")]


def test_inline_prompts_pair_in_their_places_but_labelled_ones_do_not():
    found = compare(run("old", ["A {{x}}", "B {{x}}"]), run("new", ["A! {{x}}", "B! {{x}}"]))
    assert [new[-8:] for _, new in paired(found)] == ["A! {{x}}", "B! {{x}}"]
    assert not compare(run("old", ["p1", "p2"]), run("new", ["p3", "p4"])).systems


def test_a_released_baseline_pairs_with_edited_files():
    new = run("new", ["a.txt: Be very brief. {{n}}", "b.txt: Be very kind. {{n}}"], failing=[1])
    found = gate(new, RELEASED / "prompt-files.json")
    assert [cell.system for cell in found.having("broke")] == ["gpt / b.txt"]
    assert not found.missing_systems


def test_two_providers_are_compared_on_each_prompt():
    both = run("both", ["p1", "p2"], ("gpt", "claude"), failing=[3])
    for found in compare(both), compare(both, pairs=["gpt=claude"]):
        assert paired(found) == [("gpt / p1", "claude / p1"), ("gpt / p2", "claude / p2")]
        assert [cell.system for cell in found.having("broke")] == ["claude / p2"]
    prompts = compare(both, pairs=["p1=p2"])
    assert paired(prompts) == [("gpt / p1", "gpt / p2"), ("claude / p1", "claude / p2")]
    with pytest.raises(EvalkitError, match="systems or providers"):
        compare(run("three", ["p1", "p2"], ("a", "b", "c")))


def test_a_prompt_that_one_provider_lacks_is_named():
    lines = run("both", ["p1", "p2"], ("gpt", "claude"))
    Path(lines).write_text("".join(Path(lines).read_text().splitlines(keepends=True)[:3]))
    found = compare(lines)
    assert paired(found) == [("gpt / p1", "claude")]
    assert "gpt / p2 has no counterpart" in found.notes[0].message
