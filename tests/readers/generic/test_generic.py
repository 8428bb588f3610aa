import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalkit
from evalkit._source import limits
from evalkit_plugins.mapping import table
from support import run_of, tables, totals, write_lines


def lines(rows):
    return write_lines(Path("results.jsonl"), rows)


def document(value):
    Path("results.json").write_text(json.dumps(value, indent=1))
    return Path("results.json")


def refusal(path, **options):
    with pytest.raises(evalkit.InputError) as caught:
        run_of(path, **options)
    return str(caught.value)


def names(run):
    return sorted(system.name for system in run.systems)


def grid(make, systems="ab", cases=3):
    """A row for each case on each system, sorted by system. Only case 0 fails."""
    return [make(system, case, case > 0) for system in systems for case in range(cases)]


def answers(cases=3, **more):
    return [
        {"id": case, "question": f"Q{case}", "correct": case > 0} | more for case in range(cases)
    ]


@pytest.fixture
def sampled(monkeypatch):
    """Treats a small file as one too large for every row to be sampled."""
    monkeypatch.setattr(limits, "SPAN_BYTES", 300)
    monkeypatch.setattr(table, "SMALL_FILE", 0)
    monkeypatch.setattr(table, "SAMPLED_ROWS_OF_A_SPAN", 2)


TWO_SYSTEMS = {
    "nested": lambda s, c, ok: {"id": c, "config": {"model": s}, "grading": {"correct": ok}},
    "padded": lambda s, c, ok: {" Case ID ": c, "MODEL": s, "Is Correct": ok},
    "id of the row": lambda s, c, ok: {"id": f"{s}{c}", "model": s, "input": f"Q{c}", "pass": ok},
    "id of the row, named case": lambda s, c, ok: (
        {"id": f"{s}{c}", "model": s, "test_name": f"T{c}", "pass": ok}
    ),
    "database id": lambda s, c, ok: {"_id": f"{s}{c}", "id": c, "model": s, "pass": ok},
    "id and question id": lambda s, c, ok: {"id": f"{s}{c}", "qid": c, "model": s, "pass": ok},
    "unusual id": lambda s, c, ok: {"puzzle_id": c, "run_id": s, "model": s, "pass": ok},
    "one prompt, many images": lambda s, c, ok: (
        {"image_id": c, "prompt": "Describe it", "model": s, "pass": ok}
    ),
    "prompt differs by system": lambda s, c, ok: (
        {"test": f"T{c}", "prompt": f"<{s}> Q{c}", "model": s, "pass": ok}
    ),
    "instruction with a blank input": lambda s, c, ok: (
        {"instruction": f"Q{c}", "input": "", "model": s, "pass": ok}
    ),
    "text is the output": lambda s, c, ok: {"prompt": f"Q{c}", "text": s, "model": s, "pass": ok},
    "answer is the model's": lambda s, c, ok: (
        {"question": f"Q{c}", "response": "So", "answer": s, "model": s, "pass": ok}
    ),
    "mode": lambda s, c, ok: {"id": c, "model": "m", "mode": s, "pass": ok},
    "temperature": lambda s, c, ok: {"id": c, "temperature": ord(s) / 100, "pass": ok},
    "model below provider": lambda s, c, ok: (
        {"id": c, "provider": "p", "params": {"model": s}, "pass": ok}
    ),
    "judge is no system": lambda s, c, ok: {"id": c, "llm": s, "judge": {"model": "j", "pass": ok}},
    "success of the call": lambda s, c, ok: (
        {"id": c, "model": s, "success": True, "evaluation": {"correct": ok}}
    ),
    "status of the call": lambda s, c, ok: {"id": c, "model": s, "status": "ok", "score": int(ok)},
    "correct is the answer": lambda s, c, ok: {"id": c, "model": s, "correct": "B", "score": +ok},
    "result is the answer": lambda s, c, ok: {"id": c, "model": s, "result": "no", "score": +ok},
    "named verdict": lambda s, c, ok: {"id": c, "model": s, "answer_correct": ok},
    "two names for the verdict": lambda s, c, ok: (
        {"id": c, "model": s, "passed" if s == "a" else "correct": ok}
    ),
    "score in an object": lambda s, c, ok: {"id": c, "model": s, "score": {"value": int(ok)}},
    "error is a distance": lambda s, c, ok: {"id": c, "model": s, "error": 7, "pass": ok},
    "run has a name": lambda s, c, ok: {"id": c, "model": s, "run": "nightly", "pass": ok},
    "odd minor fields": lambda s, c, ok: (
        {"id": c, "model": s, "pass": ok, "cached": 128, "cost": "low", "meta": "{'a': 1}"}
    ),
}


