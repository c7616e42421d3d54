"""A run that a worker holds open. It commits whole when its `with` block ends well, and otherwise not at all."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import date, datetime
from functools import partial
from threading import Lock
from typing import Any, Self

from msgspec.structs import replace

from muniment.build.project import view_of
from muniment.build.tried import Tried
from muniment.explain.pending import held_of
from muniment.model import clock
from muniment.model.attempts import KeptPages
from muniment.model.canonical import short
from muniment.model.names import MAIN
from muniment.model.reports import Held, Stamped
from muniment.model.state import Source
from muniment.redact import intake
from muniment.stamp import commit
from muniment.stamp.given import store_page
from muniment.stamp.page import WorkerPage
from muniment.stamp.pending import PendingCapture
from muniment.stamp.quoting import require_true_quotes
from muniment.stamp.register import FieldMap, fields_with, register, stored_kind
from muniment.store import Store
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import InputError, StoreError, UnapprovedError
from muniment.support.work import Progress, scratch

_LOG = logging.getLogger("muniment")


class WorkerSource:
    """One source's capture in a run. `WorkerRun.source` gives it."""

    def __init__(self, pending: PendingCapture) -> None:
        self.pending = pending
        self.name = pending.name

    def capture(
        self,
        data: Any,
        *,
        url: str | None = None,
        loaded_url: str | None = None,
        canonical_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        fetched_at: datetime | str | None = None,
        name: str | None = None,
    ) -> WorkerPage:
        """Store one file, or the next page, and return the page on which to begin records.

        `data` is bytes, a path, or a response of requests or httpx. Anything else is taken for parsed data, kept as
        canonical JSON, and labelled as not verbatim. Credentials in the URLs and headers are left out.
        Bytes that the source has had before keep their time, unless they come as a response, or with `headers` or
        `fetched_at`.

        Raises `InputError` for a path that is no file, a response whose status is not 2xx, data that JSON cannot hold,
        a malformed URL, or a run that has ended.
        """
        pending = self.pending
        pending.require_open()
        given = store_page(
            pending.blobs,
            data,
            name=name,
            url=url,
            loaded_url=loaded_url,
            canonical_url=canonical_url,
            headers=headers,
            fetched_at=fetched_at,
            like=pending.captured.next_is_like(),
        )
        with pending.lock:
            index = pending.add_page(given)
            return WorkerPage(pending, pending.pages[index], index)

    def complete(self) -> None:
        """Say that this run has all of the source's records, so that the claims of any others end.

        The guards then compare it with the last complete run. If too many keys vanish, they wait for `accept`.

        Raises `InputError` if the source has no record in this run yet, or if the run has ended.
        """
        self.pending.require_open()
        if not self.pending.sheet.records:
            raise InputError(
                f"{self.name} has no records, so all of its claims would end.", "Call this after the last."
            )
        self.pending.whole = True


