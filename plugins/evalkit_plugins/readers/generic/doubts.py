"""Warns where the sampled values cast doubt on a mapping that the names chose."""

import re
from itertools import compress

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import paths_of
from evalkit_plugins.mapping.paths import FieldMap, map_option, operands
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Field, Sample

_MOST_LABELS = 8
_SHARE = re.compile(r"0([.,]\d+)?|1([.,]0+)?")


def doubt_mapping(sample: Sample, mapping: FieldMap) -> None:
    used, has_verdict = paths_of(mapping), bool(paths_of(mapping, ("passed", "checks")))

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

    for field in sample.at(paths_of(mapping, ("system", "variant", "task"))):
        if len({" ".join(text.split()) for text in field.said}) < len(field.said):
            cause = f"some values of `{field}` differ only in their spaces"
            sample.warn("look-alikes", cause, "they are kept apart unless you spell them alike")


def doubt_unread(sample: Sample, mapping: FieldMap) -> None:
    """Name the fields that look like grades, unless the mapping or another warning has them."""
    used = {operands(path)[0] for path in paths_of(mapping)}.union(sample.grades, sample.advised)
    free = [field for field in sample.fields if used.isdisjoint((field, field.partition(".")[0]))]
    free = [field for field in free if not field.is_named(names.OF_THE_CASE)]
    beside = {field for run in sample.numbers_beside_grades for field in run}
    passes = _passes(sample, mapping)
    if unread := [f for f in free if f in beside or _varies_like_a_grade(f, passes)]:
        cause = f"the values in `{'`, `'.join(unread)}` are not read as metrics"
        sample.warn("unread-grades", cause, "if they are grades", metrics=",".join(unread))
    for field in free:
        if field.holds_python_grades():
            cause = f"`{field}` holds Python dicts, which are not read"
            sample.warn("unread-grades", cause, "write them as JSON")
        elif not any(passes) and sample.is_grade_name(field) and _is_label(field):
            cause = f"`{field}` is named like a grade, but its words are not read as one"
            sample.warn("unread-grades", cause, "to say which passes", passed=f"{field}==VALUE")


def _passes(sample: Sample, mapping: FieldMap) -> list[bool]:
    """Whether each row has a verdict, and passed."""
    frame, checks = sample.frame, mapping.get("checks", ())
    verdicts = mapping.get("passed", ())
    columns = map(frame.column, checks) if checks and not verdicts else [frame.column(*verdicts)]
    stated = (column.parsed(values.stated_verdict) for column in columns)
    return list(map(all, zip(*stated, strict=True)))


def _is_label(field: Field) -> bool:
    """Whether it has a few words that recur."""
    most = min(_MOST_LABELS, len(field.values) // 2)
    return 1 < len(field.said) <= most and all(said[:1].isalpha() for said in field.said)


def _varies_like_a_grade(field: Field, passes: list[bool]) -> bool:
    """True of numbers from 0 to 1, and of a flag unless passing rows have both of its values."""
    if len(field.said) < 2 or not names.is_unknown(field):
        return False
    if field.is_flag:
        return not {True, False}.issubset(map(values.stated_verdict, compress(field.cells, passes)))
    return all(map(_SHARE.fullmatch, field.said))


def doubt_checks(sample: Sample, mapping: FieldMap, grades: list[Field]) -> None:
    """Warn if flags that make the verdict look like systems, or fail no row."""
    checks = sample.at(mapping["checks"])
    rule = f"a row passed if it has {' and '.join(f'`{check}`' for check in checks)}"
    parents, _, leaves = zip(*(check.rpartition(".") for check in checks), strict=True)
    errors = sample.frame.column(*mapping.get("error", ())).parsed(values.error_text)
    cells = (c for check in checks for c, e in zip(check.cells, errors, strict=True) if not e)
    if leaves.count(leaves[0]) > 1 and "." not in "".join(parents):
        sample.warn("checks-or-systems", rule, "if those are systems", passed=f"*.{leaves[0]}")
    elif False not in map(values.stated_verdict, cells):
        flag, grades_differ = checks[0], any(len(field.said) > 1 for field in grades)
        is_call = flag.name in names.CALL_FLAGS
        if grades_differ or flag.name == "status" or (is_call and any(errors)):
            option = {"completed": flag} if is_call else {"checks": ""}
            cause = f"{rule}, and by that rule no row fails"
            sample.warn("constant-verdict", cause, "if that is not the verdict", **option)
