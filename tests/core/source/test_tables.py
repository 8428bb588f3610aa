import csv
import io
import random
from dataclasses import dataclass
from pathlib import Path

import polars
import pytest

import evalkit
from evalkit import Case, InputError, Result, line_reader
from support import BASIC, plugins_with, run_of, tables, totals

CLEAN = 'probe,nailed_it,points,said\n007,true,0.5,"a, b"\nsum,FALSE,,\nlast,0,1,x\n'
EXPECTED = [("007", True, 0.5, "a, b"), ("sum", False, None, None), ("last", False, 1, "x")]


@dataclass
class Answer:
    probe: str
    nailed_it: bool
    points: float | None
    said: str | None


def to_result(row):
    answer = evalkit.checked(row, Answer, parse_text=True)
    case = Case(answer.probe)
    return Result(case, passed=answer.nailed_it, cost=answer.points, output=answer.said)


def read(path, convert=to_result):
    plugins = plugins_with(line_reader("probes", convert, fields=["probe", "nailed_it"]))
    results = evalkit.read(path, plugins=plugins)
    return [(r.case.id, r.passed, r.cost, r.output) for r in results]


def saved(text, name="probes.csv"):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize("name", ["probes.csv", "unnamed"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("a; b", "a, b").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("a\t b", "a, b"),
        "Results,March\n\n" + CLEAN,
        "Results,,,\n,,,\n" + CLEAN + ",,,\n",
        "\ufeffsep=,\n" + CLEAN,
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    ],
    ids=["clean", "semicolons", "tabs", "title", "padded title", "separator line", "index"],
)
def test_a_line_reader_reads_csv(text, name):
    assert read(saved(text, name)) == EXPECTED


def test_a_cell_may_hold_a_line_of_json():
    path = saved('probe,nailed_it,points,said\na,true,,"\n{}\n{""a"": 1}\n"\n')
    assert read(path) == [("a", True, None, '\n{}\n{"a": 1}\n')]


def test_a_bad_cell_is_located():
    with pytest.raises(InputError, match=r"probes.csv:3:1: `nailed_it`: expected `bool`"):
        read(saved(CLEAN.replace("FALSE", "maybe")))


def test_an_unconverted_cell_is_not_a_verdict():
    reader = line_reader("raw", lambda row: Result(Case("a"), passed=row["ok"]), fields=["ok"])
    with pytest.raises(evalkit.PluginError, match=r"Result\.passed"):
        run_of(saved("probe,ok\na,false\n"), plugins=plugins_with(reader))


def test_the_limit_of_the_csv_module_is_neither_changed_nor_used():
    usual = csv.field_size_limit(10)
    try:
        [(*_, said)] = read(saved(f"probe,nailed_it,points,said\na,true,,{'x' * 200_000}\n"))
        assert (len(said), csv.field_size_limit()) == (200_000, 10)
    finally:
        csv.field_size_limit(usual)


def test_the_command_line_gets_flags_in_its_advice(cli):
    assert "--map passed=FIELD" in cli.error("show", saved("id,note\na,b\n"))
    assert "--skip-invalid" in cli.error("show", saved("id,score\na,1\nTotal,1\n"))


def parquet(rows, **options):
    frame = polars.DataFrame(rows, schema=list(Answer.__annotations__), orient="row")
    frame.write_parquet("probes.parquet", **options)
    return Path("probes.parquet")


def test_a_line_reader_reads_parquet():
    assert read(parquet(EXPECTED * 300, row_group_size=100)) == EXPECTED * 300


def test_a_bad_row_of_parquet_has_its_number():
    with pytest.raises(InputError, match=r"probes.parquet\[row 301\]: `nailed_it`"):
        read(parquet([*EXPECTED * 100, ("bad", None, None, None)]))


def test_the_generic_reader_reads_parquet_from_a_pipe():
    content = io.BytesIO()
    rows = {"id": [1, 2], "grade": [{"correct": True}, {"correct": False}], "cost": [1.5, None]}
    polars.DataFrame(rows).write_parquet(content)
    run, _, results = tables(io.BytesIO(content.getvalue()))
    assert (totals(run)[:3], [row["cost"] for row in results]) == ((2, 1, 1), [1.5, None])


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"\x04\x01\x01\x03", b"\x04\x01\x7f\x03"), (b"\0PAR1", b"")],
    ids=["a bit width on which arro3 aborts", "cut short"],
)
def test_damaged_parquet_is_refused(old, new):
    path = Path("run.parquet")
    frame = polars.DataFrame({"id": ["a", "b"], "passed": [True, False]})
    frame.write_parquet(path, compression="uncompressed")
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="the Parquet file cannot be read"):
        list(evalkit.read(path))


def test_any_damage_to_parquet_gives_rows_or_a_clear_error_and_prints_nothing(capfd):
    path = parquet(EXPECTED, compression="uncompressed")
    content, refused = path.read_bytes(), 0
    for at in random.Random(1).sample(range(4, len(content)), 40):
        path.write_bytes(content[:at] + b"\x7f" + content[at + 1 :])
        try:
            read(path)
        except InputError:
            refused += 1
    assert refused
    assert capfd.readouterr().err == ""


def test_a_store_in_a_folder_is_not_taken_for_results():
    evalkit.ingest(BASIC, "parquet:work/store")
    assert evalkit.ingest("work", "other.duckdb").runs == []
