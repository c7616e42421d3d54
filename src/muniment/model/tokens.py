"""Tokens: `lin:`, a locator, and a SHA-256 over everything that made the claim. docs/tokens.md is the specification.

The hash has two levels. What a whole column shares is hashed once, as the context; a value then costs one short hash.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from muniment.support.errors import NotFoundError

PREFIX_LENGTH = 8
ID_NUMBERS, MEMBER_COUNTS = 10**10 - 1, 10**5
Mark = Literal["", "x", "c"]
"""What the locator leads to: a claim of that record, a claim derived across its entity, or a correction."""

_TOKEN = re.compile(rf"lin:([0-9a-f]{{{PREFIX_LENGTH}}})-([1-9][0-9]{{0,14}})([xc]?)-([0-9a-f]{{64}})")


class Token(NamedTuple):
    """A token's parts. The prefix, the position and the mark are its locator."""

    prefix: str
    position: int
    mark: str
    digest: str

    def __str__(self) -> str:
        return f"lin:{self.prefix}-{self.position}{self.mark}-{self.digest}"


def parse(text: str) -> Token:
    """A token's parts. Raises NotFoundError if the text is not a token."""
    found = _TOKEN.fullmatch(text.strip())
    if not found:
        raise NotFoundError(
            f'"{text[:120]}" is not a token.', "A token is lin:, a locator and 64 hex digits; copy it whole."
        )
    return Token(found[1], int(found[2]), found[3], found[4])


def is_token(text: str) -> bool:
    """Whether the text is exactly a well-formed token."""
    return bool(_TOKEN.fullmatch(text))


def meant_as_token(text: str) -> bool:
    """It may still be mistyped, which `parse` will say."""
    return text.strip().lower().startswith("lin:")


def prefix_of(address: str) -> str:
    """The first digits of an address, with which the locators of its claims begin."""
    return address.removeprefix("sha256:")[:PREFIX_LENGTH]


def encode(items: Iterable[str]) -> bytes:
    """Each item as its length in UTF-8 bytes, a colon and its bytes: no two lists encode alike."""
    return b"".join([b"%d:%b" % (len(data), data) for data in map(str.encode, items)])


@lru_cache
def _context(*items: str) -> str:
    return hashlib.sha256(encode(items)).hexdigest()


def claim_context(source: str, address: str, occurrence: int, reader: str, rule: str, field: str) -> str:
    """What the claims that one rule read from one capture have in common."""
    return _context("muniment claim 1", source, address, str(occurrence), reader, rule, field)


def derived_context(rule: str, field: str) -> str:
    """What the claims that one rule derived have in common."""
    return _context("muniment derived 1", rule, field)


def aggregate_context(rule: str, field: str) -> str:
    """What the claims that one rule made from entities' members have in common."""
    return _context("muniment aggregate 1", rule, field)


def id_number(entity: str) -> int:
    """A number from 1 to ID_NUMBERS by which an aggregate's locator leads to its entity. Others may have it too."""
    return int(hashlib.sha256(entity.encode()).hexdigest()[:12], 16) % ID_NUMBERS + 1


def aggregate_position(entity: str, members: int) -> int:
    """An aggregate has no record to point at. Its count of members passes over most days on which it did not hold."""
    return id_number(entity) * MEMBER_COUNTS + members % MEMBER_COUNTS


def stamp_context(source: str, page: str, occurrence: int, rule: str, field: str) -> str:
    """What the claims that a worker declared with one rule, on one page, have in common."""
    return _context("muniment stamp 1", source, page, str(occurrence), rule, field)


def correction_context(address: str, occurrence: int, field: str) -> str:
    """What one decision's corrections of a field have in common."""
    return _context("muniment correction 1", address, str(occurrence), field)


def make(prefix: str, position: int, context: str, items: Iterable[str], mark: Mark = "") -> str:
    """A token: the locator, and the hash of the context and the items."""
    digest = hashlib.sha256(context.encode() + encode(items)).hexdigest()
    return str(Token(prefix, position, mark, digest))
