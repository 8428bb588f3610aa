"""Chooses which field is which, from the user's mapping and a sample of the rows."""

from collections.abc import Mapping, Sequence

from evalkit import RowError
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.names import USUAL, leaf, map_option, plain, spelling

Choices = dict[str, tuple[str, ...]]
"""The paths of each field. None at all means that the field is switched off."""

NAME_THE_GRADE = (
    f"Name it, as in {map_option('passed', 'FIELD')} or {map_option('score', 'FIELD')}. "
    f"Likewise {map_option('case', 'FIELD')} and {map_option('system', 'FIELD')}."
)
JOINED = ("case", "task", "system", "variant", "input", "metrics", "metadata")
"""Fields whose paths are parts of one value. For the others, the first that a row fills counts."""
_CHOSEN_LATER = ("case", "system", "variant", "passed", "score", "error")


def choose(sample: Frame, mapping: Mapping[str, tuple[str, ...]]) -> Choices:
    """Every field but those that `identify` chooses."""
    choices = {field: _mapped(sample, field, paths) for field, paths in mapping.items()}
    taken = {path for field, paths in choices.items() if field != "case" for path in paths}
    sample.paths = [path for path in sample.paths if path not in taken]
    found = {
        field: paths[:1]
        for field in USUAL
        if field not in _CHOSEN_LATER and (paths := _filled_first(sample, field))
    }
    _refine_texts(sample, found)
    choices = found | {"error": tuple(sample.candidates("error"))} | choices
    _choose_grades(sample, choices)
    return {field: paths for field, paths in choices.items() if paths or field in mapping}


def _mapped(sample: Frame, field: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    if field not in USUAL:
        hint = f"It takes: rows, {', '.join(USUAL)}."
        raise RowError(f"`mapping=...` has no field {field!r}", hint=hint)
    if not all(map(sample.spellings_of, paths)) and sample.spellings_of(",".join(paths)):
        paths = (",".join(paths),)  # one name, with a comma in it
    for path in paths:
        if not sample.spellings_of(path) and field != "error":  # which may be rare
            advice = f"Correct {map_option(field, path)}."
            raise sample.cannot_tell(f"no row has the field {path!r}", advice)
    return tuple((*sample.spellings_of(path), path)[0] for path in paths)


def _filled_first(sample: Frame, field: str) -> tuple[str, ...]:
    return tuple(sorted(sample.candidates(field), key=lambda path: not sample.values(path)))


def _refine_texts(sample: Frame, found: Choices) -> None:
    inputs = [plain(path) for path in found.get("input", ())]
    if inputs == ["input"]:  # which may be only the matter that an instruction is about
        found["input"] = (*sample.candidates("input", ("instruction",))[:1], *found["input"])
    elif inputs == ["text"] and "prompt" in found and "output" not in found:
        found["output"] = found.pop("input")
    for output in found.get("output", ()):  # prefer the text to the whole response around it
        inner = [f"{output}.{name}" for name in ("output", "content", "text")]
        found["output"] = (*[path for path in inner if path in sample.paths][:1], output)


def _choose_grades(sample: Frame, choices: Choices) -> None:
    verdicts = list(choices["passed"] if "passed" in choices else _filled_first(sample, "passed"))
    scores = list(choices["score"] if "score" in choices else _filled_first(sample, "score"))
    named = [p for p in scores if "." not in p and sample.is_numeric(p)] + sample.named_scores()
    if "score" not in choices:
        scores = [p for p in scores if not (verdicts and leaf(p) in names.LOOSE_SCORES)]
        if best := _unrivalled(sample, "score", scores) or _only_metric(sample, choices, verdicts):
            choices["score"] = best
    if "passed" not in choices:
        grades = [p for p in verdicts if leaf(p) not in names.CALL_FLAGS]
        grades += choices.get("score", ())
        flags = dict.fromkeys([*verdicts, *choices.get("status", ())])
        calls = [p for p in flags if grades and _is_about_the_call(sample, p, grades[0])]
        if calls:
            choices.setdefault("completed", tuple(calls))
        verdicts = [path for path in verdicts if path not in calls]
        if not verdicts and not choices.get("score") and len(sample.named_verdicts()) == 1:
            verdicts = sample.named_verdicts()
        if verdicts:
            choices["passed"] = _unrivalled(sample, "passed", verdicts)
    main = set(map(spelling, choices.get("score", ())))
    if (extra := [p for p in named if spelling(p) not in main]) and choices.get("metrics") != ():
        choices["metrics"] = tuple(dict.fromkeys([*choices.get("metrics", ()), *extra]))
    only_errors = any(
        all(map(values.error_text, sample.columns.get(p, [0]))) for p in choices["error"]
    )
    if not (choices.get("score") or choices.get("passed") or only_errors):
        cause = "cannot tell which field holds the verdict or the score"
        raise sample.cannot_tell(cause, NAME_THE_GRADE)


def _unrivalled(sample: Frame, field: str, paths: Sequence[str]) -> tuple[str, ...]:
    """The best of `paths`, and those that other rows have in its place."""
    standing = {match.path: match[:2] for match in sample.ranked(field)}
    chosen = list(paths[:1])
    for path in paths[1:]:
        pairs = zip(sample.first_of(chosen), sample.columns[path], strict=True)
        if all(None in pair for pair in pairs):
            chosen += [path] * (leaf(path) not in names.CALL_FLAGS)
        elif standing[path] == standing[chosen[0]]:
            raise sample.cannot_tell(
                f"cannot tell whether `{chosen[0]}` or `{path}` is the {field} field",
                f"Choose one, as in {map_option(field, chosen[0])}",
            )
    return tuple(chosen)


def _only_metric(sample: Frame, choices: Choices, verdicts: Sequence[str]) -> tuple[str, ...]:
    """Where nothing is called the score, a lone metric is it."""
    holders = choices.get("metrics", ())
    if verdicts:
        holders = tuple(path for path in holders if "score" in leaf(path))
    spoken_for = {path for field in names.NUMBERS for path in choices.get(field, ())}
    inner = [path for path in sample.paths if path.rpartition(".")[0] in holders]
    found = {*holders, *inner, *sample.named_scores()} - spoken_for
    numeric = tuple(filter(sample.is_numeric, found))
    return numeric if len(numeric) == 1 else ()


def _is_about_the_call(sample: Frame, flag: str, grade: str) -> bool:
    """Whether `success` says only that the model answered: if so, wrong answers have it too."""
    if leaf(flag) not in names.CALL_FLAGS:
        return False
    said = list(map(values.word, sample.columns[flag]))
    if not values.GRADING_WORDS.isdisjoint(said):
        return False
    earned = map(values.is_above_zero, sample.columns[grade])
    seen = set(zip(map(values.VERDICT_WORDS.get, said), earned, strict=True))
    if leaf(flag) == "status" and all(verdict is not False for verdict, _ in seen):
        return True
    passes_wrong_answers = (True, False) in seen or not values.ENDING_WORDS.isdisjoint(said)
    return passes_wrong_answers and (False, True) not in seen
