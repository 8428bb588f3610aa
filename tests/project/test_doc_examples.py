"""Follows each page with a `python` or `console` block, in a folder that holds only `examples/`.

- A block with a `title` is a file. One under `examples/` must be as the repository has it. Any
  other is written, and a `pyproject.toml` installs the plugins that it declares.
- A `python` block without a title is run. A page's blocks share their names.
- A `text` block right after one is what it must print.
- In a `console` block, each `evalkit`, `pytest` or `python` command is run, and must print what
  follows it, if anything does. It must succeed, unless that shows an error or a gate that fails.

In expected output, `...` stands for anything.
"""

import doctest
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

import pytest

from support import ROOT, install

BLOCK = re.compile(
    r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```\n(?:\n```text\n(.*?)^```)?', re.M | re.S
)
PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    if re.search(r"^```(python|console)", page.read_text(), re.M)
]


class Follower:
    def __init__(self, monkeypatch):
        self.monkeypatch = monkeypatch
        self.module = ModuleType("page")
        monkeypatch.setitem(sys.modules, "page", self.module)
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        shutil.copytree(ROOT / "examples", "examples")

    def follow(self, page):
        text = page.read_text()
        for block in BLOCK.finditer(text):
            language, title, code, printed = block.groups()
            if title:
                self.file(Path(title), code)
            elif language == "python":
                lines_above = "\n" * text.count("\n", 0, block.start(3))
                self.python(compile(lines_above + code, page, "exec"), printed)
            elif language == "console":
                for command in re.split(r"^\$ ", code, flags=re.M)[1:]:
                    self.command(*command.split("\n", 1))

    def file(self, path, content):
        if path.parts[0] == "examples":
            assert path.read_text() == content
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        if path.name == "pyproject.toml":
            project, folder = tomllib.loads(content)["project"], path.parent.absolute()
            install(folder, project["name"], project["entry-points"]["evalkit"])
            self.monkeypatch.syspath_prepend(folder)
            self.monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def python(self, code, expected):
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, vars(self.module))
        assert_like(expected, printed.getvalue())

    def command(self, line, expected):
        words = shlex.split(line, comments=True)
        if words[0] in ("evalkit", "pytest", "python"):
            arguments = words[1:] if words[0] == "python" else ["-m", *words]
            done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
            printed = done.stderr + done.stdout
            if words[:2] == ["evalkit", "gate"] and re.search(r"^FAIL:", expected, re.M):
                assert done.returncode == 3, printed
            else:
                assert bool(done.returncode) == expected.startswith("error:"), printed
            assert_like(expected, printed)


def assert_like(expected, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    is_like = not expected or doctest.OutputChecker().check_output(expected, printed, flags)
    assert is_like, f"the page shows\n{expected}\nbut the example printed\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(page, monkeypatch):
    Follower(monkeypatch).follow(page)


@pytest.mark.parametrize(
    "markdown",
    [
        "```python\nassert 1 == 2\n```\n",
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```console\n$ evalkit show absent.json\n```\n",
        "```console\n$ python absent.py\n```\n",
        "```console\n$ evalkit --version\nevalkit, version 0\n```\n",
        '```python title="examples/evalkit-acme/evalkit_acme.py"\npass\n```\n',
    ],
)
def test_a_wrong_example_fails(markdown, monkeypatch):
    Path("page.md").write_text(markdown)
    with pytest.raises(AssertionError):
        Follower(monkeypatch).follow(Path("page.md"))
