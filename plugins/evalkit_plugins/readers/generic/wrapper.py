"""A JSON object around an array of results."""

from collections.abc import Mapping
from typing import Any

from evalkit import JsonRows, RowError, RunInfo, System, as_time
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.choosing import is_graded
from evalkit_plugins.readers.generic.frame import Frame
from evalkit_plugins.readers.generic.names import matches, spelling


class Wrapper:
    def __init__(self, document: dict[str, Any]) -> None:
        self._own = Frame([document])
        members = {path: value for path, [value] in self._own.columns.items()}
        self.arrays = {path: v for path, v in members.items() if isinstance(v, JsonRows)}
        self._facts = {path: v for path, v in members.items() if isinstance(v, str | int | float)}
        self._own.paths = list(self._facts)

    def rows_path(self, mapping: Mapping[str, tuple[str, ...]]) -> str | None:
        """Which array holds the results, or None if the object is itself one."""
        listing = f"The arrays are: {', '.join(self.arrays) or 'none'}."
        if self._own.columns and (wanted := mapping.get("rows")):
            for path in self.arrays:
                if spelling(path) == spelling(wanted[0]):
                    return path
            raise RowError(f"--map rows={wanted[0]} is not an array in this file", hint=listing)
        samples = {path: Frame(rows.sample(3)) for path, rows in self.arrays.items()}
        filled = [path for path, sample in samples.items() if sample.rows]
        graded = [path for path in filled if is_graded(samples[path])]
        usual = [path for _, _, path in matches("passed", names.WRAPPERS, self.arrays)]
        found = [path for path in usual if path in graded]
        if not found and self._is_a_result():
            return None
        found = found or graded
        if len(found) > 1 and [spelling(path)[-1] for path in found].count("results") != 1:
            raise RowError(
                f"cannot tell whether `{found[0]}` or `{found[1]}` holds the results",
                hint=f"{listing}\nChoose one, as in --map rows={found[0]}",
            )
        found.sort(key=lambda path: spelling(path)[-1] != "results")
        return next(iter(found or usual or (filled if len(filled) == 1 else ())), None)

    def _is_a_result(self) -> bool:
        return is_graded(self._own) and any(map(self._own.candidates, ("case", "input")))

    def has(self, paths: tuple[str, ...]) -> bool:
        return bool(paths) and all(path in self._facts for path in paths)

    def system_paths(self) -> tuple[str, ...]:
        return tuple(self._own.candidates("system")[:1])

    def run_info(self, rows_path: str, system_paths: tuple[str, ...]) -> RunInfo:
        name = "/".join(filter(None, (values.label(self._facts[path]) for path in system_paths)))
        return RunInfo(
            system=System(name) if name else None,
            suite=values.label(self._fact(names.SUITES)),
            time=as_time(self._fact(names.TIMES)),
            producer_id=values.label(self._fact(names.RUN_IDS)),
            fields={"rows": rows_path} | ({"system": ",".join(system_paths)} if name else {}),
        )

    def _fact(self, usual: tuple[str, ...]) -> Any:
        found = matches("input", usual, self._facts)
        return self._facts[found[0][2]] if found else None
