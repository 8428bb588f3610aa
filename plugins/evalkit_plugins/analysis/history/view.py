"""Prints one case's history."""

from evalkit import brief, cli
from evalkit_plugins.analysis.history.cases import CaseHistory, CaseOnSystem, Setback
from evalkit_plugins.rendering import display
from evalkit_plugins.terminal.sections import print_diff


def short_tags(tags: dict[str, str]) -> str:
    return " ".join(f"{n}={value[:7] if n == 'commit' else value}" for n, value in tags.items())


def print_case(followed: CaseHistory) -> None:
    cli.say(f"{followed.case} ({followed.key})", bold=True)
    runs = sorted((seen for s in followed.systems for seen in s.runs), key=lambda seen: seen.time)
    for run, edit in {seen.run: seen.edit for seen in runs if seen.edit}.items():
        cli.say(f"edited in run {run}: {'; '.join(edit)}")
    has_many_suites = len({system.suite for system in followed.systems}) > 1
    for system in followed.systems:
        where = f" in {system.suite}" if has_many_suites else ""
        cli.say()
        cli.say(f"{system.system}{where}: {_story(system)}", bold=True)
        for setback in system.setbacks:
            _print_setback(system, setback)
        _print_runs(system)


def _story(system: CaseOnSystem) -> str:
    if not any(seen.trials for seen in system.runs):
        return "has no verdicts"
    if not system.first_broke:
        return "never broke" if any(seen.passes for seen in system.runs) else "never passed"
    if system.broken_since == system.first_broke:
        return f"first broke in run {system.first_broke}, and has not passed since"
    since = f", and has failed since run {system.broken_since}" if system.broken_since else ""
    return f"first broke in run {system.first_broke}{since}"


def _print_setback(system: CaseOnSystem, setback: Setback) -> None:
    tags = next(short_tags(seen.tags) for seen in system.runs if seen.run == setback.run)
    verb = "broke" if system.first_broke else "got worse"
    cli.say(f"When it {verb}, in run {setback.run}" + (f" ({tags}):" if tags else ":"))
    for change in setback.system_changes or ["no change was recorded"]:
        cli.say(f"  system: {change}")
    if setback.output_before != setback.output:
        print_diff(setback.output_before, setback.output)
    elif setback.output is not None:
        cli.say("  The output was the same as before, so it was graded differently.")
    cli.say()


def _print_runs(system: CaseOnSystem) -> None:
    rows = [
        [
            seen.run,
            display.moment(seen.time),
            f"{seen.passes}/{seen.trials}" if seen.trials else display.UNKNOWN,
            display.count(seen.errors or None),
            display.number(seen.score),
            short_tags(seen.tags),
            brief(seen.output or "", 100),
            brief(seen.reason or "", 200),
            brief("; ".join(seen.system_changes), 100),
        ]
        for seen in reversed(system.runs)
    ]
    numbers = ["trials passed", "errors", "score"]
    titles = ["run", "time (UTC)", *numbers, "tags", "output", "reason", "system changed"]
    header, known = display.known_columns(titles, rows)
    cli.print_table(header, known, right=[n for n, title in enumerate(header) if title in numbers])
