"""What several commands take or do."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import click

from evalkit import Options, Plugins, Run, Store, cli
from evalkit_plugins.analysis import Workspace, open_workspace

store_option = cli.store_option("evalkit.duckdb")


def plugins() -> Plugins:
    installed: Plugins = click.get_current_context().obj
    return installed


def with_stdin(paths: Sequence[str]) -> list[str | IO[bytes]]:
    if paths.count("-") > 1:
        raise click.UsageError("standard input can be read only once")
    return [sys.stdin.buffer if path == "-" else path for path in paths]


def workspace_of(
    references: Sequence[str], store: Store, options: Options, jobs: int
) -> AbstractContextManager[Workspace]:
    return open_workspace(with_stdin(references), store, options, jobs=jobs, plugins=plugins())


def print_warnings(run: Run) -> None:
    for notice in run.warnings:
        cli.warn(f"{run.sources[0].name}: {notice.message}")


@contextmanager
def file_or_stdout(path: str | None) -> Iterator[Path]:
    """Where to write. Standard output gets nothing until the whole file is ready."""
    if path not in (None, "-"):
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
