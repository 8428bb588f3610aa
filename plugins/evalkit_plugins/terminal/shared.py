"""Options, arguments and output that several commands share."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from evalkit import Options, Plugins, Run, cli

Argument = str | IO[bytes]

EXIT_CODES = {"pass": 0, "fail": 3, "cannot-judge": 4}
COLOURS = {"pass": "green", "fail": "red", "cannot-judge": "yellow"}

store_option = cli.store_option("evalkit.duckdb")
tag_option = click.option(
    "--tag", "tags", metavar="KEY=VALUE", multiple=True, callback=cli.pairs, help="Tag the run."
)


def plugins() -> Plugins:
    installed: Plugins = click.get_current_context().obj
    return installed


def with_stdin(paths: Sequence[str]) -> list[Argument]:
    if paths.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    return [sys.stdin.buffer if path == "-" else path for path in paths]


def one_run(paths: Sequence[str], options: Options) -> Argument | list[Argument]:
    """The arguments that stand for one RUN: a single one, or its shards."""
    if len(paths) > 1 and not options.merge:
        raise click.UsageError(
            f"one run is needed, but {len(paths)} were named; add --merge if they are its shards"
        )
    first, *others = with_stdin(paths)
    return [first, *others] if others else first


def several_runs(paths: Sequence[str], options: Options) -> list[Argument | list[Argument]]:
    """The runs that `RUN...` names. With --merge, all the files are one run, and so is a folder."""
    files = [path for path in paths if options.merge and (path == "-" or os.path.isfile(path))]
    others = with_stdin([path for path in paths if path not in files])
    return [one_run(files, options), *others] if files else [*others]


def print_warnings(*runs: Run) -> None:
    for run in runs:
        for notice in run.warnings:
            cli.warn(f"{run.sources[0].name}: {notice.message}")


@contextmanager
def usage_errors() -> Iterator[None]:
    """Report a value that the library refuses as a mistake in the command line."""
    try:
        yield
    except ValueError as error:
        raise click.UsageError(cli.with_flags(str(error))) from None


@contextmanager
def file_or_stdout(path: str) -> Iterator[Path]:
    """Yield the path to write to. For `-`, that is a temporary file, printed once it is whole."""
    if path != "-":
        yield Path(path)
        return
    with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
        yield (draft := Path(folder, "output"))
        with draft.open("rb") as written:
            if sys.stdout.isatty():
                for line in written:
                    cli.say(line.decode().rstrip("\n").expandtabs(2))
            else:
                shutil.copyfileobj(written, sys.stdout.buffer)


def with_gate_flags(message: str) -> str:
    """`cli.with_flags`, for a command that prints the gate's advice but has no --rerun."""
    return cli.with_flags(message).replace("`rerun=...`", "evalkit gate --rerun")
