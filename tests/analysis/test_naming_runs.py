"""How commands take runs: shards, warnings, and a run that is its own baseline."""

import json
from pathlib import Path

import pytest

import evalkit
from evalkit_plugins import gate
from evalkit_plugins.analysis.comparison import read_baseline
from evalkit_plugins.analysis.report import open_report
from support import read_lines, write_lines


def rows(broken=None, system="bot"):
    return [{"id": f"q{n}", "model": system, "passed": n != broken} for n in range(4)]


def folder(name, *files):
    Path(name).mkdir()
    for number, content in enumerate(files):
        write_lines(f"{name}/{number}.jsonl", content)
    return name


@pytest.fixture
def shards():
    write_lines("main.jsonl", rows())
    return write_lines("1.jsonl", rows(3)[:2]), write_lines("2.jsonl", rows(3)[2:])


def test_every_command_takes_shards(cli, shards):
    def answer(*words, **expected):
        return json.loads(cli(*words, *shards, "--merge", "--json", **expected).stdout)

    assert answer("show")["results"] == 4
    assert answer("gate", "--baseline", "main.jsonl", code=3)["counts"]["broke"] == 1
    assert answer("audit")["cases"] == 4
    assert len(answer("baseline")["runs"]) == 1
    assert answer("compare", "baseline.json")["counts"]["paired"] == 4
    assert "1 case broke" in cli("report", *shards, "--merge", "--baseline", "main.jsonl").stderr
    cli("export", *shards, "--merge", "-o", "all.jsonl")
    assert len({row["run_id"] for row in read_lines("all.jsonl")}) == 1


@pytest.mark.parametrize("command", [["show"], ["gate"], ["report"], ["compare", "main.jsonl"]])
def test_several_paths_need_merge(cli, shards, command):
    assert "add --merge" in cli(*command, *shards, code=2).stderr


def test_compare_does_not_guess_where_the_base_ends(cli, shards):
    assert "unclear" in cli("compare", "main.jsonl", *shards, "--merge", code=2).stderr


def test_merge_joins_the_shards_of_a_baseline_but_not_its_runs(shards):
    merge = evalkit.Options(merge=True)
    nights = gate(shards, folder("nights", rows(), rows(0)), options=merge)
    assert [run.results for run in nights.runs] == [4, 4, 4]
    repeated = rows() + rows()
    by_case = folder("parts", repeated[0::2], repeated[1::2])
    assert [run.results for run in gate(shards, by_case, options=merge).runs] == [4, 8]


def test_each_folder_of_shards_is_a_run_of_the_baseline(cli):
    nights = [folder(f"night-{n}", rows(n)[:2], rows(n)[2:]) for n in (0, 1)]
    cli("baseline", *nights, "--merge")
    assert len(read_baseline("baseline.json").runs) == 2


@pytest.mark.parametrize(
    "words",
    [
        ["gate", "main.jsonl", "--allow", "partial", "--baseline"],
        ["report", "main.jsonl", "--baseline"],
        ["compare", "main.jsonl"],
        ["audit", "main.jsonl"],
        ["export", "main.jsonl"],
        ["show"],
    ],
)
def test_the_warnings_of_every_run_are_printed(cli, shards, words):
    Path("damaged.jsonl").write_text(Path("main.jsonl").read_text() + "{oops\n")
    assert "skipped 1 invalid row" in cli(*words, "damaged.jsonl", "--skip-invalid").stderr


def test_a_run_that_is_its_own_baseline_gets_a_warning(cli, shards):
    options = evalkit.Options(suite="s", auto_tags={"commit": "abc"})
    [added] = evalkit.ingest("main.jsonl", "evalkit.duckdb", options).runs
    for run in ("latest", "main.jsonl"):
        cli("baseline", run)
        for base in ("latest", added.run.id, "main.jsonl", "baseline.json"):
            found = gate(run, base, store="evalkit.duckdb")
            assert (found.verdict, [note.code for note in found.notes]) == ("pass", ["same-run"])
    assert gate(shards, "latest", store="evalkit.duckdb").notes == []
    words = "gate", "main.jsonl", "--baseline", "latest"
    printed = cli(*words, "--markdown", "out.md").stdout, cli(*words, "--json").stdout
    assert all("compared with itself" in text for text in (*printed, Path("out.md").read_text()))


def test_the_trend_of_a_file_is_that_of_its_stored_run():
    for night in range(3):
        options = evalkit.Options(suite="s", auto_tags={"commit": str(night)})
        evalkit.ingest(write_lines(f"{night}.jsonl", rows(night)), "evalkit.duckdb", options)
    with open_report("1.jsonl", store="evalkit.duckdb") as opened:
        assert [summary.run.tags["commit"] for summary in opened.trend.runs] == ["0", "1"]


def test_every_output_of_a_command_spells_options_as_flags(cli, shards):
    words = "1.jsonl", "--baseline", "main.jsonl"
    texts = [
        cli("gate", *words, "--markdown", "out.md", "--junit", "out.xml", code=4).stdout,
        cli("gate", *words, "--json", code=4).stdout,
        cli("compare", "main.jsonl", "1.jsonl").stdout,
        cli("report", *words, "-o", "-").stdout,
        Path("out.md").read_text(),
        Path("out.xml").read_text(),
    ]
    assert all("--allow removed" in text for text in texts)
    refused = cli("gate", "main.jsonl", "--max-drop", "-1", code=2).stderr
    assert "--max-drop must be 0 or more" in refused
