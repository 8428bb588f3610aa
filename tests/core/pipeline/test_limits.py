"""Input past a limit is refused quickly, by a process whose memory and time are capped."""

import gzip
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from support import BASIC, EVALKIT, PROMPTFOO, promptfoo_row, write_lines

MIB = 1 << 20
ROW = BASIC.read_bytes().partition(b"\n")[0]


def capped_refusal(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    command = [EVALKIT, "ingest", path, "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    Path(path).unlink()
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "", False)
    return done.stderr


def test_a_20_mb_row_is_ordinary():
    rows = [
        promptfoo_row(n, response={"output": "x" * size}) for n, size in enumerate([20 * MIB, 1])
    ]
    evalkit.ingest(write_lines("r.jsonl", rows), "s.duckdb")
    stored = evalkit.rows_of(evalkit.open_store("s.duckdb").scan("results"))
    assert sorted(len(row["output"]) for row in stored) == [1, 20 * MIB]


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        (ROW + b"\n", b"\n" + ROW, 2),
        (b"", b"\n" + ROW, 1),
        (b'{"results": [' + ROW + b",\n", b"]}", 2),
        (b"", b"", 1),
    ],
    ids=["second line", "first line", "in an array", "alone"],
)
def test_a_row_past_the_limit(before, after, line):
    with open("huge.json", "wb") as file:
        file.writelines([before, b'{"output": "', *[b"x" * MIB] * 129, b'"}', after])
    message = capped_refusal("huge.json")
    assert f"huge.json:{line}:" in message
    assert "limit of 128 MiB" in message


@pytest.mark.parametrize("opener", [b"[", b'{"a":', b'{"results":['])
def test_nesting_past_the_limit(opener):
    Path("deep.json").write_bytes(opener * 2_000_000)
    assert "limit of 200 levels" in capped_refusal("deep.json")


def test_a_gzip_bomb():
    Path("bomb.jsonl.gz").write_bytes(gzip.compress(b" " * 16 * MIB) * 6400)
    assert "limit of 500 times" in capped_refusal("bomb.jsonl.gz")


def test_no_connection_is_opened():
    script = """
import sys
from evalkit.cli import main
sys.addaudithook(lambda event, _: event.startswith("socket.") and print("SOCKET", file=sys.stderr))
main()
"""
    for arguments in (["ingest", PROMPTFOO / "secrets-0.118.0.json"], ["compare", "latest"]):
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, check=True
        )
        assert b"SOCKET" not in done.stderr


def test_sql_fetches_no_extension(cli):
    message = cli.error("sql", "from read_parquet('https://localhost:1/x.parquet')")
    assert "requires the extension httpfs" in message
