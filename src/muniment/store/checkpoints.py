"""C2SP signed notes and checkpoints, with Ed25519. No I/O.

A note is its text, an empty line, and signature lines. Nothing in a note is believed unless a key that the caller
names has signed its text, and a bad signature under that key's name and id is a failure, whatever other lines say.
"""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import NamedTuple

MAX_SIGNATURES = 100
_ED25519 = b"\x01"
_LINE = re.compile(r"— (\S+) (\S+)")
_CHECKPOINT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


class Key(NamedTuple):
    """A verifier key."""

    name: str
    public: bytes

    @property
    def id(self) -> bytes:
        """The four bytes by which a signature line names the key."""
        return hashlib.sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.public).decode()}"

    @classmethod
    def parse(cls, text: str) -> "Key":
        """Read a key that is written as NAME+ID+BASE64. Raises ValueError if it is malformed."""
        name, written, encoded = text.strip().split("+", 2)
        data = b64decode(encoded, validate=True)
        key = cls(name, data[1:])
        if data[:1] != _ED25519 or len(key.public) != 32 or key.id.hex() != written or not re.fullmatch(r"\S+", name):
            raise ValueError("it is not an Ed25519 verifier key")
        return key


class Checkpoint(NamedTuple):
    """What a signer says of a ledger: whose it is, how many runs it has, and their Merkle root."""

    origin: str
    size: int
    root: bytes

    @property
    def text(self) -> str:
        """The three lines that are signed: origin, size and root."""
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"

    @classmethod
    def parse(cls, note: str) -> "Checkpoint":
        """What it says, before any signature is checked."""
        if not (found := _CHECKPOINT.fullmatch(text_of(note))):
            raise ValueError("it is not a checkpoint")
        return cls(found[1], int(found[2]), b64decode(found[3]))


def origin_of(store: str) -> str:
    """The name that a store's checkpoints and keys carry, from its id."""
    return f"muniment/{store}"


def sign_note(text: str, key: Key, sign: Callable[[bytes], bytes]) -> str:
    """A text followed by one signature line."""
    return f"{text}\n— {key.name} {b64encode(key.id + sign(text.encode())).decode()}\n"


def text_of(note: str) -> str:
    """The text of a signed note, unchecked. Raises ValueError if it is not one."""
    text, gap, signatures = note.rpartition("\n\n")
    if not gap or not signatures.endswith("\n") or re.search(r"[\x00-\x09\x0b-\x1f]", note):
        raise ValueError("it is not a signed note")
    return text + "\n"


def check_note(note: str, key: Key) -> bool:
    """Whether a note has a valid signature by this key."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        text = text_of(note)
        lines = [_LINE.fullmatch(line) for line in note[len(text) + 1 : -1].split("\n")]
        if not all(lines) or len(lines) > MAX_SIGNATURES:
            return False
        signed = [b64decode(line[2], validate=True) for line in lines if line and line[1] == key.name]
        own = [data[4:] for data in signed if data[:4] == key.id]
        for signature in own:
            Ed25519PublicKey.from_public_bytes(key.public).verify(signature, text.encode())
    except (ValueError, InvalidSignature):
        return False
    return bool(own)
