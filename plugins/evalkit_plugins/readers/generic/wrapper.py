"""A JSON object around the results: one array of them, several, or an object of them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from evalkit import JsonRows, Notice, RowError, RunInfo, Span, System, as_time, load_json
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.names import KEY, map_option, plain
from evalkit_plugins.readers.generic.nesting import Heirs, Loaded, Nest, about_the_run

Path = tuple[str, ...]

_DEPTH = 4
_GLANCE = 20
_LISTED = 10
_EXCERPTS = ("fail", "wrong", "worst", "best", "error", "miss", "incorrect", "regress")
"""Words in the names of arrays that may repeat some of another's rows."""


class _Holder(NamedTuple):
    """An array of rows, or an object with a row under each key."""

    rows: JsonRows | dict[str, dict[str, Any]]
    parent: dict[str, Any]
    sample: Frame

    def has_results(self) -> bool:
        sample = self.sample
        if isinstance(self.rows, JsonRows):
            return (sample.is_graded() and sample.names_cases()) or bool(Nest.find(sample))
        # An object of models or metrics with their totals has the same shape.
        verdicts = [value for p in sample.candidates("passed") for value in sample.values(p)]
        is_judged = any(type(value) in (bool, str) for value in verdicts)
        return sample.is_graded() and (is_judged or sample.has("case", "input", "prompt", "output"))


class Wrapper:
    def __init__(self, document: dict[str, Any], mapping: Mapping[str, Sequence[str]]) -> None:
        self._own = _facts(document)
        self._holders = dict(_holders(document, ()))
        self._found = [path for path, holder in self._holders.items() if holder.has_results()]
        self.paths: list[Path] = []
        """Where the results are. If nowhere, the object is itself a result, or holds none."""
        if document and (wanted := mapping.get("rows")):
            self.paths = self._named(wanted)
        elif not self._is_a_result(mapping):
            self.paths = self._choose()
        steps = zip(*self.paths, strict=False)
        self._forks = [number for number, keys in enumerate(steps) if len(set(keys)) > 1]

    def _named(self, wanted: Sequence[str]) -> list[Path]:
        found = [path for path in self._holders if any(_is_named(path, w) for w in wanted)]
        if len(set(map(len, found))) != 1:
            raise RowError(
                f"{map_option('rows', ','.join(wanted))} does not name rows in this file",
                hint=self._listing(),
            )
        return found

    def _is_a_result(self, mapping: Mapping[str, Sequence[str]]) -> bool:
        """Whether the object is a file's only row, whose arrays are its checks or its steps."""
        own = self._own
        if not (own.is_graded() or mapping.get("passed") or mapping.get("score")):
            return False
        if any(_is_usual(p) or self._holders[p].sample.has("case", "input") for p in self._found):
            return any(match.depth == 0 for match in own.ranked("output"))
        if paths := [*mapping.get("passed", ()), *mapping.get("score", ())]:
            return any(own.spellings_of(path.partition(".")[0]) for path in paths) and not any(
                _is_usual(path) for path in self._holders
            )
        return own.has("case", "input")

    def _choose(self) -> list[Path]:
        usual = list(filter(_is_usual, self._found))
        main = [path for path in usual if "results" in map(plain, path)]
        found = main or usual or self._found
        if len(found) > 1 and not self._are_siblings(found):
            first, second = map(_dotted, found[:2])
            raise RowError(
                f"cannot tell whether `{first}` or `{second}` holds the results",
                hint=f"{self._listing()}\nChoose, as in {map_option('rows', first)}",
            )
        if found:
            return self._with_ungraded(found)
        arrays = [p for p, holder in self._holders.items() if isinstance(holder.rows, JsonRows)]
        usual = [path for path in arrays if plain(path[-1]) in names.WRAPPERS]
        filled = [path for path in arrays if self._holders[path].sample.rows]
        return usual[:1] or (filled if len(filled) == 1 else [])

    def _are_siblings(self, paths: Sequence[Path]) -> bool:
        """Whether the holders are alike, as those of several models or tasks are."""
        if len(set(map(len, paths))) > 1:
            return False
        forks = [keys for keys in zip(*paths, strict=True) if len(set(keys)) > 1]
        keys = {plain(key) for fork in forks for key in fork}
        return not any(key in names.WRAPPERS or key.startswith(_EXCERPTS) for key in keys)

    def _with_ungraded(self, found: list[Path]) -> list[Path]:
        """A model whose every call failed has no grades, but belongs with the others."""
        first = found[0]
        return found + [
            path
            for path, holder in self._holders.items()
            if path not in found
            and self._are_siblings([first, path])
            and holder.sample.has("error")
            and holder.sample.names_cases()
        ]

    def _listing(self) -> str:
        listed = [_dotted(path) for path, holder in self._holders.items() if holder.sample.rows]
        return f"Rows are under: {', '.join(listed[:_LISTED]) or 'nothing'}."

    @property
    def own_keys(self) -> list[str]:
        """The fields with the keys that lead to a single row, any of which may name its case."""
        is_keyed = any(isinstance(self._holders[path].rows, dict) for path in self.paths)
        return [f"{KEY}{number + 1}" for number in range(len(self._forks) + 1) if is_keyed]

    def sample(self) -> Frame:
        return Frame([row for path in self.paths for row in self._holders[path].sample.rows])

    def spans(self) -> Iterator[Span]:
        for path in self.paths:
            rows, parent, _ = self._holders[path]
            inherited = {f"{KEY}{n}": path[fork] for n, fork in enumerate(self._forks, 1)}
            if self._forks and self._forks[0] < len(path) - 1:  # it has a parent of its own
                facts = _facts(parent)
                inherited |= {p: facts.columns[p][0] for p in about_the_run(facts)}
            if isinstance(rows, JsonRows):
                yield from (Heirs(span, inherited) if inherited else span for span in rows.spans())
            else:
                own = self.own_keys[-1]
                located = [
                    (_dotted((*path, key)), {**inherited, own: key, **load_json(row)})
                    for key, row in rows.items()
                ]
                yield Loaded(list(located))

    def facts_named(self, paths: Sequence[str]) -> list[str]:
        """`paths` as the wrapper spells them, if it has them all."""
        found = [
            [p for p in self._own.spellings_of(path) if p in self._own.paths] for path in paths
        ]
        return [spellings[0] for spellings in found] if all(found) else []

    def system_paths(self) -> list[str]:
        return self._best("system")

    def run_info(self, system_paths: Sequence[str]) -> RunInfo:
        name = "/".join(filter(None, (values.label(self._fact([p])) for p in system_paths)))
        rows = ".".join("*" if n in self._forks else key for n, key in enumerate(self.paths[0]))
        return RunInfo(
            system=System(name) if name else None,
            suite=values.label(self._fact(self._best("input", names.SUITES))),
            time=as_time(self._fact(self._best("input", names.TIMES))),
            producer_id=values.label(self._fact(self._best("input", names.RUN_IDS))),
            fields={"rows": rows or "."} | ({"system": ",".join(system_paths)} if name else {}),
            notices=tuple(
                Notice("unread-rows", f"`{p}` was not read; {map_option('rows', p)} would read it")
                for p in [_dotted(path) for path in self._found if path not in self.paths][:1]
            ),
        )

    def _best(self, field: str, usual: tuple[str, ...] | None = None) -> list[str]:
        """A fact's path. Namesakes, as in `a.model` and `b.model`, describe only parts."""
        found = [match for match in self._own.ranked(field, usual) if self._own.values(match.path)]
        rivals = {self._fact([match.path]) for match in found if match[:2] == found[0][:2]}
        return [found[0].path] if len(rivals) == 1 else []

    def _fact(self, paths: Sequence[str]) -> Any:
        return self._own.columns[paths[0]][0] if paths else None


