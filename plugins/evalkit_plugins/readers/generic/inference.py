"""Infers a file's mapping: its rows, then each field."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from evalkit import CsvRows, Notice, RowError, Source
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.convert import exact_paths, wide_pattern
from evalkit_plugins.mapping.paths import FieldMap, Frame, map_option, plain
from evalkit_plugins.mapping.reader import named_by, reshaped, spelled_as_in
from evalkit_plugins.mapping.table import ROW_NUMBER, Table
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.grades import GRADES, choose_grades, find_wide
from evalkit_plugins.readers.generic.guesses import possible_grades
from evalkit_plugins.readers.generic.identity import Identity
from evalkit_plugins.readers.generic.layout import Layout
from evalkit_plugins.readers.generic.sample import Doubt, Sample

_PLAIN_FIELDS = [
    field for field in names.USUAL if field not in (*GRADES, "case", "system", "variant")
]
_USUAL_NAMES = frozenset(names.CASE_NAMES).union(*names.USUAL.values())


class Inferred(NamedTuple):
    table: Table
    mapping: FieldMap
    notices: list[Notice]
    known: frozenset[str]
    """The paths that the inference took into account."""


def find_csv(source: Source) -> CsvRows | None:
    """The header is the row with the most known names. Without any, the file's name must tell."""
    known = _USUAL_NAMES | {plain(path) for paths in source.mapping.values() for path in paths}
    table = source.table(partial(_count_names, known))
    return table or (source.table() if source.suffix in (".csv", ".tsv") else None)


def _count_names(known: Collection[str], cells: list[str]) -> int:
    filled = {plain(cell.rpartition(".")[2]) for cell in cells if cell.strip()}
    is_data = any(cell[:1].isdigit() and values.is_number(cell) for cell in cells[:2])
    if len(filled) < 2 or is_data:
        return 0
    found = {name for name in filled if name in known}
    found |= {cell for cell in cells if cell.lower().endswith("_id") and plain(cell) not in known}
    # `pass` and `error` are values as well as names, so together they count once.
    return len({"pass" if values.is_verdict(name) else name for name in found})


def infer(source: Source, given: FieldMap) -> Inferred:
    """The user's mapping, completed. Raises a `Doubt` where the file allows several."""
    layout = Layout(source, source.document() if source.outline else {})
    given = given | layout.choose(given)
    table = Table.find(source, find_csv(source), given, layout.inherited | named_by(given))
    if given.get("rows") and not table.spans:
        hint = f"Rows are under: {', '.join(layout.paths()) or 'nothing'}."
        rows = map_option(rows=",".join(given["rows"]))
        raise RowError(f"{rows} matches no rows in this file", hint=hint)
    if not table.sample.rows:
        return Inferred(table, given, [], frozenset())
    given |= _wide(table, given)
    table = reshaped(table, given)
    given = spelled_as_in(table, given)
    sample = Sample(table.sample, exact_paths(given, but=("case", "metrics")))

    mapping = _plain_fields(sample)
    mapping = mapping | {"error": mapping.get("error", ()) + layout.errors} | given
    if not (sample.names_cases() or given.keys() & {"case", "input", "vars", "prompt"}):
        mapping["input"] = tuple(p for p in sample.paths if names.INPUT.match(names.words(p)))[:1]
    grades = choose_grades(sample, mapping)
    mapping = grades | mapping
    if named := given.get("metrics"):  # they add to the others
        covered = {match.path for path in named for match in table.sample.matches(path)}
        mapping["metrics"] += tuple(p for p in grades.get("metrics", ()) if p not in covered)
    _require_results(sample, mapping, is_lone=bool(source.outline) and not table.wrapper)
    if _is_only_grades(sample, mapping):
        message = "no field names the cases, so their position does, and they will not pair"
        sample.warn("no-case", f"{message} across runs; add a column with an id or the input")
        mapping["case"], table = (ROW_NUMBER,), table.numbered()
    else:
        mapping = Identity(sample, mapping, given).choose(table)
    for field, paths in _wrapper_facts(table.wrapper).items():
        mapping[field] = mapping.get(field, ()) if field in given else mapping.get(field) or paths
    if not (mapping.get("latency_ms") or mapping.get("latency_s")):
        for path in sample.filled("latency_ms", names.UNITLESS)[:1]:
            advice = f"add {map_option(latency_s=path)} or {map_option(latency_ms=path)}"
            sample.warn(
                "latency-unit", f"`{path}` has no unit, so it is kept as metadata: {advice}"
            )
    known = {path for path in sample.columns if sample.values(path)}.union(*mapping.values())
    return Inferred(table, mapping, layout.notices + sample.notices, frozenset(known))


