"""The fields of schemas 0.2 and 0.3 that are read, and the types that they must have."""

from typing import Any

from msgspec import Struct, field


class _Model(Struct, gc=False): ...


class Evaluation(_Model):
    score: float | bool | None
    is_correct: bool | None = None


class Input(_Model):
    raw: str | None = None
    formatted: str | None = None
    reference: Any = None


class Output(_Model):
    raw: str | list[str] | None = None


class Message(_Model):
    role: str | None = None
    content: Any = None


class Tokens(_Model):
    input_tokens: float | None = None
    output_tokens: float | None = None
    total_tokens: float | None = None


class Performance(_Model):
    latency_ms: float | None = None
    generation_time_ms: float | None = None


class Grade(_Model):
    evaluation_id: str
    model_id: str
    sample_id: int | str
    evaluation: Evaluation
    evaluation_name: str = ""
    evaluation_result_id: str | None = None
    error: str | None = None
    metadata: dict[str, Any] | None = None


class Line(Grade):
    input: Input = field(default_factory=Input)
    output: Output | None = None
    messages: list[Message] | None = None
    interactions: list[Message] | None = None
    """What 0.2 calls the messages."""
    token_usage: Tokens | None = None
    performance: Performance | None = None


class MetricConfig(_Model):
    metric_name: str | None = None
    lower_is_better: bool | None = None


class Generation(_Model):
    generation_args: dict[str, Any] | None = None


class StandardError(_Model):
    value: float | None = None


class Uncertainty(_Model):
    standard_error: StandardError | None = None


class ScoreDetails(_Model):
    score: float | None = None
    uncertainty: Uncertainty | None = None


class Metric(_Model):
    evaluation_name: str = ""
    evaluation_result_id: str | None = None
    metric_config: MetricConfig = field(default_factory=MetricConfig)
    score_details: ScoreDetails = field(default_factory=ScoreDetails)
    generation_config: Generation | None = None


class Details(_Model):
    total_rows: int | None = None


class Aggregate(_Model):
    evaluation_results: list[Metric] = field(default_factory=list)
    evaluation_timestamp: str | float | None = None
    retrieved_timestamp: str | float | None = None
    detailed_evaluation_results: Details | None = None
