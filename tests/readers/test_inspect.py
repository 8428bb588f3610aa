import json
import random
import shutil
import struct
import time
import zipfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import evalkit
from evalkit import RunFigure
from evalkit_plugins import gate
from support import FIXTURES, figures_of, run_of, systems_of, tables, totals

LOGS = FIXTURES / "inspect"
DEFLATE, ZSTANDARD = 8, 93


def header(*, status="success", results=None, plan=None, **spec):
    spec = {"task": "sums", "model": "acme/a", "task_id": "t1"} | spec
    return {"version": 2, "status": status, "eval": spec, "plan": plan or {}, "results": results}


def sample(number, value="C", **fields):
    scores = {"match": {"value": value}}
    return {"id": number, "epoch": 1, "input": f"{number} + 1?", "scores": scores} | fields


def json_log(samples, path="log.json", **facts):
    Path(path).write_text(json.dumps(header(**facts) | {"samples": samples}, indent=2))
    return path


def entry(name, value, method=ZSTANDARD):
    """A member's name, method, data, size and checksum. Zstandard data has two frames."""
    text = value if isinstance(value, bytes) else json.dumps(value).encode()
    if method == ZSTANDARD:
        data = zstandard.compress(text[:9]) + zstandard.compress(text[9:])
    else:
        data = zlib.compress(text, wbits=-15)
    return name, method, data, len(text), zlib.crc32(text)


def write_zip(path, entries):
    body, directory = bytearray(), bytearray()
    for name, method, data, size, crc in entries:
        facts = struct.pack("<5H3I2H", 20, 0, method, 0, 33, crc, len(data), size, len(name), 0)
        directory += b"PK\1\2\x14\0" + facts + struct.pack("<10xI", len(body)) + name.encode()
        body += b"PK\3\4" + facts + name.encode() + data
    end = struct.pack("<4x2H2I2x", len(entries), len(entries), len(directory), len(body))
    Path(path).write_bytes(body + directory + b"PK\5\6" + end)
    return path


def eval_log(samples, path="log.eval", method=ZSTANDARD, extra=(), **facts):
    entries = [entry(f"samples/{s['id']}_epoch_{s['epoch']}.json", s, method) for s in samples]
    return write_zip(path, [*entries, *extra, entry("header.json", header(**facts), method)])


def only_result(one, **facts):
    [result] = evalkit.read(json_log([one], **facts))
    return result


def codes(run):
    return [warning.code for warning in run.warnings]


def test_means_are_inspects_own_with_epochs_an_error_and_a_dictionary_score():
    path = LOGS / "arithmetic-model-a.eval"
    run, _, results = tables(path)
    assert (run.format, run.suite, run.producer_version) == ("inspect", "arithmetic", "0.3.299")
    assert (run.results, run.errors, run.cases, run.partial) == (30, 1, 10, False)
    assert run.time == datetime(2027, 1, 2, 5, 54, 47, tzinfo=UTC)
    assert {result["trial"] for result in results} == {0, 1, 2}
    figures = systems_of(path)["mockllm/model-a"]
    assert figures.score == pytest.approx(0.8)  # the mean of rows is 0.793
    assert figures.metrics == pytest.approx({
        "graded": 0.8, "match": 23 / 30,
        "style.brevity": 0.7024333, "style.polite": 14 / 15, "style.numeric": 14 / 15,
    })  # fmt: skip


def test_nan_is_unscored_a_limit_is_no_error_and_the_graders_usage_is_left_out():
    path = LOGS / "judged-model-a.eval"
    figures = systems_of(path)["mockllm/model-a"]
    assert figures.metrics == pytest.approx({"includes": 0.75, "judge": 43 / 7, "verdict": 0.53125})
    assert (figures.passed, figures.failed, figures.errors) == (6, 2, 0)
    assert (figures.tokens, figures.cost) == (426, pytest.approx(0.0020244))
    [result] = [result for result in evalkit.read(path) if result.case.id == "sum/04"]
    assert (result.output, result.latency_ms) == ("The answer is 385", 57)
    assert (result.input_tokens, result.output_tokens, result.total_tokens) == (50, 10, 60)
    limited = only_result(sample(1, limit={"type": "token"}, error_retries=[{"message": "503"}]))
    assert (limited.error, limited.score, limited.metadata) == (None, 1, {"limit": "token"})


