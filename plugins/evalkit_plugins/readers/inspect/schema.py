"""The fields of an Inspect log that are read, and the types that they must have."""

from typing import Any

from msgspec import Struct, field


class _Model(Struct, gc=False): ...


class Metric(_Model):
    name: str | None = None
    value: float | str | None = None
    """R's vitals writes NaN as text."""
    group: str | None = None
    """For a metric that gives several values, such as `frequency`, that metric's name."""
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def is_mean(self) -> bool:
        """Whether it is the plain mean of the values as numbers, by Inspect's usual rules.

        One with arguments may be anything: the `accuracy` of R's vitals is a percentage.
        """
        return self.name in ("accuracy", "mean") and not (self.group or self.params)


class ScoreRef(_Model):
    """An entry of `results.scores`, or the headline that points to one."""

    scorer: str | None = None
    name: str | None = None
    score: str | None = None
    reducer: str | None = None
    metric: str | None = None
    metrics: dict[str, Metric] = field(default_factory=dict)

    @property
    def measure(self) -> str:
        """The name of the result's metric that this entry summarises."""
        return ".".join(dict.fromkeys(filter(None, (self.scorer, self.name))))


class Results(_Model):
    scores: list[ScoreRef] = field(default_factory=list)
    headline: ScoreRef | None = None
    total_samples: int | None = None
    completed_samples: int | None = None
    scorer: ScoreRef | None = None
    """Log version 1 has one scorer, with `metrics` beside it, in place of `scores`."""
    metrics: dict[str, Metric] = field(default_factory=dict)


class Config(_Model):
    limit: Any = None
    sample_id: Any = None
    epochs_reducer: list[str] | None = None


class Dataset(_Model):
    samples: int | None = None
    sample_ids: list[Any] | None = None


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
    config: Config = field(default_factory=Config)
    dataset: Dataset = field(default_factory=Dataset)


class Step(_Model):
    solver: str
    params: dict[str, Any] | None = None


class Plan(_Model):
    steps: list[Step] = field(default_factory=list)
    config: dict[str, Any] | None = None


class Header(_Model):
    eval: Spec
    version: int = 2
    status: str = "started"
    plan: Plan = field(default_factory=Plan)
    results: Results | None = None
    invalidated: bool = False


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


class Invalidation(_Model):
    reason: str | None = None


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
    """Log version 1 has one score in place of `scores`."""
    error: Error | None = None
    invalidation: Invalidation | None = None
    limit: Limit | None = None
    model_usage: dict[str, Usage] | None = None
    role_usage: dict[str, Usage] | None = None
    total_time: float | None = None
    attachments: dict[str, str] | None = None
