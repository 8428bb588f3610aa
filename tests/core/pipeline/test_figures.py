"""A producer's figures, from a reader to a store and back."""

from math import nan
from pathlib import Path

import pytest

import evalkit
from evalkit import Case, Figure, Result, RunBreak, RunFigure, RunInfo, System
from evalkit_plugins import sql, summarize
from support import read_lines, run_of, write_lines

BOT, OTHER = System("bot"), System("other")


def scored(*scores, system=BOT, start=0, **fields):
    return [
        Result(Case(f"c{n}"), system, score=score, id=f"{system.name}{n}", **fields)
        for n, score in enumerate(scores, start)
    ]


def values(run):
    return [{name: f.value for name, f in system.figures.items()} for system in run.systems]


def codes(run):
    return [warning.code for warning in run.warnings]


def merged(*shards):
    return run_of([record for shard in shards for record in (RunBreak(), *shard)], merge=True)


def test_each_system_has_its_own_figures_with_the_headline_first():
    run = run_of([
        Figure("ter", 3, system=BOT, lower_is_better=True),
        *scored(0.5), *scored(0.25, system=OTHER),
        Figure("bleu", 30, system=BOT, headline=True, stderr=nan),
        Figure("bleu", nan, system=OTHER),
        Figure("bleu", 1, system=System("absent")),
    ])  # fmt: skip
    assert list(run.systems[0].figures.items()) == [
        ("bleu", RunFigure(30.0, headline=True)),
        ("ter", RunFigure(3.0, lower_is_better=True)),
    ]
    assert (run.systems[1].figures, codes(run)) == ({}, [])


def test_a_figure_that_fits_several_systems_goes_to_none():
    run = run_of([Figure("bleu", 30), *scored(0.5), *scored(0.5, system=OTHER)])
    assert (values(run), codes(run)) == ([{}, {}], ["figures-ambiguous"])


def test_a_figure_of_the_wrong_type_is_refused():
    with pytest.raises(evalkit.InputError, match=r"`Figure\.value` must be float"):
        run_of([Figure("bleu", "30"), *scored(1)])


@pytest.mark.parametrize(
    ("value", "agrees"), [(0.5, True), (0.6667, True), (0.667, False), (0, False)]
)
def test_a_mean_may_be_over_cases_or_over_results(value, agrees):
    trials = [Result(Case(name), BOT, metrics={"f1": int(name == "a")}) for name in "aab"]
    run = run_of([Figure("F1", value, mean_of="f1"), *trials])
    assert run.systems[0].figures == {"F1": RunFigure(value, mean_of="f1" if agrees else None)}
    assert codes(run) == ([] if agrees else ["figures-differ"])


def test_a_partial_run_is_expected_to_differ():
    run = run_of([RunInfo(partial=True), Figure("acc", 0.9, mean_of="score"), *scored(1, 0)])
    assert (run.systems[0].figures, codes(run), run.passed) == ({"acc": RunFigure(0.9)}, [], 1)


@pytest.mark.parametrize(
    ("figure", "scores", "verdicts"),
    [
        (Figure("acc", 0.5, mean_of="score"), (1, 0), [True, False]),
        (Figure("acc", 0.9, mean_of="score"), (1, 0), [None, None]),
        (Figure("solved", 0, headline=True), (1, 1), [None, None]),
        (Figure("bleu", 67.3, headline=True), (0, 0), [None, None]),
        (Figure("pass@3", 1, headline=True), (1, 0), [True, False]),
        (Figure("harm", 0, headline=True, lower_is_better=True), (1, 1), [True, True]),
        (Figure("harm", 0.5, mean_of="score", lower_is_better=True), (1, 0), [False, True]),
    ],
)
def test_no_verdict_is_guessed_that_a_figure_contradicts(figure, scores, verdicts):
    run = run_of([*scored(*scores), figure])
    assert (run.passed, run.failed) == (verdicts.count(True), verdicts.count(False))
    assert ("no-verdicts" in codes(run)) == (None in verdicts)
    assert [result.passed for result in evalkit.read([*scored(*scores), figure])] == verdicts


