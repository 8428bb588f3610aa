"""Chooses the fields that name the case and the system.

Names decide. If the rows contradict the names, the rows decide, with a warning.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from itertools import filterfalse, groupby, pairwise
from operator import itemgetter

from evalkit_plugins.mapping.fields import POSITIONS, ROW_NUMBER, SYSTEM, paths_of
from evalkit_plugins.mapping.paths import FieldMap, Frame, map_option, operands
from evalkit_plugins.mapping.table import Table, objects
from evalkit_plugins.mapping.times import any_time_of
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.combinations import Combinations
from evalkit_plugins.readers.generic.field import Field
from evalkit_plugins.readers.generic.guesses import inner_rows
from evalkit_plugins.readers.generic.sample import Doubt, Sample, preferred, widespread

_MOST_SETTINGS = 50
"""A field with more values than this describes results; it is no setting of the experiment."""
_USUAL_TRIALS = 20
_PAUSE = timedelta(hours=1)
_CROSSED = 0.75
"""The share of cells in which each value of an unknown field must occur to look like a system."""


class Identity:
    """Collects candidate fields by name, then tests them against the rows in `choose`."""

    def __init__(self, sample: Sample, mapping: FieldMap, given: FieldMap) -> None:
        self.sample, self.mapping, self.given = sample, dict(mapping), given
        self.keys = [f for f in sample.fields if f[:1] == "@" and f[1:].isdecimal()]
        self._find_system_fields()
        self._find_case_fields()
        self._find_spare_fields(mapping)
        self.seen = Combinations([sample.frame], self._candidates())
        is_keyed = any(rows.endswith(("*", ".")) for rows in mapping.get("rows", ())[:1])
        if is_keyed and self.seen.is_unique(*self.keys) and not self._needs_no_keys():
            self.ids = self._unless_given("case", self.keys)  # each key leads to one row

    def _unless_given(self, role: str, found: list[Field]) -> list[Field]:
        is_one_system = role == "variant" and self.given.get("system") == ()
        return [] if role in self.given or is_one_system else found

    def _find_system_fields(self) -> None:
        """Find what may tell apart the rows of one case: systems, settings, trials and runs."""
        sample, mapping, unless_given = self.sample, self.mapping, self._unless_given
        named = [field for field in widespread(sample.filled("system")) if "*" not in field]
        self.named_systems = named = unless_given("system", named)
        # A provider that changes from row to row, as behind a router, would split one system.
        others = [f for f in sample.filled("system", nearest=True) if f in named[1:]]
        pairs = Combinations([sample.frame], named)
        steady = [f for f in others if None not in f.cells and pairs.determines(named[:1], f)]
        mapping.setdefault("system", tuple(named[:1]))
        mapping.setdefault("variant", tuple(unless_given("variant", steady)))
        self.systems = self._system  # as the names give them; `_system` grows in `choose`
        shared_keys = [key for key in self.keys if len(key.distinct) < len(key.cells)]
        self.settings = unless_given("variant", [*shared_keys, *named, *sample.filled("variant")])
        self.repeats = paths_of(mapping, ("run", "trial", "metric_name"))
        runs = [f for f in sample.filled("run") if f.is_time() or not f.is_fraction()]
        self.runs = unless_given("run", [f for f in runs if f.recurs() and f not in self.repeats])

    def _find_case_fields(self) -> None:
        """Find what may name a case, and the `truths` that all its trials should share."""
        sample, mapping, unless_given = self.sample, self.mapping, self._unless_given
        groups = [field for field in sample.filled("task", names.GROUPS) if not field.is_prose()]
        self.groups = unless_given("task", groups)
        self.inputs = mapping.get("input") or mapping.get("vars") or ()
        self.content = self.inputs or mapping.get("prompt", ())
        self.ids = unless_given("case", widespread(sample.filled("case", nearest=True)))
        stand_ins = [f for f in sample.case_names if None not in f.cells and f not in self.repeats]
        self.stand_ins = unless_given("case", stand_ins)
        compared = [side for test in self.given.get("passed", ()) for side in operands(test)[2:]]
        expected = mapping.get("expected", [side for side in compared if side in sample.all])
        documents = [] if self.ids else sample.filled("input", names.DOCUMENTS)
        self.truths = [*expected[:1], *documents]

    def _find_spare_fields(self, mapping: FieldMap) -> None:
        """Find the fields with no role, which may be expected answers, settings or case names."""
        sample = self.sample
        answers = [f for f in sample.filled("expected", ("answer",)) if f not in paths_of(mapping)]
        self.answers = [] if "expected" in mapping else answers[:1]
        # `task` may name the case, and `target` the system.
        expected = tuple(f for f in sample.at(mapping.get("expected", ())) if f.name != "target")
        spare = sample.unused(mapping | {"task": (), "expected": expected})
        known = {*self.systems, *self.settings, *self.ids, *sample.grades}
        self.spare = [field for field in spare if field not in known and field[:1] != "@"]
        self.unknown = self._unless_given("variant", list(filter(_may_be_a_setting, self.spare)))
        self.labels = [] if self.content or self.ids else list(filter(Field.is_label, self.spare))

    def _candidates(self) -> list[str]:
        paths = [*self.systems, *self.settings, *self.keys, *self.unknown, *self.repeats]
        paths += [*self.runs, *self.sample.case_names, *self.ids, *self.content, *self.groups]
        paths += [*self.answers, *self.labels[:2], *self.truths]
        return paths + paths_of(self.mapping, ("case", "task"))

    def _needs_no_keys(self) -> bool:
        """Whether rows are unique by an id, or by their content if the keys are row numbers."""
        are_row_numbers = bool(self.content and self.keys) and self.keys[-1].counts_up()
        has_unique_id = any(map(self._is_once, self.ids))
        return has_unique_id or (are_row_numbers and self._is_once(*self.content))

    def choose(self, table: Table) -> FieldMap:
        if not table.is_small and self._needs_every_row():
            self.seen = Combinations(map(Frame, map(objects, table.spans)), self.seen.hashes)
        mapping = self.mapping
        if "case" not in mapping:
            mapping["case"] = self._named_case()
        if not (mapping["case"] or self.content):
            mapping["case"] = (self._guessed_case(),)
        if mapping.get("task") == mapping["case"]:
            mapping["task"] = ()
        self._doubt_system()
        self._split_by_known()
        self._split_runs()
        self._split_by_unknown()
        self._doubt_cases()
        self._doubt_groups()
        return mapping

    @property
    def _case(self) -> tuple[str, ...]:
        return (*(self.mapping["case"] or self.content), *self.mapping.get("task", ()))

    @property
    def _system(self) -> tuple[str, ...]:
        return (*(p for p in paths_of(self.mapping, ("system", "variant")) if "*" not in p), SYSTEM)

    def _needs_every_row(self) -> bool:
        """Whether the sample is inconclusive, because cases may recur in the unsampled rows."""
        seen, ids = self.seen, self.ids
        if self.runs or len(ids) > 1 or (not ids and (self.stand_ins or self.answers)):
            return True
        may_count_rows = ids and ids[0].name in names.CASE_OR_ROW_IDS and seen.is_unique(*ids)
        if may_count_rows and seen.count(*self.systems, *self.repeats) > 1:
            return True
        cell = [*(ids or self.content), *self.systems, *self.repeats]
        if not seen.determines(cell, *self.unknown) or any(map(_comes_in_blocks, self.unknown)):
            return True
        groups = [] if self.content else self.groups
        return not seen.determines(self.systems, *self.settings, *groups)

    def _named_case(self) -> tuple[str, ...]:
        """The id that tells the most cases apart, or nothing if the content names the cases."""
        ids = [field for field in self.ids if not self._counts_rows(field)]
        ids = preferred(ids, self._determines_content, lambda field: field.name in names.CASE_IDS)
        finest = [field for field in ids if self.seen.determines([field], *ids)]
        if ids and not finest:
            likeliest = sorted(ids, key=self.seen.count)[::-1]
            options = [{"case": path} for path in (*likeliest, ",".join(ids))]
            cause = f"cannot tell whether `{ids[0]}` or `{ids[1]}` names the case"
            raise Doubt(self.sample, cause, *options)
        chosen = (finest or list(filter(self._stands_in, self.stand_ins)))[:1]
        actual, by_name = chosen or self.content, self.ids or self.content
        if actual and by_name and actual[0] != by_name[0]:
            cause = f"the rows show that `{actual[0]}` names the case, and not `{by_name[0]}`"
            self._warn(cause, case="".join(chosen))
        elif chosen and not by_name:
            rivals = {self.seen.count(f) for f in self.stand_ins if f.name not in POSITIONS}
            if len(rivals) > 1 or not self._is_once(*chosen):
                self._guess(*chosen)
        return tuple(chosen)

    def _determines_content(self, field: Field) -> bool:
        """Whether each value of a field has one input, or else one prompt for each system."""
        return self.seen.determines([field, *(() if self.inputs else self.systems)], *self.content)

    def _is_once(self, *paths: str) -> bool:
        """Whether no system has a value twice in one trial."""
        return self.seen.is_unique(*paths, *self.systems, *self.settings, *self.repeats, *self.runs)

    def _counts_rows(self, field: Field) -> bool:
        """Whether an id names rows and not cases: it never repeats, yet systems share cases."""
        is_suspect = field.name in names.CASE_OR_ROW_IDS or field in self.stand_ins
        shared = self.content or [f for f in self.ids + self.stand_ins if f != field][:1]
        if not (is_suspect and shared and self.seen.is_unique(field)):
            return False
        within_a_case = (*self.systems, *self.repeats, *self.keys, *self.runs)
        return not self.seen.determines(shared, *within_a_case)

    def _stands_in(self, field: Field) -> bool:
        """Whether a field that is not plainly an id names the cases better than their content."""
        if self._counts_rows(field) or not self._determines_content(field):
            return False
        if self.content:
            return self.seen.count(field) != self.seen.count(*self.content)
        return field.name in names.CASE_NAMES + POSITIONS or self._is_once(field)

    def _guessed_case(self) -> str:
        """Guess the case: the first column if unique for each system, else a key or position."""
        cases = self.seen.rows / self.seen.count(*self.systems, *self.settings, *self.repeats)
        labels = [field for field in self.labels if not field.is_named(names.OF_A_RESULT)]
        first = [f for f in self.labels[:1] if f in labels and self.seen.count(f) == cases > 1]
        is_judged = paths_of(self.mapping, ("passed", "checks", "output", "expected", "reason"))
        may_be_totals = not (is_judged or any(f.is_prose() for f in self.spare if f not in first))
        if first and not (may_be_totals or self.stand_ins or first[0].name in names.REPEATS):
            return self._guess(first[0])
        if self.keys:
            return self._guess(self.keys[-1])
        for field in self.sample.case_names:
            if 0 < field.cells.count(None) < len(field.values):
                return field  # the few rows that lack it are then reported
        labels = [field for field in labels if not field.is_time()]
        likely = [f for f in labels if len(f.distinct) >= cases / (1 if f.is_numeric() else 4)]
        two = self.labels[:2]
        if len(two) == 2 and all(map(Field.recurs, two)) and self._is_once(*two):
            likely = self.sample.at([",".join(two)])
        fields = (*self.stand_ins, *likely[:2])
        if (inner := list(inner_rows(self.sample, self.mapping, only_graded=True))) or fields:
            paths = [*filterfalse(_makes_groups, fields), *([] if may_be_totals else [ROW_NUMBER])]
            options = ({"case": str(path)} for path in (*paths, *fields))
            raise Doubt(self.sample, "cannot tell which field names the case", *inner, *options)
        if may_be_totals and self.seen.count(*self.settings) > 1:
            raise Doubt(self.sample, "the file seems to hold only totals, for each setting")
        cause = "no field names the cases, so they go by position and will not pair across runs"
        self.sample.warn("no-case", cause, "add a column with an id or the input")
        return ROW_NUMBER

    def _doubt_system(self) -> None:
        """Refuse a system field with too many values: `model` may hold the model's answers."""
        seen = self.seen
        for field in [path for path in self.mapping["system"] if path in self.named_systems]:
            if seen.count(field) > _MOST_SETTINGS and 2 * seen.count(*self._case) > seen.rows:
                cause = f"`{field}` has too many values to name systems, and they share no cases"
                raise Doubt(self.sample, cause, {"system": "", "output": field}, {"system": field})

    def _split_by_known(self) -> None:
        """Add each key, setting or group that tells apart rows of one case and system."""
        mapping, seen = self.mapping, self.seen
        for field in (*self.settings, *self.groups):
            if seen.determines([*self._case, *self._system], field):
                continue
            is_key = field in self.keys
            role = "system" if is_key and not mapping["system"] else "variant"
            has_own_inputs = is_key and not seen.determines(self._case, *self.inputs)
            if field in self.groups or has_own_inputs or (is_key and self._names_groups(field)):
                role = "task"
            mapping[role] = (*mapping.get(role, ()), field)
            if role == "task":
                self._warn(f"case ids start again in each `{field}`", task=",".join(mapping[role]))

    def _names_groups(self, key: Field) -> bool:
        """Whether a key names parts of the dataset, as under `categories` or `suites`."""
        steps = ["", *"".join(self.mapping.get("rows", ())[:1]).lower().split(".")]
        holders = [steps[-2], *(holder for holder, step in pairwise(steps) if step == "*")]
        return any(map(names.GROUP_HOLDER.search, holders[int(key[1:]) :][:1]))

    def _split_runs(self) -> None:
        """Split the rows into runs if cases recur under another run name or time."""
        count, cell = self.seen.count, (*self._case, *self._system, *self.repeats)
        for field in [field for field in self.runs if count(*cell, field) > count(*cell)]:
            # Timestamps also vary within a run, but each then covers few of the cases.
            is_whole = count(*self._case, field) >= _CROSSED * count(*self._case) * count(field)
            cause = f"cases recur for each `{field}`, and are read as "
            numbers = [names.TRIAL_PREFIX.sub("", text) for text in field.distinct]
            if Field(field, numbers).counts_up():
                self.sample.warn("trials-or-runs", f"{cause}trials", "for runs", run=field)
            elif is_whole or not field.is_time():
                self.mapping["run"], self.repeats = (field,), [*self.repeats, field]
                self.sample.warn("trials-or-runs", f"{cause}separate runs", "for trials", run="")
                return
        if self._recur_after_a_pause(cell):
            cause = "cases recur after a pause of over an hour, and are read as trials"
            advice = "if the file holds several runs, give each row a `run_id`; if not"
            self.sample.warn("trials-or-runs", cause, advice, run="")

    def _recur_after_a_pause(self, cell: Sequence[str]) -> bool:
        """Whether cases recur after a gap in the rows' times, as when runs share a file."""
        clocks = list(filter(Field.is_time, self.sample.filled("run")))
        if "run" in self.mapping or not clocks:
            return False
        keys = zip(*(self.sample.frame.column(path).labels for path in cell), strict=True)
        times = map(any_time_of, clocks[0].cells)
        timed = [(t, key) for t, key in zip(times, keys, strict=True) if t]
        timed.sort(key=itemgetter(0))
        pauses = [n for n, (a, b) in enumerate(pairwise(timed), 1) if b[0] - a[0] > _PAUSE]
        stretches = {(bisect(pauses, n), key) for n, (_, key) in enumerate(timed)}
        return len(stretches) > len({key for _, key in timed})

    def _split_by_unknown(self) -> None:
        """Take an unknown field for a setting if each of its values comes once with each case."""
        seen, count = self.seen, self.seen.count
        case, system = self._case, (*self._system, *self.repeats)
        cell = (*case, *system)
        cases, cells = count(*case), count(*cell)
        unknown = [field for field in self.unknown if 1 < cells < count(*cell, field)]
        telling = [field for field in unknown if seen.is_unique(*cell, field)]
        alone = [field for field in telling if seen.rows >= _CROSSED * cells * count(field)]
        joint = [f for f in unknown if count(*cell, f) == cases * count(*system, f)]
        settings = alone[:1]
        if not settings and cases > 1 and seen.is_unique(*cell, *joint):
            settings = joint
        if settings:
            named = self.mapping["variant"]
            fields, as_systems = "`, `".join(settings), ",".join([*named, *settings])
            are_trials = any(map(Field.counts_up, settings))
            self.mapping["variant"] += () if are_trials else tuple(settings)
            cause = f"cases recur once for each `{fields}`, and are read as "
            cause += "trials" if are_trials else "systems"
            trials = map_option(variant=",".join(named))
            tasks = map_option(task=",".join([*self.mapping.get("task", ()), *settings]))
            advice = f"for trials, add {trials}, for cases, add {tasks}, and for systems"
            self.sample.warn("trials-or-systems", cause, advice, variant=as_systems)
        elif seen.rows % cells:
            self.truths = [*self.truths, *sorted(telling, key=count)]

    def _doubt_cases(self) -> None:
        """Take a constant `answer` as expected, and warn if a case's trials differ in a truth."""
        seen, case, system = self.seen, self._case, self._system
        for answer in self.answers:
            if seen.determines(case, answer):
                self.mapping["expected"] = (answer,)
            else:
                self._warn(f"`{answer}` differs within a case, so it is metadata", expected="")
        for field in [f for f in self.truths if not seen.determines([*case, *system], f)][:1]:
            cause = f"rows with one `{case[0]}` differ in `{field}`, yet are read as trials"
            advice = f"to make each row a case, add {map_option(case=ROW_NUMBER)}; to split by it"
            task = ",".join([*self.mapping.get("task", ()), field])
            self.sample.warn("trials-or-cases", cause, advice, task=task)

    def _doubt_groups(self) -> None:
        """Warn if an id such as `prompt_id` has few values and many rows, as a template does."""
        case, seen = self._case, self.seen
        trials = seen.rows // seen.count(*case, *self._system, *self.repeats)
        is_vague = any(f in case and f.name in names.CASE_OR_GROUP_IDS for f in self.ids)
        if is_vague and not self.content and trials > max(_USUAL_TRIALS, seen.count(*case)):
            cause = f"each `{case[0]}` has many rows for one system, which are read as trials"
            advice = f"to confirm it, add {map_option(case=case[0])}; if each row is a case"
            self.sample.warn("trials-or-cases", cause, advice, case=ROW_NUMBER)

    def _guess(self, case: str) -> str:
        cause = f"no field is plainly the id or the input, so `{case}` names the case"
        self.sample.warn("guessed-case", cause, "to confirm it", case=case)
        return case

    def _warn(self, cause: str, **option: str) -> None:
        self.sample.warn("case-by-values", cause, "to read every run this way", **option)


def _may_be_a_setting(field: Field) -> bool:
    is_repeat = field.name in names.REPEATS + POSITIONS + names.USUAL["trial"]
    is_plain = all(isinstance(cell, str | int | float) for cell in field.cells)
    return is_plain and not is_repeat and 1 < len(set(field.cells)) <= _MOST_SETTINGS


def _makes_groups(field: Field) -> bool:
    """Whether its values name groups: groups vary in size, while cases have equal trials."""
    sizes = Counter(Counter(map(str, field.values)).values())
    return 4 * max(sizes.values(), default=0) < 3 * sizes.total()


def _comes_in_blocks(field: Field) -> bool:
    """Whether the rows may be sorted by it, as when one configuration runs after another."""
    return 2 * len(field.distinct) >= len(list(groupby(field.cells)))