def _facts(members: dict[str, Any]) -> Frame:
    """An object as one row, with only its plain values on offer."""
    frame = Frame([members])
    frame.paths = [path for path in frame.paths if frame.types[path] <= {str, int, float, bool}]
    return frame


def _holders(members: dict[str, Any], path: Path) -> Iterator[tuple[Path, _Holder]]:
    if not path and _is_keyed(members):
        yield path, _keyed(members, {})
        return
    for name, value in members.items():
        if isinstance(value, JsonRows):
            yield (*path, name), _Holder(value, members, Frame(value.sample(_GLANCE)))
        elif isinstance(value, dict) and _is_keyed(value):
            yield (*path, name), _keyed(value, members)
        elif isinstance(value, dict) and len(path) < _DEPTH:
            yield from _holders(value, (*path, name))


def _is_keyed(members: dict[str, Any]) -> bool:
    """Whether an object has a graded row under each key, rather than more wrappers."""
    if not members or not all(isinstance(row, dict) for row in members.values()):
        return False
    rows = list(islice(members.values(), _GLANCE))
    if any(isinstance(v, JsonRows) and _has_rows(n, v) for row in rows for n, v in row.items()):
        return False
    flat = [Frame([{n: v for n, v in row.items() if not isinstance(v, dict)}]) for row in rows]
    return 2 * sum(row.is_graded() or row.has("error") for row in flat) > len(rows)


def _has_rows(name: str, array: JsonRows) -> bool:
    sample = Frame(array.sample(3))
    return sample.is_graded() and (plain(name) in names.WRAPPERS or sample.has("case", "input"))


def _keyed(rows: dict[str, dict[str, Any]], parent: dict[str, Any]) -> _Holder:
    return _Holder(rows, parent, Frame(list(islice(rows.values(), _GLANCE))))


def _is_usual(path: Path) -> bool:
    return any(plain(key) in names.WRAPPERS for key in path)


def _dotted(path: Path) -> str:
    return ".".join(path) or "."


def _is_named(path: Path, pattern: str) -> bool:
    """Keys may have dots of their own, as models' names do. A star stands for any key."""
    steps = pattern.split(".")
    if len(steps) == len(path) and all(
        step == "*" or plain(step) == plain(key) for step, key in zip(steps, path, strict=True)
    ):
        return True
    return names.spelling(_dotted(path)) == names.spelling(pattern)
