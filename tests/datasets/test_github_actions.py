"""Runs the steps of the documented workflows, with stand-ins for `gh` and the harnesses."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support import EVALKIT, ROOT

PAGE = (ROOT / "docs" / "github-actions.md").read_text()
PULL_REQUEST, NIGHTLY, SHARDED = WORKFLOWS = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
BASH, ACTIONLINT, PATH = shutil.which("bash"), shutil.which("actionlint"), os.environ["PATH"]
GH = """#!/bin/sh
case "$*" in
  *--jq*) test ! -f posted.md || echo 7 ;;
  *PATCH*/comments/7*) cp comment.md posted.md ;;
  *) cat comment.md >> posted.md ;;
esac
"""
EVALS = f"""#!{sys.executable} -S
import json, os, sys
if sys.argv[1] == "--rerun":
    cases = [json.loads(line)["producer_id"] for line in open(os.environ["EVALKIT_CASES"])]
    cases *= int(os.environ["EVALKIT_TRIALS"])
    output = os.environ["EVALKIT_OUTPUT"] + "/results.jsonl"
else:
    cases, output = [f"q{{sys.argv[2][0]}}"], sys.argv[4]
rows = [dict(id=case, model="m", passed=not os.path.exists(case)) for case in cases]
open(output, "w").write("".join(json.dumps(row) + "\\n" for row in rows))
"""

pytestmark = pytest.mark.skipif(not BASH, reason="bash is not on PATH")


def step(workflow, name, job="gate", **env):
    """Its exit status."""
    job = yaml.safe_load(workflow)["jobs"][job]
    [found] = [each for each in job["steps"] if each.get("name") == name]
    path = os.pathsep.join([".", os.environ["PATH"], str(Path(EVALKIT).parent), PATH])
    runner = {"PATH": path, "GITHUB_STEP_SUMMARY": "summary.md"}
    env = os.environ | job.get("env", {}) | found.get("env", {}) | runner | env
    return subprocess.run([BASH, "-e", "-c", found["run"]], env=env).returncode


def program(name, text):
    Path(name).write_text(text)
    Path(name).chmod(0o755)


def configure(**plan):
    tests = [{"vars": {"n": n}} for n in range(4)]
    config = {"prompts": ["{{n}}"], "providers": ["a"], "tests": tests, "plan": plan}
    Path("promptfooconfig.yaml").write_text(json.dumps(config))


def commit(git):
    git("add", ".")
    git("commit", "-m", "Change")


@pytest.mark.skipif(not ACTIONLINT, reason="actionlint is not on PATH")
@pytest.mark.parametrize("workflow", WORKFLOWS, ids=["pull request", "nightly", "sharded"])
def test_the_workflows_are_valid(workflow):
    subprocess.run([ACTIONLINT, "-"], input=workflow, text=True, check=True)


@pytest.mark.usefixtures("fake_promptfoo")
def test_a_pull_request_keeps_one_comment_up_to_date(git):
    program("gh", GH)
    for plan in {}, {"fail": [1]}:
        configure(**plan)
        commit(git)
    assert (step(PULL_REQUEST, "Gate"), step(PULL_REQUEST, "Comment")) == (3, 0)
    assert "confirmed" in Path("posted.md").read_text()
    Path("verdict.md").unlink()
    assert step(PULL_REQUEST, "Comment") == 0
    assert Path("posted.md").read_text().startswith("<!-- evalkit -->\nThe evals could not be run")


@pytest.mark.usefixtures("fake_promptfoo")
def test_drift_fails_a_night_and_a_flake_does_not():
    for plan, status in ({}, 0), ({"flake": [1]}, 0), ({"fail": [2]}, 3), ({"fail": [2]}, 0):
        configure(**plan)
        assert (step(NIGHTLY, "Gate"), step(NIGHTLY, "Pool")) == (status, 0)


def test_shards_are_gated_as_one_run(cli, git, tmp_path_factory):
    def evaluate():
        Path("shards").mkdir(exist_ok=True)
        for shard in "123":
            assert step(SHARDED, "Evaluate", "shard", SHARD=shard) == 0
            Path(f"shard-{shard}.jsonl").replace(f"shards/{shard}.jsonl")

    program("evals", EVALS)
    evaluate()
    cli("baseline", "shards", "--merge", "-o", "baseline.json")
    commit(git)
    Path("q2").touch()
    commit(git)
    evaluate()
    assert step(SHARDED, "Gate", RUNNER_TEMP=str(tmp_path_factory.mktemp("runner"))) == 3
    assert "| 6/6 | 0/6 | confirmed |" in Path("summary.md").read_text()
