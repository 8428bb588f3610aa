"""Writes output files in one step, so that a failure leaves no half-written file."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit import EvalkitError, Location, Store


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` unless the block raises."""
    try:
        is_device = path.exists() and not path.is_file()
        target = path if is_device else path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        beside = None if is_device else target.parent
        with tempfile.TemporaryDirectory(prefix=".evalkit-", dir=beside) as folder:
            yield (draft := Path(folder, "draft"))
            if is_device:  # such as /dev/stdout, which is written to rather than replaced
                with (
                    suppress(BrokenPipeError),
                    draft.open("rb") as written,
                    target.open("ab") as device,
                ):
                    shutil.copyfileobj(written, device)
            else:
                os.replace(draft, target)
    except OSError as error:
        cause = f"cannot write the file: {error.strerror}"
        raise EvalkitError(cause, location=Location(str(path))) from None


def refuse_to_overwrite(outputs: Iterable[object], inputs: Iterable[object]) -> None:
    """Refuse an output that is also one of the inputs: a file, a list of shards, or a store."""
    read = list(_files_in(inputs))
    for output in _files_in(outputs):
        if any(os.path.samefile(output, path) for path in read):
            message = "it is an input of this command, so it will not be overwritten"
            raise EvalkitError(message, location=Location(output))


def _files_in(items: Iterable[object]) -> Iterator[str]:
    for item in items:
        if isinstance(item, list | tuple):
            yield from _files_in(item)
        elif isinstance(item, str | os.PathLike | Store) and os.path.isfile(str(item)):
            yield str(item)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(Path(path)) as draft:
        draft.write_bytes(content)
