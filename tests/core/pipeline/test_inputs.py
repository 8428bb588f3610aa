"""Results in memory, and folders that a reader claims."""

import io
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars
import pytest

import evalkit
from evalkit import Case, Check, Claim, Options, Reader, Result, RowError, Rows, Strength, System
from evalkit.testing import check_reader
from support import BASIC, assert_only, broken_by, plugins_with, run_of, tables, totals, write_lines

ROWS = [
    {"id": "a", "model": "m", "passed": True, "score": 0.5},
    {"id": "b", "model": "m", "passed": False, "score": None},
]


def pandas_frame(index=None, **how):
    import pandas

    frame = pandas.DataFrame(ROWS).convert_dtypes()
    return frame.set_index(index, **how) if index else frame


@pytest.mark.parametrize(
    "make",
    [
        lambda: ROWS,
        lambda: iter(ROWS),
        lambda: (
            Result(Case(r["id"]), System("m"), r["passed"], r["score"] or np.nan) for r in ROWS
        ),
        lambda: polars.DataFrame(ROWS),
        pandas_frame,
        lambda: pandas_frame("id"),
        lambda: pandas_frame("id", drop=False),
        lambda: polars.DataFrame(ROWS).with_columns(error=None),
    ],
    ids=["dicts", "iterator", "results", "polars", "pandas", "pandas index", "kept", "nulls"],
)
def test_results_in_memory_are_read_as_a_file_is(make):
    assert tables(make())[1:] == tables(write_lines("results.jsonl", ROWS))[1:]
    statuses = [evalkit.ingest(make(), "runs.duckdb").runs[0].status for _ in range(2)]
    assert statuses == ["added", "exists"]


def test_no_column_of_a_frame_hides_another():
    frame = pandas_frame().rename(columns={"score": "passed"})
    with pytest.raises(evalkit.InputError, match="two columns have the same name"):
        run_of(frame)


@pytest.mark.parametrize(
    ("given", "stored"), [(Path("a.txt"), "a.txt"), ("a\ud800", "a\ufffd"), (np.int64(7), "7")]
)
def test_values_that_json_lacks(given, stored):
    as_dict = {"id": "a", "input": given, "passed": True}
    for row in as_dict, Result(Case("a", given), passed=True):
        _, [case], _ = tables([row])
        assert case["input"] == stored


def test_a_duration_in_a_frame():
    assert run_of(pandas_frame().assign(took=timedelta(seconds=1))).results == 2


def test_numpy_scalars_are_numbers():
    def result(whole, real, flag):
        case, system = Case(vars={"n": whole(1)}, test=whole(0)), System("m", column=whole(0))
        return Result(
            case, system, flag(True), real(0.5), latency_ms=real(2), total_tokens=whole(3),
            metrics={"f1": real(0.25)}, checks=[Check("c", flag(False), real(0))],
            metadata={"seed": whole(4)},
        )  # fmt: skip

    expected = tables([result(int, float, bool)])[1:]
    assert tables([result(np.int64, np.float32, np.bool_)])[1:] == expected
    assert tables([result(np.int32, np.float64, np.bool_)])[1:] == expected


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ((7, "runs.duckdb"), "expected paths, .* not int"),
        (([BASIC, 7], "runs.duckdb"), "expected paths, .* not int"),
        ((b"{}", "runs.duckdb"), "expected paths, .* not bytes"),
        ((polars.Series([7]), "runs.duckdb"), "expected paths, .* not int"),
        (([*ROWS, Result(Case("c"))], "runs.duckdb"), "result 3 must be a dict too, not Result"),
        ((ROWS[0], "runs.duckdb"), "a list of dicts"),
        ((io.StringIO("{}"), "runs.duckdb"), "binary stream"),
        ((BASIC, None), "a path or an evalkit.Store"),
        ((BASIC, "runs.duckdb", {"suite": "s"}), "evalkit.Options"),
    ],
)
def test_a_wrong_argument_says_what_is_wanted(arguments, wanted):
    with pytest.raises(TypeError, match=wanted):
        evalkit.ingest(*arguments)


@pytest.mark.parametrize("keyword", ["jobs", "plugins"])
def test_a_wrong_keyword_says_what_is_wanted(keyword):
    with pytest.raises(TypeError, match=f"^{keyword} must be an (int|evalkit.Plugins), not str$"):
        evalkit.ingest(BASIC, "runs.duckdb", **{keyword: "2"})


