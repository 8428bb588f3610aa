"""Infers a file's mapping: its rows, then each field."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from evalkit import JsonRows, Notice, RowError, Source
from evalkit_plugins.mapping import fields, values
from evalkit_plugins.mapping.fields import GRADES, ROW_NUMBER, exact_paths, paths_of, wide_pattern
from evalkit_plugins.mapping.paths import FieldMap, Frame, Row, map_option, plain
from evalkit_plugins.mapping.reader import Review, spelled_as_in
from evalkit_plugins.mapping.table import Finder, Table
from evalkit_plugins.readers.generic import doubts, names
from evalkit_plugins.readers.generic.field import Field
from evalkit_plugins.readers.generic.grades import choose_grades, choose_sentinel
from evalkit_plugins.readers.generic.guesses import inner_rows, possible_grades
from evalkit_plugins.readers.generic.header import find_csv
from evalkit_plugins.readers.generic.identity import Identity
from evalkit_plugins.readers.generic.layout import Layout
from evalkit_plugins.readers.generic.sample import Doubt, Sample
from evalkit_plugins.readers.generic.wide import doubt_one_system, find_wide

SAVE_AS_RECORDS = 'Save an object for each result, as `to_json(orient="records")` does in pandas.'
_CHOSEN_LATER = (*GRADES, "case", "system", "variant", "run")


class Inferred(NamedTuple):
    table: Table
    mapping: FieldMap
    notices: tuple[Notice, ...] = ()
    review: Review | None = None


def infer(source: Source, given: FieldMap) -> Inferred:
    """Complete the user's mapping. Raises a `Doubt` if the file can be read in several ways."""
    layout = Layout(source, source.document() if source.outline else {})
    if "rows" not in given and _is_saved_by_columns(source.outline):
        raise RowError("the file has an object for each column", hint=SAVE_AS_RECORDS)
    given = given | layout.choose(given)
    table = _find_table(source, layout, given)
    if not table.sample.rows:
        return Inferred(table, given)
    table, given = table.without_stars(given)
    as_written = Sample(table.sample)
    given |= _wide(as_written, given)
    table = table.reshaped(given)
    if not table.sample.rows:
        raise RowError(f"no field with a grade matches `{wide_pattern(given)}`")
    given = spelled_as_in(table, given)
    sample = Sample(table.sample, exact_paths(given, but=("case", "metrics")))
    of_vars = tuple(f"{path}." for path in given.get("vars", ()))
    in_vars = [field for field in sample.fields if field.startswith(of_vars)]
    like_grades = {f for f in in_vars if f.may_be_a_grade() or sample.is_grade_name(f)}
    sample.fields = [field for field in sample.fields if field not in like_grades]

    mapping = _by_name(sample)
    mapping = mapping | {"error": mapping.get("error", ()) + layout.errors} | given
    if not (sample.names_cases() or given.keys() & fields.NAMING_A_CASE):
        mapping["input"] = tuple(f for f in sample.fields if f.is_named(names.INPUT))[:1]
    grades = choose_grades(sample, mapping)
    if "score" in grades and not wide_pattern(given):  # a nested `F1*` is still a metric
        grades["score"] = tuple(path for path in grades["score"] if "*" not in path)
    mapping = grades | mapping
    if named := given.get("metrics"):  # the user's metrics add to the inferred ones
        covered = {match.path for path in named for match in table.sample.matches(path)}
        mapping["metrics"] += tuple(p for p in grades.get("metrics", ()) if p not in covered)

    is_lone = bool(source.outline) and not table.wrapper  # the file is a single row
    if is_lone and "case" not in given:
        _refuse_columns(sample)
    _require_grades(sample, mapping, is_lone=is_lone)
    _refuse_totals(sample, mapping, layout, is_lone=is_lone)
    mapping = Identity(sample, mapping, given).choose(table)
    if mapping["case"] == (ROW_NUMBER,) and "case" not in given:
        table = table.reshaped({"case": mapping["case"]})
    if "other_metrics" not in given and not mapping.get("metric_name"):
        mapping["other_metrics"] = tuple(f for f in sample.unused(mapping) if f.may_be_a_grade())

    doubts.doubt_mapping(sample, mapping)
    if given.keys().isdisjoint(("passed", "checks")):
        doubts.doubt_grades(sample, mapping)
    if given.keys().isdisjoint((*GRADES, "system")):
        doubt_one_system(sample)
    wrapper = layout.own if table.wrapper else Sample([{}])
    if table.is_small:
        doubts.doubt_size(sample, wrapper)
    _add_run_facts(mapping, given, sample, wrapper)

    mapping = {role: tuple(map(str, paths)) for role, paths in mapping.items()}
    known = {str(field) for field in sample.all.values() if field.values}.union(*mapping.values())
    settled = {*given, *filter(mapping.get, ("case", "task", "system"))}
    scales = []
    if "sentinel" in grades and "sentinel" not in given:
        scales = [*mapping["score"], *(str(f) for f in sample.grades if not f.is_flag)]
    review = partial(_review, mapping, known, settled, scales)
    return Inferred(table, mapping, (*layout.notices, *as_written.notices, *sample.notices), review)


