"""Formats that spread a run over several files."""

import os
from pathlib import Path

import pytest

import evalkit
from evalkit import Case, Claim, Reader, Result, Rows, Strength
from evalkit._source import limits
from support import write_lines


def claim(source):
    if source.file_name == "index.json":
        return Claim(Strength.SHAPE, "it is only an index", holds_results=False)
    if source.file_name == "rows.jsonl":
        return Claim(Strength.SHAPE, "it has the rows", part_of="main.json")
    return Claim(Strength.SHAPE, "it is the head") if source.file_name == "main.json" else None


def convert(row):
    case = Case(id=row["id"], input=row.get("input"))
    return Result(case, score=row["score"], metadata={"process": os.getpid()})


def read(source):
    rows = source.companion("rows.jsonl")
    yield Rows(rows.rows().spans(), convert, rows)


class Spread:
    @evalkit.hookimpl
    def evalkit_readers(self):
        yield Reader("spread", claim, read)


@pytest.fixture
def plugins():
    Path("run").mkdir()
    write_lines("run/main.json", [{"title": "t"}])
    write_lines("run/index.json", [{"id": "looks generic", "score": 1}])
    write_lines("run/rows.jsonl", [{"id": "a", "score": 1}, {"id": "b", "score": 0}])
    plugins = evalkit.Plugins()
    plugins.register(Spread())
    return plugins


@pytest.mark.parametrize("format", [None, "spread"])
def test_a_folder_lists_its_side_files_and_gives_one_run(plugins, format):
    report = evalkit.ingest("run", "s.duckdb", evalkit.Options(format=format), plugins=plugins)
    assert [(item.run.results, item.source) for item in report.runs] == [(2, "run/main.json")]
    assert list(map(str, report.skipped)) == [
        "run/index.json: it is only an index",
        "run/rows.jsonl: it is read with main.json",
    ]


@pytest.mark.parametrize("paths", [["run/rows.jsonl"], ["run/rows.jsonl", "run/main.json"], "run"])
def test_a_part_is_read_once_however_it_is_named(plugins, paths):
    assert len(list(evalkit.read(paths, plugins=plugins))) == 2
    assert len(evalkit.ingest(paths, "s.duckdb", plugins=plugins).runs) == 1


def test_a_file_without_results_is_refused_when_named(plugins):
    with pytest.raises(evalkit.UnclaimedError, match="only an index"):
        evalkit.ingest("run/index.json", "s.duckdb", plugins=plugins)


@pytest.mark.parametrize("bad", [{"id": "b"}, {"id": "a", "input": "other", "score": 1}])
def test_a_companions_faults_carry_its_name_and_line(plugins, bad):
    write_lines("run/rows.jsonl", [{"id": "a", "input": "one", "score": 1}, bad])
    with pytest.raises(evalkit.InputError, match=r"^run/rows\.jsonl:2:"):
        evalkit.ingest("run/main.json", "s.duckdb", plugins=plugins)


def test_a_large_companion_of_a_small_file_goes_to_the_workers(plugins, monkeypatch):
    monkeypatch.setattr(limits, "LARGE_FILE", 30)
    with evalkit.load("run/main.json", jobs=2, plugins=plugins) as [data]:
        readers = {row["metadata"] for row in evalkit.rows_of(data.batches("results"))}
    assert len(readers) == 1
    assert f'{{"process":{os.getpid()}}}' not in readers
