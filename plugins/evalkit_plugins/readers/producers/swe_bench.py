"""SWE-bench: the harness's report on a run, or on one instance."""

from collections.abc import Iterator

from msgspec import Struct

from evalkit import Case, Figure, Record, Result, RunInfo, Source, checked, counted, load_json
from evalkit_plugins.readers.common import warning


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
    if "total_instances" not in source.document():
        for name, instance in checked(load_json(source.document()), dict[str, _Instance]).items():
            yield Result(Case(name), passed=instance.resolved)
        return
    report = source.document_as(_Report)
    reasons = report.failure_reasons
    for name in report.resolved_ids:
        yield Result(Case(name), passed=True)
    for name in report.unresolved_ids:
        yield Result(Case(name), passed=False, reason=reasons.get(name))
    for name in report.empty_patch_ids:
        yield Result(Case(name), passed=False, reason="the patch is empty")
    for name in report.error_ids:
        yield Result(Case(name), error=reasons.get(name, "the harness wrote no report for it"))

    total, resolved = report.total_instances, len(report.resolved_ids)
    graded = resolved + len(report.unresolved_ids) + len(report.empty_patch_ids)
    if total:  # as the leaderboard counts: out of all the dataset's instances
        mean_of = "passed" if graded == total else None
        yield Figure("resolved", resolved / total, headline=True, mean_of=mean_of)
    if (missing := total - graded - len(report.error_ids)) > 0:
        message = f"no prediction was submitted for {counted(missing, 'instance')} of {total:,}"
        yield warning("not-submitted", message)
