"""What a dataset's folder holds. The fields and their defaults are supereval's."""

from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from attrs import Factory, frozen

from evalkit_plugins.analysis.comparison.policy import Policy

DatasetType = Literal["qa", "classification", "instruction"]
Input = TypeVar("Input")
Expected = TypeVar("Expected")


@frozen
class Thresholds:
    pass_rate: float = 1.0
    max_score_drop: float | None = None
    """The largest allowed drop in the pass rate, in spite of its name."""
    fail_on_regression: bool = True
    max_cost_usd: float | None = None
    max_p95_latency_ms: float | None = None

    def policy(self) -> Policy:
        return Policy(
            min_pass_rate=self.pass_rate,
            max_drop=self.max_score_drop,
            fail_on="case" if self.fail_on_regression else "thresholds",
            max_cost_usd=self.max_cost_usd,
            max_p95_latency_ms=self.max_p95_latency_ms,
        )


@frozen
class Manifest:
    """`dataset.json`."""

    name: str
    type: DatasetType
    description: str = ""
    tags: list[str] = Factory(list)
    labels: list[str] | None = None
    thresholds: Thresholds = Thresholds()


@frozen
class Query:
    query: str


@frozen
class GroundTruth:
    ground_truth: str


@frozen
class Text:
    text: str


@frozen
class Label:
    label: str


@frozen
class Instruction:
    instruction: str
    document: str | None = None


@frozen
class Rubric:
    rubric: str


@frozen
class DatasetCase(Generic[Input, Expected]):
    """A line of `cases.jsonl`."""

    input: Input
    expected: Expected
    id: str | None = None
    description: str = ""
    tags: list[str] = Factory(list)
    difficulty: Literal["easy", "medium", "hard"] | None = None


AnyCase = DatasetCase[Any, Any]
CASE_TYPES: dict[DatasetType, type[AnyCase]] = {
    "qa": DatasetCase[Query, GroundTruth],
    "classification": DatasetCase[Text, Label],
    "instruction": DatasetCase[Instruction, Rubric],
}


@frozen
class Dataset:
    name: str
    """Its folder's name, which also names its suite."""
    folder: Path
    manifest: Manifest
    cases: list[AnyCase]
