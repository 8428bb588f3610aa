import random
from pathlib import Path

import duckdb
import pandas
import pytest

import evalkit
from evalkit_plugins import analysis, baseline, export, sql, table
from evalkit_plugins.analysis.queries import flat_table
from support import PROMPTFOO, write_lines

TEXTS = ["", " padded ", "=1+1", "'=quoted", "-", "a\0b", 'say ""\r\n,"', "\u2028", "None", None]
SOURCES = [
    "basic-0.126.0.json",
    "errors-0.126.0.jsonl",
    "equal-vars-different-asserts-0.126.0.jsonl",
    "metrics-0.126.0.jsonl",
    "redacted-vars-0.126.0.jsonl",
    "same-id-no-labels-0.126.0.json",
    "strip-all-0.126.0.jsonl",
]


def awkward():
    rows = [
        {"id": f"-{n}", "model": model, "output": text, "expected": -n, "score": -n / 3e7}
        for model in ("=a", "-b", "'c", "d\0")
        for n, text in enumerate(TEXTS)
    ]
    return write_lines(Path("awkward.jsonl"), rows)


def contents(workspace):
    """What a round trip must keep, without the ids of the runs."""
    queries = [
        "select suite, time, tags, results, passed, failed, errors, unjudged, cases from runs",
        "select name, position, fingerprint, provider from systems",
        "select * exclude (run_id, name) from cases",
        "select * exclude (run_id, position) from results",
    ]
    return [sorted(analysis.query(workspace, sql)[1], key=repr) for sql in queries]


def stored(store):
    opened = evalkit.open_store(store)
    return analysis.open_workspace([run.id for run in opened.runs()], store=opened)


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_several_runs_come_back_as_they_were(format):
    evalkit.ingest([*(PROMPTFOO / name for name in SOURCES), awkward()], "first.duckdb")
    evalkit.ingest(awkward(), "first.duckdb", evalkit.Options(tags={"branch": "next"}))
    export(store="first.duckdb", to=f"export.{format}")
    with stored("first.duckdb") as workspace:
        before = contents(workspace)
    assert len(before[0]) == len(SOURCES) + 2

    evalkit.ingest(f"export.{format}", "second.duckdb")
    with stored("second.duckdb") as workspace:
        for after, expected in zip(contents(workspace), before, strict=True):
            assert after == expected


def test_a_shuffled_export_keeps_its_runs_whole():
    evalkit.ingest([PROMPTFOO / name for name in SOURCES[:3]], "first.duckdb")
    export(store="first.duckdb", to="export.jsonl")
    with stored("first.duckdb") as workspace:
        before = contents(workspace)
    rows = Path("export.jsonl").read_bytes().splitlines(keepends=True)
    Path("export.jsonl").write_bytes(b"".join(random.Random(1).sample(rows, len(rows))))
    with analysis.open_workspace(["export.jsonl"]) as workspace:
        assert contents(workspace) == before


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_cut_export_gives_a_located_error(format):
    export(awkward(), to=(path := Path(f"export.{format}")))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(evalkit.InputError, match=rf"export.{format}:\d+:\d+"):
        list(evalkit.read(path))


@pytest.mark.parametrize("format", ["jsonl", "json", "csv", "parquet"])
def test_a_table_made_in_pieces_is_the_same(format, monkeypatch):
    evalkit.ingest([*(PROMPTFOO / name for name in SOURCES[:4]), awkward()], "runs.duckdb")

    def written(path):
        export(store="runs.duckdb", to=path)
        if format == "parquet":
            return duckdb.sql(f"from '{path}'").fetchall()
        return Path(path).read_bytes()

    whole = written(f"whole.{format}"), table(store="runs.duckdb").to_dicts()
    monkeypatch.setattr(flat_table, "_BYTES_PER_PIECE", 20_000)
    assert (written(f"pieces.{format}"), table(store="runs.duckdb").to_dicts()) == whole


def test_a_query_is_exported_over_the_named_runs_alone():
    evalkit.ingest([PROMPTFOO / SOURCES[0], awkward()], "runs.duckdb")
    query = "select count(*) as n from results"
    [run] = export("latest", query=query, to="count.csv", store="runs.duckdb")
    assert Path("count.csv").read_text() == f"n\n{run.results}\n"


def test_an_empty_store_is_a_table_without_rows():
    assert export(store="none.duckdb", to="empty.csv") == []
    assert Path("empty.csv").read_text().startswith("run_id,suite,")
    assert len(table(store="none.duckdb")) == 0


def test_an_answer_of_any_type_reaches_python():
    query = "select * exclude (hugeint) from test_all_types()"
    assert len(sql(query, times_as_text=True, store="none.duckdb").to_dicts()) == 3


@pytest.mark.parametrize("time", ["'infinity'::timestamp", "date '12000-01-01'"])
def test_a_time_that_python_cannot_hold_is_printed_or_refused(cli, time):
    assert cli("sql", f"select {time} as t").stdout.split() == ["t", time.split("'")[1]]
    with pytest.raises(evalkit.EvalkitError, match="Cast the column"):
        sql(f"select {time}", store="none.duckdb").to_dicts()


def test_the_sql_command_prints_a_sum_past_64_bits(cli):
    assert str(2**70) in cli("sql", f"select sum(n) from (values ({2**70}), (0)) t(n)").stdout


def test_the_sql_command_prints_every_row_of_a_long_answer(cli):
    words = cli("sql", "select range as n from range(4001)").stdout.split()
    assert [word for word in words if word != "n"] == list(map(str, range(4001)))


def test_a_query_that_fails_after_many_rows_is_an_error_and_writes_nothing():
    query = "select if(range > 500000, 'x', '1')::int from range(600000)"
    with pytest.raises(evalkit.EvalkitError, match=r"^Conversion Error"):
        sql(query, store="none.duckdb")
    with pytest.raises(evalkit.EvalkitError, match=r"^Conversion Error"):
        export(query=query, to="answer.csv", store="none.duckdb")
    assert not Path("answer.csv").exists()


def test_the_sql_command_prints_nested_values_as_json(cli):
    evalkit.ingest(awkward(), "evalkit.duckdb")
    assert '[{"a": true}]' in cli("sql", "select [{a: true}] as nested").stdout


@pytest.mark.parametrize("to", ["runs.duckdb", "2.jsonl"])
@pytest.mark.parametrize("write", [export, baseline])
def test_an_output_cannot_overwrite_the_store_or_an_input(write, to):
    shards = [write_lines(f"{n}.jsonl", [{"id": n, "model": "m", "passed": True}]) for n in "12"]
    evalkit.ingest(shards, "runs.duckdb")
    with pytest.raises(evalkit.EvalkitError, match="will not be overwritten"):
        write(shards, to=to, store="runs.duckdb")


def test_a_system_with_two_positions_in_joined_tables_is_one():
    both = [{"id": 1, "model": name, "passed": True} for name in ("alpha", "zeta")]
    frames = [table(rows).to_pandas() for rows in (both, [both[1] | {"id": 2}])]
    with evalkit.load(pandas.concat(frames).assign(run_id="joined")) as [data]:
        assert [system.name for system in data.run.systems] == ["alpha", "zeta"]
