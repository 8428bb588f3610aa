"""From a user's files to a store, a step to a module.

    inputs    paths, streams and results in memory, as files
    detect    each file's reader
    read      the reader's records, as chunks of results; `convert` makes one from a span of rows
    stage     each chunk written to disk as a `part`, with its secrets masked
    resolve   the identity of the cases and systems in the `draft` of the whole run
    figures   the producer's own numbers for each system, checked against our `means`
    run       the run's totals, warnings, id and tables
    commit    whether the run is added, or is the `same_run` as a stored one

`stream` stops after `read`, `load` goes on to `run`, and `ingest` commits what `load` gives.
`parallel` spreads the work over cores, and `executor` over machines.
A store sees only whole, checked runs, so its lock is held briefly. Memory stays flat, since rows
wait on disk.
"""
