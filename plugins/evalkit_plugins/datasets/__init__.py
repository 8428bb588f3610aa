"""Datasets of test cases, and running them through Promptfoo.

`folders` reads a dataset into `records`, and `export` turns it into Promptfoo's tests.
`evaluation` says what to run, `promptfoo` runs it, and `judging` stores and gates the results.
`reruns` runs the suspects again, and `worktree` checks out a revision to be the base.
"""

from collections.abc import Iterator

from evalkit import Command, hookimpl

_SUMMARIES = {
    "dataset": "List, check or export datasets of test cases.",
    "run": "Run a Promptfoo config or a dataset, and gate the results.",
}


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    for name, summary in _SUMMARIES.items():
        yield Command(name, f"{__name__}.commands.{name}:{name}", summary)
