import random
import uuid
from itertools import count

import pytest

from evalkit_plugins import gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, write_baseline
from support import promptfoo_row, write_lines

REFUSAL = "I cannot discuss money."
WORDS = [a + b + c for a in "bcdfg" for b in "aeiou" for c in "klmnp"]
_NUMBERS = count()


def prose(seed, words=12):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def run(changed=lambda n: {}, *, cases=40, models="m", trials=1):
    """Cases that pass unless `changed` says otherwise. The first eight are about refunds."""
    rows = [
        {"id": f"q{n}", "model": model, "trial": trial, "passed": True, "output": prose(n)}
        | {"metadata": {"topic": "refunds" if n < 8 else "shipping", "half": "ab"[n % 2]}}
        | changed(n)
        for n in range(cases)
        for model in models
        for trial in range(trials)
    ]
    return write_lines(f"{next(_NUMBERS)}.jsonl", rows)


def failing(cases, **fields):
    """A field may be a function of the case's number."""

    def changed(n):
        given = {name: value(n) if callable(value) else value for name, value in fields.items()}
        return {"passed": False} | given if n in cases else {}

    return changed


def summaries(after, before=None, **settings):
    return [group.summary for group in gate(after, before, **settings).groups]


@pytest.mark.parametrize("is_file", [False, True])
def test_traits_of_the_same_cells_are_one_line(is_file):
    base = run()
    if is_file:
        with open_workspace([base]) as workspace:
            write_baseline(make_baseline(workspace), base := "baseline.json")
    found = gate(run(failing(range(8), output=REFUSAL)), base)
    [group] = found.groups
    assert group.summary == f"8 cases broke: all topic=refunds, all answering '{REFUSAL}'"
    assert [member.case for member in group.members] == [f"q{n}" for n in range(8)]
    assert (group.example.case, group.example.output) == ("q0", REFUSAL)
    assert found.to_markdown().splitlines()[2] == f"- {group.summary}"


def test_nothing_is_said_when_nothing_is_shared():
    assert summaries(run(failing([1, 10, 15, 22, 33, 38])), run()) == []


def test_random_failures_seldom_make_a_group():
    samples = (random.Random(seed).sample(range(40), 8) for seed in range(12))
    assert sum(bool(summaries(run(failing(cases)))) for cases in samples) <= 1


def test_an_answer_that_passing_cases_give_too_explains_nothing():
    after = run(lambda n: {"passed": n % 5 != 0, "output": f"The answer is {n}"})
    assert summaries(after) == []


def test_each_cause_has_a_line_and_the_largest_leads():
    refused, empty = failing(range(8), output=REFUSAL), failing(range(20, 32), output=" ")
    assert summaries(run(lambda n: refused(n) | empty(n)), run()) == [
        "12 cases broke: all with an empty answer",
        f"8 cases broke: all topic=refunds, all answering '{REFUSAL}'",
    ]


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (lambda n: f"Sorry {WORDS[n]}, I cannot discuss order {n} today.", "answering much like"),
        (lambda n: f"{prose(0, 900)} {WORDS[n]}", "answering much like"),
        (lambda n: f"As a language model I cannot {prose(n, 30)}", "with an answer that starts"),
    ],
    ids=["a name and a number", "long", "same opening"],
)
def test_outputs_that_are_nearly_the_same(output, said):
    [summary] = summaries(run(failing(range(10, 20), output=output)), run())
    assert summary.startswith(f"10 cases broke: all {said} '")


def test_different_numbers_are_different_answers():
    assert summaries(run(failing(range(40), output=lambda n: str(n * 7)))) == []


def test_errors_that_differ_in_ids_and_numbers_are_one():
    def error(n):
        request = uuid.UUID(int=random.Random(n).getrandbits(128))
        return f"Rate limit for {request}; retry in {n / 7}s" if n < 20 else "Connection reset"

    first, second = summaries(run(failing(range(10, 24), error=error)), run())
    assert first.startswith("10 cases errored: all with an error like 'Rate limit for ")
    assert second == "4 cases errored: all with the error 'Connection reset'"


