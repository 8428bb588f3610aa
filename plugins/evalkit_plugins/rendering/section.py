"""A titled table, which the terminal, Markdown and the page each lay out."""

from collections.abc import Sequence

from attrs import frozen


@frozen
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()
    """The columns that hold numbers."""
    is_list: bool = True
    """Whether it lists cases, and so may be cut short."""
