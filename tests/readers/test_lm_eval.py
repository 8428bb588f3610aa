import gzip
import json
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit import RunFigure
from support import (
    FIXTURES,
    figures_of,
    read_lines,
    run_of,
    systems_of,
    tables,
    totals,
    write_lines,
)

NEW, OLD = (FIXTURES / "lm-eval" / name for name in ("acme__model-a", "acme__model-c"))


def samples(folder, task):
    return next(folder.glob(f"samples_{task}_2*"))


def results(folder):
    return next(folder.glob("results_*"))


def copy(folder):
    return Path(shutil.copytree(folder, folder.name))


def edit_results(folder, change):
    summary = json.loads(results(folder).read_text())
    change(summary)
    results(folder).write_text(json.dumps(summary))


def metrics_of(path):
    [system] = systems_of(path).values()
    return system.metrics


def own_figures(folder, task):
    figures = json.loads(results(folder).read_text())["results"][task]
    return {name: v for name, v in figures.items() if "," in name and "_stderr" not in name}


@pytest.mark.parametrize("folder", [NEW, OLD])
@pytest.mark.parametrize("task", ["gsm8k_local", "sums_mc_easy"])
def test_means_equal_the_harnesss_own(folder, task):
    assert metrics_of(samples(folder, task)) == pytest.approx(own_figures(folder, task))


@pytest.mark.parametrize(("folder", "model", "passed"), [(NEW, "a", 12), (OLD, "c", 6)])
def test_filters_are_metrics_and_not_trials(folder, model, passed):
    run = run_of(samples(folder, "gsm8k_local"))
    assert totals(run) == (20, passed, 20 - passed, 0, 1, 20)
    assert (run.format, run.suite, run.partial) == ("lm-eval", "gsm8k_local", False)
    assert run.systems[0].name == f"acme/model-{model}"


def test_a_results_file_its_folder_and_a_glob_are_one_run():
    ids = []
    for paths in (results(NEW), NEW, sorted(NEW.iterdir())):
        [item] = evalkit.ingest(paths, "s.duckdb").runs
        ids.append((item.run.id, item.run.results))
    assert set(ids) == {(ids[0][0], 52)}
    assert (item.run.partial, item.run.warnings) == (False, ())
    assert item.run.suite == "gsm8k_local+sums_mc+tiny_ppl+tiny_translate"
    assert (item.run.producer_version, item.run.time.year) == ("0.4.13", 2027)


def test_a_whole_run_has_each_tasks_and_each_groups_means():
    tasks = ("gsm8k_local", "sums_mc_easy", "sums_mc_hard", "sums_mc")
    own = {f"{t}/{name}": v for t in tasks for name, v in own_figures(NEW, t).items()}
    assert metrics_of(NEW) == pytest.approx(own)


def test_a_group_that_averages_its_tasks_is_only_a_figure():
    folder = copy(NEW)
    edit_results(folder, lambda summary: summary["results"]["sums_mc"].update({"acc,none": 0.583}))
    assert "sums_mc/acc,none" not in metrics_of(folder)
    figure = figures_of(folder)["sums_mc/acc,none"]
    assert (figure.value, figure.headline, figure.mean_of) == (0.583, True, None)


def test_each_outermost_group_or_task_has_a_headline():
    figures = figures_of(NEW)
    assert {n: (f.mean_of == n, f.lower_is_better) for n, f in figures.items() if f.headline} == {
        "sums_mc/acc,none": (True, False),
        "gsm8k_local/exact_match,strict-match": (True, False),
        "tiny_ppl/word_perplexity,none": (False, True),
        "tiny_translate/bleu,none": (False, False),
    }
    assert figures["tiny_translate/bleu,none"].stderr == 7.399093113082309


def test_a_median_is_a_figure_and_not_the_mean():
    def to_median(summary):
        summary["configs"]["sums_mc_hard"]["metric_list"][0]["aggregation"] = "median"
        summary["results"]["sums_mc_hard"] = {"acc,none": 1.0}

    edit_results(folder := copy(NEW), to_median)
    run = run_of(samples(folder, "sums_mc_hard"))
    assert (run.systems[0].figures, run.warnings) == ({"acc,none": RunFigure(1, headline=True)}, ())


