"""What follows from the way in which a source gets its values. Ask for the trait that matters, not for the kind.

`resolve.kinds` makes the claims of each kind of source, and `proof.replayer` replays them.
"""

from dataclasses import dataclass
from typing import Literal

Basis = Literal["replayable", "declared", "attested"]
"""What a claim rests on: stored bytes and rules, a worker's word, or a person's."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceTraits:
    """There is one of these for each kind of source."""

    basis: Basis
    in_project_file: bool
    """The project file defines it, and `build` fetches it."""
    runs_rules: bool
    """Muniment makes its keys and values, so a change of its definition, or an upgrade, can change them."""
    stores_contexts: bool
    """Each claim names its own page and rule, so its token's context is kept beside it and not once for a column."""
    repairs_by_capture: bool
    """A repair comes as one more capture, and so looks like news until the values are compared."""
    pages_read_apart: bool
    """No reader read its captures whole. A page is shown by whichever reader understands it, if any does."""


READ = SourceTraits(
    basis="replayable",
    in_project_file=True,
    runs_rules=True,
    stores_contexts=False,
    repairs_by_capture=False,
    pages_read_apart=False,
)
"""Its values are read from captured bytes by rules."""

DECLARED = SourceTraits(
    basis="declared",
    in_project_file=False,
    runs_rules=False,
    stores_contexts=True,
    repairs_by_capture=True,
    pages_read_apart=True,
)
"""Its values are declared by a worker, which stamps them."""
