"""A verdict and its tables, which the terminal, Markdown and the page each lay out."""

from collections.abc import Sequence
from typing import Literal

from attrs import frozen

Verdict = Literal["pass", "fail", "cannot-judge"]
VERDICT_WORDS = {"pass": "PASS", "fail": "FAIL", "cannot-judge": "CANNOT JUDGE"}


@frozen
class Section:
    """A table with a title."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()
    """The columns that hold numbers."""
    is_list: bool = True
    """Whether it lists cases, and so may be cut short."""
    is_prominent: bool = False
    """Whether it starts unfolded in Markdown."""


@frozen
class Outline:
    verdict: Verdict
    headline: str
    remarks: Sequence[str]
    sections: Sequence[Section]
    causes: Sequence[tuple[str, str]] = ()
    """For each group of cases that went wrong in the same way, its summary and an example."""
