"""A comparison in the terminal, and in the files that CI reads."""

from evalkit import cli
from evalkit_plugins.analysis.comparison import Comparison, outline
from evalkit_plugins.analysis.comparison.headline import headline, remarks
from evalkit_plugins.rendering.files import write_whole
from evalkit_plugins.rendering.report import Page
from evalkit_plugins.terminal.sections import MOST_ROWS, print_causes, print_diff, print_sections
from evalkit_plugins.terminal.shared import COLOURS


def write_page(page: Page, file: str) -> None:
    page.write(file)
    for omission in page.left_out:
        cli.note(omission)


def write_summaries(found: Comparison, markdown: str | None, junit: str | None) -> None:
    if markdown:
        write_whole(markdown, found.to_markdown().encode())
    if junit:
        write_whole(junit, found.to_junit())


def print_comparison(found: Comparison, *, with_diffs: bool = False, whole: bool = False) -> None:
    cli.say(headline(found), bold=True, fg=COLOURS[found.verdict])
    print_causes([(group.summary, group.example_line) for group in found.groups], whole=whole)
    for remark in remarks(found):
        cli.say(f"  - {remark}")
    print_sections(outline.sections(found, is_brief=not whole), whole=whole)
    if not with_diffs:
        return
    for status in ("broke", "fixed", "noisy"):
        for cell in found.having(status)[: None if whole else MOST_ROWS]:
            cli.say()
            cli.say(f"{status}: {cell.case} on {cell.system}", bold=True)
            print_diff(cell.base_output, cell.output)
