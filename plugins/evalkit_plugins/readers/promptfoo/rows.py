"""The one mapping from a Promptfoo row to a result."""

import re
from collections.abc import Sequence
from typing import Any

from evalkit import (
    Case,
    Check,
    Result,
    RowError,
    System,
    as_text,
    checked,
    digest,
    mask,
    mask_urls,
    safe_config,
)
from evalkit_plugins.matching.positions import GENERATED_NAME
from evalkit_plugins.readers.promptfoo.columns import Column
from evalkit_plugins.readers.promptfoo.figures import figure_terms
from evalkit_plugins.readers.promptfoo.loose import tidied
from evalkit_plugins.readers.promptfoo.named_scores import named_scores
from evalkit_plugins.readers.promptfoo.schema import Grade, IndexedRow, Prompt, Response, Row, Test

_ASSERTION_FAILED, _ERRORED = 1, 2
_STRIPPED_PROMPT = "[prompt stripped]"
_RED_TEAM_FACTS = ("pluginId", "strategyId", "severity", "originalText")
_PLAIN_ASSERTION_FIELDS = frozenset({"type", "value", "metric", "threshold", "weight"})
_WEBHOOKS = ("webhook", "not-webhook")
_LOCAL_PROVIDERS = ("ollama:", "llama:", "localai:", "transformers:", "docker:")
_NO_PROMPT, _NO_RESPONSE = Prompt(), Response()


class RowMapper:
    """Converts rows to results. `columns` is the file's description of its columns, if any."""

    def __init__(self, columns: Sequence[Column] = ()) -> None:
        self._columns = columns
        self._systems: dict[tuple[object, ...], System] = {}
        self._last_seen: object = None
        self._last_case: Case | None = None

    def __call__(self, given: dict[str, Any], schema: type[Row] = IndexedRow) -> Result:
        try:
            row = checked(given, schema)
        except RowError:
            row = checked(tidied(given), schema)
        prompt = row.prompt or _NO_PROMPT
        response = row.response or row.provider_response or _NO_RESPONSE
        grade = row.grading_result
        checks, broken = _checks(grade) if grade else ([], [])
        error, reason = None, (grade and grade.reason) or row.error
        if not row.success:
            error = _error(row, response, checks, broken)
            reason = None if error else reason
        tokens = response.token_usage or row.token_usage
        if tokens and not (tokens.total or tokens.prompt or tokens.completion):
            tokens = None
        return Result(
            case=self._case(row, prompt, response),
            system=self._system(row, prompt),
            passed=row.success,
            score=row.score,
            error=error,
            reason=reason,
            prompt=None if prompt.raw == _STRIPPED_PROMPT else prompt.raw,
            output=response.output,
            latency_ms=row.latency_ms,
            cost=_cost(row, response),
            input_tokens=tokens.prompt if tokens else None,
            output_tokens=tokens.completion if tokens else None,
            total_tokens=tokens.total if tokens else None,
            cached=bool(response.cached),
            metrics=named_scores(row, checks, broken),
            checks=checks,
            id=row.id,
            trial=row.repeat_index,
            # A file that describes its columns has their totals too.
            figure_terms=() if self._columns else figure_terms(row, checks),
        )

    def _case(self, row: Row, prompt: Prompt, response: Response) -> Case:
        """The row's case. Consecutive rows of one test share one `Case`."""
        seen = (row.test_idx, row.test_case, row.vars, row.metadata, response.prompt)
        if self._last_case is None or seen != self._last_seen or row.test_idx is None:
            self._last_seen, self._last_case = seen, _case(row, prompt, response)
        return self._last_case

    def _system(self, row: Row, prompt: Prompt) -> System:
        provider, number = row.provider, row.prompt_idx
        variant = prompt.label or prompt.display
        key = (number, provider.id, provider.label, variant, provider.config is None)
        if system := self._systems.get(key):
            return system
        name, template, config = provider.label or provider.id, None, provider.config
        # A row's prompt config is overlaid with its test's options, which are not the system's.
        options = row.test_case.options or {}
        prompt_config = {n: v for n, v in (prompt.config or {}).items() if n not in options}
        if number is not None and 0 <= number < len(self._columns):
            column = self._columns[number]
            template = None if column.template == _STRIPPED_PROMPT else column.template
            if config is None and column.provider == name:
                config = column.config
            if isinstance(column.prompt_config, dict):
                prompt_config = column.prompt_config
        if config is not None:
            config = config | prompt_config
        self._systems[key] = System(name, provider.id, variant, number, template, config)
        return self._systems[key]


