"""Confirms what looks worse with fresh trials. docs/reruns.md explains it.

`rule` is the statistics: what to re-run, and what the fresh trials show. `trials` asks the user's
`harness` for them, which may be a `shell` command, and `verdict` applies what they showed.
"""
