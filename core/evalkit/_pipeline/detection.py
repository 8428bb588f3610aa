"""Which reader a source belongs to."""

from collections.abc import Sequence

from evalkit._errors import EvalkitError, InputError, Location, RowError, UnclaimedError
from evalkit._options import Options
from evalkit._pipeline.inputs import Input
from evalkit._plugins.descriptors import Claim, Reader, Strength
from evalkit._plugins.registry import Plugins
from evalkit._records import Notice
from evalkit._source.source import Source

_RESULT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")


class _PartOfAnother(UnclaimedError):
    """The source is read with another of the inputs."""


def candidates(plugins: Plugins, options: Options) -> list[Reader]:
    return [plugins.get(Reader, options.format)] if options.format else plugins.readers()


def detect(
    source: Source, item: Input, readers: Sequence[Reader], *, forced: bool
) -> tuple[Reader, list[Notice]]:
    """The reader with the strongest claim, and a warning for each that failed to say."""
    _require_content(source)
    claims, notices = _claims(source, readers)
    if forced and not claims:
        return readers[0], []
    reader, claim = claims[0] if forced else _strongest(source, claims, notices)
    if not claim.holds_results:
        raise UnclaimedError(claim.reason, location=Location(source.name))
    if claim.part_of and (item.in_folder or claim.part_of in item.named_beside):
        raise _PartOfAnother(f"it is read with {claim.part_of}", location=Location(source.name))
    return reader, notices


def is_skipped(item: Input, error: UnclaimedError) -> bool:
    """Whether a file that gives no run is merely listed, rather than refused."""
    return item.in_folder or isinstance(error, _PartOfAnother)


def _claims(
    source: Source, readers: Sequence[Reader]
) -> tuple[list[tuple[Reader, Claim]], list[Notice]]:
    claims: list[tuple[Reader, Claim]] = []
    notices = []
    for reader in readers:
        try:
            claim = reader.claim(source)
            if not isinstance(claim, Claim | None):
                raise TypeError(f"it returned a {type(claim).__name__}, not an evalkit.Claim")
        except EvalkitError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"reader {reader.name} failed to check the file: {error!r}"
            notices.append(Notice("reader-failed", cause))
        else:
            if claim:
                claims.append((reader, claim))
    return claims, notices


def _strongest(
    source: Source, claims: Sequence[tuple[Reader, Claim]], notices: Sequence[Notice]
) -> tuple[Reader, Claim]:
    best = max((claim.strength for _, claim in claims), default=Strength.NO)
    strongest = [(reader, claim) for reader, claim in claims if claim.strength == best]
    if best == Strength.NO:
        reasons = [claim.reason for _, claim in claims] + [notice.message for notice in notices]
        raise _unclaimed(source, reasons)
    if len(strongest) > 1:
        rivals = " and ".join(f"{reader.name} ({claim.reason})" for reader, claim in strongest)
        raise InputError(
            f"the format is ambiguous between {rivals}",
            location=Location(source.name),
            hint="Choose one with --format.",
        )
    return strongest[0]


def _should_hold_results(source: Source) -> bool:
    return source.name.lower().removesuffix(".gz").endswith(_RESULT_SUFFIXES)


def _require_content(source: Source) -> None:
    """A file that is empty or cannot be unpacked is damaged if it is named like results."""
    kind = InputError if _should_hold_results(source) else UnclaimedError
    try:
        is_empty = not source.head.strip() and len(source.head) < 1 << 16
    except InputError as error:
        raise kind(error.message, location=error.location, hint=error.hint) from None
    if is_empty:
        raise kind("the file is empty", location=Location(source.name, 1, 1))


def _unclaimed(source: Source, reasons: Sequence[str]) -> InputError:
    is_json = source.head.lstrip().startswith((b"{", b"["))
    if is_json and not reasons:
        try:
            rows = source.rows()
            if not source.outline:
                next(iter(rows), None)
        except RowError as fault:
            kind = InputError if _should_hold_results(source) else UnclaimedError
            return kind(fault.message, location=source.locate(fault.at), hint=fault.hint)
    return UnclaimedError(
        "no reader recognises this file",
        location=Location(source.name, 1, 1),
        hint="\n".join(reasons) or "`evalkit plugins` lists the formats; --format forces one.",
    )
