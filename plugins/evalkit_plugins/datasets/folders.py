"""Finds datasets and reads them, and reports each error with its line."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TypeVar

from attrs import asdict

from evalkit import InputError, Location, RowError, Source, located_rows
from evalkit_plugins.converter import field_fault, structure
from evalkit_plugins.datasets.records import CASE_TYPES, AnyCase, Dataset, Label, Manifest

T = TypeVar("T")

DEFAULT_ROOT = "datasets"
MANIFEST, CASES, BASELINE = "dataset.json", "cases.jsonl", "baseline.json"
_SHARES = ("pass_rate", "max_score_drop")


def dataset_names(root: str | os.PathLike[str] = DEFAULT_ROOT) -> list[str]:
    return sorted(manifest.parent.name for manifest in Path(root).glob(f"*/{MANIFEST}"))


def read_dataset(name: str, root: str | os.PathLike[str] = DEFAULT_ROOT) -> Dataset:
    """The dataset in the folder `name` under `root`. Its first fault is an `InputError`."""
    if name not in (names := dataset_names(root)):
        raise _not_found(name, names, Path(root))
    folder = Path(root, name)
    manifests = list(_records(folder / MANIFEST, _manifest))
    if len(manifests) != 1:
        raise InputError("expected one JSON object", location=Location(str(folder / MANIFEST)))
    # A dataset has no file of cases until its first case is added.
    has_cases = os.path.lexists(folder / CASES)
    cases = _records(folder / CASES, partial(_case, manifests[0])) if has_cases else ()
    return Dataset(name, folder, manifests[0], list(cases))


def _not_found(name: str, names: list[str], root: Path) -> InputError:
    path = Path(name)
    if path.name != name and (path / MANIFEST).is_file():
        return InputError(
            f"{name!r} is a path, but a dataset is named by its folder alone",
            hint=f"Name {path.resolve().name!r}, with `root={str(path.resolve().parent)!r}`",
        )
    if close := get_close_matches(name, names, 1):
        hint = f"Did you mean {close[0]!r}?"
    elif names:
        hint = "`evalkit dataset list` lists them."
    else:
        hint = f"No folder there has a {MANIFEST}. EVALKIT_DATASETS_DIR says where to look."
    return InputError(f"there is no dataset {name!r}", location=Location(str(root)), hint=hint)


def _records(file: Path, convert: Callable[[object], T]) -> Iterator[T]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        try:
            source = Source(str(file), file, Path(scratch), {})
            is_blank = source.size <= source.start + len(source.head) and not source.head.strip()
            if is_blank:
                return
            for _, record in located_rows(source.rows().spans(), convert):
                if isinstance(record, RowError):
                    raise record
                yield record
        except RowError as fault:
            raise source.error(fault) from None
        except OSError as error:
            cause = f"cannot read the file: {error.strerror}"
            raise InputError(cause, location=Location(str(file))) from None


def _manifest(row: object) -> Manifest:
    manifest = structure(row, Manifest)
    for name, limit in asdict(manifest.thresholds).items():
        most = 1 if name in _SHARES else math.inf
        if limit is not None and not 0 <= limit <= most:
            wanted = "a share from 0 to 1" if most == 1 else "0 or more"
            raise field_fault(f"expected {wanted}", "thresholds", name)
    return manifest


def _case(manifest: Manifest, row: object) -> AnyCase:
    case = structure(row, CASE_TYPES[manifest.type])
    [(name, expected)] = asdict(case.expected).items()
    if not expected.strip():
        raise field_fault("it is empty, so any answer would pass", "expected", name)
    if isinstance(case.expected, Label) and manifest.labels and expected not in manifest.labels:
        raise field_fault(f"expected one of the `labels` in {MANIFEST}", "expected", name)
    return case