@pytest.mark.parametrize("shape", TWO_SYSTEMS)
def test_rows_of_two_systems(shape):
    assert totals(run_of(lines(grid(TWO_SYSTEMS[shape])))) == (6, 4, 2, 0, 2, 3)


@pytest.mark.parametrize("shape", TWO_SYSTEMS)
def test_row_order_changes_nothing(shape):
    def identities(rows):
        run, cases, _ = tables(lines(rows))
        return run.id, totals(run), names(run), sorted(case["id"] for case in cases)

    rows = grid(TWO_SYSTEMS[shape], cases=8)
    assert identities(rows) == identities(random.Random(1).sample(rows, len(rows)))


def test_rows_beyond_the_sample_can_show_that_an_id_counts_rows(sampled):
    rows = grid(TWO_SYSTEMS["id of the row"], cases=10)
    rows[1], rows[-1] = rows[-1], rows[1]
    assert totals(run_of(lines(rows))) == (20, 18, 2, 0, 2, 10)


def test_verdicts_and_errors_may_first_appear_late(sampled):
    rows = [{"id": n, "score": 0.5, "error": None} for n in range(6)]
    rows += [{"id": 6, "score": 1, "passed": True}, {"id": 7, "error": "", "exception": "boom"}]
    assert totals(run_of(lines(rows))) == (8, 1, 0, 1, 1, 8)


def test_a_system_that_first_appears_late_is_not_merged(sampled):
    rows = answers(12)
    rows[3]["model"] = "b"
    assert "results.jsonl:4:1: this row names a system" in refusal(lines(rows))


ERRORS = [
    {"error": "timeout", "correct": False},
    {"error": {"message": "429"}},
    {"error": 503, "correct": False},
    {"judge_error": "no JSON", "correct": False},
    {"status": "API_ERROR", "correct": False},
    {"correct": "error"},
    {"success": False, "correct": False},
]


@pytest.mark.parametrize("broken", ERRORS, ids=str)
def test_an_error_is_not_a_zero(broken):
    rows = [*answers(success=True), {"id": 9} | broken]
    assert totals(run_of(lines(rows))) == (4, 2, 1, 1, 1, 4)


@pytest.mark.parametrize("error", ["", "None", False, [], "AssertionError: 2 != 3"])
def test_a_failure_is_not_an_error(error):
    assert totals(run_of(lines(answers(error=error)))) == (3, 2, 1, 0, 1, 3)


def test_a_call_that_did_not_complete_is_an_error():
    rows = [*answers(status="completed"), {"id": 9, "status": "failed", "correct": False}]
    assert totals(run_of(lines(rows))) == (4, 2, 1, 1, 1, 4)


def test_an_error_without_the_expected_answer_joins_its_case():
    case = {"dataset": "d", "question": "Q"}
    rows = [case | {"model": "a", "expected": 0, "pass": True}, case | {"model": "b", "error": "x"}]
    assert run_of(lines(rows)).cases == 1


def test_a_provider_that_errors_leave_out_does_not_split_a_system():
    rows = [*answers(model="m", provider="p"), {"id": 9, "model": "m", "error": "timeout"}]
    assert names(run_of(lines(rows))) == ["m"]


def test_a_provider_behind_a_router_does_not_split_a_system():
    rows = [row | {"provider": f"p{row['id'] % 2}"} for row in answers(model="m")]
    assert names(run_of(lines(rows))) == ["m"]
    both = answers(model="m", provider="p") + answers(model="m", provider="q")
    assert len(run_of(lines(both)).systems) == 2


def test_different_expected_answers_are_no_systems():
    rows = [{"question": q, "expected": word, "passed": True} for q in "ab" for word in "xy"]
    run = run_of(lines(rows))
    assert (len(run.systems), [w.code for w in run.warnings]) == (1, ["trials-or-cases"])


def test_answer_beside_a_prediction_is_the_expected_one():
    _, [case], [result] = tables(lines([{"id": 1, "answer": "4", "prediction": "5", "score": 0}]))
    assert (case["expected"], result["output"]) == ('"4"', "5")


def test_the_score_is_not_taken_from_a_field_about_the_question():
    row = {"id": 1, "correct": True, "grade": 5, "confidence_score": 0.3, "context": {"score": 9}}
    assert tables(lines([row]))[2][0]["score"] == 1


def test_a_duration_needs_a_unit():
    path = lines(answers(latency=1.5))
    run, _, results = tables(path)
    assert results[0]["latency_ms"] is None
    assert "`mapping={'latency_s': 'latency'}`" in run.warnings[0].message
    assert tables(path, mapping={"latency_s": "latency"})[2][0]["latency_ms"] == 1500


def test_ids_may_start_again_in_each_category():
    rows = grid(lambda s, c, ok: {"id": c, "category": s, "pass": ok})
    assert totals(run_of(lines(rows))) == (6, 4, 2, 0, 1, 6)