def _find_table(source: Source, layout: Layout, given: FieldMap) -> Table:
    rows = given.get("rows", ())
    table = Table.find(source, find_csv(source), Finder(given, layout.inherited(rows)))
    if rows and not table.spans:
        found = ", ".join(holder.path for holder in layout.holders if holder.sample.frame.rows)
        hint = f"Rows are under: {found or 'nothing'}."
        raise RowError(f"{map_option(rows=','.join(rows))} matches no rows in this file", hint=hint)
    return table


def _wide(sample: Sample, given: FieldMap) -> FieldMap:
    """The additions to the mapping for a wide table, which has columns for each system."""
    if wide_pattern(given) == "*":
        is_verdict, verdicts = given.get("passed") == ("*",), values.VERDICT_WORDS.keys()
        shared = [
            str(field)
            for field in sample.at(sample.frame.names)
            if field.name in names.KNOWN
            or field in sample.case_names
            or values.TOTAL_LABEL.fullmatch(field)
            or not (field.distinct & verdicts if is_verdict else field.is_mostly(values.is_grade))
        ]
        return {"exclude": tuple(dict.fromkeys([*given.get("exclude", ()), *shared]))}
    found = find_wide(sample) if given.keys().isdisjoint((*GRADES, "system")) else {}
    if found:
        found["exclude"] = (*given.get("exclude", ()), *found["exclude"])
    return found


def _by_name(sample: Sample) -> FieldMap:
    """The roles that go to the field with the best name."""
    roles = [role for role in names.USUAL if role not in _CHOSEN_LATER]
    found = {role: (sample.filled(role) or sample.find(role))[:1] for role in roles}
    found["error"] = sample.find("error")
    others = [name for name in names.USUAL["output"] if name != "answer"]
    outputs = [*found["output"], *sample.find("output", others, nearest=True)]
    inputs = list(map(plain, found["input"]))
    if inputs == ["input"]:  # it may be only the text that an `instruction` applies to
        found["input"] = [*sample.find("input", ("instruction",))[:1], *found["input"]]
    elif inputs == ["text"] and found["prompt"] and not outputs:
        outputs, found["input"] = found["input"], []
    # Prefer the text to the whole response around it.
    texts = sample.at(f"{o}.{name}" for o in outputs[:1] for name in ("output", "content", "text"))
    found["output"] = [*(text for text in texts if text.values), *outputs]
    return {role: tuple(dict.fromkeys(paths)) for role, paths in found.items() if paths}


def _is_saved_by_columns(members: Mapping[str, object]) -> bool:
    """Whether the file has pandas' default layout: an object for each column, keyed by row."""
    firsts = [m["0"] for m in members.values() if type(m) is dict and "0" in m]
    return 1 < len(firsts) == len(members) and {str, dict} <= set(map(type, firsts))


def _refuse_columns(sample: Sample) -> None:
    """Refuse a single object in which a grade holds the values of all the cases."""
    holders = [f for f in sample.fields if isinstance(f.cells[0], dict | list | JsonRows)]
    keys = {field: [*_members(field.cells[0])] for field in holders}
    inputs = [keys.get(field) for field in sample.find("case") + sample.find("input")]
    if sample.is_one_result():
        holders = [field for field in holders if keys[field] in inputs]
    for field in holders:
        grades = _members(field.cells[0]).values()
        is_named = sample.is_grade_name(field) or field.is_named(names.PER_CASE)
        is_by_case = is_named and not any(map(names.GRADE.search, keys[field]))
        if grades and all(map(values.is_grade, grades)) and (is_by_case or "0" in keys[field]):
            cause = f"the file has only totals, or an object for each column, such as `{field}`"
            raise RowError(cause, hint=SAVE_AS_RECORDS)


def _members(holder: Row | list[object] | JsonRows) -> Row:
    return holder if type(holder) is dict else {str(n): item for n, item in enumerate(holder)}


