"""Reads rows by a mapping: plain data that says where each field of a result is.

`fields` lists what it may name, `paths` looks values up, `table` finds the rows, `convert` makes
results of them, and `reader` joins these. Only `readers.generic` guesses what a name means.
"""
