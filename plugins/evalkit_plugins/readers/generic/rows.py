"""The one mapping from generic rows to results, a column at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from attrs import frozen

from evalkit import Case, RowError, System, mask
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import Choices
from evalkit_plugins.readers.generic.fields import Fields
from evalkit_plugins.readers.generic.frame import Frame

_NUMBERS = ("latency_ms", "cost", "input_tokens", "output_tokens", "total_tokens", "trial")
_TELLING = ("passed", "score", "output", "error", "status")


@frozen
class RowMapper:
    choices: Choices
    decimals: values.Decimals
    joins_system: bool
    """Whether all of a system's fields make its name, rather than only those that are needed."""

    def __call__(self, rows: Sequence[dict[str, Any]]) -> dict[str, Sequence[Any]]:
        fields = Fields(Frame(rows), self.choices)
        number = partial(values.number, decimals=self.decimals)
        columns = {name: fields.parsed(name, number, ready=(int, float)) for name in _NUMBERS}
        if fields.paths["latency_s"] and not fields.paths["latency_ms"]:
            columns["latency_ms"] = fields.parsed(
                "latency_s", lambda s: (n := number(s)) and n * 1000
            )
        return columns | {
            **self._grades(fields),
            "case": self._cases(fields),
            "system": self._systems(fields),
            "prompt": fields.raw("prompt"),
            "output": fields.parsed("output", _safe_output, ready=(str,)),
            "cached": list(map(bool, fields.parsed("cached", values.verdict, ready=(bool,)))),
            "metrics": self._metrics(fields),
            "id": fields.parsed("row_id", values.label),
            "metadata": fields.unused(),
        }

    def _grades(self, fields: Fields) -> dict[str, Sequence[Any]]:
        passed = fields.parsed("passed", values.verdict, ready=(bool,))
        scores = fields.parsed("score", partial(values.score, decimals=self.decimals), (int, float))
        errors, reasons = fields.parsed("error", values.error_text), list(fields.raw("reason"))
        for field in ("status", "passed", "score"):
            for row, word in fields.words(field):
                if word in values.ERROR_WORDS:
                    errors[row] = errors[row] or word
                elif field == "score" and passed[row] is None and word.isalpha():
                    passed[row] = values.VERDICT_WORDS.get(word)
        for row, (verdict, error) in enumerate(zip(passed, errors, strict=True)):
            if verdict and error:  # it was graded after all
                reasons[row], errors[row] = reasons[row] or error, None
            elif verdict is None and scores[row] is None and not fields.has_any(row, _TELLING):
                raise RowError("the row is not a result: it has no verdict, score, output or error")
        return {"passed": passed, "score": scores, "error": errors, "reason": reasons}

    def _cases(self, fields: Fields) -> list[Case]:
        id_paths = self.choices["case"]
        is_position = any(names.plain(path) in names.POSITIONS for path in id_paths)
        has_content = id_paths or self.choices.get("input") or self.choices.get("vars")
        described = zip(
            fields.raw("case"),
            fields.raw("input" if has_content else "prompt"),
            fields.parsed("vars", values.as_object, ready=(dict,)),
            fields.raw("task"),
            fields.raw("description"),
            fields.raw("expected"),
            fields.parsed("metadata", values.as_object, ready=(dict,)),
            strict=True,
        )
        cases: list[Case] = []
        previous = None
        for facts in described:
            # Python takes 1 and true for equal, so only an id or a text shows a case again.
            if facts == previous and (id_paths or type(facts[1]) is str):
                cases.append(cases[-1])
                continue
            case_id, given, variables, task, description, *rest = previous = facts
            case_id, task, description = map(values.label, (case_id, task, description))
            if not id_paths and variables is None and type(given) is dict:
                given, variables = None, given
            if case_id is None and (id_paths or (given is None and not variables)):
                raise fields.missing("case", "input", "vars", "prompt")
            case = Case(case_id, given, variables, task, description, *rest)
            case.id_is_position = is_position
            cases.append(case)
        return cases

    def _systems(self, fields: Fields) -> Sequence[System]:
        if "system" not in self.choices and any(fields.raw("system")):
            raise RowError(
                f"this row names a system in `{fields.paths['system'][0][0]}`, "
                "but the first rows do not",
                hint="Give every row a system, or add --map system= to read them all as one.",
            )
        if not self.choices.get("system"):
            return [System()] * fields.size
        parts = [fields.labels(spellings) for spellings in fields.paths["system"]]
        keys = list(zip(*parts, strict=True))
        systems = {}
        for key in set(keys):
            labels = [text for part in key if (text := values.label(part))]
            if not labels:
                raise fields.missing("system")
            name, *rest = ["/".join(labels)] if self.joins_system else labels
            systems[key] = System(name, variant="/".join(rest) or None)
        return [systems[key] for key in keys]

    def _metrics(self, fields: Fields) -> Sequence[dict[str, float] | None]:
        if not fields.paths["metrics"]:
            return [None] * fields.size
        metrics: list[dict[str, float]] = [{} for _ in range(fields.size)]
        for spellings in filter(None, fields.paths["metrics"]):
            parse = partial(values.metrics, name=spellings[0].strip(), decimals=self.decimals)
            for named, found in zip(
                metrics, fields.parse(spellings, "metrics", parse), strict=True
            ):
                named.update(found or ())
        return metrics


def _safe_output(value: Any) -> Any:
    """An object there may be a provider's whole response."""
    return mask(value) if type(value) is dict else value
