import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import FIXTURES


@pytest.fixture(autouse=True)
def datasets(_in_an_empty_folder):
    """supereval's own three datasets, in the usual place."""
    return Path(shutil.copytree(FIXTURES / "supereval" / "datasets", "datasets"))


@pytest.fixture
def fake_promptfoo(tmp_path_factory, monkeypatch):
    program = tmp_path_factory.mktemp("bin") / "promptfoo"
    script = Path(__file__).with_name("fake_promptfoo.py")
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{script}" "$@"\n')
    program.chmod(0o755)
    if git := shutil.which("git"):
        program.with_name("git").symlink_to(git)
    monkeypatch.setenv("PATH", str(program.parent))


@pytest.fixture
def git():
    """Runs git in a new repository, whose branch is `main`."""

    def run(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        command = ["git", *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    run("init", "--initial-branch=main")
    return run
