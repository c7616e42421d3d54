"""Following a table's values back to their evidence: the audit of our own deliveries, and `attest` of others'."""
