"""From the user's arguments to the files behind them."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from attrs import evolve, frozen

from evalkit._errors import InputError, Location
from evalkit._options import Options
from evalkit._source.source import Source
from evalkit._source.unpacking import spool

Readable = str | os.PathLike[str] | IO[bytes]
"""A file, a folder, or an open binary stream."""


@frozen(slots=False)
class Input:
    name: str
    file: Path
    in_folder: bool = False
    """Whether it was found rather than named, and so may be something else than results."""
    named_beside: Container[str] = ()
    """If it was named, the names of all the inputs that are in its folder."""

    @cached_property
    def size(self) -> int:
        return self.file.stat().st_size if os.path.exists(self.file) else 0

    def open(self, scratch: Path, options: Options) -> Source:
        try:
            self.file.open("rb", buffering=0).close()
        except OSError as error:
            raise InputError(f"{error.strerror}".lower(), location=Location(self.name)) from None
        return Source(self.name, self.file, scratch, options.mapping)


def find_inputs(given: Readable | Iterable[Readable], scratch: Path) -> Iterator[Input]:
    """Each file once. Streams are copied to `scratch`, since readers need to seek."""
    one = isinstance(given, str | os.PathLike) or hasattr(given, "read")
    inputs: dict[str, Input] = {}
    names: defaultdict[str, set[str]] = defaultdict(set)
    for item in cast("Iterable[Readable]", [given] if one else given):
        for found in _expand(item, scratch):
            beside = names[os.path.abspath(found.file.parent)]
            beside.add(found.file.name)
            inputs.setdefault(
                os.path.realpath(found.file),
                found if found.in_folder else evolve(found, named_beside=beside),
            )
    yield from inputs.values()


def _expand(item: Readable, scratch: Path) -> Iterator[Input]:
    if not isinstance(item, str | os.PathLike):
        name = getattr(item, "name", None)
        is_named = isinstance(name, str) and not name.startswith("<")
        yield Input(str(name) if is_named else "stdin", spool(item, scratch))
    elif os.path.isdir(item):
        yield from _walk(Path(item))
    elif os.path.exists(item) and not os.path.isfile(item):
        with open(item, "rb") as pipe:
            yield Input(_printable(item), spool(pipe, scratch))
    else:
        yield Input(_printable(item), Path(item).absolute())


def _walk(folder: Path) -> Iterator[Input]:
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        yield Input(_printable(folder), folder.absolute())  # opening it reports the cause
        return
    # A hidden folder is only entered when the user names it, and then for its hidden files too.
    is_hidden = folder.name.startswith(".") and folder.name != ".."
    for path in entries:
        is_wanted = not path.name.startswith(".") or (is_hidden and path.is_file())
        if not is_wanted or path.name == "node_modules":
            continue
        if path.is_file():
            yield Input(_printable(path), path.absolute(), in_folder=True)
        elif path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def _printable(path: str | os.PathLike[str]) -> str:
    return os.fsencode(path).decode(errors="replace")
