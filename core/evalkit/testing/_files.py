"""Files to try a reader on: ones that are not its own, and damaged copies of ones that are."""

import io
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

from evalkit._plugins.descriptors import Strength
from evalkit._source.source import Source

PADDING_BYTES = 4 << 20


def unrelated_files(folder: Path) -> Iterator[tuple[Path, Strength]]:
    """Files of no particular format, each with the strongest claim that is allowed on it."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("notes.txt", "Buy milk.")
    no_results = {
        "notes.txt": b"Buy milk.\n",
        "package.json": b'{"name": "app", "version": "1.0.0", "files": ["dist"]}',
        "hollow.json": b"{}",
        "mixed.json": b'[1, "two", null, [], {}]',
        "server.jsonl": b'{"level": "info", "msg": "up"}\n{"level": "info", "msg": "down"}\n',
        "cities.csv": b"city,country\nOslo,Norway\n",
        "picture.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
        "notes.zip": archive.getvalue(),
    }
    plain_results = {
        "plain.jsonl": b'{"id": "a", "model": "m", "input": "?", "output": "!", "score": 1}\n' * 2,
        "plain.csv": b"id,model,input,output,score\na,m,?,!,1\n",
    }
    for files, strength in ((no_results, Strength.NO), (plain_results, Strength.FALLBACK)):
        for name, content in files.items():
            (folder / name).write_bytes(content)
            yield folder / name, strength


def look_alikes(source: Source) -> Iterator[bytes]:
    """JSON with the names in a source's first object, and values of each other type."""
    first = source.sample[0] if source.sample and not source.outline else source.outline
    if not (first and is_json(source.head)):
        return
    for value in (None, 7, "text", [7], {"name": 7}):
        for depth in (1, 2):
            line = json.dumps(_with_values(first, value, depth)).encode() + b"\n"
            yield line if source.outline else line * 2


def _with_values(given: object, value: object, depth: int) -> object:
    """`given` with `value` in place of everything but its first `depth` levels of objects."""
    if depth and isinstance(given, dict):
        return {name: _with_values(item, value, depth - 1) for name, item in given.items()}
    return value


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def is_json(content: bytes) -> bool:
    return is_text(content) and content.lstrip().startswith((b"{", b"["))


def cut_short(content: bytes) -> bytes:
    """The beginning of a file, ending inside a row so that the loss can be noticed."""
    if is_text(content) and not is_json(content):
        return content[: content.rstrip().rfind(b"\n") + 2]
    kept = content[: len(content) * 2 // 3]
    return kept.rstrip(b"}] \t\r\n") if is_json(content) else kept


def padded(content: bytes) -> bytes:
    """The same text, made large with blank lines."""
    return content + b"\n" + (b" " * 4095 + b"\n") * (PADDING_BYTES // 4096)