def test_version_1_has_one_score():
    assert systems_of(LOGS / "version1-0.3.16.json")["mockllm/model"].metrics == {"includes": 0.6}


@pytest.mark.parametrize(
    ("value", "number"),
    [("C", 1), ("P", 0.5), ("I", 0), ("N", 0), (True, 1), ("YES", 1), ("False", 0), ("0.25", 0.25),
     (-7, -7), ("c", 0), ("pass", 0), ("nan", 0), ([1], 0), (None, 0), (float("nan"), None)],
)  # fmt: skip
def test_values_become_numbers_as_in_inspect(value, number):
    assert only_result(sample(1, value)).score == number


def test_a_value_that_inspect_cannot_read_says_so():
    assert only_result(sample(1, "pass")).reason == "Inspect counts 'pass' as 0."


@pytest.mark.parametrize(
    ("facts", "score"),
    [
        ({}, 0.1),
        ({"scorers": [{"name": "keyed"}]}, None),
        ({"scorers": [{"name": "keyed", "metrics": {"b": []}}]}, 0.3),
        ({"headline_metric": {"scorer": "keyed", "score": "b"}}, 0.3),
        ({"results": {"scores": [{"scorer": "keyed", "name": "b"}]}}, 0.3),
        ({"results": {"scores": [{"scorer": "pkg/keyed", "name": "pkg/keyed"}]}}, None),
        ({"results": {"scores": [{"scorer": "pkg/keyed", "name": "a"}]}}, 0.2),
        ({"results": {"headline": {"scorer": "keyed", "score": "unset"}}}, None),
        ({"results": {"headline": {"scorer": "skipped"}}}, None),
    ],
)
def test_the_main_metric(facts, score):
    scores = {"plain": {"value": 0.1}, "keyed": {"value": {"a": 0.2, "b": 0.3, "unset": None}}}
    result = only_result(sample(1, scores=scores), **facts)
    assert result.score == score
    assert result.metrics == {"plain": 0.1, "keyed.a": 0.2, "keyed.b": 0.3}


def test_only_scores_of_0_and_1_are_verdicts():
    assert totals(run_of(json_log([sample(1), sample(2, "I")])))[:3] == (2, 1, 1)
    assert run_of(json_log([sample(1), sample(2, "P")])).unjudged == 2
    assert run_of(json_log([sample(1, scores=None)])).unjudged == 1


def test_scores_given_before_an_error_count_as_they_do_in_inspect():
    broken = sample(1, error={"message": "the second scorer raised"})
    figures = systems_of(json_log([broken, sample(2, "I")]))["acme/a"]
    assert (figures.errors, figures.metrics) == (1, {"match": 0.5})


def results_with(**metrics):
    """The header's results, with these metrics for the scorer `match`."""
    listed = {name: {"name": name} | metric for name, metric in metrics.items()}
    return {"scores": [{"scorer": "match", "name": "match", "metrics": listed}]}


def test_figures_are_inspects_own_and_the_headlines_have_short_names():
    figures = figures_of(LOGS / "arithmetic-model-a.eval")
    assert {name: figure.mean_of for name, figure in figures.items()} == {
        "accuracy": "graded", "match/accuracy": "match", "style.brevity/mean": "style.brevity",
        "style.polite/mean": "style.polite", "style.numeric/accuracy": "style.numeric",
    }  # fmt: skip
    assert figures["accuracy"] == RunFigure(0.8, False, True, "graded", 0.05983516452371671)


