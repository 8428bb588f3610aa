import click

import evalkit
from evalkit import cli, counted


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@cli.json_option
def copy(source: str, target: str, as_json: bool) -> None:
    """Add to one store the runs of another that it lacks.

    Each is named as for --store: a DuckDB file, parquet:FOLDER or s3://BUCKET/PREFIX.
    Nothing is removed or replaced, so a copy that was cut short can simply be run again.
    """
    report = evalkit.copy(cli.opened_store(source), cli.opened_store(target))
    for conflict in report.errors:
        cli.warn(str(conflict).replace("\n", ". "))
    if as_json:
        runs = [{"id": i.run.id, "suite": i.run.suite, "status": i.status} for i in report.runs]
        cli.print_json({"runs": runs, "conflicts": [error.message for error in report.errors]})
        return
    added = sum(item.status == "added" for item in report.runs)
    held = len(report.runs) + len(report.errors) - added
    cli.say(f"Copied {counted(added, 'run')}; {held:,} already there")
