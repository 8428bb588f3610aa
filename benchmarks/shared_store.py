"""Time commands on a Parquet store in a folder, beside the same runs in a DuckDB file."""

import subprocess

from measuring import seconds


def timings(benchmark, evalkit, count):
    """For each command, its title and its time on either store."""

    def copy(folder, source):
        command = [evalkit, "copy", source, f"parquet:{folder}"]
        subprocess.run(command, check=True, capture_output=True)

    file = benchmark.store_of(f"{count}-small-runs", benchmark.runs(count, 100))
    folder = benchmark.made(f"{count}-small-runs.parquet", copy, file)
    for arguments in (
        ["history"],
        ["history", "--limit", "20"],
        ["history", "--flaky"],
        ["show"],
        ["compare", "latest~1", "latest"],
    ):
        commands = [[evalkit, *arguments, "--store", at] for at in (f"parquet:{folder}", file)]
        yield f"`{' '.join(arguments)}`", seconds(commands, benchmark.rounds)
