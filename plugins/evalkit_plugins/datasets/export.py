"""Turns a dataset into Promptfoo's tests and prompt, so that its text is never run as code.

Promptfoo loads or runs a value that starts with `file://` or `package:`, and renders any
other as a Nunjucks template, which can read the environment.
"""

import json
import re
from typing import Any

from attrs import asdict

from evalkit_plugins.datasets.records import AnyCase, Dataset, GroundTruth, Label

_ACTIVE = re.compile(r"\A(?=file://|package:)|\{(?=[{%#])|#(?=\})")


def promptfoo_tests(dataset: Dataset) -> list[dict[str, Any]]:
    return [_test(case) for case in dataset.cases]


def default_prompt(dataset: Dataset) -> str:
    """The prompt for the dataset's type. Without a line break, Promptfoo may take it for a path."""
    match dataset.manifest.type:
        case "qa":
            return "Give a short, correct answer to this question.\n\n{{query}}"
        case "classification":
            labels = dataset.manifest.labels or sorted({c.expected.label for c in dataset.cases})
            listed = _literal(", ".join(labels))
            return f"Label the text below. Reply with just one of: {listed}\n\n{{{{text}}}}"
        case "instruction":
            return "{{instruction}}{% if document %}\n\n{{document}}{% endif %}"


def _test(case: AnyCase) -> dict[str, Any]:
    variables = asdict(case.input, filter=lambda field, text: text or field.default is not None)
    metadata = {"id": case.id, "tags": case.tags, "difficulty": case.difficulty}
    test = {
        "description": case.description,
        "vars": variables,
        "assert": [{"type": kind, "value": _literal(text)} for kind, text in _assertions(case)],
        "metadata": {name: value for name, value in metadata.items() if value},
        "options": _verbatim(variables),
    }
    return {name: value for name, value in test.items() if value}


def _assertions(case: AnyCase) -> list[tuple[str, str]]:
    match case.expected:
        case GroundTruth(truth):
            return [("icontains", truth), ("llm-rubric", f"The answer agrees with this: {truth}")]
        case Label(label):
            return [("icontains", label)]
    return [("llm-rubric", case.expected.rubric)]


def _literal(text: str) -> str:
    """A template that renders as `text`."""
    return _ACTIVE.sub(lambda found: f'{{{{ "{found[0]}" }}}}', text)


def _verbatim(variables: dict[str, str]) -> dict[str, str] | None:
    """A test option that passes risky vars as JavaScript `String` objects, which are not rendered.

    Escaping would not do: it changes the case's key, and a chat prompt shows the escapes.
    """
    boxed = [
        f"{name}: new String({json.dumps(text)})".replace("{", r"\u007b")
        for name, text in variables.items()
        if _ACTIVE.search(text)
    ]
    return {"transformVars": f"({{ {', '.join(boxed)} }})"} if boxed else None
