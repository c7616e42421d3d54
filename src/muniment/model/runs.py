"""A run: one entry of the ledger. It holds names and digests only, so that evidence can be destroyed without it."""

from muniment.model.canonical import Frozen


class Named(Frozen, frozen=True):
    name: str
    address: str


class Run(Frozen, frozen=True):
    format: int
    store: str
    id: str
    position: int
    """From 1. Its leaf index in the Merkle log is one less."""
    kind: str
    actor: str
    time: str
    software: dict[str, str]
    state: str
    sources: tuple[str, ...] = ()
    """The sources that it changed."""
    captures: tuple[Named, ...] = ()
    rules: tuple[Named, ...] = ()
    decisions: tuple[str, ...] = ()
