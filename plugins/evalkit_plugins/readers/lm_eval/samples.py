"""From the lines of one document, one for each filter, to one result."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from evalkit import Case, Result, RowError, RowRef, checked, digest
from evalkit_plugins.readers.common import unwrapped

_QUESTIONS = ("question", "Question", "problem", "query", "prompt", "sentence", "goal", "text")
_NOT_A_SCORE = ("perplexity", "bypass")
"""Lines hold a log-likelihood under the first name, and a placeholder under the second."""


class Key(Struct, gc=False):
    doc_id: int | str


class Line(Key):
    doc: Any
    resps: list[Any]
    filtered_resps: list[Any]
    target: Any = None
    arguments: dict[str, dict[str, Any]] | list[list[Any]] = []
    filter: str | None = None
    metrics: list[str] | None = None
    doc_hash: Any = None
    # These two are named only so that `parse` does not take them for metrics.
    prompt_hash: Any = None
    target_hash: Any = None


def parse(row: dict[str, Any]) -> tuple[Line, dict[str, Any]]:
    """A line, and the values of its metrics."""
    line = checked(row, Line)
    names = line.metrics
    if names is None:
        names = [name for name in row if name not in Line.__struct_fields__]
    if missing := [name for name in names if name not in row]:
        raise RowError(f"`metrics` lists `{missing[0]}`, which the line lacks", field=["metrics"])
    return line, {name: row[name] for name in names}


def is_score(metric: str, value: Any) -> bool:
    """Whether a value scores its document, rather than feeds a corpus metric such as BLEU."""
    return isinstance(value, int | float | None) and metric not in _NOT_A_SCORE


class Task(NamedTuple):
    """How one task's documents become results."""

    name: str | None
    filters: Sequence[str]
    """The filters in the order of a document's lines, for lines that do not name theirs."""
    metric_names: Mapping[str, Sequence[str]]
    """The names that each `<metric>,<filter>` is stored under."""
    main: str | None
    prefix: str

    def to_result(self, refs: Sequence[RowRef]) -> Result:
        lines = [ref.load(parse) for ref in refs]
        scores: dict[str, float | None] = {}
        extracted: dict[str, Any] = {}
        corpus_inputs = {}
        for number, (ref, (line, values)) in enumerate(zip(refs, lines, strict=True)):
            name = line.filter or self.filters[min(number, len(self.filters) - 1)]
            if name in extracted or not _is_same(line.doc, lines[0][0].doc):
                raise RowError(
                    "an earlier line has this doc_id, with the same filter or another document",
                    hint="A samples file holds one task of one run. Join files with `merge=True`.",
                    at=ref.start,
                )
            extracted[name] = unwrapped(line.filtered_resps)
            for metric, value in values.items():
                if is_score(metric, value):
                    scores[f"{metric},{name}"] = None if value is None else float(value)
                elif f"{metric},{name}" in self.metric_names:
                    raise RowError(f"`{metric}`: expected a number", field=[metric], at=ref.start)
                else:
                    corpus_inputs[f"{metric},{name}"] = value

        line = lines[0][0]
        requests = _requests(line)
        output, expected = unwrapped(unwrapped(line.resps)), line.target
        metadata: dict[str, Any] = {"filtered": extracted, "corpus_metrics": corpus_inputs}
        if (likelihoods := _likelihoods(line, requests)) is not None:
            output, expected = _choice(requests, likelihoods, line.target)
            metadata = {"corpus_metrics": corpus_inputs, "log_likelihoods": likelihoods}
        return Result(
            Case(
                id=str(line.doc_id),
                id_is_position=True,
                task=self.name,
                # Not the prompt, which changes with few-shot examples and chat templates.
                input=line.doc or line.doc_hash,
                description=_question(line.doc),
                expected=expected,
            ),
            score=scores.get(self.main) if self.main else None,
            prompt=requests[0][0] if requests else None,
            output=output,
            metrics={
                stored: value
                for name, value in scores.items()
                for stored in self.metric_names.get(name) or [self.prefix + name]
            },
            metadata={name: value for name, value in metadata.items() if value},
        )


def _is_same(doc: Any, other: Any) -> bool:
    return doc == other or digest(doc) == digest(other)  # a NaN does not equal itself


def _question(doc: Any) -> str | None:
    fields = map(doc.get, _QUESTIONS) if isinstance(doc, dict) else ()
    return next((text for text in fields if isinstance(text, str)), None)


def _requests(line: Line) -> list[tuple[Any, Any]]:
    """Each request's context, and its continuation or its generation settings."""
    if isinstance(line.arguments, dict):
        return [(given.get("arg_0"), given.get("arg_1")) for given in line.arguments.values()]
    return [(given[0], given[1] if len(given) > 1 else None) for given in line.arguments if given]


def _likelihoods(line: Line, requests: Sequence[tuple[Any, Any]]) -> list[float] | None:
    """Each continuation's log-likelihood, if the model rated text instead of writing it."""
    if len(requests) != len(line.resps) or not all(isinstance(r[1], str) for r in requests):
        return None
    try:
        return [float(repeats[0][0]) for repeats in line.resps] or None
    except (TypeError, ValueError, LookupError, OverflowError):
        return None


def _choice(
    requests: Sequence[tuple[Any, Any]], likelihoods: Sequence[float], target: Any
) -> tuple[str | None, Any]:
    """The likeliest choice, and the right one."""
    # Mutual information asks for each choice again, without the context.
    requests = [request for request in requests if request[0]] or requests
    if len(requests) < 2:
        return None, target
    # Some tasks vary the context instead, and share the continuation.
    contexts, continuations = zip(*requests, strict=True)
    varying = continuations if len(set(continuations)) > 1 else contexts
    choices = [str(text).strip() for text in varying]
    by_index = {str(index): choice for index, choice in enumerate(choices)}
    likeliest = max(range(len(choices)), key=likelihoods.__getitem__)
    return choices[likeliest], target if target in choices else by_index.get(str(target), target)
