"""Chooses the fields that name the case and the system.

Names decide. Where the rows contradict them, the case is read another way, with a warning.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import POSITIONS, ROW_NUMBER, SYSTEM, paths_of
from evalkit_plugins.mapping.paths import FieldMap, Frame, map_option, operands
from evalkit_plugins.mapping.table import Table, objects
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Doubt, Field, Sample, preferred

_MOST_SETTINGS = 50
"""A field with more values than this describes results; it is no setting of the experiment."""
_CROSSED = 0.75
"""The share of cells in which each value of an unknown field must occur to look like a system."""


class _Combinations:
    """How the values of some fields go together. It keeps only a hash of each value."""

    def __init__(self, frames: Iterable[Frame], paths: Iterable[str]) -> None:
        self.hashes, self.rows = {path: array("q") for path in paths}, 0
        for frame in frames:
            self.rows += len(frame.rows)
            for path, hashes in self.hashes.items():
                hashes.extend(map(hash, frame.column(path).labels))

    def count(self, *paths: str) -> int:
        return len(set(self._keys(paths)))

    def is_unique(self, *paths: str) -> bool:
        return self.count(*paths) == self.rows

    def determines(self, causes: Sequence[str], *effects: str) -> bool:
        """Whether rows that agree on `causes` agree on those of `effects` that they have."""
        for effect in effects:
            seen: dict[int, int] = {}
            for key, value in zip(self._keys(causes), self.hashes[effect], strict=True):
                if value != hash(None) and seen.setdefault(key, value) != value:
                    return False
        return True

    def _keys(self, paths: Sequence[str]) -> Iterator[int]:
        return map(hash, zip(bytes(self.rows), *map(self.hashes.__getitem__, paths), strict=True))


def _comes_in_blocks(field: Field) -> bool:
    """Whether the rows may be sorted by it, as when one configuration runs after another."""
    return 2 * len(field.said) >= len(list(groupby(field.cells)))


class Identity:
    """Sorts the fields by their names, and then tests them against the rows."""

    def __init__(self, sample: Sample, mapping: FieldMap, given: FieldMap) -> None:
        def unless_given(role: str, found: list[Field]) -> list[Field]:
            is_one_system = role == "variant" and given.get("system") == ()
            return [] if role in given or is_one_system else found

        self.sample, self.mapping, used = sample, dict(mapping), set(paths_of(mapping))
        self.keys = [f for f in sample.fields if f[:1] == "@" and f[1:].isdecimal()]
        self.free = [f for f in sample.fields if f[:1] != "@" and f not in used]

        named = unless_given("system", [f for f in sample.filled("system") if "*" not in f])
        # A provider that some rows leave out would split one system in two.
        others = [f for f in sample.filled("system", nearest=True) if None not in f.cells]
        providers = unless_given("variant", [field for field in others if field in named[1:]])
        systems = self.mapping.setdefault("system", tuple(named[:1]))
        systems += self.mapping.setdefault("variant", tuple(providers))
        self.systems = [path for path in (*systems, SYSTEM) if "*" not in path]
        settings = unless_given("variant", [*self.keys, *named, *sample.filled("variant")])
        self.settings = [field for field in settings if field not in self.systems]

        self.groups = unless_given("task", sample.filled("task", names.GROUPS))
        self.repeats = paths_of(mapping, ("trial", "metric_name"))
        self.inputs = mapping.get("input") or mapping.get("vars") or ()
        self.content = self.inputs or mapping.get("prompt", ())
        self.ids = unless_given("case", sample.filled("case", nearest=True))
        stand_ins = [f for f in sample.case_names if None not in f.cells and f not in self.repeats]
        if not (self.content or self.ids or self.keys or stand_ins):
            stand_ins = [field for field in self.free if field.is_named(names.CASE_LABEL)]
        self.stand_ins = unless_given("case", stand_ins)
        answers = [field for field in sample.filled("expected", ("answer",)) if field not in used]
        self.answers = [] if "expected" in mapping else answers[:1]
        self.unknown = unless_given("variant", self._unknown_settings())
        compared = [side for test in given.get("passed", ()) for side in operands(test)[2:]]
        self.truths = mapping.get("expected", [side for side in compared if side in sample.all])[:1]
        self.labels = [] if self.content or self.ids else self._labels()
        self.sections = [] if given.keys() & {"system", "variant", "task"} else self.keys

        paths = [*self.systems, *self.settings, *self.keys, *self.unknown, *self.repeats]
        paths += [*self.ids, *self.stand_ins, *self.content, *self.groups, *self.answers]
        paths += [*self.labels[:1], *self.truths, *paths_of(mapping, ("case", "task"))]
        self.seen = _Combinations([sample.frame], paths)
        is_keyed = any(rows.endswith(("*", ".")) for rows in mapping.get("rows", ())[:1])
        if is_keyed and not self.ids and self.seen.is_unique(*self.keys):
            self.ids = unless_given("case", self.keys)  # each key leads to one row

    def choose(self, table: Table) -> FieldMap:
        if not table.is_small and self._needs_every_row():
            self.seen = _Combinations(map(Frame, map(objects, table.spans)), self.seen.hashes)
        mapping, seen = self.mapping, self.seen
        ids = mapping["case"] = mapping["case"] if "case" in mapping else self._case()
        if not (ids or self.content):
            ids = mapping["case"] = (self._guessed_case(),)
        if mapping.get("task") == ids:
            mapping["task"] = ()
        case, systems = [*(ids or self.content), *mapping.get("task", ())], list(self.systems)
        for field in (*self.settings, *self.groups):
            if seen.determines([*case, *systems], field):
                continue  # it does not tell apart results that would otherwise be trials
            is_key = field in self.keys
            role = "system" if is_key and not mapping["system"] else "variant"
            if field in self.groups or (is_key and not seen.determines(case, *self.inputs)):
                role = "task"
            mapping[role] = (*mapping.get(role, ()), field)
            (case if role == "task" else systems).append(field)
            if role == "task":
                self._warn(f"case ids start again in each `{field}`", task=",".join(mapping[role]))
        for answer in self.answers:
            if seen.determines(case, answer):
                mapping["expected"] = (answer,)
            else:
                self._warn(f"`{answer}` differs within a case, so it is metadata", expected="")
        self._doubt_trials(case, [*systems, *self.repeats])
        self._doubt_cases(case, systems)
        return mapping

    def _needs_every_row(self) -> bool:
        """Whether rows beyond the sample may show that cases recur where here they do not."""
        seen, ids = self.seen, self.ids
        if len(ids) > 1 or (not ids and (self.stand_ins or self.answers)):
            return True
        may_count_rows = ids and ids[0].name in names.CASE_OR_ROW_IDS and seen.is_unique(*ids)
        if may_count_rows and seen.count(*self.systems, *self.repeats) > 1:
            return True
        cell = [*(ids or self.content), *self.systems, *self.repeats]
        if not seen.determines(cell, *self.unknown) or any(map(_comes_in_blocks, self.unknown)):
            return True
        groups = [] if self.content else self.groups
        return not seen.determines(self.systems, *self.settings, *groups)

    def _case(self) -> tuple[str, ...]:
        """The id's path, or none if the content stands for the case."""
        ids = [field for field in self._narrowed(self.ids) if not self._counts_rows(field)]
        keys = [] if self.content else self.keys[-1:]
        chosen = (ids or list(filter(self._stands_in, self.stand_ins)) or keys)[:1]
        actual, by_name = chosen or self.content, self.ids or self.content
        if actual and by_name and actual[0] != by_name[0]:
            cause = f"the rows show that `{actual[0]}` names the case, and not `{by_name[0]}`"
            self._warn(cause, case="".join(chosen))
        elif chosen and not by_name and self._is_doubtful(chosen[0]):
            self._warn_of_guess(chosen[0])
        return tuple(chosen)

    def _is_doubtful(self, case: Field) -> bool:
        """Whether a position recurs, or another stand-in would make other cases."""
        if case.name in POSITIONS:
            return not self._is_once_for_each_system(case)
        return len({self.seen.count(f) for f in self.stand_ins if f.name not in POSITIONS}) > 1

    def _narrowed(self, ids: list[Field]) -> list[Field]:
        """Of several ids, the one that names the case."""
        ids = preferred(ids, self._determines_content)
        named = [field for field in ids if field.name not in names.CASE_OR_ROW_IDS]
        is_sure = any(field.name not in names.CASE_OR_GROUP_IDS for field in named)
        if is_sure or (named and self._is_once_for_each_system(*named)):
            ids = named
        finest = [f for f in ids if not self._counts_rows(f) and self.seen.determines([f], *ids)]
        ids = finest[:1] or (named if len(named) == 1 and self.content else ids)
        if len(ids) > 1:
            options = [{"case": path} for path in (*reversed(ids), ",".join(ids))]
            cause = f"cannot tell whether `{ids[0]}` or `{ids[1]}` names the case"
            raise Doubt(self.sample, cause, *options)
        return ids

    def _determines_content(self, field: Field) -> bool:
        """A rendered prompt may differ by system; an input may not."""
        return self.seen.determines([field, *(() if self.inputs else self.systems)], *self.content)

    def _is_once_for_each_system(self, *paths: str) -> bool:
        return self.seen.is_unique(*paths, *self.systems, *self.settings, *self.repeats)

    def _counts_rows(self, field: Field) -> bool:
        """Whether an id is the row's own: no two rows share it, yet systems share cases."""
        is_suspect = field.name in names.CASE_OR_ROW_IDS or field in self.stand_ins
        shared = self.content or [f for f in self.ids + self.stand_ins if f != field][:1]
        if not (is_suspect and shared and self.seen.is_unique(field)):
            return False
        return not self.seen.determines(shared, *self.systems, *self.repeats, *self.keys)

    def _stands_in(self, field: Field) -> bool:
        """Whether a field that is not plainly an id names the cases better than their content."""
        if self._counts_rows(field) or not self._determines_content(field):
            return False
        if self.content:
            return self.seen.count(field) != self.seen.count(*self.content)
        return field.name in names.CASE_NAMES + POSITIONS or self._is_once_for_each_system(field)

    def _labels(self) -> list[Field]:
        """The fields that could name a case if nothing else does, in the file's order."""
        spare = {*self.free, *self.mapping.get("task", ())} - {*self.systems, *self.settings}
        fields = [f for f in self.sample.all.values() if f in spare and f not in self.sample.grades]
        return [field for field in fields if field.is_label() and "time" not in field.words]

    def _guessed_case(self) -> str:
        """The first column, if each system has each of its values once."""
        cases = self.seen.rows / self.seen.count(*self.systems, *self.settings, *self.repeats)
        first = [field for field in self.labels[:1] if self.seen.count(field) == cases > 1]
        is_judged = paths_of(self.mapping, ("passed", "checks", "output", "expected", "reason"))
        may_be_totals = not (is_judged or any(f.is_prose() for f in self.free if f not in first))
        if first and not (may_be_totals or self.stand_ins or first[0].name in names.REPEATS):
            self._warn_of_guess(first[0])
            return first[0]
        labels = [field for field in self.labels if 4 * len(field.said) > cases]
        labels.sort(key=lambda f: (f not in self.stand_ins, f.may_be_a_grade(), -len(f.said)))
        options = [{"case": path} for path in list(map(str, labels)) or [ROW_NUMBER]]
        raise Doubt(self.sample, "cannot tell which field names the case", *options)

    def _unknown_settings(self) -> list[Field]:
        known = {*self.systems, *self.settings, *self.ids, *self.sample.grades}
        expected = self.sample.at(self.mapping.get("expected", ()))
        return [
            field
            for field in self.free + [field for field in expected if field.name == "target"]
            if field not in known
            and field.name not in names.REPEATS + POSITIONS + names.USUAL["trial"]
            and all(isinstance(cell, str | int | float) for cell in field.cells)
            and 1 < len(set(field.cells)) <= _MOST_SETTINGS
        ]

    def _doubt_trials(self, case: Sequence[str], system: Sequence[str]) -> None:
        """A case's rows are not trials if fields with unknown names tell them apart."""
        seen, count, cell = self.seen, self.seen.count, (*case, *system)
        cases, cells = count(*case), count(*cell)
        unknown = self.unknown if 1 < cells < seen.rows else []
        telling = [field for field in unknown if seen.is_unique(*cell, field)]
        crossed = [field for field in telling if seen.rows >= _CROSSED * cells * count(field)]
        texts = [f for f in telling if "." not in f and not f.is_mostly(values.is_grade)]
        if crossed and crossed[0] in texts:
            cause = f"cases recur once for each `{crossed[0]}`, which may tell apart systems"
            options = [{role: str(crossed[0])} for role in ("variant", "task")] + [{"variant": ""}]
            if set(self.mapping["case"]).intersection(self.keys):  # for lack of a better name
                options.insert(0, {"case": crossed[0]})
            raise Doubt(self.sample, f"{cause} (variant), cases (task) or only trials", *options)
        # Several fields may do so together, if each value that a system has comes with every case.
        joint = [f for f in unknown if cells < count(*cell, f) == cases * count(*system, f)]
        settings = crossed[:1] or joint
        if settings and (crossed or (cases > 1 and seen.is_unique(*cell, *joint))):
            cause = f"cases recur once for each `{'`, `'.join(settings)}`, and are read as trials"
            variant = ",".join([*self.mapping["variant"], *settings])
            self.sample.warn("trials-or-systems", cause, "if those are systems", variant=variant)
        elif texts and seen.rows % cells:
            cause = f"some cases have a row for each `{texts[0]}`, and these are read as trials"
            self.sample.warn("trials-or-cases", cause, "if each is another case", task=texts[0])

    def _doubt_cases(self, case: Sequence[str], system: Sequence[str]) -> None:
        """Trials of one case expect the same answer, and a file's sections may not be alike."""
        for expected in self.truths:
            if not self.seen.determines([*case, *system], expected):
                cause = f"rows with one `{case[0]}` differ in `{expected}`, yet are read as trials"
                by_field = f"if a field tells those cases apart, add {map_option(task='FIELD')}"
                advice = f"{by_field}, and if each row is another case"
                self.sample.warn("trials-or-cases", cause, advice, case=ROW_NUMBER)
        rows = "".join(self.mapping.get("rows", ())[:1])
        for key in self.sections if "*" in rows else ():
            is_pooled = key not in case and not self.seen.determines(system, key)
            if is_pooled and self.seen.count(key) < self.seen.count(*case):
                parts = list(dict.fromkeys(key.values))
                cause = f"the rows under `{parts[0]}` and `{parts[1]}` are read as one set of cases"
                alone = map_option(rows=rows.replace("*", parts[0], 1))
                advice = f"for one alone, add {alone}, and to confirm it"
                self.sample.warn("pooled-rows", cause, advice, task=key)

    def _warn_of_guess(self, case: str) -> None:
        cause = f"no field is plainly the id or the input, so `{case}` names the case"
        self.sample.warn("guessed-case", cause, "to confirm it", case=case)

    def _warn(self, cause: str, **option: str) -> None:
        self.sample.warn("case-by-values", cause, "to read every run this way", **option)
