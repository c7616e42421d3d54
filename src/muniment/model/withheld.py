"""The word for what is not shown."""

WITHHELD = "(withheld)"
"""It stands in an answer wherever a text is not shown."""