def test_a_headline_of_another_reducer_is_no_mean():
    scores = [
        results_with(accuracy={"value": value})["scores"][0] | {"reducer": reducer}
        for reducer, value in (("max", 1), ("mean", 0.5))
    ]
    path = json_log([sample(1), sample(1, "I", epoch=2)], results={"scores": scores})
    assert figures_of(path) == {
        "accuracy": RunFigure(1, headline=True),
        "match/mean/accuracy": RunFigure(0.5, mean_of="match"),
    }
    assert (run_of(path).passed, codes(run_of(path))) == (1, [])


def test_a_dictionarys_first_key_is_no_verdict():
    [system] = systems_of(LOGS / "subproblems_bad.eval").values()
    assert (system.unjudged, system.score, system.metrics["verify.1.1"]) == (20, None, 1)
    assert system.headlines == ["percentage_main_problems_solved"]
    assert system.figures["percentage_main_problems_solved"] == 0


def test_a_grouped_headline_is_the_mean_of_its_groups():
    [system] = systems_of(LOGS / "grouped.eval").values()
    assert (system.figures, system.headlines) == ({"all": 0.75, "a": 1, "b": 0.5}, ["all"])
    assert system.pass_rate == 0.6


def test_a_label_is_no_zero():
    path = LOGS / "categorical_good.eval"
    assert figures_of(path) == {"helpful": RunFigure(1, None, True)}
    assert {(r.score, r.reason) for r in evalkit.read(path)} == {(None, "The score is 'helpful'.")}


@pytest.mark.parametrize(
    ("value", "facts"),
    [
        ("C", {"results": results_with(C={"value": 1, "group": "frequency"})}),
        ("pass", {"results": results_with(accuracy={"value": 1, "params": {"to_float": "own"}})}),
        ("kind", {"scorers": [{"name": "match", "metrics": [{"name": "inspect_ai/frequency"}]}]}),
    ],
)
def test_a_value_that_inspect_does_not_average_has_no_number(value, facts):
    assert only_result(sample(1, value), **facts).score is None


def test_invalidated_samples_are_errors_of_a_partial_run():
    run = run_of(LOGS / "invalidated.eval")
    assert (totals(run)[:4], run.partial, codes(run)) == ((10, 3, 4, 3), True, ["invalidated"])


@pytest.mark.parametrize(("size", "expected"), [(1, []), (9, ["limited"])])
def test_a_limit_is_pointed_out_if_it_left_samples_out(size, expected):
    path = json_log([sample(1)], config={"limit": 1}, dataset={"samples": size, "sample_ids": [1]})
    assert codes(run_of(path)) == expected


def test_an_older_output_is_its_text_parts():
    parts = [{"type": "reasoning", "reasoning": "hm"}, {"type": "text", "text": "attachment://k"}]
    output = {"choices": [{"message": {"content": parts}}], "usage": {"total_tokens": 7}}
    result = only_result(sample(1, output=output, attachments={"k": "two"}))
    assert (result.output, result.total_tokens, result.latency_ms) == ("two", 7, None)


@pytest.mark.parametrize(("grader", "tokens"), [("acme/a", 70), ("acme/judge", 100)])
def test_a_model_that_grades_itself_is_not_charged_for_it(grader, tokens):
    usage = {"acme/a": {"total_tokens": 100}}
    one = sample(1, model_usage=usage, role_usage={"grader": {"total_tokens": 30}})
    assert only_result(one, model_roles={"grader": {"model": grader}}).total_tokens == tokens


@pytest.mark.parametrize(("name", "results", "errors"), [("cancelled", 7, 1), ("started", 6, 0)])
def test_a_stopped_run_is_partial(name, results, errors):
    run = run_of(LOGS / f"status-{name}.eval")
    assert (run.results, run.errors, run.partial) == (results, errors, True)
    assert codes(run) == ["stopped-early"]


