"""The keys that sign the ledger. Each change of them is a run."""

from os import environ
from typing import Literal

from muniment.model.reports import KeyInfo
from muniment.model.retention import KEYS, KeyChange
from muniment.resolve.workspace import Workspace
from muniment.store import Store, home
from muniment.store.checkpoints import Key
from muniment.store.transaction import transact
from muniment.support.errors import InputError


def parse_key(text: str) -> Key:
    """Read a verifier key that a person gave. Raises InputError if it is not one."""
    try:
        return Key.parse(text)
    except ValueError:
        advice = "It is written NAME+ID+KEY, as `muniment key show` prints it. Copy it whole."
        raise InputError("That is not a verifier key.", advice) from None


def own_key(store: Store) -> KeyInfo:
    """The verifier key of this user's runs in the store, and where its secret half is kept."""
    signer = home.signer()
    return KeyInfo(str(signer.key(store.id)), signer.kept)


def change_key(
    store: Store, actor: str | None, change: Literal["add", "retire"], public: bytes, reason: str
) -> KeyInfo:
    """Record that a key is added or retired. Nobody retires their own."""
    if not reason.strip():
        raise InputError("A change of keys needs a reason.", "Say why, with --reason.")
    if change == "retire" and public == home.signer().public:
        raise InputError("That is your own key.", "Replace it with `muniment key rotate`.")
    subject = KeyChange(change, str(home.signer().key(store.id)._replace(public=public)), reason)
    committed = transact(store, actor, lambda run: run.note(KEYS, f"key {change}", subject))
    return KeyInfo(subject.key, runs=[committed.position])


def rotate(workspace: Workspace, reason: str) -> KeyInfo:
    """The old key adds a new one, which retires the old. One that is retired already is only replaced."""
    if environ.get(home.SIGNING_KEY):
        advice = "Add the new one with `muniment key add`, put it there, and retire the old."
        raise InputError(f"Your key is in ${home.SIGNING_KEY}, which cannot be changed from here.", advice)
    store = workspace.store()
    old = home.signer()
    if _is_retired(store, str(old.key(store.id))):
        new = home.replace_key()
        return KeyInfo(str(new.key(store.id)), new.kept)
    added = change_key(store, workspace.actor, "add", home.next_signer().public, reason)
    new = home.replace_key()
    retired = change_key(store, workspace.actor, "retire", old.public, reason)
    return KeyInfo(added.key, new.kept, added.runs + retired.runs)


def _is_retired(store: Store, key: str) -> bool:
    changes = (store.blobs.get_json(str(run.subject), KeyChange) for run in store.ledger.about(KEYS))
    return any(change.change == "retire" and change.key == key for change in changes)
