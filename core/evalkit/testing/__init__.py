"""Contracts that readers, resolvers and stores must keep. Call one from a test of any framework.

Each tries all of its rules, and raises an `AssertionError` that lists those that were broken.
"""

from evalkit.testing._readers import check_reader
from evalkit.testing._resolvers import check_resolver
from evalkit.testing._rules import ContractError
from evalkit.testing._stores import check_store

__all__ = ["ContractError", "check_reader", "check_resolver", "check_store"]
