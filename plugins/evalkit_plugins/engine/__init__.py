"""DuckDB as a query engine, and the tables in SQL. The analysis and the DuckDB store share it."""
