import random
from itertools import count

import pytest

import evalkit
from evalkit_plugins import compare, gate
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.analysis.comparison import make_baseline, write_baseline
from evalkit_plugins.analysis.history.cases import case_history
from evalkit_plugins.matching.case_pairs import pair_cases
from evalkit_plugins.matching.cases import CaseFacts
from support import FIXTURES, promptfoo_row, write_lines

_files = count()
REQUESTS = [f"How do I handle request number {n} of the day" for n in range(8)]
CAPITALS = [f"what is the capital of {land}" for land in ("peru", "japan", "kenya")]
GRID = [f"translate {a} to {b}" for a in ("apple", "horse") for b in ("french", "dutch")]
DOCUMENT = " ".join(random.Random(1).choices([f"clause{c}" for c in "abcdefghijklmnop"], k=400))
ON_DOCUMENT = [f"{DOCUMENT} {q}" for q in ("Who signed it?", "When does the lease end?")]
COMPLAINT = "My blue shoes arrived late and damaged last week, so"
OTHERS = ["Cancel my subscription", "Tell me a joke about penguins"]


def questions(*texts, failing=(), **columns):
    rows = [
        {"question": text, "model": "bot", "passed": text not in failing}
        | {name: values[n] for name, values in columns.items()}
        for n, text in enumerate(texts)
    ]
    return write_lines(f"run-{next(_files)}.jsonl", rows)


def suite(*cases, failing=()):
    rows = [promptfoo_row(n, case=case, passed=n not in failing) for n, case in enumerate(cases)]
    return write_lines(f"run-{next(_files)}.jsonl", rows)


def case(description=None, asserts=None, **variables):
    return {"vars": variables, "description": description, "assert": asserts}


def as_baseline(path):
    with open_workspace([path]) as workspace:
        write_baseline(make_baseline(workspace), "baseline.json")
    return "baseline.json"


@pytest.fixture(params=["file", "baseline"])
def base(request):
    return as_baseline if request.param == "baseline" else lambda path: path


def changes(found):
    return [change for edit in found.edited for change in edit.changes]


def counts(found):
    return len(found.edited), len(found.removed), len(found.added)


EDITS = [
    (REQUESTS[1:], REQUESTS[0], REQUESTS[0] + "?"),
    (REQUESTS[1:], REQUESTS[0].replace("handle", "handel"), REQUESTS[0]),
    (REQUESTS[1:], REQUESTS[0], REQUESTS[0].replace("handle", "process")),
    (REQUESTS[1:], REQUESTS[0], "Please: " + REQUESTS[0]),
    (CAPITALS, "what is the capital of frnace", "what is the capital of France"),
    (ON_DOCUMENT, f"{DOCUMENT} What is the rnet?", f"{DOCUMENT} What is the rent?"),
    (OTHERS, "refnud", "refund"),
    (OTHERS, "whats my balance", "What's my balance?"),
    (OTHERS, "Where is the the invoice", "Where is the invoice"),
    (OTHERS, "How do I reset my password", "How can I reset my password"),
    (OTHERS, f"{COMPLAINT} give me a refund", f"{COMPLAINT} give me a voucher"),
    (OTHERS, "Order a cafe au lait", "Order a café au lait"),
    (OTHERS, "Explain recursion", "Explain recursion in 3 sentences"),
    (OTHERS, "Как вернуть товра", "Как вернуть товар"),
    (OTHERS, "我想知道如何申请退款", "我想知道如何申请退款呢"),
    (OTHERS, "What is 2+3", "What is 2 + 3?"),
]
REPLACEMENTS = [
    (REQUESTS[1:], REQUESTS[0], REQUESTS[0].replace("0", "21")),
    (OTHERS, REQUESTS[3], REQUESTS[3].replace("3", "21")),
    (OTHERS, "What is 2+3", "What is 2+4"),
    (["What is 5+3"], "What is 2+3", "What is 2+4"),
    (OTHERS, "What is 2+3", "What is 2-3"),
    (OTHERS, "What is 2+3", "What is 2+3+4"),
    (OTHERS, "Is 5 greater than 3", "Is 3 greater than 5"),
    (OTHERS, "What is the capital of Iran", "What is the capital of Iraq"),
    (OTHERS, "What is the capital of Austria", "What is the capital of Australia"),
    (CAPITALS, "what is the capital of france", "what is the capital of spain"),
    (GRID[1:], GRID[0], "translate apple to german"),
    (ON_DOCUMENT, f"{DOCUMENT} What is the rent?", f"{DOCUMENT} What is the deposit?"),
    (OTHERS, "Where is my order", "Where is my invoice"),
    (OTHERS, "Reset the router", "Book a flight to Oslo"),
    (OTHERS, "Write a short poem about a cat", "Write a short poem about a dog"),
    (OTHERS, "yes", "no"),
    (OTHERS, "a", "b"),
]


