"""Warns where the sampled values cast doubt on a mapping that the names chose."""

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import IDENTITY, paths_of
from evalkit_plugins.mapping.paths import FieldMap, map_option
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Field, Sample

_LOOK_ALIKE = str.maketrans("\xa0\u2009\u202f‘’“”–—", "   ''\"\"--", "\xad\u200b\ufeff")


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

    beside = [field for run in sample.numbers_beside_grades for field in run]
    if unread := [field for field in beside if field not in used + sample.grades]:
        cause = f"the numbers in `{'`, `'.join(unread)}` stand beside grades, but are not metrics"
        sample.warn("unread-numbers", cause, "if they are grades", metrics=",".join(unread))

    # Such texts are kept apart, since a test may be about just that difference.
    for field in sample.at(paths_of(mapping, IDENTITY)):
        if len({text.translate(_LOOK_ALIKE) for text in field.said}) < len(field.said):
            cause = f"some values of `{field}` differ only in a no-break space, a quote or a dash"
            sample.warn("look-alikes", cause, "they are kept apart unless you spell them alike")


def doubt_checks(sample: Sample, mapping: FieldMap, grades: list[Field]) -> None:
    """Warn if flags that make the verdict look like systems, or fail no row."""
    checks = sample.at(mapping["checks"])
    rule = f"a row passed if it has {' and '.join(f'`{check}`' for check in checks)}"
    parents, _, leaves = zip(*(check.rpartition(".") for check in checks), strict=True)
    errors = sample.frame.column(*mapping.get("error", ())).parsed(values.error_text)
    cells = (c for check in checks for c, e in zip(check.cells, errors, strict=True) if not e)
    if leaves.count(leaves[0]) > 1 and "." not in "".join(parents):
        sample.warn("checks-or-systems", rule, "if those are systems", passed=f"*.{leaves[0]}")
    elif False not in map(values.VERDICT_WORDS.get, map(values.word, cells)):
        flag, grades_differ = checks[0], any(len(field.said) > 1 for field in grades)
        is_call = flag.name in names.CALL_FLAGS
        if grades_differ or flag.name == "status" or (is_call and any(errors)):
            option = {"completed": flag} if is_call else {"checks": ""}
            cause = f"{rule}, and by that rule no row fails"
            sample.warn("constant-verdict", cause, "if that is not the verdict", **option)
