"""Against the installed Promptfoo, with local providers and no network at all."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support import read_lines, write_lines

PROGRAM = shutil.which("promptfoo")
TEXTS = [
    "plain",
    "file://note.txt",
    "package:note:read",
    "{{ 6*7 }} {{env.EVAL_SECRET}} {{ query }}",
    '{% if x %} {# "a" \\ #} {{{ 日本 \u2028 end',
    "a #} b",
    '["one","two"]',
]
PROVIDER = """
module.exports = class {
  id() { return 'local:parrot'; }
  async callApi(prompt) {
    if (process.env.PAUSE_AT && prompt.includes(process.env.PAUSE_AT)) {
      process.kill(process.pid, 'SIGINT');
      await new Promise((done) => setTimeout(done, 500));
    }
    if (prompt.includes(process.env.REFUSE_AT ?? '\\0')) {
      return { error: 'refused', metadata: { http: { status: 401 } } };
    }
    const text = prompt.startsWith('[\\n') ? JSON.parse(prompt)[0].content : prompt;
    return { output: process.env.ANSWER ?? text };
  }
};
"""
GRADER = """
module.exports = class {
  id() { return 'local:grader'; }
  async callApi(prompt) { return { output: { pass: !prompt.includes('CANARY'), score: 1 } }; }
};
"""
INLINE_TRANSFORM = "({ length: vars.query.length })"
PYTHON_TRANSFORM = """
def get_transform(vars, context):
    return vars | {"length": len(vars["query"])}
