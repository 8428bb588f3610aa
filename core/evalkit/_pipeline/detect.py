"""Chooses the reader for each input."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from attrs import frozen

from evalkit._errors import EvalkitError, InputError, Location, PluginError, UnclaimedError
from evalkit._options import Options
from evalkit._pipeline.inputs import Group, Input, find_inputs
from evalkit._pipeline.read import MEMORY_READER, Shard
from evalkit._plugins.descriptors import Claim, Reader, Strength
from evalkit._plugins.registry import Plugins
from evalkit._readable import Readable
from evalkit._records import Notice, RunInfo
from evalkit._source.damage import RESULT_SUFFIXES, damage_in, packaging_of, require_content
from evalkit._source.source import Source

_UNFINISHED = r"\.(tmp|temp|part|partial|incomplete)\b.*|\.\d+$"
"""The suffix of a file that is still being written, or of a download whose name was taken."""
_ARCHIVES = (".zip", ".tar", ".tgz")
_IGNORED = "hidden files and node_modules are read only if you name them"
PART_OF_ANOTHER = "part-of-another"


class _SideFile(UnclaimedError):
    """A reader knows the file, and says that it is not a run."""


@frozen
class Detector:
    readers: Sequence[Reader]
    options: Options
    scratch: Path

    @classmethod
    def using(cls, plugins: Plugins, options: Options | None, scratch: Path) -> "Detector":
        if not isinstance(options := Options() if options is None else options, Options):
            raise TypeError(f"options must be an evalkit.Options, not {type(options).__name__}")
        own = _own_formats(plugins, options)
        readers = [*plugins.readers(), *own.values()]
        if options.format:
            readers = [own.get(options.format) or plugins.get(Reader, options.format)]
        return cls(readers, options, scratch)

    def groups(self, given: Readable) -> list[Group]:
        inputs = find_inputs(given, self.scratch, self._is_claimed)
        if self.options.merge and inputs:
            return [inputs]
        return [[item] for item in inputs if not item.is_ignored]

    def _is_claimed(self, folder: Input) -> bool:
        claims, _ = self._claims(folder.open(self.scratch, self.options))
        return any(claim.strength for _, claim in claims)

    def detect(self, inputs: Group) -> tuple[list[Shard], list[InputError]]:
        """The files of one run, each with its reader, and why the others are skipped."""
        found: list[Shard] = []
        skipped: list[InputError] = []
        unknown: list[tuple[Source, InputError]] = []
        for item in inputs:
            if item.is_ignored:
                skipped.append(InputError(_IGNORED, location=Location(item.name)))
                continue
            source = item.open(self.scratch, self.options)
            try:
                found.append(self._detect(source, item))
            except UnclaimedError as error:
                if not (item.in_folder or error.code == PART_OF_ANOTHER):
                    raise
                skipped.append(error)
                if self.options.merge and not isinstance(error, _SideFile):
                    unknown.append((source, error))
        for source, cause in unknown:
            if _looks_like_a_shard(source, found):
                hint = "If it is not a shard, name the shards as separate paths."
                message = f"this looks like a shard, but it cannot be read: {cause.message}"
                raise InputError(message, location=cause.location, hint=hint)
        return found, skipped

    def _detect(self, source: Source, item: Input) -> Shard:
        if (records := item.records) is not None:
            return Shard(source, Reader(MEMORY_READER, lambda _: None, lambda _: records))
        if not source.is_folder:
            require_content(source)
        claims, notices = self._claims(source)
        source.mapping_was_read = False
        if self.options.format and not claims:
            return Shard(source, self.readers[0])
        # The user's own format comes before any that only recognises the file's shape.
        own, signature = self.options.formats, Strength.SIGNATURE
        if any(reader.name in own for reader, _ in claims):
            claims = [(r, c) for r, c in claims if r.name in own or c.strength == signature]
        if not (self.options.format or any(claim.strength for _, claim in claims)):
            raise _unclaimed(source, item, [claim for _, claim in claims], notices)
        reader, claim = _strongest(source, claims)
        if reader.is_fallback and (packed := next(packaging_of(source), None)):
            raise packed  # an uncompressed archive can pass for lines of text
        if not claim.holds_results:
            raise _SideFile(claim.reason, location=Location(source.name))
        if claim.part_of and (item.in_folder or claim.part_of in item.named_beside):
            cause = f"it is read with {claim.part_of}"
            raise _SideFile(cause, location=Location(source.name), code=PART_OF_ANOTHER)
        return Shard(source, reader, [RunInfo(notices=tuple(notices))])

    def _claims(self, source: Source) -> tuple[list[tuple[Reader, Claim]], list[Notice]]:
        """Each claim with its reader, and a warning for each reader that crashed."""
        claims: list[tuple[Reader, Claim]] = []
        notices = []
        for reader in sorted(self.readers, key=lambda reader: reader.is_fallback):
            if reader.is_fallback and any(c.strength > Strength.FALLBACK for _, c in claims):
                break
            try:
                if claim := reader.claim_on(source):
                    claims.append((reader, claim))
            except EvalkitError:
                raise
            except (Exception, SystemExit) as error:
                cause = f"reader {reader.name} failed to check the file: {error!r}"
                notices.append(Notice("reader-failed", cause))
        return claims, notices


def _own_formats(plugins: Plugins, options: Options) -> dict[str, Reader]:
    installed = plugins.all(Reader)
    define = next((reader.define_format for reader in installed if reader.define_format), None)
    own = {}
    for name, mapping in options.formats.items():
        if not define:
            raise PluginError(f"format {name!r} needs the generic reader, which is not installed")
        if any(reader.name == name for reader in installed):
            raise PluginError(f"the format name {name!r} is taken by an installed reader")
        own[name] = define(name, mapping)
    return own


def _looks_like_a_shard(source: Source, shards: Sequence[Shard]) -> bool:
    """Whether it is named like the shards or like results. A lone JSON object may be settings."""
    unfinished = re.sub(_UNFINISHED, "", source.file_name.lower())
    if {source.suffix, PurePath(unfinished).suffix} & {shard.source.suffix for shard in shards}:
        return True
    if source.suffix in _ARCHIVES:
        names = [source.file_name, *(shard.source.file_name for shard in shards)]
        own, *others = (re.sub(r"\d+", "0", name.partition(".")[0]) for name in names)
        return own in others
    return source.suffix in RESULT_SUFFIXES and not (source.suffix == ".json" and source.outline)


def _unclaimed(
    source: Source, item: Input, claims: Sequence[Claim], notices: Sequence[Notice]
) -> InputError:
    if damage := next(damage_in(source, has_reasons=bool(claims or notices)), None):
        return damage
    reasons = [c.advice() if c.advice and not item.in_folder else c.reason for c in claims]
    return UnclaimedError(
        "no reader recognises this file",
        location=Location(source.name, 1, 1),
        hint="\n".join([*reasons, *(notice.message for notice in notices)])
        or "`evalkit plugins` lists the formats; `format=...` picks one.",
    )


def _strongest(source: Source, claims: Sequence[tuple[Reader, Claim]]) -> tuple[Reader, Claim]:
    best = max(claim.strength for _, claim in claims)
    strongest = [(reader, claim) for reader, claim in claims if claim.strength == best]
    if len(strongest) > 1:
        rivals = " and ".join(f"{reader.name} ({claim.reason})" for reader, claim in strongest)
        raise InputError(
            f"the format is ambiguous between {rivals}",
            location=Location(source.name),
            hint="Choose one with `format=...`.",
        )
    return strongest[0]
