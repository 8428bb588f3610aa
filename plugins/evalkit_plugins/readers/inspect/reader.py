"""Finds the header and the samples in an archive or a JSON document."""

import re
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import Any

from evalkit import Record, RowError, Rows, RunInfo, Source, Span, checked, decode_json, load_json
from evalkit_plugins.readers.common import warning
from evalkit_plugins.readers.inspect import ZIP_MAGIC
from evalkit_plugins.readers.inspect.archive import Member, Members, list_members, spans
from evalkit_plugins.readers.inspect.header import figures, run_info
from evalkit_plugins.readers.inspect.samples import SampleMapper
from evalkit_plugins.readers.inspect.schema import Header

_HEADERS = ("header.json", "_journal/start.json")  # a killed run has only the second
_CHUNKED_SAMPLE = re.compile(r"samples/.*_epoch_\d+/sample\.json", re.DOTALL)
_VERSIONS = (1, 2, 3)
_HEADER_FIELDS = ("version", "status", "eval", "plan", "results", "invalidated")


def holds_log(source: Source) -> bool:
    try:
        members = list_members(source.path)
    except RowError:
        return False
    return any(name in members for name in _HEADERS) and any(map(_is_sample, members))


def read(source: Source) -> Iterator[Record]:
    open_log = _open_archive if source.head.startswith(ZIP_MAGIC) else _open_document
    header, count, samples = open_log(source)
    yield run_info(header)
    completed = header.results.completed_samples if header.results else None
    if completed and 0 < count < completed:
        message = f"the run is partial: the log has {count:,} of its {completed:,} samples"
        yield warning("missing-samples", message, partial=True)
    found = list(figures(header))
    yield from found
    if any(figure.headline and figure.mean_of and figure.lower_is_better for figure in found):
        yield RunInfo(lower_is_better=("score",))
    yield Rows(samples, SampleMapper(header))


def _open_archive(source: Source) -> tuple[Header, int, Iterable[Span]]:
    """The header, the number of samples, and their spans."""
    members = list_members(source.path)
    header = _archived_header(source, members)
    if chunked := next(filter(_CHUNKED_SAMPLE.fullmatch, members), None):
        raise RowError(
            "the log is in Inspect's internal layout, with a folder for each sample",
            hint="Ingest the log that it was converted from.",
            at=chunked,
        )
    samples = [members[name] for name in members if _is_sample(name)]
    return header, len(samples), spans(source.path, samples)


def _open_document(source: Source) -> tuple[Header, int, Iterable[Span]]:
    log = source.document()
    header = _header({name: load_json(log[name]) for name in _HEADER_FIELDS if name in log})
    samples = [] if log.get("samples") is None else source.array("samples").spans()
    return header, length_hint(log.get("samples")), samples


def _is_sample(name: str) -> bool:
    return name.startswith("samples/") and name.endswith(".json")


def _archived_header(source: Source, members: dict[str, Member]) -> Header:
    member = next((members[name] for name in _HEADERS if name in members), None)
    if member is None:
        raise RowError(f"the zip archive is not an Inspect log: it has no {' or '.join(_HEADERS)}")
    [(name, content)] = Members(source.path, [member]).rows()
    if isinstance(content, RowError):
        raise content
    try:
        return _header(decode_json(content))
    except RowError as fault:
        fault.at = name
        raise


def _header(value: Any) -> Header:
    version = value.get("version") if isinstance(value, dict) else None
    if type(version) is int and version not in _VERSIONS:
        raise RowError(
            f"unknown Inspect log version {version}; versions 1 to 3 are read",
            field=["version"],
            hint="A newer evalkit may read it.",
        )
    return checked(value, Header)
