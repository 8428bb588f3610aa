"""The contract of a reader."""

import gc
import os
import pickle
import shutil
import tempfile
import tracemalloc
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

from attrs import frozen

from evalkit._errors import InputError
from evalkit._json import plain
from evalkit._options import Options
from evalkit._pipeline.api import load
from evalkit._pipeline.read import Shard, records
from evalkit._plugins.descriptors import Columns, Reader, Rows
from evalkit._plugins.registry import Plugins
from evalkit._records import Result
from evalkit._runs import Run
from evalkit._source.source import Source
from evalkit._type_errors import type_error_in
from evalkit.testing import _files as files
from evalkit.testing._rules import Breach, enforce, require
from evalkit.testing._samples import Files, listed, opened, runs_in, strength_of

_FEWEST_RESULTS_TO_JUDGE_LAZINESS = 3
_FAULTS_OF_FIGURES = ("figures-differ", "figures-ambiguous")


def check_reader(
    name: str,
    samples: Files,
    *,
    others: Files = (),
    skip: Collection[str] = (),
    plugins: Plugins | None = None,
) -> None:
    """Check the reader of that name on sound files of its format, and on `others` of other formats.

    A sample may be a folder; a file's companions are beside it. `skip` names rules to leave out.
    """
    plugins = plugins or Plugins()
    reader = plugins.get(Reader, name)
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        subjects = [_Sample(path, reader, plugins, Path(scratch)) for path in listed(samples)]
        if not subjects:
            raise ValueError(f"there are no samples to check reader {name} on")

        def leaves_others(sample: _Sample) -> None:
            if sample is subjects[0]:  # the outcome is the same for every sample
                _leaves_others(sample, listed(others))

        rules = {
            "claims": _claims,
            "leaves-others": leaves_others,
            "look-alikes": _survives_look_alikes,
            "reads": _reads,
            "agrees": _agrees_with_the_producer,
            "repeats": _repeats,
            "lazy": _is_lazy,
            "parallel": _can_be_pickled,
            "truncated": _notices_a_cut,
        }
        enforce(f"reader {name}", rules, partial(iter, subjects), skip)


@frozen(slots=False)
class _Sample:
    path: Path
    reader: Reader
    plugins: Plugins
    scratch: Path

    def __str__(self) -> str:
        return self.path.name

    def open(self, path: Path | None = None) -> Source:
        return opened(path or self.path, self.scratch)

    def runs(self, path: Path) -> list[Run]:
        with load(path, Options(format=self.reader.name), plugins=self.plugins) as loaded:
            return [data.run for data in loaded]

    def rivals(self) -> list[Reader]:
        return [reader for reader in self.plugins.readers() if reader is not self.reader]

    @cached_property
    def own_files(self) -> list[Path]:
        """The sample, then the companions that the reader opens."""
        source = self.open()
        self.reader.claim(source)
        list(runs_in(source, self.reader))
        names = [source.name, *(companion.name for companion in source.companions)]
        return [Path(name) for name in dict.fromkeys(map(os.path.abspath, names))]

    @contextmanager
    def copied(self) -> Iterator[list[Path]]:
        """Temporary copies of `own_files`. Their folder keeps its name, which readers may use."""
        root = Path(os.path.commonpath([path.parent for path in self.own_files])).parent
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            copies = [folder / path.relative_to(root) for path in self.own_files]
            for path, copy in zip(self.own_files, copies, strict=True):
                copy.parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    copy.mkdir()
                else:
                    shutil.copyfile(path, copy)
            yield copies


def _claims(sample: _Sample) -> None:
    source = sample.open()
    require(own := strength_of(source, sample.reader), "it does not claim the file")
    for rival in sample.rivals():
        require(strength_of(source, rival) < own, f"its claim does not beat reader {rival.name}'s")


def _leaves_others(sample: _Sample, others: Sequence[Path]) -> None:
    for path, allowed in files.unrelated_files(Path(tempfile.mkdtemp(dir=sample.scratch))):
        own = strength_of(sample.open(path), sample.reader)
        require(own <= allowed, f"it also claims {path.name}")
    for source in map(sample.open, others):
        if own := strength_of(source, sample.reader):
            is_outbid = any(strength_of(source, rival) > own for rival in sample.rivals())
            require(
                is_outbid, f"it also claims {source.name}, and no other reader has a stronger claim"
            )


def _survives_look_alikes(sample: _Sample) -> None:
    """Another tool's file may use the format's names for values of other types."""
    for number, original in enumerate(map(sample.open, sample.own_files)):
        for content in files.look_alikes(original):
            with sample.copied() as copies:
                copies[number].write_bytes(content)
                try:
                    sample.reader.claim(sample.open(copies[0]))
                except InputError:
                    continue  # it took the file for a damaged one of its own
                except Exception as error:
                    raise Breach(
                        f"`claim` raises {error!r} on a file that holds {content[:200]!r}"
                    ) from None