def test_shards_pool_their_averages_and_say_what_they_cannot():
    def figures(mean, weight):
        return [
            Figure("mean", mean, mean_of="score"),
            Figure("weighted", mean, weight=weight),
            Figure("bleu", 30),
        ]

    run = merged([*figures(1, 1), *scored(1, 1, 1)], [*figures(0, 4), *scored(0, start=3)])
    assert values(run) == [{"mean": 0.75, "weighted": 0.2}]
    assert codes(run) == ["figures-not-merged"]
    assert run.warnings[0].message.endswith(": bleu")


def test_a_figure_of_one_shard_is_not_the_whole_runs():
    run = merged([Figure("f1", 1, weight=1), *scored(1)], scored(0, start=1))
    assert (values(run), codes(run)) == ([{}], ["figures-not-merged"])


@pytest.mark.parametrize("step", [1, -1])
def test_a_shard_with_every_row_speaks_for_the_run(step):
    run = merged(*[scored(1, 0), [Figure("bleu", 30), *scored(1, 0)]][::step])
    assert values(run) == [{"bleu": 30}]


def test_the_retry_that_finished_speaks_for_the_run():
    broke = [RunInfo(job_id="j", partial=True), Figure("f1", 1), *scored(1)]
    broke += scored(None, start=1, error="down")
    run = merged(broke, [RunInfo(job_id="j"), Figure("f1", 0.4), *scored(1, 0)])
    assert values(run) == [{"f1": 0.4}]


def test_suites_keep_their_figures_apart():
    run = merged(
        [RunInfo(suite="de"), Figure("bleu", 30), Figure("m", 0.5, mean_of="score"), *scored(0.5)],
        [RunInfo(suite="fr"), Figure("bleu", 40), *scored(0.7, start=1)],
    )
    assert (values(run), codes(run)) == ([{"de/bleu": 30, "de/m": 0.5, "fr/bleu": 40}], [])


@pytest.mark.parametrize("store", ["first.duckdb", "parquet:first"])
def test_a_stored_run_gains_figures_and_a_copy_keeps_them(store):
    evalkit.ingest(scored(1, 0), store)
    evalkit.ingest([Figure("bleu", 30, stderr=2), *scored(1, 0)], store)
    evalkit.ingest(scored(1, 0), store)
    evalkit.copy(store, "second.duckdb")
    [run] = evalkit.open_store("second.duckdb").runs()
    assert run.systems[0].figures == {"bleu": RunFigure(30, stderr=2)}
    found = sql("select figures -> 'bleu' ->> 'value' as bleu from systems", store=store)
    assert found.to_pandas().bleu.tolist() == ["30.0"]


@pytest.fixture
def stored():
    for value in (30, 20):
        figures = [Figure("bleu", value, headline=True, system=s) for s in (BOT, OTHER)]
        figures.append(Figure("mean", 0.5, mean_of="score", system=BOT))
        rows = [*scored(0.25, 0.75, start=value), *scored(1, system=OTHER)]
        info = RunInfo(suite="wmt", time=evalkit.as_time(100 - value))
        evalkit.ingest([info, *figures, *rows], "evalkit.duckdb")
    return evalkit.open_store("evalkit.duckdb").runs()[0]


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_an_export_brings_the_figures_back(cli, stored, format):
    cli("export", "latest", "-o", f"run.{format}")
    again = run_of(f"run.{format}")
    assert [s.figures for s in again.systems] == [s.figures for s in stored.systems]


def test_an_export_that_lost_rows_has_no_figures(cli, stored):
    cli("export", "latest", "-o", "run.jsonl")
    first, _, third = read_lines("run.jsonl")
    assert values(run_of(write_lines(Path("some.jsonl"), [first, third]))) == [{}, {}]


def test_figures_lead_in_show_and_history(cli, stored):
    bot, _ = summarize("latest", store="evalkit.duckdb").as_json()["systems"]
    assert (bot["figures"], bot["headlines"]) == ({"bleu": 20, "mean": 0.5}, ["bleu"])
    shown = cli("show").stdout
    assert shown.index("bleu") < shown.index("mean") < shown.index("score")
    listed, _, trends = cli("history").stdout.partition("\n\n")
    assert "bleu 20.0" in listed
    assert trends.splitlines()[1].split() == ["wmt", "bleu", "30.0", "█▁", "20.0"]