def test_a_limit_is_pointed_out():
    edit_results(folder := copy(NEW), lambda s: s["n-samples"]["tiny_ppl"].update(original=60))
    [warning] = run_of(folder).warnings
    assert (warning.code, warning.message.endswith("of tiny_ppl")) == ("limited", True)


def test_a_document_may_hold_nan():
    path = samples(copy(NEW), "gsm8k_local")
    lines = [line | {"doc": line["doc"] | {"x": float("nan")}} for line in read_lines(path)]
    assert totals(run_of(write_lines(path, lines)))[:2] == (20, 12)


@pytest.mark.parametrize("task", ["tiny_ppl", "tiny_translate"])
def test_corpus_metrics_are_figures_and_not_scores(task):
    run, _, rows = tables(samples(NEW, task))
    assert run.unjudged == 6
    assert not any(row["score"] or row["metrics"] for row in rows)
    assert {n: f.value for n, f in run.systems[0].figures.items()} == own_figures(NEW, task)


def test_a_log_likelihood_called_perplexity_is_no_score():
    line = {"doc_id": 0, "doc": {"text": "a"}, "resps": [], "filtered_resps": []}
    write_lines("lambada.jsonl", [line | {"perplexity": -3.5, "acc": 1}])
    assert metrics_of("lambada.jsonl") == {"acc,none": 1}


def test_direction_comes_from_higher_is_better():
    folder = copy(NEW)
    edit_results(folder, lambda s: s["higher_is_better"]["sums_mc_hard"].update(acc=False))
    alone = run_of(samples(folder, "sums_mc_hard"))
    assert (alone.lower_is_better, alone.passed) == (("acc,none", "score"), 2)
    whole = run_of(folder)
    assert "score" not in whole.lower_is_better
    assert whole.fields["sums_mc_hard/score"] == "acc_norm,none"


@pytest.mark.parametrize("lines", [5, 30])
def test_a_cut_file_makes_a_partial_run(lines):
    path = samples(copy(NEW), "gsm8k_local")
    run = run_of(write_lines(path, read_lines(path)[:lines]))
    assert (run.partial, run.results) == (True, min(lines, 20))
    assert f"has {lines} lines of 40" in run.warnings[0].message


def test_a_task_without_its_file_makes_a_partial_run():
    folder = copy(NEW)
    samples(folder, "sums_mc_hard").unlink()
    run = run_of(folder)
    assert (run.partial, run.results) == (True, 44)
    assert "sums_mc/acc,none" not in metrics_of(folder)


def test_a_folder_holds_many_runs_and_results_may_have_any_name():
    folder = copy(NEW)
    for path in OLD.iterdir():
        name = path.name.replace("results_", "mine_") + ".gz"
        (folder / name).write_bytes(gzip.compress(path.read_bytes()))
    runs = [item.run for item in evalkit.ingest(folder, "s.duckdb").runs]
    assert {r.systems[0].name: r.results for r in runs} == {"acme/model-a": 52, "acme/model-c": 32}


def test_without_results_the_folder_names_the_model():
    folder = copy(OLD)
    results(folder).unlink()
    [(name, system)] = systems_of(samples(folder, "gsm8k_local")).items()
    assert name == "acme/model-c"
    assert system.metrics == {"exact_match,filter-1": 0.3, "exact_match,filter-2": 0.55}


def test_results_without_samples_say_how_to_get_them():
    with pytest.raises(evalkit.InputError, match="--log_samples"):
        run_of(shutil.copy(results(NEW), "."))


def test_the_earliest_layout_and_inline_samples():
    summary = json.loads(results(OLD).read_text())
    summary["configs"].pop("gsm8k_local")
    lines = read_lines(samples(OLD, "sums_mc_easy"))
    for line in lines:
        line["arguments"] = [list(given.values()) for given in line["arguments"].values()]
    Path("early").mkdir()
    Path("early/results.json").write_text(json.dumps(summary))
    name = "early/pretrained__acme__model-c,skill__0.65_sums_mc_easy.jsonl"
    Path(name).write_text(json.dumps(lines, indent=2))
    Path("inline.json").write_text(json.dumps(summary | {"samples": {"sums_mc_easy": lines}}))
    ids = {run_of(path).id for path in ("early", name, "inline.json", samples(OLD, "sums_mc_easy"))}
    assert len(ids) == 1


