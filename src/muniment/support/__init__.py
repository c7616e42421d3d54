"""What any part may use: errors, threads, quoting, Arrow columns and DuckDB.

It knows nothing of parcels, and imports no other part. Start at `errors`: each has a problem and a next step.
"""
