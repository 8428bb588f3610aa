"""Prints an audit."""

from evalkit import cli
from evalkit_plugins.analysis.audit import outline as audit_outline
from evalkit_plugins.analysis.audit.records import Audit
from evalkit_plugins.terminal.sections import print_sections
from evalkit_plugins.terminal.verdicts import COLOURS


def print_audit(found: Audit, fail_under: float | None, *, whole: bool) -> None:
    if fail_under is not None:
        colour = COLOURS[found.verdict(fail_under)]
        cli.say(audit_outline.verdict(found, fail_under), bold=True, fg=colour)
    cli.say(audit_outline.headline(found), bold=True)
    for notice in found.gaps + found.notes:
        cli.say(f"  - {notice.message}")
    cli.say()
    for title, figure, meaning in audit_outline.findings(found):
        cli.say(f"{title:<24}  {figure:>8}  {meaning}")
    print_sections(audit_outline.sections(found, whole=whole), whole=whole)
