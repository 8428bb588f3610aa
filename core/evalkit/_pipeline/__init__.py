"""From a user's files to a store. Start with `api`; `loader` then takes each input through:

    inputs    paths, streams and results in memory, as files
    detect    each file's reader
    read      the reader's records, as chunks of results; `convert` makes one from a span of rows
    stage     each chunk masked and written to disk, with its `digests`
    draft     the whole run: its chunks on disk, and each row's case and system by number
    resolve   the identity of those cases and systems
    figures   the producer's own numbers for each system
    run       the run's totals, warnings, id and tables
    commit    whether the run is added, or is the `same_run` as one in the store's `history`

`stream` stops after `read`. `parallel` spreads the work over cores.
`series` orders the files of runs that have no time, and `logs` the runs that share a file.

A store sees only whole, checked runs, so its lock is held briefly. Memory stays flat, since rows
wait on disk.
"""
