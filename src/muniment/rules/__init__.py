"""How raw text becomes a value, and how a record finds its entity."""
