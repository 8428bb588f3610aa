"""Re-running suspects and `--against`, with a real git and a stand-in for Promptfoo."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from evalkit_plugins.datasets.evaluation import Evaluation

pytestmark = pytest.mark.usefixtures("fake_promptfoo")

CONFIG = Path("evals/promptfooconfig.json")
RUN = "run", "--config", str(CONFIG)
AGAINST = *RUN, "--against", "main"


def configure(prompt="{{n}}", **plan):
    tests = [{"vars": {"n": n}} for n in range(6)]
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(
        json.dumps({"prompts": [prompt], "providers": ["a"], "tests": tests, "plan": plan})
    )


def outcomes(result):
    return [suspect["outcome"] for suspect in json.loads(result.stdout)["reruns"]["suspects"]]


@pytest.fixture
def commit(git, tmp_path_factory, monkeypatch):
    """Commits everything, and afterwards checks that no worktree or other file was left."""
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    Path(".gitignore").write_text("call.json\nlocal.txt\n")
    yield lambda: (git("add", "."), git("commit", "-m", "Change"))
    assert len(git("worktree", "list").splitlines()) == 1
    assert not list(scratch.iterdir())
    assert "??" not in git("status", "--short")


def test_run_confirms_by_default_and_stores_no_fresh_trial(cli):
    configure()
    cli(*RUN, "--update-baseline")
    configure(flake=[2])
    assert outcomes(cli(*RUN, "--json", "--", "-o", "mine.json", "-j", "1")) == ["flaky"]
    arguments = json.loads(Path("call.json").read_text())["arguments"]
    assert {"--no-cache", "--no-write", "-j"} <= set(arguments)
    assert "mine.json" not in arguments
    assert cli.json("sql", "select results, passed from runs order by passed") == [
        {"results": 6, "passed": 5},
        {"results": 6, "passed": 6},
    ]
    assert "unconfirmed" in cli(*RUN, "--no-confirm", code=3).stdout


def test_a_rerun_that_fails_is_no_pass(cli):
    configure()
    cli(*RUN, "--update-baseline")
    configure(flake=[2], rerun={"exit": 1})
    assert "promptfoo exited with 1" in cli(*RUN, code=3).stdout
    assert not list(Path().glob("evalkit-run-*"))


def test_against_does_not_blame_the_base_if_promptfoo_cannot_start(cli, commit):
    configure()
    commit()
    Path(shutil.which("promptfoo")).write_text("#!/bin/sh\necho Node is too old >&2; exit 1\n")
    said = cli.error(*RUN, "--against", "main")
    assert "the version of Node" in said
    assert "committed" not in said


def test_against_needs_no_baseline_and_leaves_uncommitted_work_alone(cli, git, commit):
    configure(fail=[0])
    commit()
    configure(fail=[0, 1], flake=[2])
    git("add", ".")
    before = git("diff", "--cached")
    result = cli(
        *AGAINST, "--json", code=3, env={"GIT_INDEX_FILE": str(Path(".git/index").resolve())}
    )
    assert outcomes(result) == ["confirmed", "flaky"]
    assert json.loads(result.stdout)["base"].startswith("main (")
    assert git("diff", "--cached") == before != ""


def test_against_writes_the_page_of_the_confirmed_verdict(cli, commit, tmp_path_factory):
    configure()
    commit()
    configure(fail=[1], flake=[2])
    page = tmp_path_factory.mktemp("out") / "page.html"
    cli(*AGAINST, "--html", str(page), code=3)
    assert "FAIL: 1 case broke. " in page.read_text().partition("</title>")[0]


@pytest.mark.parametrize("option", ["--html", "--markdown", "--junit"])
def test_run_writes_no_report_over_its_config(cli, option):
    configure()
    assert "will not be overwritten" in cli.error(*RUN, option, str(CONFIG))
    assert not Path("call.json").exists()


@pytest.mark.parametrize("link", ["npm workspace", "PYTHONPATH", "editable install"])
def test_against_runs_the_revisions_own_code_though_the_working_trees_is_installed(
    cli, commit, tmp_path_factory, link
):
    code, site = Path("packages/app/bot.py").resolve(), tmp_path_factory.mktemp("site")
    code.parent.mkdir(parents=True)
    code.write_text("print('{}')")
    env = {"PROMPTFOO_PYTHON": sys.executable, "PYTHONPATH": str(site)}
    app = f"'{sys.executable}' -c 'import bot'"
    if link == "npm workspace":
        Path(".git/info/exclude").write_text("node_modules")
        Path("node_modules/@team").mkdir(parents=True)
        Path("node_modules/@team/app").symlink_to("../../packages/app")
        app = f"'{sys.executable}' node_modules/@team/app/bot.py"
    elif link == "PYTHONPATH":
        env["PYTHONPATH"] = str(code.parent)
    else:
        (site / "sitecustomize.py").write_text(f"import sys; sys.path.append({str(code.parent)!r})")
    configure(app=app)
    commit()
    code.write_text("""print('{"fail": [1]}')""")
    assert outcomes(cli(*AGAINST, "--json", code=3, env=env)) == ["confirmed"]


def test_against_refuses_a_file_that_both_sides_would_share(cli, commit):
    Path("prompt.txt").write_text("{{n}}")
    configure(f"file://{Path('prompt.txt').resolve()}")
    commit()
    assert "prompt.txt is an absolute path" in cli.error(*AGAINST)


@pytest.mark.parametrize(("env", "code"), [({}, 3), ({"PROMPTFOO_CACHE_ENABLED": "true"}, 0)])
def test_promptfoos_cache_hides_no_break_unless_it_is_asked_for(cli, env, code):
    configure()
    cli(*RUN, "--update-baseline")
    configure(app="""[ "$PROMPTFOO_CACHE_ENABLED" = false ] && echo '{"fail": [1]}' || echo '{}'""")
    cli(*RUN, "--no-confirm", code=code, env=env)


def test_against_runs_the_revisions_own_dataset(cli, commit):
    commit()
    cases = Path("datasets/capitals/cases.jsonl")
    added = {"input": {"query": "Mars?"}, "expected": {"ground_truth": "None"}}
    cases.write_text(cases.read_text() + json.dumps(added) + "\n")
    assert cli.json("run", "capitals", "--model", "a", "--against", "HEAD")["counts"]["added"] == 1


@pytest.mark.parametrize("plan", [{"interrupt": "SIGINT"}, {"rerun": {"interrupt": "SIGINT"}}])
def test_against_cleans_up_after_an_interrupt(cli, commit, plan):
    configure(**plan)
    commit()
    configure(fail=[1])
    assert "interrupted" in cli(*AGAINST, code=130).stderr


def test_against_explains_what_the_revision_lacks(cli, git, commit):
    commit()
    configure("file://local.txt")
    assert "promptfooconfig.json is in the working tree, but not in main" in cli.error(*AGAINST)
    Path("evals/local.txt").write_text("{{n}}")
    commit()
    assert "local.txt is in the working tree, but not in main" in cli.error(*AGAINST)
    assert "no revision '--all'" in cli.error(*RUN, "--against=--all")
    configure(exit=1)
    commit()
    assert "on main (" in cli.error(*AGAINST)
    assert "takes the place" in cli(*AGAINST, "--update-baseline", code=2).stderr


def test_against_explains_a_shallow_clone(cli, git, commit, tmp_path_factory, monkeypatch):
    commit()
    configure()
    commit()
    clone = tmp_path_factory.mktemp("clone")
    git("clone", "--depth=1", Path.cwd().as_uri(), str(clone))
    with monkeypatch.context() as patch:
        patch.chdir(clone)
        assert "shallow clone" in cli.error(*RUN, "--against", "HEAD~1")


def test_flags_are_dropped_with_their_values():
    arguments = ["-o", "a.json", "b.html", "-j", "2", "--output=c.json", "--no-cache"]
    evaluation = Evaluation(config=CONFIG, arguments=arguments).without("-o", "--output")
    assert evaluation.arguments == ["-j", "2", "--no-cache"]
