"""Proof, from the store alone."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from muniment.api.base import Base, StrPath
from muniment.api.keeping import parse_key
from muniment.model.reports import Audited, Mended, Replayed, Verified, Written
from muniment.work import scratch
from muniment.workers import workers_at


class Proving(Base):
    def verify(
        self,
        *,
        against: StrPath | Sequence[StrPath] = (),
        keys: Sequence[str] = (),
        authority: StrPath | None = None,
        cluster: str | None = None,
    ) -> Verified:
        """Check the ledger, its signatures and every blob that it names, and that it extends the kept checkpoints.

        `keys` are the only signers to start from. `authority` is the root certificate for a checkpoint's timestamp.
        """
        from muniment.proof.verify import verify

        kept = map(Path, [against] if isinstance(against, str | PathLike) else against)
        store, root = self._store(cached=False), Path(authority) if authority else None
        with workers_at(cluster, self._progress, cached=False) as workers:
            return verify(store, list(kept), list(map(parse_key, keys)), root, workers)

    def mend(self, files: Sequence[StrPath] = (), *, trust: bool = False) -> Mended:
        """Restore damaged blobs from these files, and damaged tables from their captures."""
        from muniment.proof.mend import mend

        return mend(
            self._store(cached=False), [Path(file) for file in files], partial(self._trusts, trust), self._progress
        )

    def replay(self, token: str, *, trust: bool = False) -> Replayed:
        """Read the record again, run the rule again, and compare value and token."""
        from muniment.proof.replay_claims import replay_claims
        from muniment.resolve.find import find_claim

        moment = self._afresh()
        claim = find_claim(moment, token).claim
        return replay_claims(moment.blobs, [claim], partial(self._trusts, trust)).report(claim.token, claim.value)

    def replay_sample(self, size: int, *, seed: int | None = None, trust: bool = False) -> Replayed:
        from muniment.proof.replay_claims import replay_claims, sample_claims

        moment = self._afresh()
        return replay_claims(moment.blobs, sample_claims(moment, size, seed), partial(self._trusts, trust)).report()

    def replay_all(self, *, trust: bool = False, cluster: str | None = None) -> Replayed:
        """Every claim ever made from a record, under the rule that made it."""
        from muniment.proof.replay_all import replay_all

        with workers_at(cluster, self._progress) as workers:
            return replay_all(self._afresh(), partial(self._trusts, trust), workers).report()

    def audit(
        self,
        file: StrPath | None = None,
        *,
        sample: int | None = None,
        seed: int | None = None,
        minimum: float = 1.0,
        fields: Sequence[str] = (),
        trust: bool = False,
    ) -> Audited:
        """Follow the required fields (or `fields`) of the store, or of an exported file, all the way to the bytes."""
        from muniment.api.auditing import audit
        from muniment.deliver.reread import reread

        moment = self._afresh()
        names = [moment.field(name).name for name in fields] or [
            field.name for field in moment.state.fields if field.required
        ]
        names = list(dict.fromkeys(names))
        with scratch() as folder:
            rows = None if file is None else reread(Path(file), [moment.fields[name] for name in names], folder)
            return audit(moment, rows, names, sample, seed, minimum, partial(self._trusts, trust), self._progress)

    def audit_table(
        self,
        dsn: str,
        table: str,
        *,
        key: str | None = None,
        columns: Mapping[str, str] | None = None,
        jurisdiction: str | None = None,
        jurisdiction_column: str | None = None,
        sample: int | None = None,
        seed: int | None = None,
        minimum: float = 1.0,
        fields: Sequence[str] = (),
        trust: bool = False,
    ) -> Audited:
        """Find what was edited in a PostgreSQL table, and follow its values to the bytes. It only reads.

        `key` and the three after it are for a table that was neither published nor backfilled.
        """
        from muniment.api.audit_database import audit_table
        from muniment.api.auditing import audit
        from muniment.backfill.plan import reading_of

        moment, trusts = self._afresh(), partial(self._trusts, trust)
        how = {
            "renamed": columns or {},
            "only": fields,
            "jurisdiction": jurisdiction,
            "jurisdiction_column": jurisdiction_column,
        }
        return audit_table(
            moment,
            dsn,
            table,
            [moment.field(name).name for name in fields],
            partial(reading_of, moment, key=key, written=None, **how) if key else None,  # type: ignore[arg-type]
            lambda rows, names: audit(moment, rows, names, sample, seed, minimum, trusts, self._progress, compare=True),
        )

    def evidence(self, subject: str, file: StrPath) -> Written:
        """Write the original bytes behind a token, or those of a capture, table or module by its address."""
        from muniment.deliver.files import replacing
        from muniment.explain.evidence import find_evidence, write_evidence

        moment, path = self._afresh(), self._output(file, restoring=True)
        found = find_evidence(moment, subject)
        with replacing(path) as draft:
            write_evidence(moment.blobs, found, draft)
        return Written(str(path), found.address, path.stat().st_size, licence=found.licence)
