"""Turns paths, folders, streams and results in memory into a list of inputs."""

import io
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, islice
from math import nan
from pathlib import Path
from typing import Any

from arro3.core import RecordBatchReader
from attrs import evolve, frozen
from msgspec.structs import replace

from evalkit._errors import InputError, Location
from evalkit._json import encode_json, plain
from evalkit._options import Options
from evalkit._records import Figure, Result, RunBreak, RunInfo
from evalkit._source.source import Source
from evalkit._source.unpacking import spool
from evalkit._tables import rows_of

_IN_MEMORY = "results"
_RESULTS_TO_SEARCH = 10_000
_WANTED = "paths, binary streams, evalkit.Results, dicts or a data frame"


@frozen
class Input:
    name: str
    file: Path
    in_folder: bool = False
    """Whether it was found rather than named, and so may hold something other than results."""
    named_beside: Container[str] = ()
    """For an input that the user named, the file names of all inputs in the same folder."""
    is_ignored: bool = False
    """Whether it is hidden, or a folder of packages."""
    records: Iterable[Any] | None = None
    """`Result`s given in memory. `file` is then only a placeholder."""

    def open(self, scratch: Path, options: Options) -> Source:
        try:
            (os.scandir(self.file) if self.file.is_dir() else self.file.open("rb")).close()
        except OSError as error:
            raise InputError(f"{error.strerror}".lower(), location=Location(self.name)) from None
        is_from_memory = self.name == _IN_MEMORY and self.file.is_relative_to(scratch)
        return Source(self.name, self.file, scratch, options.mapping, is_from_memory=is_from_memory)