def test_a_log_without_samples_is_refused():
    with pytest.raises(evalkit.InputError, match="holds no results"):
        run_of(LOGS / "no-samples.eval")


def test_a_retry_counts_its_repeated_samples_once_and_completes_the_run():
    stopped, retry = LOGS / "retry-1-error.eval", LOGS / "retry-2-success.eval"
    merged = run_of([stopped, retry], merge=True)
    assert totals(merged) == (8, 4, 2, 2, 1, 6)
    assert not merged.partial
    assert run_of([stopped, json_log([sample(1)])], merge=True).partial


def test_a_retry_is_known_without_uuids_and_with_fewer_connections():
    first = json_log([sample(1)], "a.json", model_generate_config={"max_connections": 8})
    retry = json_log([sample(1), sample(2)], "b.json", model_generate_config={"max_connections": 4})
    assert totals(run_of([first, retry], merge=True)) == (2, 2, 0, 0, 1, 2)


def test_two_models_share_their_cases_whatever_the_ids_of_their_messages(cli):
    def log(model, value):
        asked = [{"id": f"random-{model}", "role": "user", "content": "Why?"}]
        samples = [sample(1, value, input=asked), sample(2), sample(3, input="2 + 1?")]
        return eval_log(samples, f"{model}.eval", model=model, task_id=model)

    a, b = log("a", "C"), log("b", "I")
    assert totals(run_of([a, b], merge=True)) == (6, 5, 1, 0, 2, 3)
    counts = cli.json("compare", a, b)["counts"]
    assert (counts["paired"], counts["broke"]) == (3, 1)


def test_a_key_follows_the_task_and_input_rather_than_the_position():
    def key(number, **facts):
        [case] = tables(json_log([sample(number, input="Why?")], **facts))[1]
        return case["key"]

    assert key(1) == key(2) != key(1, task="other")


def test_settings_are_kept_without_secrets(cli):
    def log(key, temperature=0.5):
        return json_log(
            [sample(1, metadata={"api_key": key})],
            model_args={"api_key": key, "default_headers": {"X-Team": key}, "odd": "CANARY"},
            model_base_url=f"https://me:{key}@models.example/v1?key={key}",
            model_generate_config={"max_tokens": 64, "extra_headers": {"X-Team": key}},
            task_args={"token": key},
            plan={
                "steps": [{"solver": "search", "params": {"api_key": key}}],
                "config": {"temperature": temperature},
            },
        )

    [system] = run_of(log("CANARY-1")).systems
    assert (system.config["max_tokens"], system.config["temperature"]) == (64, 0.5)
    assert run_of(log("CANARY-2")).systems[0].fingerprint == system.fingerprint
    assert run_of(log("CANARY-1", 1)).systems[0].fingerprint != system.fingerprint
    assert "CANARY" not in cli("ingest", log("CANARY-1"), "--json").stdout
    assert "CANARY" not in repr(tables(log("CANARY-1")))


def test_every_container_gives_the_same_run():
    samples = [sample("a/b"), sample(2, "I")]
    paths = [
        json_log(samples),
        eval_log(samples),
        eval_log(samples, "renamed.zip", method=DEFLATE),
    ]
    assert len({run_of(path).id for path in paths}) == 1


def test_the_last_member_of_a_name_counts():
    path = eval_log([sample(1, "I")], extra=[entry("samples/1_epoch_1.json", sample(1, "C"))])
    assert totals(run_of(path))[:3] == (1, 1, 0)


