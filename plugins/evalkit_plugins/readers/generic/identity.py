"""Chooses the fields that name the case and the system.

Names decide. Where the rows contradict them, the case is read another way, with a warning.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.convert import POSITIONS
from evalkit_plugins.mapping.paths import FieldMap, Frame, map_option
from evalkit_plugins.mapping.table import ROW_NUMBER, SYSTEM, Table, objects
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import leaf
from evalkit_plugins.readers.generic.sample import Doubt, Sample

_MOST_SETTINGS = 50
"""A field with more values than this describes results; it is no setting of the experiment."""
_CROSSED = 0.75
"""The share of cells in which each value of an unknown field must occur to look like a system."""
_ABSENT = hash(None)


class _Combinations:
    """How the values of some fields go together. It keeps only a hash of each value."""

    def __init__(self, frames: Iterable[Frame], paths: Iterable[str]) -> None:
        self._columns = {path: array("q") for path in paths}
        self.rows = 0
        for frame in frames:
            self.rows += len(frame.rows)
            for path, hashes in self._columns.items():
                hashes.extend(map(hash, map(values.label, frame.column(path))))

    def count(self, *paths: str) -> int:
        return len(set(self._keys(paths)))

    def is_unique(self, *paths: str) -> bool:
        return self.count(*paths) == self.rows

    def determines(self, causes: Sequence[str], effects: Iterable[str]) -> bool:
        """Whether rows that agree on `causes` agree on those of `effects` that they have."""
        for effect in effects:
            seen: dict[int, int] = {}
            for key, value in zip(self._keys(causes), self._columns[effect], strict=True):
                if value != _ABSENT and seen.setdefault(key, value) != value:
                    return False
        return True

    def _keys(self, paths: Sequence[str]) -> Iterator[int]:
        return map(hash, zip(bytes(self.rows), *(self._columns[p] for p in paths), strict=True))


class Identity:
    def __init__(self, sample: Sample, mapping: FieldMap, given: FieldMap) -> None:
        self.sample, self.mapping, self.given = sample, dict(mapping), given
        used = {path for paths in mapping.values() for path in paths}
        self.keys = [p for p in sample.paths if p[:1] == "@" and p[1:].isdecimal()]
        named = self._open("system", [p for p in sample.filled("system") if "*" not in p])
        systems = self.mapping.setdefault("system", tuple(named[:1]))
        if given.get("system") == ():  # the user says that there is one
            self.given = {"variant": ()} | given
        # A provider that some rows leave out would split one system in two.
        providers = [p for p in sample.shallowest("system", named)[1:] if self._is_full(p)]
        variants = self.mapping.setdefault("variant", tuple(self._open("variant", providers)))
        self.systems = [p for p in (*systems, *variants, SYSTEM) if "*" not in p]
        settings = self._open("variant", [*self.keys, *named, *sample.filled("variant")])
        self.settings = [path for path in settings if path not in self.systems]
        self.groups = self._open("task", sample.filled("task", names.GROUPS))
        self.repeats = [*mapping.get("trial", ()), *mapping.get("metric_name", ())]
        self.inputs = mapping.get("input") or mapping.get("vars") or ()
        self.content = self.inputs or mapping.get("prompt", ())
        self.ids = self._open("case", sample.shallowest("case", sample.filled("case")))
        is_keyed = mapping.get("rows", ("",))[0].endswith(("*", "."))
        if is_keyed and _Combinations([sample.frame], self.keys).is_unique(*self.keys):
            self.ids = self.ids or self._open("case", self.keys)  # each key leads to one row
        stand_ins = [p for p in sample.case_names if self._is_full(p) and p not in self.repeats]
        self.stand_ins = self._open("case", stand_ins)
        answers = [p for p in sample.filled("expected", ("answer",)) if p not in used]
        self.answers = [] if mapping.get("expected") else self._open("expected", answers)
        self.unknown = self._open("variant", self._unknown(used))
        self.paths = {
            *self.systems, *self.settings, *self.groups, *self.repeats, *self.content, *self.ids,
            *self.stand_ins, *self.answers, *self.unknown, *self.keys,
            *mapping.get("case", ()), *mapping.get("task", ()),
        }  # fmt: skip
        self.seen = _Combinations([sample.frame], self.paths)

    def choose(self, table: Table) -> FieldMap:
        if not table.is_small and self._needs_every_row():
            self.seen = _Combinations((Frame(objects(span)) for span in table.spans), self.paths)
        mapping, seen = self.mapping, self.seen
        ids = mapping["case"] = mapping["case"] if "case" in mapping else self._case()
        if not (ids or self.content):
            options = [{"case": path} for path in self._possible_ids() or [ROW_NUMBER]]
            raise Doubt(self.sample, "cannot tell which field names the case", *options)
        if mapping.get("task") == ids:
            mapping["task"] = ()
        case = [*(ids or self.content), *mapping.get("task", ())]
        cell = [*case, *self.systems]
        for path in (*self.settings, *self.groups):
            if not seen.determines(cell, [path]):  # or else different results would be trials
                field = self._role(path, case)
                mapping[field] = (*mapping.get(field, ()), path)
                cell.append(path)
                if field == "task":
                    case.append(path)
                    cause = f"case ids start again in each `{path}`"
                    cause += f" (if they do not, add {map_option(task='')})"
                    self._warn(cause, task=",".join(mapping[field]))
        if self.answers and seen.determines(case, self.answers[:1]):
            mapping["expected"] = (self.answers[0],)
        self._doubt_hidden_systems([*cell, *self.repeats])
        return mapping

    def _needs_every_row(self) -> bool:
        """Whether rows beyond the sample may show that cases recur where here they do not."""
        seen, ids = self.seen, self.ids
        if len(ids) > 1 or (not ids and (self.stand_ins or self.answers)):
            return True
        if not seen.determines(self.systems, self.settings + ([] if self.content else self.groups)):
            return True
        may_count_rows = ids and leaf(ids[0]) in names.CASE_OR_ROW_IDS and seen.is_unique(*ids)
        return bool(may_count_rows) and seen.count(*self.systems, *self.repeats) > 1

    def _role(self, path: str, case: Sequence[str]) -> str:
        is_key = path in self.keys
        if path in self.groups or (is_key and not self.seen.determines(case, self.inputs)):
            return "task"
        return "system" if is_key and not self.mapping["system"] else "variant"

    def _case(self) -> tuple[str, ...]:
        """The id's path, or none if the content stands for the case."""
        ids = self._narrowed(self.ids) if len(self.ids) > 1 else self.ids
        if len(ids) > 1:
            options = [{"case": path} for path in (*reversed(ids), ",".join(ids))]
            cause = f"cannot tell whether `{ids[0]}` or `{ids[1]}` names the case"
            raise Doubt(self.sample, cause, *options)
        if ids and not self._counts_rows(ids[0]):
            return (ids[0],)
        found = next(((path,) for path in self.stand_ins if self._stands_in(path)), ())
        if ids:
            instead = (found or self.content or ("nothing",))[0]
            cause = f"`{ids[0]}` is new in every row, so `{instead}` names the case"
            self._warn(cause, case="".join(found))
        elif found and self.content:
            self._warn(f"`{found[0]}` names the case, not `{self.content[0]}`", case=found[0])
        return found or (() if self.content else tuple(self.keys[-1:]))

    def _narrowed(self, ids: list[str]) -> list[str]:
        """Of several ids, the one that names the case, or all that still may."""
        ids = [path for path in ids if self._determines_content(path)] or ids
        named = [path for path in ids if leaf(path) not in names.CASE_OR_ROW_IDS]
        sure = [path for path in named if leaf(path) not in names.CASE_OR_GROUP_IDS]
        if sure or (named and self._is_once_for_each_system(*named)):
            ids = named
        for path in ids:
            if not self._counts_rows(path) and self.seen.determines([path], ids):
                return [path]
        return named if len(named) == 1 and self.content else ids

    def _determines_content(self, path: str) -> bool:
        """A rendered prompt may differ by system; an input may not."""
        return self.seen.determines([path, *(() if self.inputs else self.systems)], self.content)

    def _is_once_for_each_system(self, *paths: str) -> bool:
        return self.seen.is_unique(*paths, *self.systems, *self.settings, *self.repeats)

    def _counts_rows(self, path: str) -> bool:
        """Whether an id is the row's own: no two rows share it, yet systems share cases."""
        is_suspect = leaf(path) in names.CASE_OR_ROW_IDS or path in self.stand_ins
        shared = self.content or [p for p in self.ids + self.stand_ins if p != path][:1]
        if not (is_suspect and shared and self.seen.is_unique(path)):
            return False
        return not self.seen.determines(shared, [*self.systems, *self.repeats, *self.keys])

    def _stands_in(self, path: str) -> bool:
        """Whether a field that is not plainly an id names the cases better than their content."""
        if self._counts_rows(path) or not self._determines_content(path):
            return False
        if self.content:
            return self.seen.count(path) != self.seen.count(*self.content)
        return leaf(path) in names.CASE_NAMES + POSITIONS or self._is_once_for_each_system(path)

    def _doubt_hidden_systems(self, cell: Sequence[str]) -> None:
        seen, cells = self.seen, self.seen.count(*cell)
        for path in self.unknown if 1 < cells < seen.rows else ():
            if seen.rows >= _CROSSED * cells * seen.count(path) and seen.is_unique(*cell, path):
                cause = f"cases recur once for each `{path}`"
                if "." not in path and not self.sample.is_mostly(values.is_grade, path):
                    cause += ", which may tell apart systems (variant), cases (task) or only trials"
                    raise Doubt(
                        self.sample, cause, {"variant": path}, {"task": path}, {"variant": ""}
                    )
                advice = f"if it tells systems apart, add {map_option(variant=path)}"
                self.sample.warn("trials-or-systems", f"{cause}, and are read as trials; {advice}")
                return

    def _unknown(self, used: set[str]) -> list[str]:
        """Fields without a role, which may be settings."""
        sample, known = self.sample, {*used, *self.systems, *self.settings, *self.ids}
        targets = [path for path in self.mapping.get("expected", ()) if leaf(path) == "target"]
        return [
            path
            for path in [p for p in sample.paths if p not in known] + targets
            if leaf(path) not in names.REPEATS + POSITIONS + names.USUAL["trial"]
            and all(isinstance(value, str | int | float) for value in sample.columns[path])
            and 1 < len(set(sample.columns[path])) <= _MOST_SETTINGS
            and path not in sample.grades
        ]

    def _possible_ids(self) -> list[str]:
        """Fields with no role, and a value for about every row of a system."""
        sample, used = self.sample, set[str]().union(*self.mapping.values())
        cases = self.seen.rows / self.seen.count(*self.systems, *self.settings, *self.repeats)
        free = [p for p in sample.paths if p[:1] != "@" and p not in used]
        labels = [p for p in free if set(map(type, sample.columns[p])) <= {str, int}]
        labels.sort(key=lambda path: -len(sample.words(path)))
        return [path for path in labels if 4 * len(sample.words(path)) > cases]

    def _is_full(self, path: str) -> bool:
        return None not in self.sample.frame.column(path)

    def _open(self, field: str, paths: list[str]) -> list[str]:
        return [] if field in self.given else paths

    def _warn(self, cause: str, **pinned: str) -> None:
        advice = f"add {map_option(**pinned)} to read every run this way"
        self.sample.warn("case-by-values", f"{cause}; {advice}")
