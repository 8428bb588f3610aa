"""Finds the files of one run, and each samples file's task. Only the file names tell."""

import re
from pathlib import Path

from evalkit import Source, uncompressed_name

_STAMP = r"(?P<stamp>\d{4}-\d\d-\d\dT\d\d[-:]\d\d[-:]\d\d(?:\.\d+)?)"
_SAMPLES = rf"samples_(?P<task>.+)_{_STAMP}\.jsonl?"
_STAMPED = rf".*_{_STAMP}\.jsonl?"
_EARLY_RESULTS = "results.json"


def is_results(source: Source) -> bool:
    outline = source.outline
    is_complete = "versions" in outline and ("configs" in outline or "config" in outline)
    return isinstance(outline.get("results"), dict) and (is_complete or "group_subtasks" in outline)


def stamp_of(source: Source) -> str | None:
    match = _match(_STAMPED, source.file_name)
    return match["stamp"] if match else None


def task_of(samples: Source, results: Source | None) -> str | None:
    if match := _match(_SAMPLES, samples.file_name):
        return match["task"]
    return _early_task(samples.file_name, results) if results else None


def model_of(samples: Source) -> str | None:
    """The model's name, which the harness gives to the samples' folder."""
    if not _match(_SAMPLES, samples.file_name):
        return None
    return Path(samples.name).resolve().parent.name.replace("__", "/")


def samples_of(results: Source) -> dict[str, str]:
    """The name of each task's samples file."""
    stamp, found = stamp_of(results), dict[str, str]()
    for name in results.neighbours():
        if match := _match(_SAMPLES, name):
            if match["stamp"] == stamp:
                found.setdefault(match["task"], name)
        elif task := _early_task(name, results):
            found.setdefault(task, name)
    return found


def follows_samples(results: Source) -> bool:
    """Whether these results are the newest in a folder in which some run has samples.

    If they were skipped for having none of their own, an older run would be judged instead.
    """
    names = results.neighbours()
    stamps = [match["stamp"] for name in names if (match := _match(_STAMPED, name))]
    has_samples = any(_match(_SAMPLES, name) for name in names)
    return has_samples and stamp_of(results) == max(stamps)


def results_of(samples: Source) -> Source | None:
    """The results file of the same run."""
    if not (match := _match(_SAMPLES, samples.file_name)):
        early = samples.companion(_EARLY_RESULTS)
        return early if early and _early_task(samples.file_name, early) else None
    ending = f"_{match['stamp']}.json"
    if results := samples.companion(f"results{ending}"):
        return results
    # With `--output_path NAME.json`, the results file is named after that.
    names = (name for name in samples.neighbours() if uncompressed_name(name).endswith(ending))
    return next(filter(is_results, filter(None, map(samples.companion, names))), None)


def _match(pattern: str, name: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, uncompressed_name(name))


def _early_task(name: str, results: Source) -> str | None:
    """The task of `<model args>_<task>.jsonl`, which early versions put beside `results.json`."""
    outline = results.outline if results.stem == "results" else {}
    tasks, config = outline.get("results"), outline.get("config")
    if not isinstance(tasks, dict) or not isinstance(config, dict):
        return None
    spelt = _alphanumeric(uncompressed_name(name))
    arguments = _alphanumeric(str(config.get("model_args") or ""))
    return next((task for task in tasks if spelt == f"{arguments}{_alphanumeric(task)}jsonl"), None)


def _alphanumeric(text: str) -> str:
    """Only the letters and digits, since versions differ in how they replace other characters."""
    return re.sub(r"[\W_]", "", text)
