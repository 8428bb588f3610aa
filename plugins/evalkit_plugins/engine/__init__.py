"""DuckDB as a query engine, shared by the analysis and by the DuckDB store."""