"""
CONFIG = """
prompts: [file://prompt.txt, '[{"role": "user", "content": "{{length}}: {{query}}"}]']
providers: [file://parrot.js]
defaultTest:
  options:
    provider: file://grader.js
    transformVars: "({ length: vars.query.length })"
tests:
  - vars: { query: first }
  - vars: { query: second }
  - vars: { query: third }
"""

pytestmark = pytest.mark.skipif(not PROGRAM, reason="promptfoo is not on PATH")


@pytest.fixture(autouse=True)
def _offline_promptfoo(tmp_path_factory, monkeypatch):
    """Promptfoo sends an event even with its telemetry off, so it gets an empty network."""
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("unshare cannot take the network away from promptfoo here")
    wrapper = tmp_path_factory.mktemp("bin") / "promptfoo"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*unshare, PROGRAM])} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    monkeypatch.setenv("PROMPTFOO_CONFIG_DIR", str(tmp_path_factory.mktemp("promptfoo")))
    monkeypatch.setenv("PROMPTFOO_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("PROMPTFOO_DISABLE_UPDATE", "1")
    monkeypatch.setenv("EVAL_SECRET", "CANARY")

    Path("evals").mkdir()
    for name, text in {
        "promptfooconfig.yaml": CONFIG,
        "prompt.txt": "{{length}}: {{query}}",
        "parrot.js": PROVIDER,
        "grader.js": GRADER,
        "transform.py": PYTHON_TRANSFORM,
        "note.txt": "CANARY",
    }.items():
        Path("evals", name).write_text(text)
    cases = [{"input": {"query": text}, "expected": {"ground_truth": text}} for text in TEXTS]
    write_lines("datasets/capitals/cases.jsonl", cases)


def test_models_pass_and_then_regress(cli):
    run = "run", "capitals", "--model", "file://evals/parrot.js"
    grader = "--", "--grader", "file://evals/grader.js"
    cli(*run, "--update-baseline", *grader)
    baseline = json.loads(Path("datasets/capitals/baseline.json").read_bytes())
    assert sorted(case["vars"]["query"] for case in baseline["cases"]) == sorted(TEXTS)
    report = json.loads(cli(*run, "--json", *grader, env={"ANSWER": "plain"}, code=3).stdout)
    assert (report["counts"]["paired"], report["counts"]["broke"]) == (len(TEXTS), len(TEXTS) - 1)


@pytest.mark.parametrize("transform", [INLINE_TRANSFORM, "file://transform.py"])
def test_a_config_elsewhere_gets_the_datasets_text_verbatim(cli, transform):
    Path("evals/promptfooconfig.yaml").write_text(CONFIG.replace(INLINE_TRANSFORM, transform))
    cli("run", "capitals", "--config", "evals/promptfooconfig.yaml", "--", "-o", "copy.jsonl")
    outputs = [row["output"] for row in cli.json("sql", "select output from results")]
    assert sorted(outputs) == sorted(2 * [f"{len(text)}: {text}" for text in TEXTS])
    assert len(read_lines("copy.jsonl")) == len(outputs)


def test_an_export_is_verbatim_too(cli):
    cli("dataset", "export", "capitals", "-o", "evals/tests.json")
    Path("evals/exported.yaml").write_text(
        "prompts: ['{{query}}']\nproviders: [echo]\ntests: file://tests.json\n"
        "defaultTest: {options: {provider: file://grader.js}}"
    )
    cli("run", "--config", "evals/exported.yaml", "--min-pass-rate", "1")
    outputs = [row["output"] for row in cli.json("sql", "select output from results")]
    assert sorted(outputs) == sorted(TEXTS)


def test_an_unfinished_eval_is_no_baseline_though_promptfoo_exits_as_usual(cli):
    run = "run", "--config", "evals/promptfooconfig.yaml", "--update-baseline", "--", "-j", "1"
    assert "stopped before it finished" in cli.error(*run, env={"PAUSE_AT": "second"})
    assert "HTTP 401" in cli.error(*run, env={"REFUSE_AT": "second"})
    assert not Path("evals/baseline.json").exists()


def test_derived_metrics_are_those_of_promptfoos_own_export(cli):
    Path("evals/derived.yaml").write_text("""
prompts: ['{{q}}', 'a {{q}}']
providers: [echo]
tests: [{vars: {q: a}}, {vars: {q: b}}]
defaultTest: {assert: [{type: contains, value: a, metric: hits}]}
derivedMetrics: [{name: share, value: hits / __count}]
""")
    cli(
        "run",
        "--config",
        "evals/derived.yaml",
        "--min-metric",
        "share=0.6",
        "--",
        "-o",
        "own.json",
        code=3,
    )
    stored, exported = (
        [s["figures"] for s in cli.json("show", run)["systems"]] for run in ("latest", "own.json")
    )
    assert stored == exported
    assert sorted(figures["share"] for figures in stored) == [0.5, 1]


FLAKY_PROVIDER = """
const fs = require('node:fs');
module.exports = class {
  constructor(options) { this.label = options.config.name; }
  id() { return 'local:' + this.label; }
  async callApi(prompt) {
    const call = `${this.label} ${prompt}\\n`;
    const isFirst = !fs.readFileSync(process.env.CALLS, 'utf8').includes(call);
    fs.appendFileSync(process.env.CALLS, call);
    const read = (file) => fs.readFileSync(__dirname + file, 'utf8');
    const fails = (file) => this.label === 'b' && prompt === read(file);
    const isWrong = fails('/broken.txt') || (isFirst && fails('/flaky.txt'));
    return { output: isWrong ? 'wrong' : 'right', cost: 0.01 };
  }
};
"""
FLAKY_CONFIG = """
prompts: [file://ask.txt, 'again {{q}}']
providers:
  - { id: file://flaky.js, label: a, config: { name: a } }
  - { id: file://flaky.js, label: b, config: { name: b } }
defaultTest:
  assert: [{ type: javascript, value: file://check.js }]
"""
TESTS = {
    "csv": "tests: file://tests.csv",
    "yaml": """
tests:
  - vars: { q: [one, two] }
    options: { repeat: 1 }
  - vars: { q: three }
scenarios:
  - config: [{ vars: { q: four } }, { vars: { q: five } }]
    tests: [{ options: { repeat: 1 } }]
""",
}


@pytest.mark.parametrize("source", TESTS)
def test_against_a_revision_reruns_only_the_suspects(cli, git, source, tmp_path_factory):
    for name, text in {
        "promptfooconfig.yaml": FLAKY_CONFIG + TESTS[source],
        "tests.csv": "q\none\ntwo\nthree\nfour\nfive\n",
        "ask.txt": "ask {{q}}",
        "flaky.js": FLAKY_PROVIDER,
        "check.js": "module.exports = (output) => output === 'right';",
        "broken.txt": "",
        "flaky.txt": "",
    }.items():
        Path("evals", name).write_text(text)
    git("add", ".")
    git("commit", "-m", "Add evals")
    Path("evals/ask.txt").write_text("tell {{q}}")
    Path("evals/broken.txt").write_text("again five")
    Path("evals/flaky.txt").write_text("tell two")
    calls, status = tmp_path_factory.mktemp("calls") / "calls.txt", git("status", "--short")
    calls.touch()

    run = "run", "--config", "evals/promptfooconfig.yaml", "--against", "main", "--json"
    report = json.loads(cli(*run, env={"CALLS": str(calls)}, code=3).stdout)
    assert (report["counts"]["paired"], report["counts"]["edited"]) == (5, 0)
    suspects = report["reruns"]["suspects"]
    assert [(s["case"], s["outcome"]) for s in suspects] == [
        ("five", "confirmed"),
        ("two", "flaky"),
    ]
    assert report["reruns"]["calls"] == len(calls.read_text().splitlines()) - 2 * 20 == 16
    assert git("status", "--short") == status
