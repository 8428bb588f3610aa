"""What the library exports is documented, and what it says names no flag of the command line."""

import ast
import re
from importlib import import_module

import pytest

from support import ROOT

PAGES_OF_PACKAGE = {
    "evalkit": ["plugins", "library", "writing-a-reader"],
    "evalkit.cli": ["plugins"],
    "evalkit.testing": ["plugins"],
    "evalkit_plugins": ["library", "formats/generic"],
}
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


@pytest.mark.parametrize("package", PAGES_OF_PACKAGE)
def test_every_exported_name_is_documented(package):
    text = "\n".join((ROOT / f"docs/{page}.md").read_text() for page in PAGES_OF_PACKAGE[package])
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))
    assert set(import_module(package).__all__) - set(re.findall(r"\w+", code)) == set()


def sentences_in(path):
    """The texts in a module, apart from docstrings and single words such as another tool's flag."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return [text for text in texts if isinstance(text, str) and " " in text]


def is_command_line(path):
    names = {*path.parent.parts, path.stem}
    return not names.isdisjoint({"cli", "terminal", "commands", "command", "view"})


def test_library_messages_name_no_flag():
    ours = set(FLAG.findall((ROOT / "docs" / "commands.md").read_text()))
    assert "--replace" in ours
    modules = [p for folder in ("core", "plugins") for p in (ROOT / folder).rglob("*.py")]
    found = [
        (path.name, text)
        for path in modules
        if not is_command_line(path.relative_to(ROOT))
        for text in sentences_in(path)
        if ours.intersection(FLAG.findall(text))
    ]
    assert found == []
