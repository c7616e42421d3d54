"""Evidence for an outsider: a bag of files that proves some values with nothing but itself."""
