"""The rules that say whether two runs, systems or cases are the same.

They work on stored columns alone, so they treat the runs of every resolver alike.
"""
