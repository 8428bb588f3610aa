"""The `dataset` and `run` commands."""

import click

from evalkit_plugins.datasets.folders import DEFAULT_ROOT

root_option = click.option(
    "--datasets-dir",
    "root",
    metavar="FOLDER",
    default=DEFAULT_ROOT,
    envvar="EVALKIT_DATASETS_DIR",
    help=f"Where the datasets are.  [env: EVALKIT_DATASETS_DIR; default: {DEFAULT_ROOT}]",
)