def _require_grades(sample: Sample, mapping: FieldMap, *, is_lone: bool) -> None:
    if not paths_of(mapping, GRADES) and not all(sample.errors(mapping)):
        cause = "cannot tell which field holds the verdict or the score"
        if field := next(filter(Field.holds_grades_as_text, sample.fields), None):
            cause += f": `{field}` holds Python dicts, or JSON that the mapping must name"
        grades = [] if is_lone else possible_grades(sample, mapping)
        graded_rows = inner_rows(sample, mapping, only_graded=True)
        raise Doubt(sample, cause, *graded_rows, *grades, *inner_rows(sample, mapping))


def _refuse_totals(sample: Sample, mapping: FieldMap, layout: Layout, *, is_lone: bool) -> None:
    if sample.has("case") or paths_of(mapping, fields.NAMING_A_CASE):
        return
    tasks = [field for field in sample.case_names if field.name == "task"]  # may be benchmarks
    is_by_system = any(len(field.distinct) == len(field.cells) for field in sample.find("system"))
    has_counts = any(field.is_named(names.COUNT) for field in sample.fields if "*" not in field)
    hints = sample.case_names == tasks and (is_by_system or has_counts or "metric_name" in mapping)
    is_summary = hints or any(field.is_named(names.TOTAL) for field in sample.fields)
    has_flags = any(map(Field.is_verdict_flag, sample.grades))
    is_judged = has_flags or paths_of(mapping, ("passed", "checks", "output"))
    if (is_summary and not is_judged) or (is_lone and not sample.is_one_result()):
        cause = "the file seems to hold only totals, and no row for each case"
        if is_lone:
            keyed, cases = layout.keyed_by_case(), []
        else:
            keyed, cases = [], sample.case_names + list(filter(Field.is_prose, sample.fields))[:1]
        options = ({"case": str(field)} for field in cases)
        cause += ", unless its keys name the cases" if keyed else ""
        raise Doubt(sample, cause, *keyed, *inner_rows(sample, mapping), *options)


def _add_run_facts(mapping: FieldMap, given: FieldMap, sample: Sample, wrapper: Sample) -> None:
    """Add the wrapper's system, suite, time and run id. The rows may give the time instead."""
    times = sample.at(mapping.get("run", ())) + sample.filled("run", names.ROW_TIMES)
    times.sort(key=lambda field: field.name.endswith("id"))  # an id may only look like a time
    row_time = tuple(filter(Field.is_time, times))[:1]
    if mapping.get("run") and row_time:
        mapping.setdefault("time", row_time)
    wrapper.fields = [f for f in wrapper.fields if type(f.cells[0]) in (str, int, float)]
    for role, usual in {"system": names.USUAL["system"], **names.OF_THE_RUN}.items():
        found = wrapper.filled("system" if role == "system" else "input", usual, nearest=True)
        if role == "system":
            found = [field for field in found if type(field.cells[0]) is str]
        elif role == "time":
            found = [field for field in found if not field.is_named(names.OF_THE_DATASET)]
        # If `a.model` and `b.model` differ, neither describes the whole run.
        is_unanimous = len({f.cells[0] for f in found if f.name == found[0].name}) == 1
        if is_unanimous and role not in given and not mapping.get(role):
            mapping[role] = (found[0],)
    mapping.setdefault("time", row_time)


def _review(
    mapping: FieldMap, known: set[str], settled: set[str], scales: list[str], frame: Frame
) -> tuple[FieldMap, list[Notice]]:
    """Check a batch for what the sample may have missed: a -1, or a new field such as an error."""
    late = Sample(frame, known)
    doubts.doubt_minus_one(late, scales, bool(mapping.get("sentinel")))
    late.fields = [f for f in late.fields if f[:1] != "@" and f.values]
    if not late.fields:
        return {}, late.notices
    for role in {"case", "system"} - settled:
        for field in late.find(role):
            hint = f"Name the {role}, or ignore it with {map_option(**{role: ''})}."
            raise RowError(f"this row names a {role} in `{field}`, but most rows do not", hint=hint)
    found = {role: paths for role, paths in _by_name(late).items() if role not in ("input", "vars")}
    found["passed"] = tuple(late.find("passed", names.VERDICTS))
    found["score"] = tuple(late.find("score", names.SURE_SCORES))
    late.fields = late.unused(mapping)
    found["metrics"] = tuple(field for field in late.unused(found) if field in late.grades)
    if "sentinel" not in mapping:
        scales = [*found["score"], *found["metrics"]]
        found |= choose_sentinel(late.at(scales))
        doubts.doubt_minus_one(late, scales, bool(found.get("sentinel")))
    for field in filter(Field.may_be_a_grade, late.unused(found)):
        cause = f"few rows have `{field}`, and it is not read as a metric"
        late.warn("unread-grades", cause, "if it is a grade", metrics=field)
    paths = {role: tuple(map(str, p)) for role, p in found.items() if p and role not in settled}
    return paths, late.notices
