"""What a source tells a reader's claim."""

import json
from pathlib import Path

import pytest

import evalkit
from evalkit import Case, Claim, Figure, Reader, Result, Strength
from support import run_of

DOCUMENT = {"run": {"id": None}, "cases": [{"grades": {"a": 1}}, {"late": 1}], "empty": []}


def answer(question, content):
    answers = []

    def claim(source):
        answers.append(question(source))
        return Claim(Strength.SIGNATURE, "it is the test's")

    class Plugin:
        @evalkit.hookimpl
        def evalkit_readers(self):
            yield Reader("mine", claim, lambda source: [Result(Case("a"))])

    plugins = evalkit.Plugins(installed=False)
    plugins.register(Plugin())
    Path("file.json").write_text(content)
    list(evalkit.read("file.json", plugins=plugins))
    return answers[0]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("run.id cases.grades.a", True),
        ("*.id cases.*.a", True),
        ("run.id run.name", False),
        ("run.id.deeper", False),
        ("cases.late", False),
        ("empty.*", False),
    ],
)
def test_a_document_has_dotted_paths(paths, expected):
    assert answer(lambda source: source.has(*paths.split()), json.dumps(DOCUMENT)) is expected


def test_lines_are_no_document_and_one_row_must_have_all_the_fields():
    def question(source):
        return source.has("a"), source.rows_have("a", "b"), source.rows_have("b", "c")

    assert answer(question, '{"a": 1, "b": 2}\n{"c": 3}\n') == (False, True, False)


def test_a_figure_without_a_value_is_left_out():
    [system] = run_of([Result(Case("a")), Figure("bleu", None), Figure("chrf", 1)]).systems
    assert list(system.figures) == ["chrf"]
