"""SWE-bench: the harness's report on a run or on one instance, or a run's logs."""

from collections.abc import Iterator

from msgspec import Struct

from evalkit import (
    Case,
    Figure,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    System,
    checked,
    counted,
    load_json,
)
from evalkit_plugins.readers.common import warning

_NO_REPORT = "the harness wrote no report for it"


class _Report(Struct):
    total_instances: int
    resolved_ids: list[str]
    unresolved_ids: list[str]
    empty_patch_ids: list[str] = []
    error_ids: list[str] = []
    failure_reasons: dict[str, str] = {}


class _Instance(Struct):
    resolved: bool


def read(source: Source) -> Iterator[Record]:
    yield RunInfo(suite="swe-bench")
    if source.is_folder:
        yield from _read_logs(source)
    elif "total_instances" in source.document():
        yield from _read_run_report(source)
    else:
        yield from _read_instance_report(source)


def _read_logs(folder: Source) -> Iterator[Record]:
    """There is a folder for each instance that had a patch."""
    yield RunInfo(system=System(folder.path.resolve().name))
    for name in folder.neighbours():
        if report := folder.companion(f"{name}/report.json"):
            try:
                yield from _read_instance_report(report)
            except RowError as fault:
                raise report.error(fault) from None
        elif (folder.path / name).is_dir() and not name.startswith("."):
            yield Result(Case(name), error=_NO_REPORT)


def _read_instance_report(source: Source) -> Iterator[Result]:
    for name, instance in checked(load_json(source.document()), dict[str, _Instance]).items():
        yield Result(Case(name), passed=instance.resolved)


def _read_run_report(source: Source) -> Iterator[Record]:
    report = source.document_as(_Report)
    reasons = report.failure_reasons
    for name in report.resolved_ids:
        yield Result(Case(name), passed=True)
    for name in report.unresolved_ids:
        yield Result(Case(name), passed=False, reason=reasons.get(name))
    for name in report.empty_patch_ids:
        yield Result(Case(name), passed=False, reason="the patch is empty")
    for name in report.error_ids:
        yield Result(Case(name), error=reasons.get(name, _NO_REPORT))

    total, resolved = report.total_instances, len(report.resolved_ids)
    graded = resolved + len(report.unresolved_ids) + len(report.empty_patch_ids)
    if total:  # as the leaderboard counts: out of all the dataset's instances
        mean_of = "passed" if graded == total else None
        yield Figure("resolved", resolved / total, headline=True, mean_of=mean_of)
    if (missing := total - graded - len(report.error_ids)) > 0:
        message = f"no prediction was submitted for {counted(missing, 'instance')} of {total:,}"
        yield warning("not-submitted", message)
