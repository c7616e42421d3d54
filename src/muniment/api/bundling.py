"""Bundles: making one, and checking one that someone else made."""

from collections.abc import Sequence
from pathlib import Path

from muniment.api.base import Base, Day, StrPath, When
from muniment.api.keeping import parse_key
from muniment.model.deliveries import BUNDLE, DELIVERY, Delivery, Disclosure
from muniment.model.reports import Bundled, Problem, Replayed, SignerInfo, Verified
from muniment.model.tokens import meant_as_token
from muniment.resolve.view import StoreView, find_run
from muniment.support.errors import InputError
from muniment.support.work import scratch


class Bundling(Base):
    def bundle(
        self,
        subject: str | None = None,
        field: str | None = None,
        *,
        file: StrPath,
        delivery: str | int | None = None,
        recipient: str | None = None,
        as_of: Day = None,
        known_at: When = None,
    ) -> Bundled:
        """Write a zip that proves a token, an entity's fields or a whole delivery to someone without Muniment."""
        from muniment.bundle.make import Maker, Wanted
        from muniment.deliver.files import address_of_file, replacing

        view, path = self._view(as_of, known_at), self._output(file)
        if (
            (subject is None) == (delivery is None)
            or (delivery and (as_of or known_at))
            or (field and meant_as_token(str(subject)))
        ):
            raise InputError(
                "`bundle` takes a TOKEN, an ENTITY with or without a FIELD, or --delivery RUN.", "Give one."
            )
        wanted = Wanted(subject, [view.field(field).name] if field else list(view.fields))
        view = view.about(*wanted.fields)
        if delivery is not None:
            if (run := find_run(view.store, str(delivery))).topic != DELIVERY:
                raise InputError(
                    f"Run {run.position} is a {run.kind}, not a delivery.", "`muniment deliveries` lists them."
                )
            made = view.blobs.get_json(str(run.subject), Delivery)
            view = StoreView.at(view.store, made.as_of, str(made.position)).about(*made.fields)
            wanted = Wanted(fields=made.fields, delivery=(run, made))
        with scratch() as folder, replacing(path) as draft:
            maker = Maker(view, wanted, folder, self._progress)
            captures = tuple(
                sorted({(one.source.name, one.source.tables[one.t].capture) for one in maker.contents.shown.values()})
            )
            # First, so that the checkpoint in the bundle is signed by the key that seals it.
            disclosure = Disclosure(path.name, captures, recipient)
            recorded, warnings = self._note(view, BUNDLE, lambda run: run.note(BUNDLE, "bundle", disclosure))
            key = maker.write(draft)
        counts = path.stat().st_size, maker.contents.values, maker.contents.claims
        return Bundled(str(path), address_of_file(path), *counts, key, maker.discloses, recorded, warnings)

    def verify_bundle(self, file: StrPath, *, keys: Sequence[str] = (), trust: bool = False) -> Verified:
        """Check a bundle's seal, proofs and report, and make its claims again. It needs no project."""
        from muniment.bundle import verify
        from muniment.bundle.check import check_bundle

        script, status, findings = check_bundle(_present(file), [str(parse_key(key)) for key in keys], trust)
        signers = [SignerInfo(script.signer, len(script.runs), bool(keys) and not status, None)] * bool(script.signer)
        limits = [
            *verify.NEVER_SHOWN,
            *["whose key that is: ask its holder for it, and pass it with --key"] * (not keys),
        ]
        if findings.declared or findings.attested:
            limits.append(f"{findings.declared + findings.attested:,} claims that are a worker's or a person's word")
        problems: list[Problem] = findings.failures
        counts = len(script.runs), len(script.hashes), None
        return Verified(
            not (problems or findings.unchecked), *counts, problems, findings.unchecked, signers, [], limits
        )

    def replay_bundle(self, file: StrPath, *, keys: Sequence[str] = (), trust: bool = False) -> Replayed:
        """The same checks, told claim by claim. A rule's Python runs only with `trust`."""
        from muniment.bundle.check import check_bundle

        return check_bundle(_present(file), [str(parse_key(key)) for key in keys], trust).findings.report()


def _present(file: StrPath) -> Path:
    if not Path(file).exists():
        raise InputError(f"There is no file {file}.", "Name a bundle, or the folder that it was unpacked into.")
    return Path(file)