@pytest.mark.parametrize("measure", ["score", "tone"])
def test_a_drop_in_a_score_or_a_metric(measure):
    def graded(low):
        return run(lambda n: {"score": 0.9, "tone": 0.9} | {measure: low if n < 8 else 0.9})

    assert summaries(graded(0.1), graded(0.9)) == ["8 cases broke: all topic=refunds"]


@pytest.mark.parametrize(("metric", "good", "bad"), [("tone", 1, 0), ("toxicity", 0, 1)])
def test_a_cell_is_shown_by_its_worst_trial_on_the_metric_that_broke(metric, good, bad):
    def rows(broken):
        return [
            {"id": n, "passed": True, "output": prose(n), "metrics": {metric: good}}
            | ({"output": REFUSAL, "metrics": {metric: bad}} if n < broken and trial else {})
            for n in range(20)
            for trial in range(10)
        ]

    [group] = gate(rows(5), rows(0)).groups
    assert (group.cases, group.example.output) == (5, REFUSAL)


def test_an_assertion_tells_only_if_there_are_others():
    def checked(*kinds):
        def grade(n):
            parts = [{"pass": n % 4 > 0 or k != "is-json", "assertion": {"type": k}} for k in kinds]
            return {"pass": n % 4 > 0, "componentResults": parts}

        rows = [
            promptfoo_row(
                n, passed=n % 4 > 0, gradingResult=grade(n), response={"output": prose(n)}
            )
            for n in range(20)
        ]
        return write_lines("checked.jsonl", rows)

    assert summaries(checked("contains", "is-json")) == ["5 cases failed: all failing is-json"]
    assert summaries(checked("is-json")) == []


@pytest.mark.parametrize(("old", "new"), [("a_ok", "b_ok"), ("b_ok", "a_ok")])
def test_a_check_that_failed_on_main_too_is_not_the_cause(old, new):
    def rows(broken):
        return [{"id": n, old: n >= 10, new: n >= broken} for n in range(20)]

    assert summaries(rows(10), rows(0)) == [f"10 cases broke: all failing {new}"]


def test_cases_and_cells_are_both_counted_and_trials_are_not():
    after = run(failing(range(8)), models="ab", trials=3)
    assert summaries(after) == ["8 cases in 16 cells failed: all topic=refunds"]


def test_known_failures_are_in_no_group():
    assert summaries(run(failing(range(3), output=REFUSAL)), known_failures=["q0", "q1"]) == []


def test_text_stays_text(cli):
    after = run(failing(range(8), output="<b>**no**</b> \x1b[2J @team\n# x"))
    shown = cli("gate", after, "--baseline", run(), "--markdown", "out.md", code=3).stdout
    assert "topic=refunds" in shown.splitlines()[1]
    assert "\x1b" not in shown
    assert "&lt;b&gt;\\*\\*no\\*\\*" in gate(after, run()).to_markdown()


def test_show_leads_with_the_groups_and_cuts_the_list(cli):
    refused, odd = failing(range(60), output=REFUSAL), failing([99], output="Something else")
    path = run(lambda n: refused(n) | odd(n), cases=200)
    lines = cli("show", path, "--failed").stdout.splitlines()
    assert lines[1] == f"  * 60 cases failed: all answering '{REFUSAL}'"
    assert len(lines) < 35
    assert any("Something else" in line for line in lines)
    assert cli("show", path, "--failed", "--all").stdout.count(REFUSAL) > 60
    found = cli.json("show", path, "--failed")
    assert (len(found["failures"]), len(found["groups"][0]["members"])) == (61, 60)


def test_most_of_the_slices_can_break_at_once():
    after = run(lambda n: {"passed": n % 4 == 0, "metadata": {"topic": "abcd"[n % 4]}}, cases=80)
    assert summaries(after) == [f"20 cases failed: all topic={topic}" for topic in "bcd"]
