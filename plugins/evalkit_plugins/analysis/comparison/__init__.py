"""Baselines, comparisons and the gate.

Start with `api`, which has the one-call functions, and `steps`, which does these in order:

    Settings      policy, pass_rates, known_failures
    Each side     evidence; pool and pooled_edits for several runs; regroup
    Pairing       pairs, case_pairs, and then grid, which has both sides as arrays
    Statistics    judgement runs those of inference/ on each of the measures
    Findings      records, filled in by deltas, changed_cells and causes
    Why it fails  verdict, figure_changes, thresholds, slice_minimums; confirmation/ re-runs
    What is gone  gaps
    Words         result, from headline, outline, notes and phrases

`baselines` makes a baseline, `baseline_file` reads and writes it, and `acceptance` updates it.
"""

import lazy_loader

# The names are listed in __init__.pyi, and imported when they are first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
