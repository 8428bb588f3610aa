"""Chooses which field is which, from the user's `--map` and a sample of the rows."""

from collections.abc import Mapping, Sequence

from evalkit import RowError
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.names import USUAL, plain

Choices = dict[str, tuple[str, ...]]
"""The paths of each field. None at all means that the field is switched off."""

NAME_THE_GRADE = (
    "Name it, as in --map passed=FIELD or --map score=FIELD. "
    "Likewise --map case=FIELD and --map system=FIELD."
)
_SEVERAL_PATHS = ("case", "task", "system", "input", "metrics", "metadata")
_CALL_WORDS = frozenset({"ok", "success", "succeeded", "failed", "failure"}) | values.ERROR_WORDS


def is_graded(sample: Frame) -> bool:
    usual = map(sample.candidates, ("passed", "score", "metrics"))
    return any(usual) or bool(_named_scores(sample))


def choose(sample: Frame, mapping: Mapping[str, tuple[str, ...]]) -> Choices:
    choices = {field: _mapped(sample, field, paths) for field, paths in mapping.items()}
    taken = {path for field, paths in choices.items() if field != "case" for path in paths}
    sample.paths = [path for path in sample.paths if path not in taken]
    for field in USUAL:
        if field not in ("case", "system", *choices) and (path := _best(sample, field)):
            choices[field] = (path,)
    if "system" not in choices and (paths := _shallowest(sample, "system")):
        choices["system"] = tuple(paths)
    _choose_grades(sample, choices, mapping)
    if "case" not in choices:
        choices["case"] = _choose_case(sample, choices)
    if choices.get("task") == choices["case"]:
        choices["task"] = ()
    return choices


def _mapped(sample: Frame, field: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    if field not in USUAL:
        raise RowError(f"--map has no field {field!r}", hint=f"It takes: rows, {', '.join(USUAL)}.")
    if len(paths) > 1 and field not in _SEVERAL_PATHS:
        raise RowError(f"--map {field} takes one path")
    for path in paths:
        if not sample.spellings_of(path) and field != "error":  # which may be rare
            raise sample.cannot_tell(f"no row has the field {path!r}", f"Correct --map {field}.")
    return tuple((*sample.spellings_of(path), path)[0] for path in paths)


def _best(sample: Frame, field: str) -> str | None:
    found = sample.ranked(field)
    found = [match for match in found if sample.values(match[2])] or found
    if not found:
        return None
    best = found[0][2]
    rivals = [path for *rank, path in found[1:] if tuple(rank) == found[0][:2]]
    for rival in rivals if field in ("score", "passed") else ():
        if not all(None in pair for pair in zip(sample.columns[best], sample.columns[rival])):  # noqa: B905
            raise sample.cannot_tell(
                f"cannot tell whether `{best}` or `{rival}` is the {field} field",
                f"Choose one, as in --map {field}={best}",
            )
    if field == "output":  # prefer the text to the whole response around it
        inner = (f"{best}.{name}" for name in ("output", "content", "text"))
        return next((path for path in inner if path in sample.paths), best)
    return best


def _shallowest(sample: Frame, field: str) -> list[str]:
    found = [match for match in sample.ranked(field) if sample.values(match[2])]
    by_spelling = {names.spelling(path): path for depth, _, path in found if depth == found[0][0]}
    return list(by_spelling.values())


def _named_scores(sample: Frame) -> list[str]:
    return [path for path in sample.paths if plain(path).endswith("score") and "." not in path]


def _is_numeric(sample: Frame, path: str) -> bool:
    found = sample.values(path)
    return bool(found) and all(map(values.is_number, found))


def _choose_grades(sample: Frame, choices: Choices, mapping: Mapping[str, object]) -> None:
    if "metrics" not in mapping:
        main = {plain(path) for path in choices.get("score", ())}
        others = [p for p in sample.candidates("score") + _named_scores(sample) if "." not in p]
        if extra := [p for p in others if plain(p) not in main and _is_numeric(sample, p)]:
            choices["metrics"] = tuple(dict.fromkeys([*choices.get("metrics", ()), *extra]))
    if "score" not in choices:
        holders = choices.get("metrics", ())
        inner = [path for path in sample.paths if path.rpartition(".")[0] in holders]
        metrics = [path for path in (*holders, *inner) if _is_numeric(sample, path)]
        if len(metrics) == 1:
            choices["score"] = (metrics[0],)
    # Beside a score, `status: success` says that the call went through, not that it passed.
    status = choices.get("status")
    if status and status == choices.get("passed") and choices.get("score"):
        words = set(map(values.word, sample.values(status[0])))
        if "passed" not in mapping and words <= _CALL_WORDS:
            choices["passed"] = ()
    only_errors = any(len(sample.values(p)) == len(sample.rows) for p in choices.get("error", ()))
    if not (choices.get("score") or choices.get("passed") or only_errors):
        cause = "cannot tell which field holds the verdict or the score"
        raise sample.cannot_tell(cause, NAME_THE_GRADE)


def _choose_case(sample: Frame, choices: Choices) -> tuple[str, ...]:
    """The id's path, or none if the input stands for the case."""
    systems = choices.get("system", ())
    content = choices.get("input") or choices.get("vars") or choices.get("prompt")
    ids = _shallowest(sample, "case")
    if len(ids) > 1:
        ids = _narrowed(sample, ids, content, systems)
    if not ids and not content:
        ids = sample.candidates("case", names.LAST_RESORT_CASES + names.POSITIONS)[:1]
    if len(ids) > 1 or not (ids or content):
        which = f"whether `{ids[0]}` or `{ids[1]}`" if ids else "which field"
        raise sample.cannot_tell(
            f"cannot tell {which} names the case",
            f"Name it, as in --map case={ids[0] if ids else 'FIELD'}. "
            "Several fields may be joined with commas.",
        )
    return () if ids and content and _counts_rows(sample, ids[0], content, systems) else tuple(ids)


def _narrowed(
    sample: Frame, ids: list[str], content: Sequence[str] | None, systems: Sequence[str]
) -> list[str]:
    """Of several ids, the one that names the case, or all that still may."""
    if content:
        ids = [path for path in ids if sample.determines([path, *systems], content[0])] or ids
    named = [path for path in ids if plain(path) not in names.ROW_OR_CASE_IDS]
    sure = [path for path in named if plain(path) not in names.LOOSE_CASE_IDS]
    if sure or (named and (content or sample.is_unique([*named, *systems]))):
        ids = named
    for path in ids:
        may_count_rows = path not in named and sample.is_unique([path])
        if not may_count_rows and all(sample.determines([path], other) for other in ids):
            return [path]
    return ids


def _counts_rows(sample: Frame, path: str, content: Sequence[str], systems: Sequence[str]) -> bool:
    """Whether a plain `id` is the row's own: no two rows share it, yet systems share inputs."""
    return (
        plain(path) in names.ROW_OR_CASE_IDS
        and sample.is_unique([path])
        and not all(sample.determines(content, system) for system in systems)
    )
