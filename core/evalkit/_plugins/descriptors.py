"""What hooks yield: the descriptions of readers, resolvers, stores and commands."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from pkgutil import resolve_name
from typing import Any, ClassVar

from attrs import field, frozen
from attrs.converters import optional

from evalkit._errors import RowError
from evalkit._identity import Draft, SystemId
from evalkit._records import Case, CaseId, Figure, Result, RunBreak, RunInfo, System
from evalkit._source.references import RowRef, convert_group, group_spans
from evalkit._source.rows import Span
from evalkit._source.source import Source
from evalkit._store import Store

RowConverter = Callable[[dict[str, Any]], Result | None]
ColumnConverter = Callable[[Sequence[dict[str, Any]]], Mapping[str, Sequence[Any]]]


class Strength(IntEnum):
    """How sure a reader is that a source is in its format."""

    NO = 0
    FALLBACK = 1
    """It could make sense of the source, if no one else knows it."""
    SHAPE = 2
    """The source has the format's fields."""
    SIGNATURE = 3
    """The source says what wrote it."""


@frozen
class Claim:
    """A reader's statement that a source is in its format, or is one of the format's side files."""

    strength: Strength = field(converter=Strength)
    reason: str
    part_of: str | None = field(default=None, kw_only=True)
    """For a side file, the name of its run's main file in the same folder. The side file is skipped
    if the main file is read too, and is given to the reader if it is named alone."""
    holds_results: bool = field(default=True, kw_only=True)
    """If false, the file is skipped in a folder and refused when named, with `reason` shown."""
    advice: Callable[[], str] | None = field(default=None, kw_only=True)
    """With `Strength.NO`, a fuller `reason` that takes work to find. It is only called for a file
    that the user named and no reader claims."""


@frozen
class Rows:
    """Rows for the core to decode, check, locate and convert, on several cores if allowed.

    `convert` returns None for a row that holds no result. To run in other processes it
    must be picklable, as a module's function is.
    """

    spans: Iterable[Span]
    convert: RowConverter
    source: Source | None = None
    """The companion that the rows are in, if they are not in the source being read."""

    @classmethod
    def of_groups(
        cls,
        groups: Iterable[Sequence[RowRef]],
        convert: Callable[[Sequence[RowRef]], Result | None],
        source: Source | None = None,
    ) -> "Rows":
        """One result for each group of rows, as gathered from `JsonRows.index`."""
        return cls(group_spans(groups), partial(convert_group, convert), source)


@frozen
class Columns:
    """As `Rows`, for a mapping that is quicker a column at a time.

    `convert` is given many rows, and returns a list for each field of `Result` that it fills,
    and under `notices` any warnings about those rows.
    If it raises a `RowError`, the core gives it fewer rows until the bad one is found.
    """

    spans: Iterable[Span]
    convert: ColumnConverter
    source: Source | None = None


Record = Result | Rows | Columns | RunInfo | Figure | RunBreak | RowError
"""What a reader yields. Yielding a `RowError`, unlike raising it, lets the user skip the row."""


def _imported_on_use(function: Callable[..., Any] | str) -> Callable[..., Any]:
    return partial(_call, function) if isinstance(function, str) else function


def _call(target: str, *arguments: Any) -> Any:
    return resolve_name(target)(*arguments)


@frozen
class Reader:
    """A format. Give a function as `module:name` to have it imported only when it is called."""

    kind: ClassVar = "reader"

    name: str
    claim: Callable[[Source], Claim | None] = field(converter=_imported_on_use)
    read: Callable[[Source], Iterable[Record]] = field(converter=_imported_on_use)
    summary: str = ""
    version: str = field(default="", kw_only=True)
    """Change it when the same file would give other results. The default is the package's."""
    claims_folders: bool = field(default=False, kw_only=True)
    """Whether `claim` is also shown folders. A claimed folder is read as one source."""
    is_fallback: bool = field(default=False, kw_only=True)
    """Whether it never claims above `FALLBACK`, and so can be skipped after a stronger claim."""
    define_format: "Callable[[str, Mapping[str, Any]], Reader] | None" = field(
        default=None, kw_only=True, converter=optional(_imported_on_use)
    )
    """Makes a reader from a name and a mapping, for each of `Options.formats`."""

    def claim_on(self, source: Source) -> Claim | None:
        claim = self.claim(source) if self.claims_folders or not source.is_folder else None
        if not isinstance(claim, Claim | None):
            raise TypeError(f"it returned a {type(claim).__name__}, not an evalkit.Claim")
        return claim


def line_reader(
    name: str, convert: RowConverter, *, fields: Iterable[str], summary: str = "", version: str = ""
) -> Reader:
    """A reader of JSON Lines, a JSON array, CSV or Parquet, whose rows have all of `fields`."""
    claim = partial(_claim_rows, frozenset([fields] if isinstance(fields, str) else fields))
    return Reader(name, claim, partial(_read_rows, convert), summary, version=version)


def _claim_rows(fields: frozenset[str], source: Source) -> Claim | None:
    if source.rows_have(*fields):
        return Claim(Strength.SHAPE, f"rows have {', '.join(sorted(fields))}")
    return None


def _read_rows(convert: RowConverter, source: Source) -> Iterator[Rows]:
    yield Rows(source.rows().spans(), convert)


@frozen
class Resolver:
    """A way to decide which results belong to one case, and which to one system."""

    kind: ClassVar = "resolver"

    name: str
    identify_case: Callable[[Case], CaseId]
    """Sees one case alone, in whichever process read it."""
    settle_cases: Callable[[Draft], Sequence[CaseId]] | None = None
    """Sees the whole run, and gives the final id of each sighting."""
    identify_systems: Callable[[Sequence[Sequence[System]]], Sequence[SystemId]] | None = None
    """Sees the distinct systems of each source. Without it, the default resolver's is used."""
    summary: str = ""


@frozen
class StoreType:
    """A kind of store. It opens the locations that start with its name and a colon."""

    kind: ClassVar = "store"

    name: str
    open: Callable[[str], Store] = field(converter=_imported_on_use)
    """Opens a store from the text after the colon. A `module:name` is imported on first use."""
    opens_plain_paths: bool = False
    summary: str = ""


@frozen
class Command:
    """A subcommand of `evalkit`."""

    kind: ClassVar = "command"

    name: str
    target: str
    """Where its `click.Command` is, as `module:name`. It is imported only when it runs."""
    summary: str = ""