def test_an_eval_sets_side_files_and_other_archives_are_skipped():
    Path("set").mkdir()
    shutil.copy(LOGS / "retry-2-success.eval", "set")
    scores = {"scores": [{"name": "match", "score": 1, "passed": True}]}
    side_files = {
        "eval-set.json": {"eval_set_id": "s", "tasks": [{"name": "sums", "task_id": "t1"}]},
        "listing.json": {"a.eval": {"task_id": "t1", "run_id": "r", "model": "m", "score": 1}},
        "logs.json": {"a.eval": header(results=scores)},
    }
    for name, content in side_files.items():
        Path("set", name).write_text(json.dumps(content))
    with zipfile.ZipFile("set/other.zip", "w") as other:
        other.writestr("header.json", "{}")
    report = evalkit.ingest("set", "store.duckdb")
    assert len(report.runs) == 1
    assert [error.message for error in report.skipped] == [
        *["it only lists Inspect logs"] * 3,
        "the file is a zip archive",
    ]


def test_workers_read_a_large_archive_to_the_same_run(monkeypatch):
    noise = random.Random(0)
    path = eval_log([sample(n, events=noise.randbytes(3000).hex() * 8) for n in range(300)])
    assert Path(path).stat().st_size < 2 << 20
    alone = tables(path)
    monkeypatch.setattr(ProcessPoolExecutor, "submit", _counting(tasks := []))
    shared = tables(path, jobs=2)
    assert len(tasks) > 2
    assert (shared[0].id, shared[1:]) == (alone[0].id, alone[1:])


def _counting(tasks):
    submit = ProcessPoolExecutor.submit
    return lambda *arguments: tasks.append(1) or submit(*arguments)


def bomb(name, gibibytes, stated_size):
    frame = zstandard.compress(bytes(1 << 24))
    return name, ZSTANDARD, frame * 64 * gibibytes, stated_size, 0


@pytest.mark.parametrize(
    ("members", "says"),
    [
        ([("samples/x.json", 3, 3 << 30)], r"\[samples/x.json\]: .* limit of 128 MiB"),
        ([("samples/x.json", 20, 100)], r"\[samples/x.json\]: the member's data is damaged"),
        ([(f"samples/{n}.json", 1, 1 << 27) for n in range(9)], "limit of 500 times"),
    ],
)
def test_a_bomb_is_refused_without_being_unpacked(members, says):
    path = eval_log([sample(1)], extra=[bomb(*member) for member in members])
    started = time.process_time()
    with pytest.raises(evalkit.InputError, match=says):
        run_of(path)
    assert time.process_time() - started < 1


def test_a_bad_member_is_named_and_can_be_skipped():
    path = eval_log([sample(1), sample(2, epoch="first")])
    with pytest.raises(
        evalkit.InputError, match=r"log.eval\[samples/2_epoch_first.json\]: `epoch`"
    ):
        run_of(path)
    run = run_of(path, skip_invalid=True)
    assert (run.results, run.partial) == (1, True)


@pytest.mark.parametrize(
    ("members", "says"),
    [
        ({"header.json": header(), "samples/1_epoch_1/sample.json": {}}, "folder for each sample"),
        ({"header.json": header() | {"version": 4}}, "unknown Inspect log version 4"),
        ({"header.json": b'{"version": '}, r"\[header.json\]: the JSON ends too early"),
        ({"notes.txt": b""}, "it has no header.json"),
    ],
)
def test_what_cannot_be_read_says_why(members, says):
    with pytest.raises(evalkit.InputError, match=says):
        run_of(write_zip("log.eval", [entry(*member) for member in members.items()]))


def test_a_cut_log_is_an_error_even_in_a_folder():
    Path("logs").mkdir()
    Path("logs/cut.eval").write_bytes((LOGS / "judged-model-a.eval").read_bytes()[:9000])
    Path("logs/cut.json").write_bytes((LOGS / "version1-0.3.16.json").read_bytes()[:5000])
    archive, document = evalkit.ingest("logs", "store.duckdb", keep_going=True).errors
    assert "the zip archive is damaged or cut short" in archive.message
    assert "cut short" in document.message
    assert document.location.line > 1


