"""The fields of an Inspect log that are read, and the types that they must have."""

from typing import Any

from msgspec import Struct, field


class _Model(Struct, gc=False): ...


class ScoreRef(_Model):
    """An entry of `results.scores`, or the headline that points to one."""

    scorer: str | None = None
    name: str | None = None
    score: str | None = None
    reducer: str | None = None


class Results(_Model):
    scores: list[ScoreRef] = field(default_factory=list)
    headline: ScoreRef | None = None
    scorer: ScoreRef | None = None
    """Log version 1 has just this one."""


class Scorer(_Model):
    name: str
    metrics: Any = None


class Spec(_Model):
    task: str
    model: str
    task_id: str | None = None
    eval_id: str | None = None
    created: str | None = None
    model_base_url: str | None = None
    model_args: dict[str, Any] | None = None
    model_generate_config: dict[str, Any] | None = None
    model_roles: dict[str, Any] | None = None
    packages: dict[str, str] | None = None
    scorers: list[Scorer] | None = None
    headline_metric: ScoreRef | None = None


class Step(_Model):
    solver: str
    params: dict[str, Any] | None = None


class Plan(_Model):
    steps: list[Step] = field(default_factory=list)
    config: dict[str, Any] | None = None


class Header(_Model):
    version: int
    eval: Spec
    status: str = "started"
    plan: Plan = field(default_factory=Plan)
    results: Results | None = None


class Part(_Model):
    type: str = "text"
    text: str = ""


class Message(_Model):
    role: str | None = None
    content: str | list[Part] | None = None


class Choice(_Model):
    message: Message


class Usage(_Model):
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    total_cost: float | None = None


class Output(_Model):
    completion: str | None = None
    choices: list[Choice] = field(default_factory=list)
    usage: Usage | None = None


class Score(_Model):
    value: Any
    explanation: str | None = None


class Error(_Model):
    message: str


class Limit(_Model):
    type: str


class Sample(_Model):
    id: int | str
    epoch: int
    input: str | list[Message]
    target: Any = None
    uuid: str | None = None
    metadata: dict[str, Any] | None = None
    output: Output = field(default_factory=Output)
    scores: dict[str, Score] | None = None
    score: Score | None = None
    """Log version 1 has just this one."""
    error: Error | None = None
    limit: Limit | None = None
    model_usage: dict[str, Usage] | None = None
    role_usage: dict[str, Usage] | None = None
    total_time: float | None = None
    attachments: dict[str, str] | None = None
