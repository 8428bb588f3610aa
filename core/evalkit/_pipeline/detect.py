"""Which reader each input belongs to."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import frozen

from evalkit._errors import EvalkitError, InputError, Location, RowError, UnclaimedError
from evalkit._options import Options
from evalkit._pipeline.inputs import Group, Input, Readable, find_inputs
from evalkit._pipeline.read import Shard
from evalkit._plugins.descriptors import Claim, Reader, Strength
from evalkit._plugins.registry import Plugins
from evalkit._records import Notice, RunInfo
from evalkit._source.source import Source

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_RESULT_SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv")


class _SideFile(UnclaimedError):
    """A reader knows the file, and says that it holds no results."""


class _PartOfAnother(_SideFile):
    code = "part-of-another"


@frozen
class Detector:
    readers: Sequence[Reader]
    options: Options
    scratch: Path

    @classmethod
    def using(cls, plugins: Plugins, options: Options | None, scratch: Path) -> "Detector":
        if not isinstance(options := options or Options(), Options):
            raise TypeError(f"options must be an evalkit.Options, not {type(options).__name__}")
        readers = [plugins.get(Reader, options.format)] if options.format else plugins.readers()
        return cls(readers, options, scratch)

    def groups(self, given: Readable) -> list[Group]:
        inputs = find_inputs(given, self.scratch, self._is_claimed)
        return [inputs] if self.options.merge and inputs else [[item] for item in inputs]

    def _is_claimed(self, folder: Input) -> bool:
        claims, _ = self._claims(folder.open(self.scratch, self.options))
        return any(claim.strength for _, claim in claims)

    def detect(self, inputs: Group) -> tuple[list[Shard], list[InputError]]:
        """The files of one run, each with its reader, and why the others are skipped."""
        found: list[Shard] = []
        skipped: list[InputError] = []
        unknown: list[tuple[Source, InputError]] = []
        for item in inputs:
            source = item.open(self.scratch, self.options)
            try:
                found.append(self._detect(source, item))
            except UnclaimedError as error:
                if not (item.in_folder or isinstance(error, _PartOfAnother)):
                    raise
                skipped.append(error)
                if not isinstance(error, _SideFile):
                    unknown.append((source, error))
        for source, cause in unknown if self.options.merge else ():
            if _looks_like_a_shard(source, found):
                hint = "If it is not a shard, name the shards as separate paths."
                message = f"this looks like a shard, but it cannot be read: {cause.message}"
                raise InputError(message, location=cause.location, hint=hint)
        return found, skipped

    def _detect(self, source: Source, item: Input) -> Shard:
        if (records := item.records) is not None:
            return Shard(source, Reader("memory", lambda _: None, lambda _: records))
        if not source.is_folder:
            _require_content(source)
        claims, notices = self._claims(source)
        if self.options.format and not claims:
            return Shard(source, self.readers[0])
        reader, claim = claims[0] if self.options.format else _strongest(source, claims, notices)
        if not claim.holds_results:
            raise _SideFile(claim.reason, location=Location(source.name))
        if claim.part_of and (item.in_folder or claim.part_of in item.named_beside):
            raise _PartOfAnother(f"it is read with {claim.part_of}", location=Location(source.name))
        return Shard(source, reader, [RunInfo(notices=tuple(notices))])

    def _claims(self, source: Source) -> tuple[list[tuple[Reader, Claim]], list[Notice]]:
        """Each claim with its reader, and a warning for each reader that crashed."""
        claims, notices = [], []
        for reader in self.readers:
            try:
                claim = reader.claim_on(source)
            except EvalkitError:
                raise
            except (Exception, SystemExit) as error:
                cause = f"reader {reader.name} failed to check the file: {error!r}"
                notices.append(Notice("reader-failed", cause))
            else:
                if claim:
                    claims.append((reader, claim))
        return claims, notices


def _looks_like_a_shard(source: Source, shards: Sequence[Shard]) -> bool:
    """It is named as the shards are, or as results are; but a lone JSON object may be settings."""
    if any(source.suffix == shard.source.suffix for shard in shards):
        return True
    return source.suffix in _RESULT_SUFFIXES and not (source.suffix == ".json" and source.outline)


def _strongest(
    source: Source, claims: Sequence[tuple[Reader, Claim]], notices: Sequence[Notice]
) -> tuple[Reader, Claim]:
    best = max((claim.strength for _, claim in claims), default=Strength.NO)
    strongest = [(reader, claim) for reader, claim in claims if claim.strength == best]
    if best == Strength.NO:
        reasons = [claim.reason for _, claim in claims] + [notice.message for notice in notices]
        raise next(_damage(source, has_reasons=bool(reasons)), None) or UnclaimedError(
            "no reader recognises this file",
            location=Location(source.name, 1, 1),
            hint="\n".join(reasons)
            or "`evalkit plugins` lists the formats; `format=...` picks one.",
        )
    if len(strongest) > 1:
        rivals = " and ".join(f"{reader.name} ({claim.reason})" for reader, claim in strongest)
        raise InputError(
            f"the format is ambiguous between {rivals}",
            location=Location(source.name),
            hint="Choose one with `format=...`.",
        )
    return strongest[0]


def _error_type(source: Source) -> type[InputError]:
    """In a folder, a damaged file is only an error if it is named like results."""
    return InputError if source.suffix in _RESULT_SUFFIXES else UnclaimedError


def _require_content(source: Source) -> None:
    try:
        is_empty = not source.head.strip() and len(source.head) < 1 << 16
    except InputError as error:
        raise _error_type(source)(error.message, location=error.location, hint=error.hint) from None
    if is_empty:
        raise _error_type(source)("the file is empty", location=Location(source.name, 1, 1))


def _damage(source: Source, *, has_reasons: bool) -> Iterator[InputError]:
    """Why no reader could claim the file, if its JSON is at fault."""
    if not source.head.lstrip().startswith((b"{", b"[")):
        if source.suffix in _JSON_SUFFIXES:
            yield InputError(
                "the file is named as JSON, but starts with something else",
                location=Location(source.name, 1, 1),
                hint="Look for a traceback, a log line or a Markdown fence at its top.",
            )
    elif not has_reasons:
        try:
            rows = source.rows()
            if not source.outline:
                next(iter(rows), None)
        except RowError as fault:
            where = source.locate(fault.at)
            yield _error_type(source)(fault.message, location=where, hint=fault.hint)
