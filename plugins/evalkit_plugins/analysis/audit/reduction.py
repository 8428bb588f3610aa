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
    """The first set found that proves every real difference and reverses no other.

    Cases on which the systems agree are never taken, and `suspect` ones only as a last resort.
    """
    if not whole.beats.any():
        return None
    informative = varies(values)
    sound, others = (np.flatnonzero(informative & side) for side in (~suspect, suspect))
    taken: list[int] = []
    next_try, ends = FEWEST_CASES, (len(sound), len(sound) + len(others))
    for case in chain(_balanced(whole, sound), others.tolist()):
        taken.append(case)
        if len(taken) >= next_try or len(taken) in ends:
            next_try = int(len(taken) * _GROWTH) + 1
            part = values[taken]
            if comparable(part).all() and _ranks_alike(whole, model := fit(part)):
                return np.sort(taken), model
    return None


def _balanced(whole: Model, cases: Indexes) -> Iterator[int]:
    """The cases, ordered so that any prefix is representative of the whole set.

    Taking the most discriminating first would need fewer, but only by exaggerating whatever luck
    these systems had.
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
    leads, new_leads = (np.subtract.outer(m.effects, m.effects) > ROUNDING for m in (whole, part))
    lost, invented = whole.beats & ~part.beats, part.beats & ~leads
    return not (lost | invented | (leads & new_leads.T)).any()


def write_reduced(found: Audit, path: str | os.PathLike[str]) -> None:
    """A line of JSON for each case to keep."""
    references = [case.reference() for case in found.reduced.cases]
    write_whole(path, msgspec.json.Encoder().encode_lines(references))
