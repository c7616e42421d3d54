"""What any part may use, and that knows nothing of parcels: errors, threads, quoting, Arrow columns and DuckDB."""