def test_text_of_generation_and_of_multiple_choice():
    written = next(evalkit.read(samples(NEW, "gsm8k_local")))
    assert written.output == " Add them up.\n#### 999"
    assert written.metadata["filtered"] == {"strict-match": "999", "flexible-extract": "999"}
    assert written.prompt.count("Question:") == 3
    chosen = next(evalkit.read(samples(NEW, "sums_mc_easy")))
    assert (chosen.output, chosen.case.expected) == ("1610", "171")


def test_two_models_merge_on_equal_keys():
    paths = [samples(folder, "gsm8k_local") for folder in (NEW, OLD)]
    assert totals(run_of(paths, merge=True)) == (40, 18, 22, 0, 2, 20)
    new, old = ({case["key"] for case in tables(path)[1]} for path in paths)
    assert new == old


def test_two_models_with_the_same_answers_both_merge():
    twin = copy(NEW)
    edit_results(twin, lambda summary: summary.update(model_name="twin"))
    run = run_of([samples(folder, "sums_mc_easy") for folder in (NEW, twin)], merge=True)
    assert [system.name for system in run.systems] == ["acme/model-a", "twin"]


def test_model_args_keep_no_secret_in_either_form():
    folder, fingerprints = copy(NEW), set()
    forms = [
        'model=m,temperature=0.5,api_key=CANARY1,header={"a":"b","CANARY2":"x=="},token=CANARY3',
        {"model": "m", "temperature": 0.5, "api_key": "CANARY4", "auth_token": "CANARY5"},
    ]
    for form in forms:
        edit_results(folder, lambda summary, form=form: summary["config"].update(model_args=form))
        run, cases, rows = tables(folder)
        assert "CANARY" not in repr((run, cases, rows))
        assert run.systems[0].config == {"model": "m", "temperature": 0.5}
        fingerprints.add(run.systems[0].fingerprint)
    assert len(fingerprints) == 1


@pytest.mark.parametrize(
    "damage", [{"exact_match": "yes"}, {"doc_id": None}, {"filter": "strict-match"}, {"resps": 1}]
)
def test_a_bad_line_is_located_in_its_own_file(damage):
    folder = copy(NEW)
    path = samples(folder, "gsm8k_local")
    lines = read_lines(path)
    lines[24] |= damage
    write_lines(path, lines)
    with pytest.raises(evalkit.InputError) as caught:
        run_of(results(folder))
    assert (caught.value.location.file, caught.value.location.line) == (str(path), 25)
    assert run_of(folder, skip_invalid=True).partial


def test_a_damaged_results_file_is_named():
    folder = copy(NEW)
    results(folder).write_bytes(results(folder).read_bytes()[:5000])
    with pytest.raises(evalkit.InputError, match=r"results_.*cut short"):
        run_of(samples(folder, "tiny_ppl"))


def test_workers_give_the_same_run(monkeypatch):
    expected = run_of(results(NEW)).id
    monkeypatch.setattr("evalkit._source.limits.LARGE_FILE", 1000)
    monkeypatch.setattr("evalkit._source.limits.SPAN_BYTES", 5000)
    assert run_of(results(NEW), jobs=2).id == expected


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"acc": "n/a"}, "`acc`: expected a number"),
        ({"acc": "1.0"}, "`acc`: expected a number"),
        ({"metrics": ["Acc"]}, "`metrics` lists `Acc`, which the line lacks"),
    ],
)
def test_a_damaged_metric_is_refused_on_any_line(position, change, message):
    path = samples(copy(NEW), "sums_mc_easy")
    lines = read_lines(path)
    lines[position] |= change
    with pytest.raises(evalkit.EvalkitError, match=message):
        run_of(write_lines(path, lines))
