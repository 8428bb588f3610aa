"""The program under conditions that only a real process has."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from evalkit.cli import print_table
from support import BASIC, EVALKIT, install, write_lines

FAILING_GATE = ["gate", BASIC, "--min-pass-rate", "1", "--junit", "junit.xml"]

PLUGIN = """
import sys
import click
import evalkit.cli

class Broken(evalkit.Store):
    add = amend = delete = None

    def __init__(self, how):
        self.how = how

    def scan(self, *args, **kwargs):
        misbehave(self.how)

def misbehave(how):
    if how == "exit":
        sys.exit(0)
    if how == "code":
        sys.exit(7)
    if how == "click":
        raise click.ClickException("no luck at https://me:hunter2pw@example.com")
    if how == "text":
        sys.exit("no luck")
    raise {"value": ValueError, "pipe": BrokenPipeError, "eof": EOFError}[how]("no luck")

@click.command()
@click.argument("how")
def boom(how):
    if how == "gate":
        installed = click.get_current_context().obj
        gate = evalkit.cli.load_command(installed.get(evalkit.Command, "gate"))
        gate.main(["failed.jsonl", "--min-pass-rate", "1"], obj=installed)
    misbehave(how)

@evalkit.hookimpl
def evalkit_stores():
    yield evalkit.StoreType("broken", Broken)

@evalkit.hookimpl
def evalkit_commands():
    yield evalkit.Command("boom", "evalkit_faulty:boom")
