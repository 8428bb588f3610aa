"""Chooses the fields that name the case and the system.

Names decide. Where the rows contradict them, the case is read another way, with a warning.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from evalkit import Notice
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import POSITIONS, ROW_NUMBER, SYSTEM, paths_of
from evalkit_plugins.mapping.paths import FieldMap, Frame
from evalkit_plugins.mapping.table import Table, objects
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.sample import Doubt, Field, Sample, preferred

_MOST_SETTINGS = 50
"""A field with more values than this describes results; it is no setting of the experiment."""
_CROSSED = 0.75
"""The share of cells in which each value of an unknown field must occur to look like a system."""
_LOOK_ALIKE = str.maketrans("\xa0\u2009\u202f‘’“”–—", "   ''\"\"--", "\xad\u200b\ufeff")
_PIN = "to read every run this way"


class Identity:
    def __init__(self, sample: Sample, mapping: FieldMap, given: FieldMap) -> None:
        def unless_given(role: str, found: list[Field]) -> list[Field]:
            is_one_system = role == "variant" and given.get("system") == ()
            return [] if role in given or is_one_system else found

        self.sample, self.mapping = sample, dict(mapping)
        self.keys = [f for f in sample.fields if f[:1] == "@" and f[1:].isdecimal()]
        named = unless_given("system", [f for f in sample.filled("system") if "*" not in f])
        # A provider that some rows leave out would split one system in two.
        providers = [f for f in sample.filled("system", nearest=True) if f in named[1:]]
        providers = unless_given("variant", [f for f in providers if None not in f.cells])
        self.mapping.setdefault("system", tuple(named[:1]))
        self.mapping.setdefault("variant", tuple(providers))
        systems = (*paths_of(self.mapping, ("system", "variant")), SYSTEM)
        self.systems = [path for path in systems if "*" not in path]
        settings = unless_given("variant", [*self.keys, *named, *sample.filled("variant")])
        self.settings = [field for field in settings if field not in self.systems]
        self.groups = unless_given("task", sample.filled("task", names.GROUPS))
        self.repeats = paths_of(mapping, ("trial", "metric_name"))
        self.inputs = mapping.get("input") or mapping.get("vars") or ()
        self.content = self.inputs or mapping.get("prompt", ())
        self.ids = unless_given("case", sample.filled("case", nearest=True))
        stand_ins = [f for f in sample.case_names if None not in f.cells and f not in self.repeats]
        self.stand_ins = unless_given("case", stand_ins)
        self.free = [f for f in sample.fields if f not in paths_of(mapping) and f[:1] != "@"]
        answers = [field for field in sample.filled("expected", ("answer",)) if field in self.free]
        self.answers = [] if "expected" in mapping else answers[:1]
        self.unknown = unless_given("variant", self._unknown_settings())
        self._look_at([sample.frame])
        if mapping.get("rows", ("",))[0].endswith(("*", ".")) and self._is_unique(*self.keys):
            self.ids = self.ids or unless_given("case", self.keys)  # each key leads to one row

    def choose(self, table: Table) -> FieldMap:
        if not table.is_small and self._needs_every_row():
            self._look_at(Frame(objects(span)) for span in table.spans)
        mapping = self.mapping
        ids = mapping["case"] = mapping["case"] if "case" in mapping else self._case()
        if not (ids or self.content):
            options = [{"case": path} for path in self._possible_ids() or [ROW_NUMBER]]
            raise Doubt(self.sample, "cannot tell which field names the case", *options)
        if mapping.get("task") == ids:
            mapping["task"] = ()
        case, systems = [*(ids or self.content), *mapping.get("task", ())], list(self.systems)
        for field in (*self.settings, *self.groups):
            if self._determines([*case, *systems], field):
                continue  # it does not tell apart results that would otherwise be trials
            is_key = field in self.keys
            role = "system" if is_key and not mapping["system"] else "variant"
            if field in self.groups or (is_key and not self._determines(case, *self.inputs)):
                role = "task"
            mapping[role] = (*mapping.get(role, ()), field)
            (case if role == "task" else systems).append(field)
            if role == "task":
                cause = f"case ids start again in each `{field}`, so it is part of the case"
                self.sample.warn("case-by-values", cause, _PIN, task=",".join(mapping[role]))
        for answer in self.answers:
            if self._determines(case, answer):
                mapping["expected"] = (answer,)
            else:
                cause = (
                    f"`{answer}` differs within a case, so it is not read as the expected answer"
                )
                self.sample.warn("case-by-values", cause, _PIN, expected="")
        self._doubt_hidden_systems([*case, *systems, *self.repeats])
        self._doubt_look_alikes([*case, *systems])
        return mapping

    def _needs_every_row(self) -> bool:
        """Whether rows beyond the sample may show that cases recur where here they do not."""
        ids, splits = self.ids, self.settings + ([] if self.content else self.groups)
        if len(ids) > 1 or (not ids and (self.stand_ins or self.answers)):
            return True
        may_count_rows = ids and ids[0].name in names.CASE_OR_ROW_IDS and self._is_unique(*ids)
        if may_count_rows and self._count(*self.systems, *self.repeats) > 1:
            return True
        return not self._determines(self.systems, *splits)

    def _case(self) -> tuple[str, ...]:
        """The id's path, or none if the content stands for the case."""
        ids = [field for field in self._narrowed(self.ids) if not self._counts_rows(field)]
        keys = [] if self.content else self.keys[-1:]
        chosen = (ids or list(filter(self._stands_in, self.stand_ins)) or keys)[:1]
        by_name = (self.ids or self.content or chosen)[:1]
        if list(by_name) != list(actual := (chosen or self.content)[:1]) and actual:
            cause = (
                f"by the rows' values, `{actual[0]}` names the case, and `{by_name[0]}` does not"
            )
            self.sample.warn("case-by-values", cause, _PIN, case="".join(chosen))
        return tuple(chosen)

    def _narrowed(self, ids: list[Field]) -> list[Field]:
        """Of several ids, the one that names the case."""
        ids = preferred(ids, self._determines_content)
        named = [field for field in ids if field.name not in names.CASE_OR_ROW_IDS]
        is_sure = any(field.name not in names.CASE_OR_GROUP_IDS for field in named)
        if is_sure or (named and self._is_once_for_each_system(*named)):
            ids = named
        finest = [f for f in ids if not self._counts_rows(f) and self._determines([f], *ids)]
        ids = finest[:1] or (named if len(named) == 1 and self.content else ids)
        if len(ids) > 1:
            options = [{"case": path} for path in (*reversed(ids), ",".join(ids))]
            cause = f"cannot tell whether `{ids[0]}` or `{ids[1]}` names the case"
            raise Doubt(self.sample, cause, *options)
        return ids

    def _determines_content(self, field: Field) -> bool:
        """A rendered prompt may differ by system; an input may not."""
        return self._determines([field, *(() if self.inputs else self.systems)], *self.content)

    def _is_once_for_each_system(self, *paths: str) -> bool:
        return self._is_unique(*paths, *self.systems, *self.settings, *self.repeats)

    def _counts_rows(self, field: Field) -> bool:
        """Whether an id is the row's own: no two rows share it, yet systems share cases."""
        is_suspect = field.name in names.CASE_OR_ROW_IDS or field in self.stand_ins
        shared = self.content or [f for f in self.ids + self.stand_ins if f != field][:1]
        if not (is_suspect and shared and self._is_unique(field)):
            return False
        return not self._determines(shared, *self.systems, *self.repeats, *self.keys)

    def _stands_in(self, field: Field) -> bool:
        """Whether a field that is not plainly an id names the cases better than their content."""
        if self._counts_rows(field) or not self._determines_content(field):
            return False
        if self.content:
            return self._count(field) != self._count(*self.content)
        return field.name in names.CASE_NAMES + POSITIONS or self._is_once_for_each_system(field)

    def _possible_ids(self) -> Sequence[str]:
        """Fields with no role, and a value for about every row of a system."""
        cases = self._rows / self._count(*self.systems, *self.settings, *self.repeats)
        labels = [f for f in self.free if set(map(type, f.cells)) <= {str, int}]
        labels = [f for f in labels if 4 * len(f.said) > cases and f not in self.systems]
        return sorted(labels, key=lambda field: -len(field.said))

    def _unknown_settings(self) -> list[Field]:
        known = {*self.systems, *self.settings, *self.ids, *self.sample.grades}
        targets = [
            f for f in self.sample.at(self.mapping.get("expected", ())) if f.name == "target"
        ]
        return [
            field
            for field in self.free + targets
            if field not in known
            and field.name not in names.REPEATS + POSITIONS + names.USUAL["trial"]
            and all(isinstance(cell, str | int | float) for cell in field.cells)
            and 1 < len(set(field.cells)) <= _MOST_SETTINGS
        ]

    def _doubt_hidden_systems(self, cell: Sequence[str]) -> None:
        cells = self._count(*cell)
        for field in self.unknown if 1 < cells < self._rows else ():
            if self._rows >= _CROSSED * cells * self._count(field) and self._is_unique(
                *cell, field
            ):
                cause = f"cases recur once for each `{field}`"
                if "." in field or field.is_mostly(values.is_grade):
                    cause, purpose = f"{cause}, and are read as trials", "if it tells systems apart"
                    return self.sample.warn("trials-or-systems", cause, purpose, variant=field)
                cause += ", which may tell apart systems (variant), cases (task) or only trials"
                raise Doubt(
                    self.sample, cause, {"variant": field}, {"task": field}, {"variant": ""}
                )
        return None

    def _doubt_look_alikes(self, paths: Sequence[str]) -> None:
        """They are kept apart, since a test may be about just that difference."""
        for field in self.sample.at(paths):
            if len({text.translate(_LOOK_ALIKE) for text in field.said}) < len(field.said):
                cause = (
                    f"some values of `{field}` differ only in a no-break space, a quote or a dash"
                )
                advice = "they are kept apart, so spell them alike if they are the same"
                self.sample.notices.append(Notice("look-alikes", f"{cause}; {advice}"))

    def _look_at(self, frames: Iterable[Frame]) -> None:
        """Keep a hash of each value of the fields that may tell results apart."""
        paths = [*paths_of(self.mapping, ("case", "task")), *self.content, *self.systems]
        paths += [*self.settings, *self.groups, *self.repeats, *self.keys, *self.unknown]
        self._hashes = {
            path: array("q") for path in (*paths, *self.ids, *self.stand_ins, *self.answers)
        }
        for frame in frames:
            for path, hashes in self._hashes.items():
                hashes.extend(map(hash, frame.column(path).labels))
        self._rows = len(self._hashes[SYSTEM])

    def _combined(self, paths: Sequence[str]) -> Iterator[int]:
        return map(hash, zip(bytes(self._rows), *(self._hashes[p] for p in paths), strict=True))

    def _count(self, *paths: str) -> int:
        return len(set(self._combined(paths)))

    def _is_unique(self, *paths: str) -> bool:
        return self._count(*paths) == self._rows

    def _determines(self, causes: Sequence[str], *effects: str) -> bool:
        """Whether rows that agree on `causes` agree on those of `effects` that they have."""
        for effect in effects:
            seen: dict[int, int] = {}
            for key, value in zip(self._combined(causes), self._hashes[effect], strict=True):
                if value != hash(None) and seen.setdefault(key, value) != value:
                    return False
        return True
