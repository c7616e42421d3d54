"""The kinds of claim that a source can make: read from bytes by a rule, or declared by a worker.

Start with `ClaimKind` in `base.py`. Callers get one from `kind_of`, and never ask which it is.

A new kind is a subclass listed here, its traits in `model.source_traits`, and a replayer in `proof.replay_claims`.
If no reader gives its records, `build.tabulate` must also be told where they come from.
"""

from muniment.model.source_traits import DECLARED, READ, SourceTraits
from muniment.model.state import Source
from muniment.resolve.kinds.base import ClaimKind
from muniment.resolve.kinds.declared import DeclaredClaims
from muniment.resolve.kinds.read import ReadClaims

_KINDS: dict[SourceTraits, type[ClaimKind]] = {READ: ReadClaims, DECLARED: DeclaredClaims}


def kind_of(source: Source) -> ClaimKind:
    """The way in which this source's records make claims."""
    return _KINDS[source.definition.traits](source)