"""


@pytest.fixture
def with_plugin():
    install("site", "evalkit-faulty", {"faulty": "evalkit_faulty"})
    Path("site/evalkit_faulty.py").write_text(PLUGIN)
    return {"PYTHONPATH": "site"}


@pytest.mark.parametrize(
    "arguments",
    [
        "boom value",
        "boom text",
        "boom eof",
        "history --store broken:pipe",
        "gate latest --min-pass-rate 1 --store broken:exit",
    ],
)
def test_a_crash_names_the_plugin_and_its_line(cli, with_plugin, arguments):
    said = cli.error(*arguments.split(), env=with_plugin)
    assert "plugin faulty (evalkit-faulty 1.0) failed" in said
    assert "evalkit_faulty.py:" in said


def test_a_plugins_own_error_is_masked(cli, with_plugin):
    said = cli("boom", "click", env=with_plugin, code=1).stderr
    assert "no luck" in said
    assert "hunter2pw" not in said


def test_a_command_may_choose_its_exit_code(cli, with_plugin):
    assert cli("boom", "code", env=with_plugin, code=7).stderr == ""
    write_lines("failed.jsonl", [{"id": "a", "passed": False}])
    cli("boom", "gate", env=with_plugin, code=3)


def in_shell(redirection, *arguments):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", EVALKIT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_closed_streams_leave_the_verdict_alone():
    assert in_shell("<&- >&- 2>&-", *FAILING_GATE).returncode == 3
    assert Path("junit.xml").read_text().startswith("<?xml")


def test_a_closed_stdin_is_empty():
    done = in_shell("<&-", "ingest", "-")
    assert (done.returncode, done.stderr) == (1, "error: stdin:1:1: the file is empty\n")


def test_a_closed_pipe_leaves_the_verdict_alone():
    reading, writing = os.pipe()
    os.close(reading)
    command = [EVALKIT, *FAILING_GATE, "--markdown", "/dev/stdout"]
    assert subprocess.run(command, stdout=writing, stderr=writing, timeout=60).returncode == 3
    command = [EVALKIT, "audit", BASIC, "--fail-under", "0.99"]
    usual = subprocess.run(command, capture_output=True, timeout=60).returncode
    assert subprocess.run(command, stdout=writing, timeout=60).returncode == usual
    assert usual in (3, 4)
    os.close(writing)
    assert Path("junit.xml").exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_output_that_is_lost_is_a_failure():
    done = in_shell(">/dev/full", "export", BASIC)
    assert (done.returncode, done.stderr) == (1, "error: stdout: no space left on device\n")


def interrupted(arguments, is_ready, **options):
    with subprocess.Popen([EVALKIT, *arguments], stderr=subprocess.PIPE, **options) as process:
        try:
            while process.poll() is None and not is_ready(process):
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=30)[1].decode()
        finally:
            process.kill()
    return process.returncode, said.strip()


@pytest.mark.parametrize("shape", ["table", "csv"])
@pytest.mark.parametrize(
    "endless",
    [
        "select sum(hash(range)) from range(1000000000000)",
        "from range(1000000000000) where range < 3000000 or hash(range) = 7",
    ],
    ids=["before its first row", "after many rows"],
)
def test_ctrl_c_during_a_query(endless, shape):
    result = interrupted(
        ["sql", endless, "--format", shape],
        lambda process: psutil.Process(process.pid).cpu_times().user > 1.5,
        stdout=subprocess.DEVNULL,
    )
    assert result == (130, "Aborted!")


def test_ctrl_c_while_evalkit_is_being_imported():
    Path("msgspec.py").write_text("import time\nopen('importing', 'w').close()\ntime.sleep(60)")
    env = os.environ | {"PYTHONPATH": "."}
    result = interrupted(["--help"], lambda _: os.path.exists("importing"), env=env)
    assert result == (-signal.SIGINT, "")


def test_a_file_may_have_a_name_that_is_not_utf8(cli):
    path = write_lines("caf\udce9.jsonl", [{"id": "a", "passed": True}])
    assert cli.json("ingest", path)["runs"][0]["passed"] == 1


@pytest.mark.parametrize("option", ["--suite", "--system", "--store"])
def test_other_text_must_be_utf8(cli, option):
    path = write_lines("run.jsonl", [{"id": "a", "passed": True}])
    assert "is not valid UTF-8" in cli.error("ingest", path, option, "caf\udce9")


def test_a_parquet_store_whose_path_is_not_utf8_is_refused_before_it_is_written(cli):
    path = write_lines("run.jsonl", [{"id": "a", "passed": True}])
    assert "not valid UTF-8" in cli.error("ingest", path, "--store", "parquet:caf\udce9")
    assert not os.path.exists("caf\udce9")


def test_huge_values_are_stored_and_shown_but_never_judged(cli):
    def run(name, *scores):
        rows = [{"id": "a", "score": score, "cost": score} for score in scores]
        return write_lines(name, rows)

    huge, usual = run("huge.jsonl", 1.7e308, 1.7e308, -1.7e308), run("usual.jsonl", 0.5, 0.7)
    cli("ingest", huge, usual, "--suite", "one")
    assert len(cli("history").stdout.splitlines()) > 2
    shown = cli("history").stdout + cli("show", huge, "--failed").stdout
    shown += cli("show", run("one.jsonl", 1e308)).stdout
    assert not re.search(r"inf|nan|(,\d{3}){6}", shown)
    assert "too large to judge" in cli.error("gate", huge, "--max-cost-usd", "1")
    assert "too large to judge" in cli.error("gate", usual, "--baseline", huge)


def test_columns_line_up_whatever_the_script(capsys):
    names = ["日本", "e\u0301abc", "👩\u200d💻ab", "กิabc"]
    print_table(["name", "n"], [[name, 1] for name in names])
    assert capsys.readouterr().out.splitlines()[1:] == [f"{name}  1" for name in names]


def test_a_terminal_gets_the_widest_texts_cut_to_fit(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    print_table(["a", "b", "c", "n"], [["a" * 99, "b" * 40, "short", 12345]], right=[3])
    assert capsys.readouterr().out.splitlines()[1] == f"{'a' * 21}…  {'b' * 21}…  short  12345"


def test_a_refused_argument_is_masked(cli):
    said = cli("ingest", BASIC, "--tag", "sk-" + "Qm7Lp2Vt9Rk4Wn8Yc3Hd", code=2).stderr
    assert "'--tag': '[REDACTED]' is not KEY=VALUE" in said


def test_a_query_from_standard_input_must_be_utf_8(cli):
    strict = {"PYTHONIOENCODING": "utf-8:strict"}
    assert "not valid UTF-8" in cli.error("sql", "-", stdin=b"select 'caf\xe9'", env=strict)
