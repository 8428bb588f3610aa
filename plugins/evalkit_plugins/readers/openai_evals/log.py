"""Sorts a log's lines into runs and samples, since threads interleave them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from attrs import Factory, define

from evalkit import (
    Figure,
    Notice,
    Record,
    RowRef,
    Rows,
    RunBreak,
    RunInfo,
    Source,
    System,
    as_time,
)
from evalkit_plugins.readers.openai_evals.events import Line, Spec, to_result

_AVERAGING_EVALS = ("evals.elsuite.basic.", "evals.elsuite.modelgraded.", "evals.elsuite.translate")
_MEANS = ("accuracy", "score", "f1_score", "metascore")
_HIGHER_IS_BETTER = ("sacrebleu_score", *_MEANS)
_STANDARD_ERROR = "boostrap_std"  # so spelt by the producer


@define
class _Run:
    spec: Spec | None = None
    report: Any = None
    samples: defaultdict[object, list[RowRef]] = Factory(lambda: defaultdict(list))


def read_log(source: Source) -> Iterator[Record]:
    runs: defaultdict[str | None, _Run] = defaultdict(_Run)
    current = None
    for ref, line in source.rows().index(Line):
        if line and line.spec:
            current = line.spec.run_id
            runs[current].spec = line.spec
        elif line and line.final_report is not None:
            runs[line.run_id or current].report = line.final_report
        elif line and line.sample_id is not None:
            runs[line.run_id or current].samples[line.sample_id].append(ref)
        else:
            runs[current].samples[ref].append(ref)  # converting it says what is wrong
    for number, run in enumerate(runs.values()):
        if number:
            yield RunBreak()
        if spec := run.spec:
            yield RunInfo(
                suite=spec.eval_name,
                time=as_time(spec.created_at),
                producer_id=spec.run_id,
            )
        if run.report is None:
            message = "the run is partial: the log has no final report, so the eval did not finish"
            yield RunInfo(partial=True, notices=(Notice("unfinished", message),))
        elif isinstance(run.report, dict):
            yield from _figures(run.report, spec.eval_class if spec else "")
        system = System(spec.completion_fns[0]) if spec and spec.completion_fns else System()
        yield Rows.of_groups(run.samples.values(), partial(to_result, spec, system))


def _figures(report: dict[str, Any], eval_class: str) -> Iterator[Figure]:
    """A custom eval may report anything, and a log does not say which way is better."""
    numbers = {n: v for n, v in report.items() if type(v) in (int, float)}
    stderr = numbers.pop(_STANDARD_ERROR, None)
    names = [name for name in numbers if not name.startswith("usage_")]
    headline = next((name for name in (*_HIGHER_IS_BETTER, *names) if name in names), None)
    for name in names:
        yield Figure(
            name,
            numbers[name],
            lower_is_better=False if name in _HIGHER_IS_BETTER else None,
            headline=name == headline,
            mean_of=name if name in _MEANS and eval_class.startswith(_AVERAGING_EVALS) else None,
            stderr=stderr if name == "accuracy" else None,
        )