def test_trials_with_ids_of_their_own():
    rows = grid(lambda s, c, ok: {"id": f"{s}{c}", "rep": ord(s), "input": f"Q{c}", "pass": ok})
    assert totals(run_of(lines(rows))) == (6, 4, 2, 0, 1, 3)


def test_an_unknown_field_that_crosses_the_cases_tells_systems_apart():
    path = lines(grid(lambda s, c, ok: {"id": c, "contender": s + "x", "pass": ok}))
    run, confirmed = run_of(path), run_of(path, mapping={"variant": "contender"})
    assert "`mapping={'variant': 'contender'}`" in run.warnings[0].message
    assert (len(run.systems), names(confirmed), confirmed.warnings) == (2, names(run), ())
    assert len(run_of(path, mapping={"variant": ()}).systems) == 1


def test_a_row_without_its_name_does_not_change_how_the_others_are_named():
    rows = grid(lambda s, c, ok: {"task": f"T{c}", "model": s, "pass": ok})
    rows[4]["task"] = None
    assert "results.jsonl:5:1: the row has no `task`" in refusal(lines(rows))


def test_one_id_on_two_inputs_names_both_lines():
    said = refusal(lines([*answers(), {"id": 0, "question": "Other", "correct": True}]))
    assert said.startswith("results.jsonl:4:1")
    assert "results.jsonl:1:1" in said


def keyed():
    return {f"q{case}": {"passed": case > 0, "tags": ["x"]} for case in range(3)}


A, B = "gpt-4.1", "claude"
WRAPPED = {
    "arrays by model": {A: answers(), B: answers()},
    "below results": {"date": "2026-01-02", "results": {A: answers(), B: answers()}},
    "objects by model": {"models": {m: {"accuracy": 0.6, "results": answers()} for m in (A, B)}},
    "named in each part": {k: {"model": m, "cases": answers()} for k, m in (("x", A), ("y", B))},
    "array of runs": [{"model": m, "accuracy": 0.6, "results": answers()} for m in (A, B)],
    "wrapped runs": {"runs": [{"name": m, "results": answers()} for m in (A, B)]},
    "answers of each case": [
        {"question": f"Q{c}", "answers": [{"model": m, "correct": c > 0} for m in (A, B)]}
        for c in range(3)
    ],
    "model, then case": {m: {f"q{row['id']}": row for row in answers()} for m in (A, B)},
    "beside a summary": {
        "summary": [{"model": m, "accuracy": 0.6} for m in (A, B)],
        "graded": answers(model=A) + answers(model=B),
    },
}


@pytest.mark.parametrize("shape", WRAPPED)
def test_a_document_with_two_models(shape):
    run = run_of(document(WRAPPED[shape]))
    assert (totals(run), names(run)) == ((6, 4, 2, 0, 2, 3), [B, A])


def test_arrays_by_topic_are_one_system():
    topics = {t: [row | {"question": f"{t}{row['id']}"} for row in answers()] for t in ("x", "y")}
    run = run_of(document({"config": {"model": A}, "results": topics}))
    assert (totals(run), names(run)) == ((6, 4, 2, 0, 1, 6), [A])


@pytest.mark.parametrize("value", [keyed(), {"model": A, "results": keyed()}])
def test_an_object_keyed_by_case(value):
    _, cases, _ = tables(document(value))
    assert [case["producer_id"] for case in cases] == ["q0", "q1", "q2"]