def _case(row: Row, prompt: Prompt, response: Response) -> Case:
    test, noted = row.test_case, row.metadata or {}
    variables, metadata = test.vars or row.vars, test.metadata
    if variables and (sent := noted.get("redteamFinalPrompt") or response.prompt):
        variables = _before_display(variables, sent, prompt)
    if "pluginId" in noted:  # the rest of the row's metadata may be the response's
        metadata = {n: noted[n] for n in _RED_TEAM_FACTS if n in noted} | (metadata or {})
    expected = [_safe_assertion(assertion) for assertion in test.assertions or ()]
    if test.threshold is not None:
        expected.append({"threshold": test.threshold})
    stores = test.options and test.options.get("storeOutputAs")
    description = as_text(test.description)
    if description and re.fullmatch(GENERATED_NAME, description):
        description = None
    return Case(
        vars=variables,
        description=description,
        expected=expected or None,
        metadata=metadata,
        test=row.test_idx,
        runtime_vars=(str(stores),) if stores else (),
        settings=_own_settings(test) if test.options or test.provider else None,
    )


def _own_settings(test: Test) -> str | None:
    """A digest of a test's own prefix, suffix and provider, which change the call it makes."""
    provider, options = test.provider, test.options or {}
    if isinstance(provider, dict):
        provider = provider.get("label") or provider.get("id")
    provider = provider and re.sub("^file://.*/", "", mask_urls(str(provider)))
    settings = options.get("prefix"), options.get("suffix"), provider
    return digest(settings) if any(settings) else None


def _before_display(variables: dict[str, Any], sent: Any, prompt: Prompt) -> dict[str, Any]:
    """Undo what printing the table does: it overwrites a var with the prompt that was sent.

    The rendered prompt still holds the true value. Where the template does not let it be cut
    out, the var is left out, since it would be different in every run.
    """
    rendered, restored = str(prompt.raw), dict(variables)
    for name, value in variables.items():
        if value == sent and str(sent) not in rendered:
            around = re.split(rf"\{{\{{\s*{re.escape(name)}\s*\}}\}}", prompt.label or "")
            found = re.fullmatch("(.*)".join(map(re.escape, around[:2])), rendered, re.DOTALL)
            if found and len(around) == 2:
                restored[name] = found[1]
            else:
                del restored[name]
    return restored


def _safe_assertion(assertion: Any) -> Any:
    """An assertion without its grader's secrets, so that rotating one does not edit the case."""
    if type(assertion) is not dict:
        return assertion
    if assertion.get("type") in _WEBHOOKS:
        assertion = assertion | {"value": _safe_value(assertion.get("value"))}
    if assertion.keys() <= _PLAIN_ASSERTION_FIELDS:
        return assertion
    safe = dict(assertion)
    for name in safe.keys() - _PLAIN_ASSERTION_FIELDS:
        value = safe[name]
        if name == "assert" and isinstance(value, list):
            safe[name] = [_safe_assertion(child) for child in value]
        elif name == "config" and isinstance(value, dict):
            safe[name] = safe_config(value)
        elif name == "provider" and isinstance(value, dict):
            config = value.get("config")
            rest = dict(config) if isinstance(config, dict) else {}
            rest |= {n: v for n, v in value.items() if n not in ("id", "label", "config")}
            safe[name] = {"id": _safe_value(value.get("id")), "config": safe_config(rest)}
        else:
            safe[name] = _safe_value(value)
    return safe


def _safe_value(value: Any) -> Any:
    """Mask only a text's URLs, since stored variants depend on it. The core masks the rest."""
    return mask_urls(value) if isinstance(value, str) else mask(value)


def _checks(grade: Grade) -> tuple[list[Check], list[Check]]:
    """Each assertion once, and those among them whose grader broke.

    The children of an `assert-set` are also listed at the top level, so nesting is not followed.
    """
    checks, broken = [], []
    for part in grade.component_results or ([grade] if grade.assertion else ()):
        if part is None:
            continue
        notes = part.metadata if type(part.metadata) is dict else {}
        assertion = part.assertion or notes.get("assertionSet") or {}
        check = Check(
            assertion.get("type") or ("assert-set" if part.component_results else "unknown"),
            None if part.passed is None else bool(part.passed),
            part.score if type(part.score) in (int, float) else None,
            part.reason,
            assertion.get("metric"),
            assertion.get("value"),
        )
        checks.append(check)
        if check.name in _WEBHOOKS:
            check.expected = _safe_value(check.expected)
        if notes.get("graderError"):
            check.passed = check.score = None
            broken.append(check)
    return checks, broken


def _error(row: Row, response: Response, checks: list[Check], broken: list[Check]) -> str | None:
    """Why a row that did not succeed was never graded, if that is so."""
    if broken and not any(c.passed is False and c.name != "assert-set" for c in checks):
        return f"the grader failed: {broken[0].reason}"
    was_graded = row.failure_reason == _ASSERTION_FAILED or row.grading_result is not None
    was_answered = response.output is not None and not response.error
    if row.failure_reason == _ERRORED or not (was_graded or was_answered):
        return as_text(row.error or response.error) or "no output"
    return None


def _cost(row: Row, response: Response) -> float | None:
    """The row's cost. A 0 means that none was reported, unless the model is local."""
    cost, provider = row.cost or response.cost, row.provider.id or ""
    if cost is None and provider.startswith(_LOCAL_PROVIDERS) and not provider.endswith("cloud"):
        return 0.0
    return cost
