"""The fields of HELM's files that are read, and the types that they must have."""

from typing import Any

from msgspec import Struct, field

Perturbation = dict[str, Any] | None


class Adapter(Struct):
    method: str = ""
    model: str | None = None
    model_deployment: str | None = None


class RunSpec(Struct):
    name: str | None = None
    groups: list[str] = []
    adapter_spec: Adapter = field(default_factory=Adapter)


class StatName(Struct, gc=False):
    name: str
    split: str | None = None
    sub_split: str | None = None
    perturbation: Perturbation = None


class Stat(Struct, gc=False):
    name: StatName
    mean: float | None = None


class StatsKey(Struct):
    instance_id: str
    train_trial_index: int
    perturbation: Perturbation = None


class InstanceStats(StatsKey, kw_only=True):
    stats: list[Stat]


class Text(Struct):
    text: str | None = None


class Reference(Struct):
    output: Text | str
    tags: list[str] = []


class Instance(Struct):
    id: str
    input: dict[str, Any] | str | None = None
    references: list[Reference] = []
    perturbation: Perturbation = None


class Request(Struct):
    prompt: str | None = None
    messages: Any = None


class Reply(Struct):
    success: bool = True
    completions: list[Text] = []
    error: str | None = None
    cached: bool = False
    request_datetime: float | None = None


class State(Struct):
    """One request, of which an instance may have several."""

    instance: Instance
    train_trial_index: int
    request: Request
    result: Reply | None = None
    reference_index: int | None = None
