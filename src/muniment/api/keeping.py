"""Looking after a store: its keys and checkpoints, its copies, and the destruction of evidence."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os import environ, fspath
from pathlib import Path
from typing import Literal

from muniment.api.base import StrPath
from muniment.api.deciding import Deciding
from muniment.model.deliveries import BUNDLE, Delivery, Disclosure
from muniment.model.reports import Copied, Doomed, Kept, KeyInfo, Probed, Purged
from muniment.model.retention import KEYS, PURGE, PURGE_BEGUN, PURGE_DONE, KeyChange, Swept
from muniment.project import load
from muniment.resolve.view import StoreView
from muniment.store import Store, home, objects_at
from muniment.store.checkpoints import Checkpoint, Key, origin_of
from muniment.store.kept import read_kept
from muniment.store.ledger import Entry
from muniment.store.transaction import Transaction, transact
from muniment.support.errors import InputError


def parse_key(text: str) -> Key:
    try:
        return Key.parse(text)
    except ValueError:
        advice = "It is written NAME+ID+KEY, as `muniment key show` prints it. Copy it whole."
        raise InputError("That is not a verifier key.", advice) from None


def _sent(kind: str, one: Delivery | Disclosure) -> str:
    return f"{kind} {one.target}" + (f" for {one.recipient}" if one.recipient else "")


def _refuse_to_replace(path: Path, store: Store, head: Entry) -> None:
    """A checkpoint that the ledger does not extend is the only evidence of that."""
    with suppress(FileNotFoundError, ValueError):
        kept = Checkpoint.parse(read_kept(path))
        if kept.origin != origin_of(store.id) or not store.ledger.extends(kept, head):
            advice = f"Keep it, and write to another file. `muniment verify --against {path}` says how they differ."
            raise InputError(f"{path} holds a checkpoint that this ledger does not extend.", advice)


class Keeping(Deciding):
    def checkpoint(self, file: StrPath | None = None, *, timestamp: str | None = None, reset: bool = False) -> Kept:
        """The signed head of the ledger, to keep elsewhere. With `timestamp`, an authority's token goes to FILE.tsr.

        With `reset`, this machine forgets what it has seen of the store before: for one that was restored on purpose.
        """
        from muniment.deliver.files import replacing

        view, time = self._view(), None
        entry, path = view.store.ledger.entry(view.position), None if file is None else self._output(file)
        if timestamp and not path:
            raise InputError("A timestamp is written beside its checkpoint.", "Name that file with -o.")
        if path:
            _refuse_to_replace(path, view.store, entry)
            stamp = self._output(path.with_name(f"{path.name}.tsr"))
            with replacing(path) as draft:
                draft.write_bytes(entry.checkpoint.encode())
                if timestamp:
                    from muniment.proof.timestamps import request_timestamp

                    reply, time = request_timestamp(timestamp, entry.checkpoint.encode())
                    with replacing(stamp) as beside:
                        beside.write_bytes(reply)
                elif stamp.exists() and not (path.is_file() and path.read_bytes() == draft.read_bytes()):
                    raise InputError(
                        f"{stamp.name} is the timestamp of the checkpoint there now.", "Write to another file."
                    )
        if reset:
            home.reset(view.store.id, view.store.location, entry.checkpoint)
        return Kept(entry.checkpoint, view.position, entry.run.signer, str(path) if path else None, time)

    def key_show(self) -> KeyInfo:
        """The verifier key that your runs in this store are signed under. Give it to whoever is to check them."""
        signer = home.signer()
        return KeyInfo(str(signer.key(self._store().id)), signer.kept)

    def key_add(self, key: str, *, reason: str) -> KeyInfo:
        """Vouch for another writer's key, and for the runs that it has signed."""
        return self._change_key(self._store(), "add", parse_key(key).public, reason)

    def key_retire(self, key: str, *, reason: str) -> KeyInfo:
        """Vouch for the runs that a key has signed so far, and for no later one. As for a lost key."""
        return self._change_key(self._store(), "retire", parse_key(key).public, reason)

    def key_rotate(self, *, reason: str) -> KeyInfo:
        """The old key adds a new one, which retires the old."""
        if environ.get(home.SIGNING_KEY):
            advice = "Add the new one with `muniment key add`, put it there, and retire the old."
            raise InputError(f"Your key is in ${home.SIGNING_KEY}, which cannot be changed from here.", advice)
        store, old = self._store(), home.signer()
        changes = (store.blobs.get_json(str(run.subject), KeyChange) for run in store.ledger.about(KEYS))
        if any((change.change, change.key) == ("retire", str(old.key(store.id))) for change in changes):
            new = home.replace_key()
            return KeyInfo(str(new.key(store.id)), new.kept)
        added = self._change_key(store, "add", home.next_signer().public, reason)
        kept = home.replace_key().kept
        return KeyInfo(added.key, kept, added.runs + self._change_key(store, "retire", old.public, reason).runs)

    def _change_key(self, store: Store, change: Literal["add", "retire"], public: bytes, reason: str) -> KeyInfo:
        if not reason.strip():
            raise InputError("A change of keys needs a reason.", "Say why, with --reason.")
        if change == "retire" and public == home.signer().public:
            raise InputError("That is your own key.", "Replace it with `muniment key rotate`.")
        subject = KeyChange(change, str(home.signer().key(store.id)._replace(public=public)), reason)
        return KeyInfo(
            subject.key,
            runs=[transact(store, self._actor, lambda run: run.note(KEYS, f"key {change}", subject)).position],
        )

    def store_check(self) -> Probed:
        """Try what the folder or bucket claims to prevent. It need not hold a store yet."""
        from muniment.store.probes import probe

        years = load.load(self.folder).retain_years if (self.folder / load.FILE).exists() else None
        return Probed(self._location(), list(probe(objects_at(self._location(), cached=False), years)))

    def store_copy(self, target: StrPath, *, source: StrPath | None = None, keys: Sequence[str] = ()) -> Copied:
        """Bring a copy of the store up to date, and verify it. With `source`, copy that one instead."""
        from muniment.proof.replicate import replicate
        from muniment.proof.verify import verify

        pinned, place = list(map(parse_key, keys)), partial(load.location, Path.cwd())
        origin = self._store() if source is None else Store(objects_at(place(fspath(source))))
        location = place(fspath(target))
        if "://" not in location:
            self._output(location)
        copy = Store(objects_at(location, cached=False), create=origin)
        counts = replicate(origin, copy, self._progress)
        return Copied(origin.location, copy.location, *counts, verify(copy.reopened(), keys=pinned))

    def purge(self, targets: str | Sequence[str], *, reason: str, confirm: bool = False, trust: bool = False) -> Purged:
        """Destroy withdrawn sources or captures, and all that was made from them. Without `confirm`, only the plan."""
        from msgspec.structs import replace

        from muniment.explain.deliveries import recorded, view_delivered
        from muniment.retain import purge
        from muniment.tiles.runs import drawn_from, runs_of

        if not reason.strip():
            raise InputError("A purge needs a reason.", "Say why, with --reason.")

        def attempt(run: Transaction) -> Purged:
            view = StoreView.at(run.store.reopened())
            chosen = purge.choose(view, [targets] if isinstance(targets, str) else targets)
            purge.refuse_protected(view, chosen)
            found = purge.survey(view, chosen, reason, partial(self._permit, trust))
            named = set(found.purge.captures)
            carried = [
                f"run {made.position}: {_sent(one.kind, one)}"
                for made, one in recorded(view)
                if any((s.name, t.capture) in named for s in view_delivered(view, one).sources() for t in s.tables)
            ]
            shared = (
                (made, view.blobs.get_json(str(made.subject), Disclosure)) for made in view.store.ledger.about(BUNDLE)
            )
            carried += [
                f"run {made.position}: {_sent('bundle', one)}"
                for made, one in shared
                if named.intersection(one.captures)
            ]
            drawn = {
                one.made.making.tileset: f"run {one.run.position}: tiles in {one.made.drawn.path}, until `tiles build`"
                for one in reversed(list(runs_of(view.store)))
                if one.made.drawn and any((s.name, t.capture) in named for s in drawn_from(view, one) for t in s.tables)
            }
            carried += drawn.values()
            captures = [Doomed(s.name, c.number + 1, c.name, c.date, c.address, c.size) for s, c in chosen]
            begun = run.note(PURGE, PURGE_BEGUN, found.purge).position if confirm else None
            return Purged(captures, len(found.blobs), found.shared, carried, found.unanswered, begun)

        plan = transact(self._store(), self._actor, attempt)
        if not confirm:
            return plan
        store = self._store(cached=False)
        keys = list(store.objects.walk("blobs"))
        removed, remaining = store.remove_all_but(purge.needed(store).blobs, keys)
        transact(store, self._actor, lambda run: run.note(PURGE, PURGE_DONE, Swept(removed, len(remaining))))
        return replace(plan, blobs=removed, remaining=remaining)