def test_an_edit_is_told_from_a_replacement():
    for expected, stories in (1, EDITS), (0, REPLACEMENTS):
        for rest, old, new in stories:
            sides = (
                [CaseFacts(n, text, basis="input", input=text) for n, text in enumerate(texts)]
                for texts in ([*rest, old], [new, *rest])
            )
            assert len(pair_cases(*sides)) == len(rest) + expected, (old[-50:], new[-50:])


def test_a_baseline_gives_the_same_pairs_without_holding_the_inputs():
    def run(side):
        stories = enumerate(EDITS[:1] + EDITS[4:] + REPLACEMENTS[2:])
        texts = [(str(n), text) for n, story in stories for text in [*story[0], story[side]]]
        return questions(*(text for _, text in texts), task=[task for task, _ in texts])

    old, new = run(1), run(2)
    direct, through = (
        [(edit.base_key, edit.key) for edit in compare(base, new).edited]
        for base in (old, as_baseline(old))
    )
    assert direct == through
    assert len(direct) > 5
    with open("baseline.json", encoding="utf-8") as file:
        assert "capital" not in file.read()


def test_an_edited_case_is_judged(base):
    edited = REQUESTS[0].replace("handle", "process")
    found = gate(questions(edited, *REQUESTS[1:], failing=[edited]), base(questions(*REQUESTS)))
    assert (found.verdict, found.counts["paired"], found.counts["edited"]) == ("fail", 8, 1)
    assert "process" in changes(found)[0]


@pytest.mark.parametrize("size", [8, 300])
def test_many_edits_at_once_keep_their_partners(size):
    def side(verb, numbers):
        texts = {n: f"How do I {verb} request number {n} of the day" for n in numbers}
        return [CaseFacts(n, text, basis="input", input=text) for n, text in texts.items()]

    pairs = pair_cases(side("handle", range(size)), side("process", range(1, size + 1)))
    assert sorted((a.number, b.number) for a, b in pairs) == [(n, n) for n in range(1, size)]


def test_two_equally_near_cases_pair_with_neither(base):
    old = "How do I reset my password"
    found = compare(base(questions(old)), questions(f"{old} now", f"{old} today"))
    assert counts(found) == (0, 1, 2)


def test_each_var_is_judged_apart_from_a_long_shared_one(base):
    old = suite(case(doc=DOCUMENT, q="what is the rnet"), case(doc=DOCUMENT, q="who signed it"))
    new = suite(case(doc=DOCUMENT, q="what is the rent"), case(doc=DOCUMENT, q="are pets allowed"))
    found = compare(base(old), new)
    assert counts(found) == (1, 1, 1)
    assert changes(found) == ["q: 'what is the rnet' → 'what is the rent'"]


def test_namesakes_are_told_apart_by_their_assertions(base):
    def run(text, *words, failing=()):
        cases = (case(asserts=[{"type": "contains", "value": word}], q=text) for word in words)
        return suite(*cases, failing=failing)

    old, new = run("refnud", "a", "b", failing=[0]), run("refund", "b", "a", failing=[1])
    found = compare(base(old), new)
    assert (counts(found), found.counts["broke"]) == ((2, 0, 0), 0)


@pytest.mark.parametrize(
    ("description", "other", "edited"),
    [("refunds", "shipping", 1), ("refunds", "refunds", 0), ("Row #1", "x", 0), ("Test 1", "x", 0)],
)
def test_only_a_real_description_pairs(base, description, other, edited):
    old, new = (suite(case(description, q=q), case(other, q="same")) for q in ("apple", "wolf"))
    assert counts(compare(base(old), new)) == (edited, 1 - edited, 1 - edited)


@pytest.mark.parametrize(("inputs", "paired"), [(["x", "b"], 2), (["x", "y", "b"], 1)])
def test_a_numbered_id_pairs_unless_the_numbers_have_moved(inputs, paired):
    def side(texts):
        names = {text: f"sample_{n}" for n, text in enumerate(texts)}
        return [
            CaseFacts(n, text, name, "input", name, name, description=name, input=text)
            for n, (text, name) in enumerate(names.items())
        ]

    assert len(pair_cases(side(["a", "b"]), side(inputs))) == paired


def test_ids_that_count_rows_follow_their_inputs(base):
    texts = ["Cancel my ordre", "Where is the invoice", "Tell me a joke"]
    old = questions(*texts, id=[1, 2, 3], failing=[texts[1]])
    texts = ["Book a flight", "Cancel my order", *texts[1:]]
    new = questions(*texts, id=[1, 2, 3, 4], failing=[texts[2]])
    found = gate(new, base(old), known_failures=["2"])
    assert (counts(found), found.counts["broke"], found.counts["known"]) == ((3, 0, 1), 0, 0)
    assert "neither is excused" in found.notes[0].message


