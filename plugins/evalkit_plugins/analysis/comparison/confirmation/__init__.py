"""Confirms what looks worse with fresh trials. docs/reruns.md explains it.

The rules for `cells` and for `systems` settle suspects in `rounds`, and `controls` checks that the
base works; a simulation can run them all.
`trials` gets each round from the user's `harness`, which may be a `shell` command, with the help
of `lookup` and `freshness`. `verdict` applies what the rounds showed.
"""
