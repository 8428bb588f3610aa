"""Sorts a log's lines into runs and samples, since threads interleave them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from attrs import Factory, define

from evalkit import (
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


@define
class _Run:
    spec: Spec | None = None
    has_report: bool = False
    samples: defaultdict[object, list[RowRef]] = Factory(lambda: defaultdict(list))


def read_log(source: Source) -> Iterator[Record]:
    runs: defaultdict[str | None, _Run] = defaultdict(_Run)
    current = None
    for ref, line in source.rows().index(Line):
        if line and line.spec:
            current = line.spec.run_id
            runs[current].spec = line.spec
        elif line and line.final_report is not None:
            runs[line.run_id or current].has_report = True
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
        if not run.has_report:
            message = "the run is partial: the log has no final report, so the eval did not finish"
            yield RunInfo(partial=True, notices=(Notice("unfinished", message),))
        system = System(spec.completion_fns[0]) if spec and spec.completion_fns else System()
        yield Rows.of_groups(run.samples.values(), partial(to_result, spec, system))