def test_a_key_with_one_row_is_no_system():
    rows = {n: {"scenario_id": n // 2, "correctness": n > 0} for n in range(6)}
    assert totals(run_of(document(rows))) == (6, 5, 1, 0, 1, 6)


def test_keyed_rows_with_any_flag_for_a_grade():
    rows = {f"k{n}": {"correctness": n > 0} for n in range(3)}
    assert totals(run_of(document(rows))) == (3, 2, 1, 0, 1, 3)


def test_two_keys_and_nothing_else_need_a_map():
    path = document({A: keyed(), B: keyed()})
    assert "whether `@1` or `@2`" in refusal(path)
    assert names(run_of(path, mapping={"case": "@2"})) == [B, A]


def test_a_model_with_only_errors_is_kept():
    run = run_of(document({A: answers(), B: [{"id": n, "error": "401"} for n in range(3)]}))
    assert totals(run) == (6, 2, 1, 3, 2, 3)


def test_rows_that_are_left_unread_are_reported():
    path = document({"results": answers(), "failures": answers(1)})
    assert [warning.code for warning in run_of(path).warnings] == ["unread-rows"]
    assert run_of(path, mapping={"rows": "Failures"}).results == 1


def test_a_results_own_checks_are_not_results():
    rows = answers(checks=[{"name": "short", "passed": True}, {"name": "kind", "passed": True}])
    assert totals(run_of(lines(rows))) == (3, 2, 1, 0, 1, 3)


@pytest.mark.parametrize(
    "summary", [{"model": A, "accuracy": 0.8}, {m: {"accuracy": 0.8, "correct": 8} for m in (A, B)}]
)
def test_a_summary_is_not_claimed(summary):
    with pytest.raises(evalkit.UnclaimedError):
        run_of(document(summary))


def test_map_forgives_spelling_and_reaches_anywhere():
    row = {"Job, No": 1, "A": {"b": {"c": {"d": {"Is Good": True}}}}, "choices": [{"text": "Hi"}]}
    mapping = {"case": ("job", "no"), "passed": " a.B.c.d.is_good ", "output": "choices.0.text"}
    _, [case], [result] = tables(lines([row]), mapping=mapping)
    assert (case["producer_id"], result["passed"], result["output"]) == ("1", True, "Hi")


def test_map_switches_a_field_off():
    path = lines(answers(model="a", error="slow") + answers(model="b", error="slow"))
    assert totals(run_of(path, mapping={"system": (), "error": ()})) == (6, 4, 2, 0, 1, 3)


def test_map_switches_the_search_for_rows_off():
    assert run_of(lines(answers()), mapping={"rows": ()}).results == 3


def test_rows_that_the_user_names_take_the_system_of_their_parent():
    turns = [{"said": text, "score": 3} for text in "xy"]
    runs = [{"model": model, "avg_score": 3, "turns": turns} for model in (A, B)]
    for path, rows in (document({"runs": runs}), "runs.turns"), (lines(runs), "turns"):
        assert names(run_of(path, mapping={"rows": rows, "case": "said"})) == [B, A]


def test_map_reaches_the_wrapper():
    path = document({"Setup": {"who": A}, "results": answers(model="judge")})
    assert names(run_of(path, mapping={"system": "setup.who"})) == [A]


def test_map_names_a_missing_field():
    assert "no row has the field 'nope'" in refusal(lines(answers()), mapping={"score": "nope"})


def test_secrets_are_not_kept():
    secret = {"api_key": "CANARY"}
    row = {"id": 1, "pass": False, "config": secret, "settings": json.dumps(secret)} | secret
    row |= dict.fromkeys(("error", "prompt", "reason", "metadata"), secret)
    row |= {"output": [secret], "env.HOME": "CANARY", "url": "https://me:CANARY@example.com"}
    assert "CANARY" not in repr(tables(lines([row])))


def _reads_or_says_where(path):
    try:
        said = str(run_of(path).warnings)
    except evalkit.InputError as error:
        said = str(error)
        assert said.startswith(path.name)
    assert "failed to check" not in said


@pytest.mark.parametrize(
    "odd", [{"score": 10**400}, {"vars": '{"a": "\\ud800"}'}], ids=["huge", "surrogate"]
)
def test_values_at_the_edge(odd):
    assert run_of(lines(answers(**odd))).results == 3


_SAMPLES = [json.dumps(value).encode() for value in WRAPPED.values()] + [
    "\n".join(map(json.dumps, grid(make))).encode() for make in TWO_SYSTEMS.values()
]
_NAMES = "id model input prompt passed success score scores error status results cost mode @1 a.b"
_VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 0.5, 10**400, float("inf"), "", "ok", "1,5", "{"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(_NAMES.split()), inner, max_size=4)
    ),
)


@given(st.sampled_from(_SAMPLES), st.data())
def test_damaged_bytes_give_a_result_or_a_located_error(sample, data):
    at = data.draw(st.integers(0, len(sample)))
    rest = data.draw(st.sampled_from([b"", sample[at:], sample[at + 1 :], sample[at + 9 :]]))
    Path("results.json").write_bytes(sample[:at] + data.draw(st.binary(max_size=2)) + rest)
    _reads_or_says_where(Path("results.json"))


@given(st.dictionaries(st.sampled_from(_NAMES.split()), _VALUES, max_size=5), st.booleans())
def test_any_values_give_a_result_or_a_located_error(odd, wrap):
    rows = [answers()[0] | odd, *answers()[1:]]
    _reads_or_says_where(document({"results": rows} | odd) if wrap else lines(rows))


@pytest.mark.parametrize("others", [{}, {"clarity": 0}])
def test_a_failed_grader_is_an_error_however_few_rows_have_its_grade(others, sampled):
    rows = [{"id": n, "a_pass": False, "b_pass": True} for n in range(60)]
    rows[0] |= others
    rows[3]["clarity"] = -1
    assert run_of(write_lines(Path("results.jsonl"), rows)).errors == 1
