"""What it means to replay a source's claims. Each kind of claim in `resolve.kinds` has a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import pyarrow as pa

from muniment.model.state import Source
from muniment.proof.findings import Findings, Trust
from muniment.resolve.claims import Claim
from muniment.store.blobs import Blobs


class Replayer(ABC):
    """Holds one source's claims to their evidence. What cannot be compared is noted in `findings`."""

    def __init__(self, blobs: Blobs, source: Source, findings: Findings, trust: Trust) -> None:
        self.blobs, self.source, self.findings, self.trust = blobs, source, findings, trust
        self.remade_tokens: set[str] = set()
        """Of a worker's claims, those that `check_claims` made again, and that so rest on more than its word."""
        self.remade_positions: dict[str, pa.ChunkedArray] = {}
        """The same by field, for the table that `check_table` was last given."""

    @abstractmethod
    def check_claims(self, t: int, claims: Sequence[Claim], *, sparse: bool) -> dict[str, str]:
        """By token, what is wrong with any of these claims, which table `t` first stated and none of which is derived.

        With `sparse` the blobs are a bundle's: they have only the pages that these claims are on, and no tables.
        """

    @abstractmethod
    def check_table(self, t: int, fields: list[str]) -> dict[str, str]:
        """By field, what is wrong with table `t` that building it again would not show."""
