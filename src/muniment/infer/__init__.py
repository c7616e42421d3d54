"""What `add` works out from a table that it has never seen: its key, and the type of each column."""