Group = Sequence[Input]
"""What is read together: one input, or all the shards of a merge."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
        yield Path(folder)


def size_of(inputs: Iterable[Input]) -> int:
    return sum(item.file.stat().st_size for item in inputs if os.path.isfile(item.file))


def find_inputs(given: Any, scratch: Path, is_claimed: Callable[[Input], bool]) -> list[Input]:
    """Each file once. A folder that `is_claimed` is one input; any other is searched."""
    items = iter(_as_iterable(given))
    if not (first := list(islice(items, 1))):
        raise InputError("there are no results, and no files to read them from")
    if isinstance(first[0], Result | RunInfo | Figure | RunBreak):
        unique = spool(io.BytesIO(os.urandom(16)), scratch)
        return [Input(_IN_MEMORY, unique, records=_mark_missing_scores_by_run(chain(first, items)))]
    if isinstance(first[0], Mapping):
        return [_as_json_lines(chain(first, items), scratch)]

    inputs, ignored = dict[str, Input](), dict[str, Input]()
    names: defaultdict[str, set[str]] = defaultdict(set)
    for item in chain(first, items):
        for found in _expand(item, scratch, is_claimed):
            beside = names[os.path.abspath(found.file.parent)]
            beside.add(found.file.name)
            found = found if found.in_folder else evolve(found, named_beside=beside)
            kept = ignored if found.is_ignored else inputs
            kept.setdefault(os.path.realpath(found.file), found)
    return [*inputs.values(), *(item for path, item in ignored.items() if path not in inputs)]


def _as_iterable(given: Any) -> Iterable[Any]:
    if hasattr(given, "itertuples"):  # pandas, whose Arrow stream would need pyarrow
        if not given.columns.is_unique:
            raise InputError("two columns have the same name", location=Location(_IN_MEMORY))
        named_index = [name for name in given.index.names if name and name not in given.columns]
        return given.reset_index(named_index).to_dict("records")  # type: ignore[no-any-return]
    if hasattr(given, "iter_rows"):  # Polars, whose Arrow stream fails on a column of nulls
        return given.iter_rows(named=True)  # type: ignore[no-any-return]
    if hasattr(given, "__arrow_c_stream__") and not hasattr(given, "dtype"):  # not one column
        return rows_of(RecordBatchReader.from_arrow(given))
    if isinstance(given, Mapping):
        raise TypeError("expected a list of dicts, with one for each result, not a single dict")
    is_one = isinstance(given, str | bytes | os.PathLike) or hasattr(given, "read")
    return [given] if is_one or not isinstance(given, Iterable) else given


def _mark_missing_scores_by_run(records: Iterator[Any]) -> Iterator[Any]:
    for is_break, run in groupby(records, lambda record: isinstance(record, RunBreak)):
        if is_break:
            yield RunBreak()
        else:
            yield from _mark_missing_scores(run)


def _mark_missing_scores(records: Iterator[Any]) -> Iterator[Any]:
    """Mark a missing score as NaN if other results have one, so the verdict does not replace it."""

    def has_score(record: Any) -> bool:
        return isinstance(record, Result) and record.score is not None

    first = list(islice(records, _RESULTS_TO_SEARCH))
    is_scored = any(map(has_score, first))
    for record in chain(first, records):
        is_scored = is_scored or has_score(record)
        is_missing = is_scored and isinstance(record, Result) and record.score is None
        yield replace(record, score=nan) if is_missing else record
    if not is_scored:
        yield RunInfo(fields={"score": ""})  # so the gate knows that its scores are only verdicts


def _as_json_lines(rows: Iterable[Any], scratch: Path) -> Input:
    """Write dicts to a JSONL file, so that their fields mean the same as in any other file."""
    file = spool(io.BytesIO(), scratch)
    with file.open("wb") as lines:
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise TypeError(f"result {number} must be a dict too, not {type(row).__name__}")
            try:
                lines.write(encode_json(plain(row)) + b"\n")
            except (TypeError, ValueError) as error:
                where = Location(_IN_MEMORY, number)
                raise InputError(f"the row is not JSON data: {error}", location=where) from None
    return Input(_IN_MEMORY, file)


def _expand(item: Any, scratch: Path, is_claimed: Callable[[Input], bool]) -> Iterator[Input]:
    """The inputs behind one path or stream. Streams are copied to `scratch`, since readers seek."""
    if hasattr(item, "read"):
        if isinstance(item, io.TextIOBase):
            raise TypeError("expected a binary stream: open the file with mode 'rb'")
        name = getattr(item, "name", None)
        is_named = isinstance(name, str) and not name.startswith("<")
        yield Input(str(name) if is_named else "stdin", spool(item, scratch))
    elif hasattr(item, "__arrow_c_stream__"):
        raise TypeError("expected one data frame, not a list: concatenate the parts of a run first")
    elif not isinstance(item, str | os.PathLike):
        raise TypeError(f"expected {_WANTED}, not {type(item).__name__}")
    elif os.path.isdir(item):
        yield from _search(Path(item), is_claimed, visited=set())
    elif os.path.exists(item) and not os.path.isfile(item):
        with open(item, "rb") as pipe:
            yield Input(_printable(item), spool(pipe, scratch))
    else:
        yield _input_at(item)


def _search(
    folder: Path, is_claimed: Callable[[Input], bool], visited: set[Path]
) -> Iterator[Input]:
    is_readable, was_named = os.access(folder, os.R_OK), not visited
    whole = _input_at(folder, in_folder=is_readable and not was_named)
    visited.add(real := folder.resolve())
    if not is_readable or is_claimed(whole):  # opening it reports any fault
        yield whole
        return
    # A hidden folder is only entered when the user names it, and then for its hidden files too.
    is_hidden = folder.name.startswith(".") and folder.name != ".."
    for path in sorted(folder.iterdir(), key=_natural_order):
        is_wanted = not path.name.startswith(".") or (is_hidden and path.is_file())
        if not is_wanted or path.name == "node_modules":
            yield _input_at(path, is_ignored=True)
        elif path.is_dir():
            target = path.resolve()
            if target not in visited and not real.is_relative_to(target):
                yield from _search(path, is_claimed, visited)
        elif path.is_file() or not path.exists():  # a broken link may be a lost shard
            yield _input_at(path, in_folder=True)


def _input_at(
    path: str | os.PathLike[str], *, in_folder: bool = False, is_ignored: bool = False
) -> Input:
    return Input(_printable(path), Path(path).absolute(), in_folder, is_ignored=is_ignored)


def _natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts `night-9` before `night-10`. Undated runs keep their reading order."""
    pieces = re.split("([0-9]+)", path.name)
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], path.name


def _printable(path: str | os.PathLike[str]) -> str:
    return os.fsencode(path).decode(errors="replace")
