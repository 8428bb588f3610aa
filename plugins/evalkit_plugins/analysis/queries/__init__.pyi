from .flat_table import export
from .queries import query, query_to_file

__all__ = ["export", "query", "query_to_file"]
