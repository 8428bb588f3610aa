"""What `compare` and `gate` return."""

from collections.abc import Callable
from typing import Self

from attrs import define, evolve

from evalkit_plugins.analysis.comparison.headline import headline, remarks
from evalkit_plugins.analysis.comparison.junit_suites import junit_suites
from evalkit_plugins.analysis.comparison.outline import sections
from evalkit_plugins.analysis.comparison.records import ComparisonData
from evalkit_plugins.rendering.junit import JUnitTest, to_junit
from evalkit_plugins.rendering.markdown import to_markdown
from evalkit_plugins.rendering.outline import Outline


@define(kw_only=True, repr=False)
class Comparison(ComparisonData):
    """What a comparison found, and the ways to show it."""

    def __repr__(self) -> str:
        return f"<Comparison {headline(self)}>"

    def to_markdown(self) -> str:
        """A summary that fits in a pull-request comment."""
        return to_markdown(self)

    def to_junit(self) -> bytes:
        """JUnit XML, which holds a failure or an error exactly when the gate does not pass."""
        return to_junit(self)

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """A copy with `reword` applied to each message."""
        return evolve(self, findings=[evolve(r, message=reword(r.message)) for r in self.findings])

    def outline(self) -> Outline:
        causes = [(group.summary, group.example_line) for group in self.groups]
        return Outline(self.verdict, headline(self), remarks(self), list(sections(self)), causes)

    def junit_suites(self) -> list[tuple[str, list[JUnitTest]]]:
        return junit_suites(self)
