"""A large baseline keeps excerpts of its long vars, and still gives the pairs of its run."""

import random
from pathlib import Path

import pytest

from evalkit_plugins import accept, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, read_baseline, write_baseline
from evalkit_plugins.matching.excerpts import excerpts

CASES = 120


def document(seed, words=1500):
    return " ".join(f"w{n}x" for n in random.Random(seed).choices(range(10**5), k=words))


DOCUMENTS = [document(n) for n in range(CASES)]


def run(day="mon", failing=None, **first):
    """`first` has the vars of the first case that differ."""
    cases = [{"q": f"question {n}", "doc": doc, "day": day} for n, doc in enumerate(DOCUMENTS)]
    cases[0] |= first
    return [{"vars": case, "model": "m", "passed": n != failing} for n, case in enumerate(cases)]


@pytest.fixture
def baseline():
    with open_workspace([run()]) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return Path("baseline.json")


def test_the_file_is_small(baseline):
    assert baseline.stat().st_size < 500 * CASES


def test_a_small_suite_and_texts_of_one_template_are_kept_whole():
    assert excerpts([{"doc": text} for text in DOCUMENTS[:10]]) == {}
    assert excerpts([{"doc": f"{DOCUMENTS[0]} {n}"} for n in range(CASES)]) == {}
    assert len(excerpts([{"doc": text} for text in DOCUMENTS])) == CASES


def rewritten(start, stop):
    words, others = DOCUMENTS[0].split(), document(-1).split()
    return " ".join(words[:start] + others[start:stop] + words[stop:])


@pytest.mark.parametrize(
    ("doc", "is_edit"),
    [
        (rewritten(700, 800), True),
        (rewritten(0, 200), True),
        (rewritten(200, 400), True),
        (rewritten(10, 740), False),
        (rewritten(10, 1490), False),
        (DOCUMENTS[0].upper(), False),
    ],
    ids=["middle", "start", "an eighth", "half", "all but the ends", "letter case"],
)
def test_a_run_and_its_baseline_give_the_same_pairs(baseline, doc, is_edit):
    for base in run(), baseline:
        found = gate(run(doc=doc), base)
        assert (len(found.edited), len(found.removed)) == (is_edit, not is_edit)
        assert found.verdict == ("pass" if is_edit else "cannot-judge")


def test_another_question_before_a_shared_text_is_another_case():
    def asking(first):
        questions = [first, *(document(n, words=n + 3) for n in range(1, CASES))]
        return [{"vars": {"q": f"{q} {DOCUMENTS[0]}"}, "passed": True} for q in questions]

    with open_workspace([asking("Who wrote this, and in what year?")]) as workspace:
        made = make_baseline(workspace)
    assert gate(asking("Translate every line into French."), made).verdict == "cannot-judge"


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        ({"q": "question 0, please"}, "q: 'question 0' → 'question 0, please'"),
        ({"doc": f"Now {DOCUMENTS[0]}"}, "var doc changed"),
        ({"doc": f"{DOCUMENTS[0]} too"}, "var doc changed"),
        ({"doc": DOCUMENTS[0][:900] + DOCUMENTS[0][950:]}, "var doc changed"),
    ],
    ids=["another var", "start", "end", "within"],
)
def test_an_edited_case_is_judged(baseline, edit, shown):
    found = gate(run(failing=0, **edit), baseline)
    [[change]] = (each.changes for each in found.edited)
    assert (found.verdict, found.paired, change.startswith(shown)) == ("fail", CASES, True)


def test_another_text_is_another_case(baseline):
    found = gate(run(doc=DOCUMENTS[0][:100] + document(-1)[100:]), baseline)
    assert (found.verdict, len(found.removed), len(found.added)) == ("cannot-judge", 1, 1)


def test_a_var_can_be_ignored(baseline):
    found = gate(run("tue", failing=5), baseline, ignore_vars=["day"])
    assert (found.paired, found.edited, found.counts["broke"]) == (CASES, [], 1)


def test_accepting_a_case_changes_only_its_line(baseline):
    before, changed = baseline.read_text().splitlines(), run(failing=5)
    accept(changed, baseline)
    lines = set(baseline.read_text().splitlines()) - set(before)
    assert ["question 5" in line for line in lines if '"key"' in line] == [True]
    assert gate(changed, read_baseline(baseline)).verdict == "pass"


@pytest.mark.parametrize("added", ["", " too"])
def test_the_base_is_never_rerun_on_an_excerpt(baseline, added):
    asked, doc = [], DOCUMENTS[0] + added

    def rerun(cases, trials):
        asked.append(cases[0]["vars"])
        return [{"vars": cases[0]["vars"], "model": "m", "passed": True}] * trials

    gate(run(failing=0, doc=doc), baseline, rerun=rerun, rerun_base=rerun)
    assert [each.get("doc") for each in asked[:2]] == [doc, None if added else doc]
