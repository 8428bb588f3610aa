import json
from typing import Any

import click

from evalkit import InputError, cli, counted
from evalkit_plugins.analysis.comparison import read_baseline
from evalkit_plugins.datasets.commands import root_option
from evalkit_plugins.datasets.export import promptfoo_tests
from evalkit_plugins.datasets.folders import BASELINE, dataset_names, read_dataset
from evalkit_plugins.datasets.records import Dataset
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.files import write_whole


@click.group()
@root_option
@click.pass_context
def dataset(context: click.Context, root: str) -> None:
    """List, check or export datasets: folders with a dataset.json and a cases.jsonl."""
    context.obj = root


@dataset.command("list")
@cli.json_option
@click.pass_obj
def list_datasets(root: str, as_json: bool) -> None:
    """List the datasets. One that cannot be read gets a warning."""
    sound, broken = [], []
    for name in dataset_names(root):
        try:
            sound.append(_facts(read_dataset(name, root)))
        except InputError as error:
            broken.append(name)
            cli.warn(f"{error.location}: {error.message}")
    if as_json:
        cli.print_json({"datasets": sound, "broken": broken})
    elif sound:
        rows = [
            [
                facts["name"],
                facts["type"],
                display.count(facts["cases"]),
                facts["baseline"] and "yes",
                facts["description"],
            ]
            for facts in sound
        ]
        cli.print_table(["name", "type", "cases", "baseline", "description"], rows, right=[2])
    elif not broken:
        cli.note(f"There are no datasets in {root}")


@dataset.command()
@click.argument("name")
@cli.json_option
@click.pass_obj
def validate(root: str, name: str, as_json: bool) -> None:
    """Check a dataset's settings, cases and baseline. Exits 1 at the first error."""
    facts = _facts(read_dataset(name, root))
    if facts["baseline"]:
        read_baseline(facts["baseline"])
    if as_json:
        cli.print_json(facts)
    else:
        cli.say(f"{name} is valid: {counted(facts['cases'], facts['type'] + ' case')}")


@dataset.command()
@click.argument("name")
@click.option("-o", "--output", metavar="FILE", help="Write here instead of standard output.")
@click.pass_obj
def export(root: str, name: str, output: str | None) -> None:
    """Write a dataset as a JSON array of Promptfoo tests."""
    tests = promptfoo_tests(read_dataset(name, root))
    if output is None or output == "-":
        cli.print_json(tests)
    else:
        write_whole(output, (json.dumps(tests, ensure_ascii=False, indent=2) + "\n").encode())


def _facts(found: Dataset) -> dict[str, Any]:
    baseline = found.folder / BASELINE
    return {
        "name": found.name,
        "type": found.manifest.type,
        "cases": len(found.cases),
        "baseline": str(baseline) if baseline.exists() else None,
        "description": found.manifest.description,
        "tags": found.manifest.tags,
        "thresholds": found.manifest.thresholds,
    }
