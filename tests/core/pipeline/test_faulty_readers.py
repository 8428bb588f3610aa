"""Whatever a reader gets wrong, the error names it and nothing is stored."""

import sys
from pathlib import Path

import pytest

import evalkit
from evalkit import (
    Case,
    CaseId,
    Check,
    Claim,
    Columns,
    InputError,
    Options,
    PluginError,
    Reader,
    Resolver,
    Result,
    RowError,
    Rows,
    RunInfo,
    Strength,
    System,
)
from support import BASIC, plugins_with, run_of, write_lines

SOUND = Result(Case("sound"), passed=True)


def reading(read):
    write_lines("a.jsonl", [{"n": n} for n in range(3)])
    return plugins_with(Reader("acme", lambda _: Claim(Strength.SIGNATURE, "mine"), read))


def failure_of(read, kind=PluginError):
    with pytest.raises(kind) as caught:
        evalkit.ingest("a.jsonl", "runs.duckdb", Options(skip_invalid=True), plugins=reading(read))
    assert not Path("runs.duckdb").exists()
    return str(caught.value)


def failing_after(first, error):
    yield first
    raise error


class FailingSpan:
    def __init__(self, error):
        self.error = error

    def rows(self):
        return failing_after((0, {}), self.error)


def each_way_to_raise(error):
    def convert(_):
        raise error

    return {
        "read": lambda _: failing_after(SOUND, error),
        "spans": lambda s: [Rows(failing_after(next(s.rows().spans()), error), lambda _: SOUND)],
        "span": lambda _: [Rows([FailingSpan(error)], lambda _: SOUND)],
        "row": lambda s: [Rows(s.rows().spans(), convert)],
        "columns": lambda s: [Columns(s.rows().spans(), convert)],
    }


@pytest.mark.parametrize("error", [OSError("oops"), SystemExit("oops")], ids=repr)
@pytest.mark.parametrize("where", each_way_to_raise(None))
def test_a_crash_is_the_readers(where, error):
    read, cause = (
        each_way_to_raise(error)[where],
        f"reader acme failed: {type(error).__name__}: oops",
    )
    assert cause in failure_of(read)
    with pytest.raises(PluginError, match=cause):
        list(evalkit.read("a.jsonl", plugins=reading(read)))


@pytest.mark.parametrize("where", ["read", "spans", "span"])
def test_a_fault_that_loses_the_rest_of_the_file_is_located_and_never_skipped(where):
    read = each_way_to_raise(RowError("damaged", at=9))[where]
    assert failure_of(read, InputError) == "a.jsonl:2:1: damaged"
    with pytest.raises(InputError, match="jsonl:2:1: damaged"):
        list(evalkit.read("a.jsonl", Options(skip_invalid=True), plugins=reading(read)))


@pytest.mark.parametrize("row_id", [None, "row"])
@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"case": "SECRET"}, "case"),
        ({"case": Case(vars=["SECRET"])}, "case.vars"),
        ({"case": Case("a", test="SECRET")}, "case.test"),
        ({"system": "SECRET"}, "system"),
        ({"system": System({"name": "SECRET"})}, "system.name"),
        ({"system": System("a", config="SECRET")}, "system.config"),
        ({"passed": "SECRET"}, "passed"),
        ({"passed": 1}, "passed"),
        ({"score": "SECRET"}, "score"),
        ({"error": False}, "error"),
        ({"latency_ms": "SECRET"}, "latency_ms"),
        ({"total_tokens": "SECRET"}, "total_tokens"),
        ({"cached": "SECRET"}, "cached"),
        ({"metrics": ["SECRET"]}, "metrics"),
        ({"metrics": {"SECRET": "high"}}, "metrics[...]"),
        ({"checks": None}, "checks"),
        ({"checks": [{"name": "SECRET"}]}, "checks[...]"),
        ({"checks": [Check("a", score="SECRET")]}, "checks[...].score"),
    ],
)
def test_a_field_of_the_wrong_type_is_named_at_its_row(fields, path, row_id):
    def convert(row):
        given = {"case": Case(str(row["n"])), "id": row_id and f"{row_id}{row['n']}"}
        return Result(**given | (fields if row["n"] == 1 else {}))

    error = failure_of(lambda source: [Rows(source.rows().spans(), convert)])
    assert error.startswith(f"a.jsonl:2:1: reader acme failed: `Result.{path}` must be ")
    assert "SECRET" not in error


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"score": 1}, "it yielded a dict, which is not a record"),
        (Result(Case("a"), output=sys), "TypeError"),
        (RunInfo(suite=7), "`RunInfo.suite` must be str or None, not int"),
        (RunInfo(system="gpt"), "`RunInfo.system` must be System or None, not str"),
        (RunInfo(notices=("odd",)), "`RunInfo.notices[...]` must be Notice, not str"),
        (RunInfo(lower_is_better="loss"), "`RunInfo.lower_is_better` must be tuple, not str"),
        (RunInfo(tags=None), "`RunInfo.tags` must be Mapping, not None"),
    ],
)
def test_a_wrong_record_is_the_readers(record, cause):
    assert f"reader acme failed: {cause}" in failure_of(lambda _: [SOUND, record])


def test_a_resolver_that_fails_on_sound_cases_takes_the_blame_itself():
    plugins = plugins_with(Resolver("mine", lambda case: CaseId(case.vars["absent"])))
    with pytest.raises(PluginError, match=r"^resolver mine failed: KeyError"):
        run_of(BASIC, resolver="mine", plugins=plugins)


def test_a_claim_that_crashes_is_a_warning_on_other_readers_files():
    run = run_of(BASIC, plugins=plugins_with(Reader("acme", lambda _: 1 / 0, list)))
    [warning] = run.warnings
    assert run.format == "promptfoo"
    assert "reader acme failed to check the file: ZeroDivisionError" in warning.message


def test_a_function_given_by_name_is_imported_when_it_is_called():
    assert "No module named 'acme_reader'" in failure_of("acme_reader:read")


def test_a_fallback_is_only_asked_if_no_claim_is_stronger():
    asked = []
    spare = Reader("spare", lambda source: asked.append(source.stem), list, is_fallback=True)
    for path in (BASIC, write_lines("own.jsonl", [{"id": "a", "score": 1}])):
        list(evalkit.read(path, plugins=plugins_with(spare)))
    assert asked == ["own"]


def test_a_member_that_is_no_array_is_the_files_fault():
    Path("a.json").write_text('{"run": {\n"rows": 7}}')
    plugins = reading(lambda source: [Rows(source.array("run", "rows").spans(), dict)])
    with pytest.raises(InputError, match=r"a.json:2:9: expected an array of objects in `run.rows`"):
        list(evalkit.read("a.json", plugins=plugins))
