"""Proof, from the store alone."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from muniment.api.base import Base, StrPath
from muniment.api.keeping import parse_key
from muniment.build.workers import workers_at
from muniment.model.reports import Audited, Mended, Replayed, Verified, Written
from muniment.support.work import scratch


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

        view = self._afresh()
        claim = find_claim(view, token).claim
        return replay_claims(view.blobs, [claim], partial(self._trusts, trust)).report(claim.token, claim.value)

    def replay_sample(self, size: int, *, seed: int | None = None, trust: bool = False) -> Replayed:
        from muniment.proof.replay_claims import replay_claims, sample_claims

        view = self._afresh()
        return replay_claims(view.blobs, sample_claims(view, size, seed), partial(self._trusts, trust)).report()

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
        from muniment.audit.completeness import audit
        from muniment.deliver.reread import reread

        view = self._afresh()
        names = [view.field(name).name for name in fields] or [
            field.name for field in view.state.fields if field.required
        ]
        names = list(dict.fromkeys(names))
        with scratch() as folder:
            rows = None if file is None else reread(Path(file), [view.fields[name] for name in names], folder)
            return audit(view, rows, names, sample, seed, minimum, partial(self._trusts, trust), self._progress)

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
        from muniment.audit.completeness import audit
        from muniment.audit.database import audit_table
        from muniment.backfill.plan import reading_of

        view, trusts = self._afresh(), partial(self._trusts, trust)
        how = {
            "renamed": columns or {},
            "only": fields,
            "jurisdiction": jurisdiction,
            "jurisdiction_column": jurisdiction_column,
        }
        return audit_table(
            view,
            dsn,
            table,
            [view.field(name).name for name in fields],
            partial(reading_of, view, key=key, written=None, **how) if key else None,  # type: ignore[arg-type]
            lambda rows, names: audit(view, rows, names, sample, seed, minimum, trusts, self._progress, compare=True),
        )

    def evidence(self, subject: str, file: StrPath) -> Written:
        """Write the original bytes behind a token, or those of a capture, table or module by its address."""
        from muniment.deliver.files import replacing
        from muniment.explain.evidence import find_evidence, write_evidence

        view, path = self._afresh(), self._output(file, restoring=True)
        found = find_evidence(view, subject)
        with replacing(path) as draft:
            write_evidence(view.blobs, found, draft)
        return Written(str(path), found.address, path.stat().st_size, licence=found.licence)