def _reads(sample: _Sample) -> None:
    for _, results in runs_in(sample.open(), sample.reader):
        for result in results:
            wrong = type_error_in(plain(result), Result)
            require(not wrong, str(wrong))
    require(sample.runs(sample.path), "it finds no run")


def _agrees_with_the_producer(sample: _Sample) -> None:
    for run in sample.runs(sample.path):
        for warning in run.warnings:
            require(warning.code not in _FAULTS_OF_FIGURES, warning.message)
    for infos, results in runs_in(sample.open(), sample.reader):
        outcomes: Counter[str] = Counter(result.outcome for result in results)
        if any(info.partial for info in infos):
            continue
        for totals in (info.reported for info in infos if info.reported):
            # A producer may count as passed or failed what was never graded.
            for outcome, theirs in (("passed", totals.passed), ("failed", totals.failed)):
                ours = outcomes[outcome]
                require(
                    ours <= theirs <= ours + outcomes["error"] + outcomes["unjudged"],
                    f"the producer reports {theirs} {outcome}, but the reader finds {ours}",
                )


def _repeats(sample: _Sample) -> None:
    """A file must always give the same run id, or each ingest would store it again."""
    with sample.copied() as copies:
        before = _contents(copies[0].parent)
        here, there = ([run.id for run in sample.runs(path)] for path in (sample.path, copies[0]))
        require(_contents(copies[0].parent) == before, "it changes the file or its folder")
    require(here == there, "a copy of the file gives a run with another id")


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _is_lazy(sample: _Sample) -> None:
    with _watching_new_objects():
        stream = iter(sample.reader.read(sample.open()))
        first = next((record for record in stream if isinstance(record, Result)), None)
        made = sum(isinstance(item, Result) for item in gc.get_objects(generation=0))
    if first and made >= _FEWEST_RESULTS_TO_JUDGE_LAZINESS:
        total = 1 + sum(isinstance(record, Result) for record in stream)
        require(made < total, f"it makes all {total} results before it yields one")

    if sample.path.is_dir():
        return
    content = sample.open().path.read_bytes()
    is_one_row = sum(run.results for run in sample.runs(sample.path)) == 1
    if files.is_text(content) and not is_one_row:  # the padding would become part of that row
        with sample.copied() as [copy, *_]:
            unpadded = _memory_up_to_a_result(sample, copy)
            copy.write_bytes(files.padded(content))
            growth = _memory_up_to_a_result(sample, copy) - unpadded
        require(growth < files.PADDING_BYTES / 2, "it loads the whole file to claim or to read it")


@contextmanager
def _watching_new_objects() -> Iterator[None]:
    """Pause garbage collection, so that generation 0 holds just the objects made in the block."""
    was_enabled = gc.isenabled()
    gc.collect(0)
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _memory_up_to_a_result(sample: _Sample, path: Path) -> int:
    source = sample.open(path)
    _ = source.sample, source.outline  # cached first, so that only the reader's memory counts
    tracemalloc.start()
    try:
        sample.reader.claim(source)
        any(isinstance(item, Result | Rows | Columns) for item in sample.reader.read(source))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _can_be_pickled(sample: _Sample) -> None:
    for record in records(Shard(sample.open(), sample.reader)):
        if isinstance(record, Rows | Columns):
            parts = (record.convert, *record.spans)
            try:
                pickle.dumps(parts)
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise Breach(f"its rows cannot be sent to another process: {error}") from None


def _notices_a_cut(sample: _Sample) -> None:
    whole = [(run.id, run.results) for run in sample.runs(sample.path)]
    for number in range(1 if sample.path.is_dir() else 0, len(sample.own_files)):
        with sample.copied() as copies:
            cut_file = copies[number]
            kept = files.cut_short(sample.open(cut_file).path.read_bytes())
            cut_file.write_bytes(kept)
            sample.reader.claim(sample.open(copies[0]))
            try:
                runs = sample.runs(copies[0])
            except InputError as error:
                _require_location(error, cut_file, kept)
            else:
                is_companion = number > 0
                is_harmless = is_companion and [(run.id, run.results) for run in runs] == whole
                require(
                    is_harmless or any(run.partial for run in runs),
                    f"with {cut_file.name} cut short, it neither fails nor marks the run partial",
                )


def _require_location(error: InputError, cut_file: Path, kept: bytes) -> None:
    where, problem = error.location, f"with {cut_file.name} cut short, the error `{error}`"
    if where is None or cut_file.name not in where.file:
        raise Breach(f"{problem} does not name that file")
    require(where.line or not files.is_text(kept), f"{problem} gives no line")
    last_line = kept.count(b"\n") + 1
    require(where.line == last_line or not files.is_json(kept), f"{problem} is not at {last_line}")
