"""Rows that lie within other things, and take on what those say about them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evalkit import Place, RowError, Span, located_rows
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.frame import Frame

_OF_A_RUN = ("system", "variant", "task", "trial")
_OF_A_CASE = ("case", "input", "vars", "prompt", "expected", "description")


class Loaded(NamedTuple):
    """Rows that are in memory already."""

    located: list[tuple[Place, Any]]

    def rows(self) -> list[tuple[Place, Any]]:
        return self.located


class Heirs(NamedTuple):
    """Rows with some more members."""

    span: Span
    inherited: dict[str, Any]

    def rows(self) -> Iterator[tuple[Place, Any]]:
        for place, row in located_rows([self.span]):
            yield place, self.inherited | row if isinstance(row, dict) else row


class Nest(NamedTuple):
    """The member under which each row holds an array of results."""

    member: str
    inherited: dict[str, str]
    """The results' name for each member that they take from the row."""

    @classmethod
    def find(cls, outer: Frame, wanted: str | None = None) -> "Nest | None":
        """As in a row for each model with its results, or for each case with its answers."""
        for member in outer.spellings_of(wanted) if wanted else outer.paths:
            if "." in member or list not in outer.types[member]:
                continue
            arrays = [value for value in outer.columns[member] if isinstance(value, list)]
            inner = Frame([row for array in arrays for row in array[:20] if isinstance(row, dict)])
            if wanted or (inner.is_graded() and _holds_results(outer, member, inner)):
                return cls(member, _inherited(outer, inner))
        return None


class Unnested(NamedTuple):
    span: Span
    nest: Nest

    def rows(self) -> Iterator[tuple[Place, Any]]:
        member, inherited = self.nest
        for place, outer in located_rows([self.span]):
            if not isinstance(outer, dict):
                yield place, outer
            elif not isinstance(outer.get(member), list):
                yield place, RowError(f"the row has no array `{member}`, as the others have")
            else:
                shared = {name: outer[old] for old, name in inherited.items() if old in outer}
                for row in outer[member]:
                    yield place, shared | row if isinstance(row, dict) else row


def about_the_run(frame: Frame) -> list[str]:
    return [path for field in _OF_A_RUN for path in frame.candidates(field)]


def _holds_results(outer: Frame, member: str, inner: Frame) -> bool:
    """Whether an array is more than a result's own checks, steps or votes."""
    if outer.has("output"):
        return False
    if outer.has("input", "prompt") or (outer.has("case") and not inner.has("case", "input")):
        is_ungraded = not outer.is_graded()
        return is_ungraded and (inner.has("system", "trial") or inner.has("output"))
    is_usual = names.plain(member) in names.WRAPPERS
    return inner.names_cases() and (is_usual or not outer.is_graded())


def _inherited(outer: Frame, inner: Frame) -> dict[str, str]:
    paths = about_the_run(outer)
    labels = outer.candidates("case", ("name", "label", "id"))[:1]
    is_of_a_case = outer.has("input", "prompt") or not inner.names_cases()
    if is_of_a_case:
        paths += labels + [path for field in _OF_A_CASE for path in outer.candidates(field)]
    members = {member: member for member in (path.partition(".")[0] for path in paths)}
    return members if is_of_a_case else members | dict.fromkeys(labels, f"{names.KEY}0")
