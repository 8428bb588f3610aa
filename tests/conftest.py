import json
import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from support import EVALKIT

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("EVALKIT_", "GITHUB_", "CI", "BUILDKITE", "CIRCLE", "PYTHONDONTWRITE")):
            monkeypatch.delenv(name)


class Cli:
    """Runs the installed `evalkit` in the test's folder."""

    def __call__(self, *arguments, code=0, stdin=None, env=None):
        done = subprocess.run(
            [EVALKIT, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            timeout=120,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr
        assert "internal error" not in done.stderr
        assert done.returncode == code, done.stderr
        if code in (1, 2):
            assert done.stdout == ""
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **options):
        return self(*arguments, code=1, **options).stderr


@pytest.fixture
def cli():
    return Cli()