@pytest.mark.parametrize("options", [{"suite": 7}, {"tags": ["a=b"]}, {"mapping": "score=x"}])
def test_a_wrong_option_says_what_is_wanted(options):
    with pytest.raises(TypeError, match=f"`Options.{next(iter(options))}` must be"):
        Options(**options)


def claim_job(source):
    return (
        Claim(Strength.SHAPE, "trials")
        if source.is_folder and any(source.files("*/t.json"))
        else None
    )


def to_result(row):
    return Result(Case(row["task"]), System("agent"), passed=row["solved"])


def read_job(source):
    for file in source.files("*/t.json"):
        yield Rows(file.rows().spans(), to_result, file)


JOB = Reader("job", claim_job, read_job, claims_folders=True)


def add_trial(job, task):
    Path(job, task).mkdir(parents=True)
    write_lines(Path(job, task, "t.json"), [{"task": task, "solved": True}])


@pytest.mark.parametrize("path", ["jobs/one", "jobs"])
def test_a_new_trial_in_a_subfolder_is_a_new_run(path):
    def ingest():
        [item] = evalkit.ingest(path, "runs.duckdb", plugins=plugins_with(JOB)).runs
        return item.status, item.run.suite, item.run.results

    add_trial("jobs/one", "a")
    assert [ingest(), ingest()] == [("added", "one", 1), ("exists", "one", 1)]
    add_trial("jobs/one", "b")
    assert ingest() == ("added", "one", 2)


def test_folders_merge_and_keep_their_contract():
    for job, task in ("jobs/one", "a"), ("jobs/one", "b"), ("jobs/two", "c"):
        add_trial(job, task)
    assert totals(run_of("jobs", merge=True, plugins=plugins_with(JOB))) == (3, 3, 0, 0, 1, 3)
    check_reader("job", "jobs/one", plugins=plugins_with(JOB))


def test_a_reader_may_give_a_line_and_a_column():
    reader = Reader("own", lambda _: None, lambda _: [RowError("odd", line=3, column=7)])
    with pytest.raises(evalkit.InputError, match=r"jsonl:3:7: odd$"):
        run_of(BASIC, format="own", plugins=plugins_with(reader))


def test_the_contract_tries_a_claim_on_other_types():
    def claim(source):
        is_own = any(row.get("task", "").startswith("acme/") for row in source.sample)
        return Claim(Strength.SHAPE, "its tasks") if is_own else None

    write_lines("r.jsonl", [{"task": f"acme/{n}", "solved": True} for n in range(3)])
    reader = Reader("acme", claim, lambda source: [Rows(source.rows().spans(), to_result)])
    assert_only(broken_by(check_reader, reader, "r.jsonl"), "look-alikes", "AttributeError")


def test_a_bad_result_in_memory_is_not_blamed_on_a_plugin():
    results = [Result(Case("a"), score=1), Result(Case("b"), score="high")]
    with pytest.raises(evalkit.InputError, match=r"\[result 2\]: `Result\.score` must be"):
        evalkit.ingest(results, "evalkit.duckdb")


def test_a_list_of_frames_is_refused():
    with pytest.raises(TypeError, match="concatenate"):
        evalkit.ingest([pandas_frame(), pandas_frame()], "evalkit.duckdb")


@pytest.mark.parametrize("nothing", [[], polars.DataFrame(ROWS).clear()])
def test_no_results_at_all_are_an_error(nothing):
    with pytest.raises(evalkit.InputError, match="there are no results"):
        evalkit.ingest(nothing, "evalkit.duckdb")


@pytest.mark.parametrize("jobs", [1, 2])
def test_numbered_files_without_a_time_are_stored_in_the_order_of_their_numbers(jobs):
    Path("nights").mkdir()
    for night in range(50):
        write_lines(f"nights/night-{night}.jsonl", [ROWS[0] | {"score": night / 50}])
    evalkit.ingest("nights", "runs.duckdb", jobs=jobs)
    newest_first = [run.suite for run in evalkit.open_store("runs.duckdb").runs()]
    assert newest_first == [f"night-{night}" for night in reversed(range(50))]


def test_a_fault_in_memory_is_located_by_its_row_alone():
    rows = [{"id": n, "passed": passed} for n, passed in enumerate([True, False, "meh"])]
    with pytest.raises(evalkit.InputError, match=r"^results:3: `passed` is not a verdict"):
        run_of(rows)
