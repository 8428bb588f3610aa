"""The mapping from an Inspect sample to a result."""

from collections.abc import Mapping
from typing import Any

from evalkit import Case, Result, brief, checked
from evalkit_plugins.readers.common import milliseconds
from evalkit_plugins.readers.inspect.header import system
from evalkit_plugins.readers.inspect.schema import Header, Message, Sample, Usage
from evalkit_plugins.readers.inspect.scores import ScoreReader

_ATTACHMENT = "attachment://"
_GRADER_ROLES = ("grader", "judge")
_NAME_WIDTH = 80


class SampleMapper:
    def __init__(self, header: Header) -> None:
        self._spec = header.eval
        self._system = system(header)
        self._scores = ScoreReader(header)

    def __call__(self, row: dict[str, Any]) -> Result:
        sample = checked(row, Sample)
        checks, main = ([], None) if sample.invalidation else self._scores.read(sample)
        result = Result(
            case=_case(sample, self._spec.task),
            system=self._system,
            score=main.score if main else None,
            error=_error(sample),
            reason=main.reason if main else None,
            output=_output(sample),
            latency_ms=milliseconds(sample.total_time),
            metrics={c.metric: c.score for c in checks if c.metric and c.score is not None},
            checks=checks,
            id=sample.uuid or self._id_without_uuid(sample),
            trial=sample.epoch - 1,
            metadata={"limit": sample.limit.type} if sample.limit else None,
        )
        if usage := self._own_usage(sample):
            result.input_tokens, result.output_tokens = _all_input(usage), usage.output_tokens
            result.total_tokens, result.cost = usage.total_tokens, usage.total_cost
        return result

    def _id_without_uuid(self, sample: Sample) -> str | None:
        """An id that survives a retry, since only a log and its retries share a `task_id`."""
        spec = self._spec
        return spec.task_id and f"{spec.task_id}:{spec.model}:{sample.id}:{sample.epoch}"

    def _own_usage(self, sample: Sample) -> Usage | None:
        """What the model under test used, minus what it used as its own grader."""
        if not sample.model_usage:
            return sample.output.usage
        usage = sample.model_usage.get(self._spec.model)
        for role, share in (sample.role_usage or {}).items():
            is_grader = any(word in role for word in _GRADER_ROLES)
            if usage and is_grader and self._model_has_role(role, sample):
                usage = _subtract(usage, share)
        return usage

    def _model_has_role(self, role: str, sample: Sample) -> bool:
        assigned = (self._spec.model_roles or {}).get(role)
        if isinstance(assigned, dict):
            return assigned.get("model") == self._spec.model
        return len(sample.model_usage or ()) == 1


def _case(sample: Sample, task: str) -> Case:
    attachments, given = sample.attachments or {}, sample.input
    name = None if str(sample.id).isdigit() else str(sample.id)
    content: object
    if isinstance(given, str):
        content = _attached(given, attachments)
    else:
        # Messages also carry ids that are new in every run, and must not reach the key.
        content = messages = [{"role": m.role, "content": _text(m, attachments)} for m in given]
        name = name or (brief(messages[-1]["content"] or "", _NAME_WIDTH) if messages else None)
    return Case(
        id=str(sample.id),
        id_is_position=True,
        task=task,
        input=content,
        description=name,
        expected=sample.target or None,
        metadata=sample.metadata,
    )


def _error(sample: Sample) -> str | None:
    if sample.invalidation:
        return f"invalidated: {sample.invalidation.reason or 'no reason was given'}"
    return (sample.error.message or "unknown error") if sample.error else None


def _output(sample: Sample) -> str | None:
    output, attachments = sample.output, sample.attachments or {}
    if output.completion:
        return _attached(output.completion, attachments)
    return _text(output.choices[0].message, attachments) if output.choices else None


def _text(message: Message, attachments: Mapping[str, str]) -> str:
    """A message's text, without reasoning, and with a marker such as `[image]` for other parts."""
    if not isinstance(message.content, list):
        return _attached(message.content or "", attachments)
    return "\n".join(
        _attached(part.text, attachments) if part.type == "text" else f"[{part.type}]"
        for part in message.content
        if part.type != "reasoning"
    )


def _attached(text: str, attachments: Mapping[str, str]) -> str:
    return attachments.get(text[len(_ATTACHMENT) :], text) if text.startswith(_ATTACHMENT) else text


def _all_input(usage: Usage) -> int:
    """Input tokens plus cached ones, unless the total shows that they are included already."""
    cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    # Older versions of Inspect include them.
    are_apart = usage.input_tokens + cached + usage.output_tokens <= usage.total_tokens
    return usage.input_tokens + cached if are_apart else usage.input_tokens


def _subtract(usage: Usage, share: Usage) -> Usage:
    return Usage(
        input_tokens=_all_input(usage) - _all_input(share),
        output_tokens=usage.output_tokens - share.output_tokens,
        total_tokens=usage.total_tokens - share.total_tokens,
        total_cost=usage.total_cost and usage.total_cost - (share.total_cost or 0),
    )