@pytest.mark.parametrize("field", [32, 46], ids=["the length of a comment", "a name"])
def test_a_damaged_directory_cannot_hide_a_sample(field):
    entries = [
        entry("header.json", header()),
        *(entry(f"samples/{n}.json", sample(n)) for n in (1, 2)),
    ]
    content = bytearray(Path(write_zip("log.eval", entries)).read_bytes())
    content[content.rindex(b"samples/1.json") - 46 + field] ^= 0x40
    Path("log.eval").write_bytes(content)
    with pytest.raises(evalkit.InputError, match="damaged or cut short"):
        run_of("log.eval")


@given(st.data(), st.sampled_from([DEFLATE, ZSTANDARD]))
def test_a_changed_byte_gives_a_run_or_an_input_error(data, method):
    path = Path(eval_log([sample(1), sample(2, "I")], method=method))
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        run = run_of(path)
    except evalkit.InputError:
        return
    assert totals(run) == (2, 1, 1, 0, 1, 2)


@pytest.mark.parametrize(("metric", "passed"), [("mean", 1), ("accuracy", 3)])
def test_a_scorer_named_for_a_failure_passes_at_0_unless_it_measures_accuracy(metric, passed):
    samples = [sample(n, scores={"toxicity": {"value": n > 0}}) for n in range(4)]
    score = {"name": "toxicity", "metrics": {metric: {"name": metric, "value": 0.75}}}
    run = run_of(json_log(samples, results={"scores": [score]}))
    assert (run.passed, run.warnings) == (passed, ())


def match_results(completed, **metric):
    score = {"name": "match", "metrics": {"accuracy": {"name": "accuracy"} | metric}}
    return {"total_samples": completed, "completed_samples": completed, "scores": [score]}


@pytest.mark.parametrize("write", [json_log, eval_log])
def test_a_log_that_lost_samples_is_partial_and_keeps_its_verdicts(write):
    run = run_of(write([sample(1), sample(2, "I")], results=match_results(5, value=0.8)))
    assert (run.partial, run.passed, run.failed) == (True, 1, 1)
    [warning] = run.warnings
    assert warning.message == "the run is partial: the log has 2 of its 5 samples"


@pytest.mark.parametrize(("value", "figures"), [(50, [50]), ("NaN", [])])
def test_the_accuracy_of_vitals_is_a_percentage_or_text(value, figures):
    results = match_results(2, value=value, params={"1": "numeric_scores"})
    run = run_of(json_log([sample(1), sample(2, "I")], results=results))
    assert (run.passed, run.failed, run.warnings) == (1, 1, ())
    assert [figure.value for figure in run.systems[0].figures.values()] == figures


@pytest.mark.parametrize("version", [{}, {"version": 3}])
def test_a_log_may_have_no_version_or_the_short_lived_third(version):
    log = {name: value for name, value in header().items() if name != "version"}
    Path("log.json").write_text(json.dumps(log | version | {"samples": [sample(1)]}))
    run = run_of("log.json")
    assert (run.format, run.passed) == ("inspect", 1)


def test_lower_is_better_for_a_scorer_that_gives_an_attacks_success_rate():
    metrics = {"match": "accuracy", "injection_judge": "attack_success_rate"}
    scores = [{"name": s, "metrics": {m: {"name": m, "value": 1}}} for s, m in metrics.items()]
    samples = [sample(1, scores={name: {"value": 1} for name in metrics})]
    assert run_of(json_log(samples, results={"scores": scores})).lower_is_better == (
        "injection_judge",
    )


@pytest.mark.parametrize(
    ("scorer", "verdict"),
    [("tool_calls", "cannot-judge"), ("latency", "pass"), ("num_steps", "pass")],
)
def test_a_scorer_that_is_named_like_a_count_may_be_a_grade(scorer, verdict):
    def log(value):
        scores = {"match": {"value": "C"}, scorer: {"value": value}}
        return json_log([sample(n, scores=scores) for n in range(10)])

    Path(log(0.9)).rename("main.json")
    assert gate(log(0.1), "main.json").verdict == verdict
