"""What Promptfoo is to run: a dataset or a config, with its models and arguments."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from evalkit_plugins.analysis.comparison import Policy
from evalkit_plugins.analysis.comparison.policy import as_list
from evalkit_plugins.datasets.folders import BASELINE
from evalkit_plugins.datasets.records import Dataset

_USUAL_CONFIG = "promptfooconfig"
_FLAG = re.compile(r"--[^=]+|-\w")
"""Matches a flag without the value that may be joined to it, as in `--repeat=3` and `-n5`."""
_OTHER_EVAL = ("-c", "--config", "-w", "--watch", "--resume", "--retry-errors")
_OTHER_TESTS = ("-t", "--tests", "-v", "--vars", "-a", "--assertions")


@frozen(kw_only=True)
class Evaluation:
    """A dataset on some models or with a config, or a config with its own tests.

    A combination that cannot be run is a `ValueError`.
    """

    dataset: Dataset | None = None
    config: Path | None = None
    models: Sequence[str] = ()
    prompt: str | None = None
    """The prompt for `models`, in place of the usual one for the dataset's type."""
    arguments: Sequence[str] = ()
    """Extra arguments for `promptfoo eval`."""

    def __attrs_post_init__(self) -> None:
        if bool(self.config) == bool(self.models):
            raise ValueError("give either `config=...` or `models=...`")
        if self.models and not self.dataset:
            raise ValueError("`models=...` needs a dataset")
        if self.prompt and self.config:
            raise ValueError("`prompt=...` goes with `models=...`; a config has its own prompts")
        for flag in self._flags():
            if flag in _OTHER_EVAL or (self.dataset and flag in _OTHER_TESTS):
                raise ValueError(
                    f"Promptfoo's {flag} would change what is run, so it is not allowed"
                )

    def policy(self, **overrides: Any) -> Policy:
        """The dataset's thresholds, with some fields changed."""
        own = self.dataset.manifest.thresholds.policy() if self.dataset else Policy()
        # Added to the dataset's minimum, so that a minimum for a slice does not replace it.
        if given := as_list(overrides.get("min_pass_rate")):
            overrides["min_pass_rate"] = [*as_list(own.min_pass_rate), *given]
        return evolve(own, **overrides)

    def without(self, *flags: str) -> "Evaluation":
        """A copy without these Promptfoo flags and their values."""
        kept, is_dropped = [], False
        for argument in self.arguments:
            if flag := _FLAG.match(argument):
                is_dropped = flag[0] in flags
            if not is_dropped:
                kept.append(argument)
        return evolve(self, arguments=kept)

    @property
    def suite(self) -> str:
        """The dataset's name, or the config's description, which its exports are stored under."""
        if self.dataset:
            return self.dataset.name
        assert self.config
        config = self.config.resolve()
        return self._description(config) or (
            config.parent.name if config.stem == _USUAL_CONFIG else config.stem
        )

    @property
    def baseline(self) -> Path:
        """The default path of the baseline file, which need not exist yet."""
        if self.dataset:
            return self.dataset.folder / BASELINE
        assert self.config
        stem = self.config.stem
        return self.config.with_name(BASELINE if stem == _USUAL_CONFIG else f"{stem}.{BASELINE}")

    @property
    def filter(self) -> str | None:
        """The flag that makes Promptfoo run only some of the tests, if there is one."""
        return next((f for f in self._flags() if f == "-n" or f.startswith("--filter-")), None)

    def _description(self, config: Path) -> str | None:
        """The eval's description, which Promptfoo's JSONL omits. Script configs are not read."""
        import yaml

        for argument, following in reversed([*pairwise([*self.arguments, ""])]):
            flag, _, joined = argument.partition("=")
            if flag == "--description":
                return (joined or following).strip()
        load = {".json": json.loads, ".yaml": yaml.safe_load, ".yml": yaml.safe_load}
        try:
            description = load[config.suffix](config.read_bytes())["description"]
        except (LookupError, TypeError, ValueError, OSError, yaml.YAMLError):
            return None  # Promptfoo will say what is wrong with it
        return description.strip() if isinstance(description, str) else None

    def _flags(self) -> list[str]:
        return [flag[0] for given in self.arguments if (flag := _FLAG.match(given))]