class WorkerRun:
    """A run that a worker holds open in a `with` block. `Project.run` gives it.

    It commits when the block ends well, and `result` then says what was recorded. If the block raises, only its bytes
    are kept. The commit raises `InputError` if a page lacks what was quoted from it, if an input names no claim in the
    store, or if stored pages have no one place in the source's history, as when they are of several captures. It raises
    `UnapprovedError` if a guard holds a complete capture because a field has gone blank.
    """

    def __init__(
        self, store: Store, actor: str | None, progress: Progress, *, kind: str | None = None, declared: bool = False
    ) -> None:
        """`kind` is that of any source that names none. `declared` says that a project file lists the kinds."""
        self._kind, self._declared = kind, declared
        self._store = store
        self._actor = actor
        self._progress = progress
        self._begun = Transaction(store, actor)
        self._fields = self._begun.before.fields_by_kind
        self._pending: dict[str, PendingCapture] = {}
        self._cleanup: ExitStack | None = None
        self._lock = Lock()
        self.id = self._begun.id
        self.result: Stamped | None = None
        """What was recorded, once the block has ended."""

    def __enter__(self) -> Self:
        if self._pending or self._cleanup or self.result:
            raise InputError("That run was already used.", "Start another with `run()`.")
        self._cleanup = ExitStack()
        if self._store.gone.erasures:  # its pages may name those people again
            self._cleanup.enter_context(self._store.staged())
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        assert self._cleanup
        with self._cleanup:
            self._cleanup = None
            pending = list(self._pending.values())
            for one in pending:
                one.close()
            if failure is not None:
                self._note_failure(f"its worker stopped with {failure.__name__}")
                return
            try:
                for one in pending:
                    one.parts = one.sheet.close()
                    one.captured.require_a_place(whole=one.whole)
                    require_true_quotes(one)
                self.result, shut_out = transact(self._store, self._actor, partial(self._commit, pending), self.id)
            except InputError:
                self._note_failure("its worker's run was refused")
                raise
        for warning in self.result.warnings:
            _LOG.warning(warning)
        if shut_out:
            problem = f"{shut_out.source} is held, so its tokens are not to be used: {'; '.join(shut_out.reasons)}."
            accept = f'`muniment accept {shut_out.source} --reason "…"`'
            raise UnapprovedError(problem, f"Mend the worker. Or if that is right, run {accept} and stamp it again.")

    def _note_failure(self, problem: str) -> None:
        """Say where the run's bytes are. An error's own words may quote a record, so they are not kept."""
        blobs, tried = self._store.blobs, Tried(self._store, self._actor)
        for one in self._pending.values():
            advice, kept = "See the worker's own log.", None
            # Misplaced pages are not noted, or a second try would take them for one capture.
            # Staged ones are not kept, since nobody has looked for erased cells in them.
            if one.pages and not (self._store.is_staged or one.captured.misplaced(whole=False)):
                with suppress(StoreError):  # that may be the very failure
                    kept = KeptPages(
                        commit.address_of_pages(blobs, one.pages), blobs.put_json(one.pages), one.captured.published
                    )
            if kept:
                where = f"`muniment evidence {short(kept.address, 12)} -o FILE` gives the bytes that it had captured."
                _LOG.warning("%s: the run failed, and nothing was recorded. %s", one.name, where)
                advice += f" {where}"
            tried.note(one.name, "failed", problem, advice, kept)
        tried.record()

    def source(
        self,
        name: str,
        *,
        jurisdiction: str | None = None,
        fields: FieldMap | None = None,
        published: date | str | None = None,
        link: str | None = None,
        licence: str | None = None,
        combine: bool | None = None,
        expect: str | None = None,
        kind: str | None = None,
        guards: Mapping[str, float] | None = None,
    ) -> WorkerSource:
        """Return a source to capture and stamp. Its jurisdiction and field map are needed only the first time.

        With `combine`, each field picks among all of an entity's records, where otherwise one record speaks.
        `expect` says how often it should publish, such as "7 days". `kind` is the kind of entity that its records
        are about, by default the main one. Its fields are that kind's. `guards` are as in a project file.

        Raises `InputError` if the run is not open, if the name is that of a source in the project file or a withdrawn
        one, or if the jurisdiction, the kind or a field's type or unit differs from the store's.
        """
        if not self._cleanup:
            raise InputError("That run is not open.", "Write `with project.run() as run:`.")
        with self._lock:
            before = self._stored_source(name)
            day = None if published is None else clock.parse_day(published)
            described = any((jurisdiction, fields, link, licence, day, expect, guards)) or combine is not None
            pending = self._pending.get(name)
            stored = self._kind_of(kind or self._kind, before, pending)
            if pending and not described and stored == pending.registered.kind:
                return WorkerSource(pending)
            known = self._fields.get(stored, ())
            registered = register(
                name,
                before,
                {field.name: field for field in known},
                jurisdiction=jurisdiction,
                fields=fields,
                link=link,
                licence=licence,
                combine=combine,
                expect=expect,
                kind=stored,
                guards=guards,
            )
            if pending is None:
                self._fields[stored] = fields_with(registered, before, known)
                pending = self._pending[name] = PendingCapture(
                    store=self._store,
                    registered=registered,
                    fields={field.name: field for field in self._fields[stored]},
                    kind_name=self._begun.before.kind if stored == MAIN else stored,
                    before=before,
                    published=day,
                    scratch=self._cleanup.enter_context(scratch()),
                )
            elif (pending.registered, pending.published) != (registered, day):
                raise InputError(f"{name} is already in this run, described otherwise.", "Use one run for each.")
            return WorkerSource(pending)

    def _kind_of(self, given: str | None, before: Source | None, pending: PendingCapture | None) -> str:
        """As the store calls it. A source that is known need not say it again."""
        if given:
            return stored_kind(given, self._begun.before, declared=self._declared)
        if pending:
            return pending.registered.kind
        return before.definition.kind if before else MAIN

    def _stored_source(self, name: str) -> Source | None:
        """The source as it was when this run began."""
        for ref in self._begun.before.sources:
            if ref.name == name:
                return self._store.source(ref.address)
        return None

    def _commit(self, pending: list[PendingCapture], run: Transaction) -> tuple[Stamped, Held | None]:
        """The result, and any capture that is held with all of its values."""
        state, taken = commit.next_state(run, pending, self._progress)
        state = intake.without_the_erased(run, state, self._progress)
        done = intake.commit(run, "stamp", state) if state != run.before else None
        tried = Tried(self._store, self._actor)
        warnings = [*run.take_warnings(), *commit.warnings_of(pending, taken)]
        held, shut_out = [], None
        for source, capture in taken:
            if capture is None:
                continue
            if not capture.is_held:
                tried.note(source.name, "new" if capture.run == run.position else "unchanged")
                continue
            tried.note(source.name, "held")
            [hold] = held_of(view_of(run, state), replace(source, captures=(capture,)))
            held.append(hold)
            if hold.values_stand:
                warnings.append(f"{source.name}: {'; '.join(hold.reasons)}. {hold.advice}")
            else:
                shut_out = hold
        if not tried.repeats():
            warnings += tried.record()
        result = Stamped(
            run=done.id if done else None,
            position=done.position if done else None,
            records={one.name: one.sheet.records for one in pending},
            warnings=warnings,
            quarantined={one.source.name: one.quarantined for one in taken},
            held=held,
        )
        return result, shut_out
