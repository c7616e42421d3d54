"""What later runs find about a decision."""

from muniment.model.canonical import Frozen
from muniment.model.decisions.corrections import Said

WAS, NOW = "\0was", "\0now"
"""In the reason for a lapse, where the value that was corrected goes, and the one that took its place."""


class Review(Frozen, frozen=True):
    """What a later run found about a correction (`number` from 1) or another decision (`number` 0)."""

    decision: int
    number: int
    run: int
    lapsed: str | None = None
    """Why it lapsed. It still applies to dates before `date`."""
    date: str | None = None
    """It may be still to come."""
    capture: tuple[str, int] | None = None
    """The capture that made it lapse, for good unless that is withdrawn. Any other lapse ends with its cause."""
    said: Said | None = None
    """The same raw text, as a repaired rule now reads it."""
    since: str | None = None
    """It does not apply before this day, when a matched key named another entity or another record led."""
