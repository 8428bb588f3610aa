import click
import pytest

from evalkit import cli
from evalkit.cli._flags import remember_flags


@pytest.mark.parametrize(
    ("library", "typed"),
    [
        ("`merge=True`", "--merge"),
        ("`format=...`", "--format"),
        ("`system=NAME`", "--system NAME"),
        ("`ignore_vars=['a', 'b c']`", "--ignore-var a --ignore-var 'b c'"),
        (
            "`mapping={'case': ['t', 'n'], 'score': '$(x)'}`",
            "--map case=t,n --map 'score=$(x)'",
        ),
        ("`log_samples=True` and `format`", "`log_samples=True` and `format`"),
    ],
)
def test_options_are_respelt_as_flags(library, typed):
    command = click.command()(cli.reading_options()(lambda: None))
    with click.Context(command) as context:
        remember_flags(context, command)
        assert cli.with_flags(f"Add {library}.") == f"Add {typed}."
