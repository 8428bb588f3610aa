"""Chooses the fields that name the case and the system, by how their values go together."""

from collections.abc import Iterable, Sequence

from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.census import Census
from evalkit_plugins.readers.generic.choosing import Choices
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.names import KEY, leaf, plain, spelling

_MOST_SETTINGS = 50
"""A field with more values than this describes results; it is no setting of the experiment."""
_CROSSED = 0.75
"""The share of cells in which each value of an unknown field must occur to look like a system."""


def identify(
    sample: Frame, choices: Choices, own_keys: Sequence[str], everything: Iterable[Frame] | None
) -> Choices:
    """`choices`, with the case and the system.

    `own_keys` are the fields with the keys of objects that hold one row each. `everything` has
    all rows, if the sample has not; it is read only if they may change the answer.
    """
    chooser = _Chooser(sample, dict(choices), own_keys)
    if everything is not None and chooser.is_in_doubt():
        chooser.census = Census(everything, chooser.paths)
    return chooser.choose()


class _Chooser:
    def __init__(self, sample: Frame, choices: Choices, own_keys: Sequence[str]) -> None:
        self.sample, self.choices = sample, choices
        if choices.get("system") == ():  # the user says that there is one
            choices.setdefault("variant", ())
        keys = [path for path in sample.paths if path.startswith(KEY)]
        named = self._unless_chosen("system", self._found("system"))
        # A provider that some rows leave out would split one system in two.
        throughout = [p for p in self._shallowest("system") if None not in self._column(p)]
        self.systems = choices.get("system", tuple(p for p in named if p in named[:1] + throughout))
        self.settings = self._unless_chosen("variant", [*keys, *named, *self._found("variant")])
        self.settings = [path for path in self.settings if path not in self.systems]
        self.groups = self._unless_chosen("task", self._found("task", names.GROUPS))
        self.trials = choices.get("trial", ())
        self.given = choices.get("input") or choices.get("vars") or ()
        self.content = self.given or choices.get("prompt", ())
        self.ids = self._unless_chosen("case", self._shallowest("case") or list(own_keys))
        self.stand_ins = self._unless_chosen(
            "case",
            sample.named_ids() + self._found("case", names.CASE_NAMES + names.POSITIONS),
        )
        answers = [p for p in self._found("expected", ("answer",)) if p not in self._used()]
        self.answers = self._unless_chosen("expected", answers)
        self.unknown = self._unless_chosen("variant", self._unknown_settings())
        self.paths = {
            *self.systems, *self.settings, *self.groups, *self.trials, *self.content, *self.ids,
            *self.stand_ins, *self.answers, *self.unknown,
            *(path for field in ("case", "task", "variant") for path in choices.get(field, ())),
        }  # fmt: skip
        self.census = Census([sample], self.paths)

    def is_in_doubt(self) -> bool:
        """Whether rows beyond the sample may show that cases recur where here they do not."""
        census, ids = self.census, self.ids
        if len(ids) > 1 or (not ids and (self.stand_ins or self.answers)):
            return True
        if not census.determines(self.systems, self.settings + self.groups * (not self.content)):
            return True
        may_count_rows = ids and plain(ids[0]) in names.ROW_OR_CASE_IDS and census.is_unique(ids)
        return bool(may_count_rows) and census.count([*self.systems, *self.trials]) > 1

    def choose(self) -> Choices:
        choices = self.choices
        if self.systems:
            choices["system"] = self.systems
        ids = choices["case"] = choices["case"] if "case" in choices else self._case()
        if not (ids or self.content):
            raise self._cannot_tell_the_case("which field", "FIELD")
        if choices.get("task") == ids:
            choices["task"] = ()
        case = [*(ids or self.content), *choices.get("task", ())]
        cell = [*case, *self.systems, *choices.get("variant", ())]
        for field, path in self._splitters():
            if not self.census.determines(cell, [path]):
                field = self._role(field, path, case)
                choices[field] = (*choices.get(field, ()), path)
                cell.append(path)
                case += [path] * (field == "task")
        if self.answers and self.census.determines(case, self.answers[:1]):
            choices["expected"] = (self.answers[0],)
        self._refuse_hidden_systems(cell)
        return choices

    def _splitters(self) -> list[tuple[str, str]]:
        """Fields that part results which would otherwise be trials of one another."""
        return [("variant", p) for p in self.settings] + [("task", p) for p in self.groups]

    def _role(self, field: str, path: str, case: Sequence[str]) -> str:
        if not path.startswith(KEY):
            return field
        if self.given and not self.census.determines(case, self.given):
            return "task"  # the ids start again under each key
        return "variant" if self.choices.get("system") else "system"

    def _case(self) -> tuple[str, ...]:
        """The id's path, or none if the content stands for the case."""
        ids = self._narrowed(self.ids) if len(self.ids) > 1 else self.ids
        if len(ids) > 1:
            raise self._cannot_tell_the_case(f"whether `{ids[0]}` or `{ids[1]}`", ids[0])
        if ids and not (plain(ids[0]) in names.ROW_OR_CASE_IDS and self._counts_rows(ids[0])):
            return (ids[0],)
        return next(((path,) for path in self.stand_ins if self._stands_in(path)), ())

    def _narrowed(self, ids: list[str]) -> list[str]:
        """Of several ids, the one that names the case, or all that still may."""
        census = self.census
        if self.content:
            # A rendered prompt may differ by system; an input may not.
            within = () if self.given else self.systems
            ids = [path for path in ids if census.determines([path, *within], self.content)] or ids
        named = [path for path in ids if plain(path) not in names.ROW_OR_CASE_IDS]
        sure = [path for path in named if plain(path) not in names.LOOSE_CASE_IDS]
        if sure or (named and census.is_unique([*named, *self._conditions()])):
            ids = named
        for path in ids:
            may_count_rows = path not in named and self._counts_rows(path)
            if not may_count_rows and census.determines([path], ids):
                return [path]
        return named if len(named) == 1 and self.content else ids

    def _conditions(self) -> list[str]:
        """What may differ between two results of one case."""
        return [*self.systems, *self.settings, *self.trials]

    def _counts_rows(self, path: str) -> bool:
        """Whether an id is the row's own: no two rows share it, yet systems share cases."""
        if not self.census.is_unique([path]):
            return False
        others = [p for p in self.ids + self.stand_ins if p != path]
        shared = self.content or others[:1]
        conditions = [*self.systems, *self.trials, *(p for p in self.settings if p[0] == KEY)]
        return bool(shared) and not self.census.determines(shared, conditions)

    def _stands_in(self, path: str) -> bool:
        """Whether a field that is not plainly an id names the cases better than their content."""
        census = self.census
        if self._counts_rows(path) or None in self._column(path):
            return False
        if not self.content:
            is_guess = plain(path) not in names.CASE_NAMES + names.POSITIONS
            return not is_guess or census.is_unique([path, *self._conditions()])
        if not census.determines([path, *(() if self.given else self.systems)], self.content):
            return False
        return census.count([path]) != census.count(self.content)

    def _refuse_hidden_systems(self, cell: Sequence[str]) -> None:
        census, cell = self.census, [*cell, *self.trials]
        cells = census.count(cell)
        for path in self.unknown if 1 < cells < census.size else ():
            is_crossed = census.size >= _CROSSED * cells * census.count([path])
            if is_crossed and census.is_unique([*cell, path]):
                raise self.sample.cannot_tell(
                    f"cases recur once for each `{path}`, and it is not clear what that is",
                    f"If it tells systems apart, add {names.map_option('variant', path)}; "
                    f"if cases, {names.map_option('task', path)}; "
                    f"if they are trials, {names.map_option('variant')}",
                )

    def _unknown_settings(self) -> list[str]:
        sample, known = self.sample, self._used() | {*self.systems, *self.settings, *self.ids}
        targets = [path for path in self.choices.get("expected", ()) if leaf(path) == "target"]
        return [
            path
            for path in [p for p in sample.paths if p not in known and "." not in p] + targets
            if sample.types[path] == {str}
            and plain(path) not in names.REPEATS + names.USUAL["trial"] + names.USUAL["output"]
            and 1 < len(found := set(sample.columns[path])) <= _MOST_SETTINGS
            and not all(values.is_number(v) or values.is_verdict(v) for v in found)
        ]

    def _used(self) -> set[str]:
        return {path for paths in self.choices.values() for path in paths}

    def _unless_chosen(self, field: str, paths: list[str]) -> list[str]:
        return [] if field in self.choices else paths

    def _column(self, path: str) -> list[object]:
        return self.sample.first_of(self.sample.spellings_of(path))

    def _found(self, field: str, usual: tuple[str, ...] | None = None) -> list[str]:
        """The candidates that some row fills, each in one spelling."""
        found: dict[tuple[str, ...], str] = {}
        for path in filter(self.sample.values, self.sample.candidates(field, usual)):
            found.setdefault(spelling(path), path)
        return list(found.values())

    def _shallowest(self, field: str) -> list[str]:
        found, depths = self._found(field), {m.path: m.depth for m in self.sample.ranked(field)}
        return [path for path in found if depths[path] == depths[found[0]]]

    def _cannot_tell_the_case(self, which: str, example: str) -> Exception:
        return self.sample.cannot_tell(
            f"cannot tell {which} names the case",
            f"Name it, as in {names.map_option('case', example)}. "
            "Several fields may be joined with commas.",
        )
