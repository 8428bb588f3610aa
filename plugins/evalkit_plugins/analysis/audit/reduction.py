"""A smaller set of cases that ranks the systems as the whole set does."""

import os
from collections.abc import Iterator
from itertools import chain

import msgspec
import numpy as np

from evalkit_plugins.analysis.audit.grid import Flags, Floats, Indexes
from evalkit_plugins.analysis.audit.model import (
    FEWEST_CASES,
    ROUNDING,
    Model,
    comparable,
    fit,
    varies,
)
from evalkit_plugins.analysis.audit.records import Audit
from evalkit_plugins.rendering.files import write_whole

_GROWTH = 1.05
_CHOICES = 32


def reduce(values: Floats, whole: Model, suspect: Flags) -> tuple[Indexes, Model] | None:
    """The rows and model of a subset that keeps every significant difference and reverses no lead.

    Cases are added until the subset is good enough. Those on which all systems agree are never
    added, and `suspect` ones only as a last resort.
    """
    if not whole.beats.any():
        return None
    informative = varies(values)
    sound = np.flatnonzero(informative & ~suspect)
    last_resort = np.flatnonzero(informative & suspect)
    taken: list[int] = []
    next_try, ends = FEWEST_CASES, (len(sound), len(sound) + len(last_resort))
    for case in chain(_balanced(whole, sound), last_resort.tolist()):
        taken.append(case)
        if len(taken) >= next_try or len(taken) in ends:
            next_try = int(len(taken) * _GROWTH) + 1
            part = values[taken]
            if comparable(part).all() and _ranks_alike(whole, model := fit(part)):
                return np.sort(taken), model
    return None


def _balanced(whole: Model, cases: Indexes) -> Iterator[int]:
    """The cases, ordered so that any prefix is representative of the whole set.

    Taking the most discriminating cases first would give a smaller set, but one that is overfitted
    to these systems' noise.
    """
    order = np.random.default_rng(0).permutation(cases)
    misses = whole.deviations[order] - whole.deviations.sum(axis=0) / max(1, len(cases))
    halves = np.square(misses).sum(axis=1) / 2
    drift = np.zeros_like(whole.effects)
    for start in range(len(order)):
        choices = slice(start, start + _CHOICES)
        best = start + int((misses[choices] @ drift + halves[choices]).argmin())
        yield int(order[best])
        drift += misses[best]
        order[best], misses[best], halves[best] = order[start], misses[start], halves[start]


def _ranks_alike(whole: Model, part: Model) -> bool:
    leads = np.subtract.outer(whole.effects, whole.effects) > ROUNDING
    new_leads = np.subtract.outer(part.effects, part.effects) > ROUNDING
    lost = whole.beats & ~part.beats
    invented = part.beats & ~leads
    reversed_leads = leads & new_leads.T
    return not (lost | invented | reversed_leads).any()


def write_reduced(found: Audit, path: str | os.PathLike[str]) -> None:
    """Write the reduced set as JSONL, with a line for each case to keep."""
    references = [case.reference() for case in found.reduced.cases]
    write_whole(path, msgspec.json.Encoder().encode_lines(references))