def test_a_loosened_assertion_is_shown(base):
    strict = [{"type": "equals", "value": "30 days"}, {"type": "is-json"}]
    loose = [{"type": "icontains", "value": "days"}, {"type": "is-json"}]
    old = suite(case(None, strict, q="a"), case(None, strict, q="b"))
    found = compare(base(old), suite(case(None, loose, q="a"), case(q="b")))
    assert changes(found) == [
        "assertion: 'equals 30 days' → 'icontains days'",
        "assertion removed: 'equals 30 days'",
        "assertion removed: 'is-json'",
    ]


@pytest.mark.parametrize("is_described", [False, True])
def test_a_var_that_changes_with_every_run_is_named(base, is_described):
    old, new = (
        suite(*(case(q if is_described else None, q=q, day=day) for q in REQUESTS))
        for day in ("2027-01-01", "2027-01-02")
    )
    found = gate(new, base(old))
    assert found.verdict == ("pass" if is_described else "cannot-judge")
    assert any("ignore_vars=['day']" in reason.message for reason in found.findings)
    assert counts(gate(new, base(old), ignore_vars=["day"])) == (0, 0, 0)


def test_a_known_failure_follows_its_case(base):
    old, new = questions("Cancel my ordre", "Hi"), ["Cancel my order", "Hi"]
    found = gate(questions(*new, failing=new[:1]), base(old), known_failures=["Cancel my ordre"])
    assert (found.verdict, found.counts["known"]) == ("pass", 1)
    assert "name it 'Cancel my order'" in found.notes[0].message


def test_a_known_failure_does_not_mute_a_case_in_the_same_words(base):
    texts = ["Cancel my order", "Cancel my order?"]
    new = questions(*texts, failing=texts)
    found = gate(new, base(questions(*texts)), known_failures=texts[:1])
    assert [cell.case for cell in found.having("broke")] == texts[1:]


def test_a_position_mutes_nothing(base):
    old = suite(case("Row #1", q="refund"), case("Row #2", q="legacy"), failing=[1])
    rows = (case(f"Row #{n + 1}", q=q) for n, q in enumerate(["new", "refund", "legacy"]))
    found = gate(suite(*rows, failing=[1, 2]), base(old), known_failures=["Row #2"])
    assert [cell.case for cell in found.having("broke")] == ["refund"]
    assert (found.counts["known"], found.counts["edited"]) == (0, 0)

    numbered = questions("a", "b", index=[0, 1], failing=["b"])
    assert gate(numbered, known_failures=["1"], min_pass_rate=1).verdict == "fail"


def test_rows_pair_with_a_released_baseline_that_numbered_them():
    rows = (
        case(f"Row #{n + 1}", [{"type": "contains", "value": q}], q=q)
        for n, q in enumerate(["new", "a", "b", "b"])
    )
    found = gate(suite(*rows, failing=[1]), FIXTURES / "format-1-baselines" / "row-numbers.json")
    assert (counts(found), [cell.case for cell in found.having("broke")]) == ((0, 0, 1), ["a"])


def test_nights_pool_with_those_stored_under_row_numbers():
    for night, description in enumerate(["Row #1", "Row #2", None]):
        test = evalkit.Case(vars={"q": "a"}, description=description, expected="x")
        results = [evalkit.Result(test, evalkit.System("bot"), passed=True)]
        evalkit.ingest(results, "h.duckdb", evalkit.Options(suite="s", tags={"n": str(night)}))
    with open_workspace(store="h.duckdb") as workspace:
        baseline = make_baseline(workspace)
    [(_, pooled)] = baseline.tests
    assert (pooled.name, len(baseline.trials["passed"])) == ("a", 3)


def test_history_follows_a_case_across_edits():
    texts = ["Cancel my ordre", "Cancel my ordre", "Cancel my order", "Please cancel my order"]
    for night, text in enumerate(texts):
        options = evalkit.Options(suite="s", tags={"night": str(night)})
        evalkit.ingest(questions(text, "Hi", failing=texts[2:]), "h.duckdb", options)
    with open_workspace(store="h.duckdb") as workspace:
        for name in ("ordre", "cancel my", texts[2]):
            found = case_history(workspace, workspace.runs, name)
            [system] = found.systems
            assert (found.case, system.first_broke) == (texts[3], system.runs[2].run)
            assert [bool(seen.edit) for seen in system.runs] == [False, False, True, True]
