"""A group of cells that went wrong in the same way, and its description."""

from typing import Literal

from attrs import frozen

from evalkit import brief
from evalkit_plugins.rendering import display

Status = Literal["broke", "worse", "failed", "errored"]
"""`worse` is for cells that could each be noise, in a run that clearly got worse as a whole."""
Kind = Literal["slice", "assertion", "reason", "error", "output", "opening"]
"""`opening` is the first words of an output."""

_VERBS = {"broke": "broke", "worse": "got worse", "failed": "failed", "errored": "errored"}
_WIDTH = 100


@frozen
class Member:
    """One case on one system."""

    case: str
    case_id: str
    system: str


@frozen
class Example:
    case: str
    case_id: str
    system: str
    reason: str | None
    """The error, or why it failed."""
    output: str | None
    """At most the first 2,000 characters."""


@frozen
class Trait:
    """Something that a group's cells share, and that passing cells mostly lack."""

    kind: Kind
    name: str
    """A slice's key or an assertion's name, and otherwise empty."""
    value: str
    """A slice's value, what an assertion expects, or the start of one member's text."""
    cells: int
    """How many of the group's cells have it."""
    is_exact: bool = True
    """False if the members' texts are only nearly the same."""

    @property
    def phrase(self) -> str:
        name, text = brief(self.name, _WIDTH), brief(self.value, _WIDTH)
        match self.kind:
            case "slice":
                return f"{name}={text}"
            case "assertion":
                return f"failing {name} '{text}'" if text else f"failing {name}"
            case "reason":
                return f"with the reason '{text}'"
            case "error":
                return f"with {'the error' if self.is_exact else 'an error like'} '{text}'"
            case "opening":
                return f"with an answer that starts '{text}…'"
            case "output" if not text:
                return "with an empty answer"
            case "output":
                return f"answering '{text}'" if self.is_exact else f"answering much like '{text}'"


@frozen
class Group:
    status: Status
    summary: str
    """One line, such as `32 cases broke: all topic=refunds, all answering 'No.'`."""
    cells: int
    cases: int
    traits: list[Trait]
    example: Example
    members: list[Member]

    @property
    def example_line(self) -> str:
        """The example, without the texts that the summary has already."""
        example, kinds = self.example, {trait.kind for trait in self.traits}
        line = f"e.g. {brief(example.case, 60)}"
        if example.output and "output" not in kinds:
            line += f" → '{brief(example.output, _WIDTH)}'"
        if example.reason and kinds.isdisjoint(("reason", "error")):
            line += f" ({brief(example.reason, _WIDTH)})"
        return line


def make_group(
    status: Status, traits: list[Trait], example: Example, members: list[Member], systems: int
) -> Group:
    """A group with its summary line. `systems` is the number of systems in the run."""
    cells, cases = len(members), len({member.case_id for member in members})
    shared = [f"all {t.phrase}" if t.cells == cells else f"{t.cells:,} {t.phrase}" for t in traits]
    if systems > 1 and len({member.system for member in members}) == 1:
        shared.append(f"all on {brief(example.system, _WIDTH)}")
    summary = f"{display.cases_and_cells(cases, cells)} {_VERBS[status]}: {', '.join(shared)}"
    return Group(status, summary, cells, cases, traits, example, members)
