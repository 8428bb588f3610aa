"""Detect, read, resolve, store.

Rows are converted a span at a time and staged on disk as column batches with run-local
references. Once the run has been read and resolved, the batches stream into the store.
So memory stays flat, bad input never touches the store, and its lock is held briefly.
"""
