"""Claims a file, and reads it by its inferred mapping or says what to add."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from evalkit import SCHEMAS, Claim, Record, RowError, Rows, Source, Strength, split_paths
from evalkit_plugins.mapping.fields import GRADES
from evalkit_plugins.mapping.paths import FieldMap, map_option
from evalkit_plugins.mapping.reader import converter, listed_fields, records, valid
from evalkit_plugins.readers.generic.header import find_csv
from evalkit_plugins.readers.generic.inference import SAVE_AS_RECORDS, Inferred, infer
from evalkit_plugins.readers.generic.layout import Layout
from evalkit_plugins.readers.generic.sample import Doubt, Sample, Suggestions

_OF_A_BASELINE = frozenset({"run_id", "dataset", "ran_at", "providers", "summary", "cases"})
_CLAIM_ROWS = 200
_MOST_TRIES = 10
_MOST_SUGGESTIONS = 5


def claim(syntax: str, source: Source) -> Claim | None:
    if reason := _other_file_of_ours(source):
        is_mine = source.syntax == syntax
        return Claim(Strength.FALLBACK, reason, holds_results=False) if is_mine else None
    if syntax not in ("csv", source.syntax):
        return None
    if (syntax == "csv") != bool(table := find_csv(source)):
        return None
    given = dict(source.mapping)
    try:
        rows = table and (table.sample(_CLAIM_ROWS) or [dict.fromkeys(table.header)])
        layout = None if rows else Layout(source, source.outline)
        sample = layout.glance(given) if layout else Sample(rows or [])
    except RowError as fault:  # reading the file reports the fault
        is_foreign = table and source.suffix not in (".csv", ".tsv")
        return None if is_foreign else Claim(Strength.FALLBACK, fault.message)
    if not sample.frame.rows and source.has("columns", "data"):
        return Claim(Strength.NO, f"Its rows are arrays, not objects. {SAVE_AS_RECORDS}")
    if not sample.frame.rows:
        return Claim(Strength.FALLBACK, "it is Parquet") if syntax == "parquet" else None
    is_lone = bool(layout and source.outline and sample is layout.own)
    is_graded = sample.is_graded() or (sample.has("error") and sample.names_cases())
    is_mapped = any(map(given.get, (*GRADES, "rows")))
    is_graded = is_graded and (not is_lone or "case" in given or sample.is_one_result())
    if is_mapped or (is_graded and not _is_leaderboard(sample)):
        return Claim(Strength.FALLBACK, "its rows have a verdict or a score")
    reason = "It has no rows with a verdict or a score."
    return Claim(Strength.NO, reason, advice=partial(_advice, source))


def _is_leaderboard(glance: Sample) -> bool:
    """Whether there is one row of numbers for each system, and no field that could name a case."""
    systems = glance.find("system")
    if glance.names_cases() or not systems:
        return False
    others = [field for field in glance.fields if field not in systems]
    is_by_system = 1 < len(systems[0].distinct) == len(systems[0].cells)
    return is_by_system and all(f.is_numeric() and not f.is_verdict_flag() for f in others)


def _other_file_of_ours(source: Source) -> str | None:
    if source.outline.keys() >= _OF_A_BASELINE:
        return "it is a baseline, not a run"
    if source.syntax == "parquet" and source.sample:
        row = source.sample[0]
        for stored in (set(schema.names) for schema in SCHEMAS.values()):
            if row.keys() <= stored and len(row) > 0.8 * len(stored):  # older stores have fewer
                return "it is a table of an evalkit store; use the store's folder as a store"
    return None


def read(source: Source) -> Iterator[Record]:
    inferred = _inferred(source)
    if inferred.table.sample.rows:
        yield from records(*inferred)
    else:
        yield Rows(inferred.table.spans, _refuse)


def _refuse(_: object) -> None:
    raise RowError("the rows before this one are not results, so its fields cannot be chosen")


def _inferred(source: Source) -> Inferred:
    given = valid(source.mapping)
    try:
        return infer(source, given)
    except Doubt as doubt:
        lines = [listed_fields(doubt.rows)]
        tried = list(islice(_working_options(source, given, doubt), _MOST_SUGGESTIONS))
        if tried:
            lines += ["The file can be read with any of these options. Add the one that fits it:"]
            lines += [f"  {map_option(**option)}" for option in tried]
        elif sum(type(value) is dict and "0" in value for value in source.outline.values()) > 1:
            lines.append(SAVE_AS_RECORDS)
        else:
            example = map_option(case="FIELD", passed="FIELD")
            lines.append(f"If each row is a graded result, name its fields, as in {example}.")
        raise RowError(doubt.cause, hint="\n".join(lines)) from None


def _advice(source: Source) -> str:
    try:
        if not _inferred(source).table.sample.rows:
            return "It has no rows."
    except RowError as fault:
        return "\n".join(filter(None, (f"Tried as a generic file: {fault.message}.", fault.hint)))
    name = source.syntax.replace("json", "jsonl")
    return f"Its first rows have no grade. To read it all the same, add `format={name!r}`."


def _working_options(source: Source, given: FieldMap, doubt: Doubt, depth: int = 2) -> Suggestions:
    """The doubt's options that read the file, extended to settle any further doubt they raise."""
    for option in doubt.options[:_MOST_TRIES]:
        mapping = given | {field: split_paths(paths) for field, paths in option.items()}
        try:
            if _keeps_every_case(infer(source, mapping), names_the_case="case" in option):
                yield option
        except Doubt as further:
            if depth:
                more = _working_options(source, mapping, further, depth - 1)
                yield from (option | rest for rest in islice(more, 1))
        except RowError:
            continue


def _keeps_every_case(inferred: Inferred, *, names_the_case: bool) -> bool:
    """Whether the sample converts, with no row left unread and no id on two cases."""
    table, mapping, notices, _ = inferred
    sample = table.by_result(mapping).sample
    # A wrapper may name the system, and rows of totals have advice of their own.
    of_rows = {"system": tuple(filter(sample.has, mapping.get("system", ()))), "totals": ()}
    made = converter(sample, mapping | of_rows)(sample.rows)
    inputs: dict[object, object] = {}
    faults = ("unread-rows", "trials-or-cases") if names_the_case else ("unread-rows",)
    return not any(notice.code in faults for notice in notices) and all(
        inputs.setdefault((case.id, case.task), case.input) == case.input
        for case in made["case"]
        if case.id and case.input
    )
