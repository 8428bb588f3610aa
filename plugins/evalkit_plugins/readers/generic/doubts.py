"""Warns where the sampled values cast doubt on a mapping that the names chose."""

from evalkit import Notice
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import IDENTITY, paths_of
from evalkit_plugins.mapping.paths import FieldMap, map_option
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import PIN, Field, Sample

_LOOK_ALIKE = str.maketrans("\xa0\u2009\u202f‘’“”–—", "   ''\"\"--", "\xad\u200b\ufeff")


def doubt_mapping(sample: Sample, mapping: FieldMap) -> None:
    score, used = sample.at(mapping.get("score", ())), paths_of(mapping)
    has_verdict = bool(paths_of(mapping, ("passed", "checks")))

    # The core takes scores of 0 and 1 for verdicts, and one other value would undo that.
    said = set[str]().union(*(field.said for field in score))
    if said and said <= values.BITS and not has_verdict:
        cause = f"`{score[0]}` is read as the verdict too, as long as it is only ever 0 or 1"
        test = "<=0" if is_failure_name(score[0]) else ">=1"
        sample.warn("score-as-verdict", cause, PIN, passed=score[0] + test)

    suspects = [f for f in sample.fields if f.name == "error" or f.is_named(names.FLAG)]
    for field in [f for f in suspects if f.is_numeric() and f.said - values.BITS]:
        cause = f"`{field}` has numbers besides 0 and 1, so it is not read as"
        if field.name == "error" and field not in used:
            sample.warn("not-a-flag", f"{cause} an error", "if it is one", error=field)
        elif field in sample.grades and not has_verdict:
            sample.warn("not-a-flag", f"{cause} a verdict", "if 1 passes", passed=f"{field}>=1")

    if not paths_of(mapping, ("latency_ms", "latency_s")):
        for field in sample.filled("latency_ms", names.UNITLESS)[:1]:
            cause = f"`{field}` has no unit, so it is kept as metadata"
            purpose = f"for milliseconds, add {map_option(latency_ms=field)}, and for seconds"
            sample.warn("latency-unit", cause, purpose, latency_s=field)

    beside = [field for run in sample.numbers_beside_grades for field in run]
    if unread := [field for field in beside if field not in used + sample.grades]:
        cause = f"the numbers in `{'`, `'.join(unread)}` stand beside grades, but are not metrics"
        sample.warn("unread-numbers", cause, "if they are grades", metrics=",".join(unread))

    # Such texts are kept apart, since a test may be about just that difference.
    for field in sample.at(paths_of(mapping, IDENTITY)):
        if len({text.translate(_LOOK_ALIKE) for text in field.said}) < len(field.said):
            cause = f"some values of `{field}` differ only in a no-break space, a quote or a dash"
            advice = "they are kept apart, so spell them alike if they are the same"
            sample.notices.append(Notice("look-alikes", f"{cause}; {advice}"))


def doubt_checks(sample: Sample, checks: list[Field], grades: list[Field]) -> None:
    """Warn if flags that make the verdict look like systems, or tell no rows apart."""
    rule = f"a row passed if it has {' and '.join(f'`{check}`' for check in checks)}"
    parents, _, leaves = zip(*(check.rpartition(".") for check in checks), strict=True)
    verdicts = {values.VERDICT_WORDS.get(word) for check in checks for word in check.said}
    if leaves.count(leaves[0]) > 1 and "." not in "".join(parents):
        sample.warn("checks-or-systems", rule, "if those are systems", passed=f"*.{leaves[0]}")
    elif False not in verdicts and any(len(field.said) > 1 for field in grades):
        option = {"completed": checks[0]} if checks[0].name in names.CALL_FLAGS else {"checks": ""}
        cause = f"{rule}, but every row does, though their grades differ"
        sample.warn("constant-verdict", cause, "if that is not the verdict", **option)
