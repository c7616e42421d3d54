"""What the store says at one point of the ledger: records, claims and preferred values."""
