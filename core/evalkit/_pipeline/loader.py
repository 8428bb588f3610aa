"""From sources to staged runs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from evalkit._errors import EvalkitError, InputError, Location, UnclaimedError
from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._pipeline.assembly import origin_of
from evalkit._pipeline.detection import candidates, detect, is_skipped
from evalkit._pipeline.gathering import Gathering
from evalkit._pipeline.inputs import Input
from evalkit._pipeline.recording import Ingested
from evalkit._pipeline.staged_run import StagedRun
from evalkit._pipeline.workers import Workers
from evalkit._plugins.descriptors import Reader, Resolver
from evalkit._plugins.registry import Plugins
from evalkit._runs import Run
from evalkit._source.source import Source


class Loaded(NamedTuple):
    """What came of one file, or of all the shards of a merge."""

    runs: Sequence[StagedRun] = ()
    known: Ingested | None = None
    """The stored run that came from the very same bytes, which were therefore not read."""
    unclaimed: Sequence[InputError] = ()
    error: EvalkitError | None = None


class Loader(NamedTuple):
    readers: Sequence[Reader]
    resolver: Resolver
    options: Options
    scratch: Path

    @classmethod
    def using(cls, plugins: Plugins, options: Options, scratch: Path) -> "Loader":
        resolver = plugins.get(Resolver, options.resolver)
        if resolver.identify_systems is None:
            default = plugins.get(Resolver, DEFAULT_RESOLVER)
            resolver = evolve(resolver, identify_systems=default.identify_systems)
        return cls(candidates(plugins, options), resolver, options, scratch)

    def load(
        self,
        inputs: Sequence[Input],
        workers: Workers | None = None,
        advance: Callable[[int], None] = lambda _: None,
        stored: Mapping[str, Run] | None = None,
    ) -> Loaded:
        """Read one file, or the shards of one run.

        `advance` is told of each stretch of bytes read. `stored` holds runs by their origins.
        """
        unclaimed: list[InputError] = []
        try:
            sources = [(item.open(self.scratch, self.options), item) for item in inputs]
            if stored and (known := self._known([source for source, _ in sources], stored)):
                return Loaded(known=Ingested(known, "exists", inputs[0].name))
            gathering = Gathering(
                self.resolver, self.options, self.scratch, workers or Workers(1), advance
            )
            for source, item in sources:
                unclaimed += self._read(source, item, gathering)
            runs = gathering.finish()
        except EvalkitError as error:
            return Loaded(unclaimed=unclaimed, error=error)
        except OSError as error:
            cause = f"cannot stage the run in {self.scratch.parent}: {error.strerror or error}"
            hint = "Make room there, or point TMPDIR at a larger disk."
            return Loaded(error=EvalkitError(cause, location=Location(inputs[0].name), hint=hint))
        return Loaded(runs, unclaimed=unclaimed + gathering.lost_runs)

    def load_each(self, inputs: Sequence[Input], workers: Workers | None = None) -> list[Loaded]:
        return [self.load([item], workers) for item in inputs]

    def _known(self, sources: Sequence[Source], stored: Mapping[str, Run]) -> Run | None:
        for named_by_file in (False,) if self.options.system else (False, True):
            run = stored.get(origin_of(sources, self.options, named_by_file=named_by_file))
            if run and run.options == self.options.choices() and not run.partial:
                return run if self.options.format in (None, run.format) else None
        return None

    def _read(self, source: Source, item: Input, gathering: Gathering) -> list[InputError]:
        """Returns the reason, if the file is merely skipped."""
        try:
            reader, notices = detect(source, item, self.readers, forced=bool(self.options.format))
        except UnclaimedError as error:
            if not is_skipped(item, error):
                raise
            return [error]
        gathering.read(source, reader, notices)
        return []
