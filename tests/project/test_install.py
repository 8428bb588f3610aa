"""evalkit and the tutorial's plugin, installed by pip into an environment that has nothing else."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support import ROOT, write_lines

pytestmark = pytest.mark.xdist_group("install")

EXPORT = ROOT / "examples" / "promptfoo-results.json"
TUTORIAL = ROOT / "examples" / "evalkit-acme"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    def __init__(self, folder):
        venv.create(folder)
        self.folder = folder

    def install(self, *what):
        python = self.folder / "bin" / "python"
        run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *what)

    def python(self, code):
        return run(self.folder / "bin" / "python", "-I", "-c", code)

    def evalkit(self, *arguments):
        return json.loads(run(self.folder / "bin" / "evalkit", *arguments, "--json"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy of what the package is built from, as it is now rather than as it was committed."""
    folder = tmp_path_factory.mktemp("project")
    for name in ("core", "plugins"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def clean(project, tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", wheels, project)
    environment = Environment(tmp_path_factory.mktemp("environment"))
    environment.install(*wheels.glob("*.whl"), TUTORIAL)
    return environment


def assert_it_works(environment):
    where = environment.python("import evalkit_plugins as p; print(p.__file__)")
    assert Path(where).is_relative_to(environment.folder)
    plugins = environment.evalkit("plugins")["plugins"]
    assert [p for p in plugins if p["status"] != "ok" or p["problems"]] == []
    [added] = environment.evalkit("ingest", EXPORT)["runs"]
    assert added["results"] == len(json.loads(EXPORT.read_text())["results"]["results"])
    assert environment.evalkit("show", "latest")["id"] == added["id"]


def test_the_wheel_runs_outside_the_checkout(clean):
    assert_it_works(clean)


def test_the_wheel_ships_its_types(clean):
    marked = {path.parent.name for path in clean.folder.glob("lib/*/site-packages/*/py.typed")}
    assert marked >= {"evalkit", "evalkit_plugins"}


def test_the_tutorials_reader_is_detected_and_ingests(clean):
    [added] = clean.evalkit("ingest", TUTORIAL / "sample.jsonl")["runs"]
    assert (added["format"], added["cases"]) == ("acme", 2)
    assert {s["name"]: s["pass_rate"] for s in added["systems"]} == {"small": 0.5, "large": 1}


def test_the_contracts_need_no_test_framework(clean):
    sample = str(TUTORIAL / "sample.jsonl")
    clean.python(f"from evalkit.testing import check_reader; check_reader('acme', {sample!r})")


def test_the_tutorials_reader_gets_parallelism_for_free(clean):
    rows = (
        {
            "probe": n // 2,
            "asked": "?",
            "bot": "ab"[n % 2],
            "said": f"{n} " * 400,
            "nailed_it": n % 3 > 0,
        }
        for n in range(6000)
    )
    write_lines("large.jsonl", rows)
    code = """if True:
        import multiprocessing, evalkit
        workers = set()
        evalkit.ingest("large.jsonl", "{0}.duckdb", jobs={0},
                       progress=lambda *_: workers.update(multiprocessing.active_children()))
        print(len(workers))
    """
    assert [int(clean.python(code.format(jobs))) for jobs in (1, 3)] == [0, 3]

    [added] = clean.evalkit("ingest", "large.jsonl", "--jobs", 2, "--store", "2.duckdb")["runs"]
    assert (added["format"], added["passed"], added["failed"]) == ("acme", 4000, 2000)
    query = "select run_id, position, case_id, system, outcome, md5(output) from results order by 2"
    one, two, three = (clean.evalkit("sql", query, "--store", f"{n}.duckdb") for n in (1, 2, 3))
    assert one == two == three


def test_it_installs_from_a_git_url(clean, project):
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *command, cwd=project)
    clean.install("--force-reinstall", "--no-deps", f"git+{project.as_uri()}")
    [origin] = clean.folder.glob("lib/*/site-packages/evalkit_ingest-*/direct_url.json")
    assert json.loads(origin.read_text())["vcs_info"]["vcs"] == "git"
    assert_it_works(clean)
