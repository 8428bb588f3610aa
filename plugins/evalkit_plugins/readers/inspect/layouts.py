"""Finds the header and the samples in an archive or a JSON document."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit import JsonRows, Record, RowError, Rows, Source, checked, decode_json, load_json
from evalkit_plugins.readers.inspect.archive import Member, Members, list_members, spans
from evalkit_plugins.readers.inspect.figures import figures
from evalkit_plugins.readers.inspect.header import run_info
from evalkit_plugins.readers.inspect.samples import SampleMapper
from evalkit_plugins.readers.inspect.schema import Header

_HEADERS = ("header.json", "_journal/start.json")  # a killed run has only the second
_CHUNKED_SAMPLE = re.compile(r"samples/.*_epoch_\d+/sample\.json", re.DOTALL)
_VERSIONS = (1, 2)
_HEADER_FIELDS = ("version", "status", "eval", "plan", "results", "invalidated")


def holds_log(source: Source) -> bool:
    try:
        members = list_members(source.path)
    except RowError:
        return False
    return any(name in members for name in _HEADERS) and any(map(_is_sample, members))


def read_archive(source: Source) -> Iterator[Record]:
    members = list_members(source.path)
    header = _archived_header(source, members)
    if chunked := next(filter(_CHUNKED_SAMPLE.fullmatch, members), None):
        raise RowError(
            "the log is in Inspect's internal layout, with a folder for each sample",
            hint="Ingest the log that it was converted from.",
            at=chunked,
        )
    samples = [member for name, member in members.items() if _is_sample(name)]
    yield run_info(header)
    yield from figures(header)
    yield Rows(spans(source.path, samples), SampleMapper(header))


def read_document(source: Source) -> Iterator[Record]:
    log = source.document()
    header = _header({name: load_json(log[name]) for name in _HEADER_FIELDS if name in log})
    yield run_info(header)
    yield from figures(header)
    if isinstance(samples := log.get("samples"), JsonRows):
        yield Rows(samples.spans(), SampleMapper(header))
    elif samples is not None:
        raise RowError("expected an array of samples", field=["samples"])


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
            f"unknown Inspect log version {version}; versions 1 and 2 are read",
            field=["version"],
            hint="A newer evalkit may read it.",
        )
    return checked(value, Header)