def _wide(table: Table, given: FieldMap) -> FieldMap:
    """What a table needs if it has columns for each system."""
    if (pattern := wide_pattern(given)) == "*":
        sample = Sample(table.sample)
        shared = [
            name
            for name in sample.frame.names
            if plain(name) in _USUAL_NAMES
            or name in sample.case_names
            or not sample.is_mostly(values.is_grade, name)
        ]
        return {"exclude": tuple(dict.fromkeys([*given.get("exclude", ()), *shared]))}
    if pattern is None and given.keys().isdisjoint((*GRADES, "system")):
        return {"system": (found,)} if (found := find_wide(Sample(table.sample))) else {}
    return {}


def _plain_fields(sample: Sample) -> FieldMap:
    found: FieldMap = {
        field: tuple((sample.filled(field) or sample.find(field))[:1]) for field in _PLAIN_FIELDS
    }
    found["error"] = tuple(sample.find("error"))
    outputs = [path for path in sample.find("output") if names.leaf(path) != "answer"]
    outputs = [*found["output"], *sample.shallowest("output", outputs)]
    inputs = list(map(plain, found["input"]))
    if inputs == ["input"]:  # which may be only the matter that an instruction is about
        found["input"] = (*sample.find("input", ("instruction",))[:1], *found["input"])
    elif inputs == ["text"] and found["prompt"] and not outputs:
        outputs, found["input"] = list(found["input"]), ()
    # Prefer the text to the whole response around it.
    texts = [f"{path}.{name}" for path in outputs[:1] for name in ("output", "content", "text")]
    found["output"] = tuple(dict.fromkeys([*filter(sample.values, texts), *outputs]))
    return {field: paths for field, paths in found.items() if paths}


def _require_results(sample: Sample, mapping: FieldMap, *, is_lone: bool) -> None:
    rows, errors = len(sample.frame.rows), sample.frame.column(*mapping.get("error", ()))
    if is_lone and all(type(v) is dict and "0" in v for v in sample.frame.rows[0].values()):
        hint = 'Save a row for each result, as with `to_json(orient="records")` in pandas.'
        raise RowError("the file has an object for each column", hint=hint)
    if not any(map(mapping.get, GRADES)) and not all(map(values.error_text, errors)):
        cause = "cannot tell which field holds the verdict or the score"
        raise Doubt(sample, cause, *([] if is_lone else possible_grades(sample, mapping)))
    if sample.has("case") or any(map(mapping.get, ("case", "input", "prompt", "vars"))):
        return
    if mapping.get("output") and (sample.case_names or not is_lone):
        return
    said = list(map(names.words, sample.paths))
    is_by_system = any(len(sample.words(path)) == rows for path in sample.find("system"))
    is_summary = is_lone or is_by_system or "metric_name" in mapping
    is_summary = not sample.case_names and (is_summary or any(map(names.COUNT.search, said)))
    if (is_summary or any(map(names.TOTAL.match, said))) and not mapping.get("passed"):
        raise Doubt(sample, "the file seems to hold only totals, and no row for each case")


def _is_only_grades(sample: Sample, mapping: FieldMap) -> bool:
    used = set[str]().union(*mapping.values(), sample.grades)
    is_named = "case" in mapping or sample.names_cases()
    return not is_named and len(sample.frame.rows) > 1 and used.issuperset(sample.frame.names)


def _wrapper_facts(wrapper: dict[str, object]) -> FieldMap:
    """Namesakes that differ, as `a.model` and `b.model` may, describe only parts of the run."""
    sample = Sample([wrapper])
    sample.paths = [p for p in sample.paths if type(sample.columns[p][0]) in (str, int, float)]
    facts: FieldMap = {}
    for field, usual in {"system": names.USUAL["system"], **names.OF_THE_RUN}.items():
        found = sample.filled("system" if field == "system" else "input", usual)
        kinds = {path: (path.count("."), names.leaf(path)) for path in found}
        rivals = [path for path in found if kinds[path] == kinds[found[0]]]
        if len({sample.columns[path][0] for path in rivals}) == 1:
            facts[field] = (found[0],)
    return facts


def late_fields(known: frozenset[str], given: Collection[str], frame: Frame) -> FieldMap:
    """The roles of fields that first turn up beyond the sample, as an error may."""
    late = Sample(frame, known)
    late.paths = list(filter(late.values, late.paths))
    if not late.paths:
        return {}
    for field in {"case", "system"}.difference(given):
        for path in late.shallowest(field, late.find(field)):
            hint = f"Name the {field}, or ignore it with {map_option(**{field: ''})}."
            raise RowError(f"this row names a {field} in `{path}`, but most rows do not", hint=hint)
    found = {f: p for f, p in _plain_fields(late).items() if f not in ("input", "vars")}
    found["passed"] = tuple(late.find("passed", names.VERDICTS))
    found["score"] = tuple(late.find("score", names.SURE_SCORES))
    found["metrics"] = tuple(p for p in late.grades if p not in found["passed"] + found["score"])
    return {field: paths for field, paths in found.items() if paths and field not in given}
