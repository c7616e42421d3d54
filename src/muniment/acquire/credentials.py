"""Credentials. They come from the environment, and must reach only the service that they are for."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from muniment.project.urls import SECRET_NAME, VARIABLE, is_loopback
from muniment.support.errors import FetchError, InputError

_HIDDEN = "[hidden]"
_TELLING = ("etag", "last-modified", "date", "age", "link", "content-type", "content-disposition", "content-location")
_TELLING_PREFIXES = ("x-soda2-", "x-socrata-requestid")
_SHORTEST = 8
"""A shorter text could stand in a reply by chance."""


class Credentials:
    """The secrets that one client has read, so that it can keep them out of all that is stored or shown."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def read(self, variable: str) -> str:
        """A secret from the environment. Raises InputError if the variable holds none."""
        value = os.environ.get(variable, "").strip()
        if not (value and value.isascii() and value.isprintable()):
            raise InputError(f"The environment variable {variable} is not set to a token.", "Set it, and try again.")
        self._spellings |= {value, quote(value, safe=""), quote_plus(value), value.replace("/", "\\/")}
        return value

    def fill(self, template: str) -> str:
        """An address with each ${VARIABLE} replaced by its secret."""
        return VARIABLE.sub(lambda found: quote(self.read(found[1]), safe=""), template)

    def within(self, text: str) -> bool:
        """Whether a text holds one of the secrets."""
        return any(secret in text or secret in unquote(text) for secret in self._spellings)

    def hide(self, text: str) -> str:
        """A text without the secrets, and without what a server put in a URL to sign it."""
        for secret in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(secret, _HIDDEN)
        text = re.sub(r"(?<=://)[^/@\s]+@", "", text)
        return re.sub(r"(?<=[?&;#])([^=&?;#\s]+)=[^&?\s>]+", _hidden_parameter, text)

    def hide_in_body(self, body: str) -> str:
        """As `hide`, for the body of a form or of JSON."""
        as_form = self.hide(f"?{body}")[1:]
        return re.sub(r'"([^"\\]+)"(\s*:\s*)"(?:[^"\\]|\\.)*"', _hidden_member, as_form)

    def telling(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers that say something of a publication. Any other may hold a cookie or a key."""
        named = ((name.lower(), text) for name, text in headers.items())
        return {name: self.hide(text) for name, text in named if name in _TELLING or name.startswith(_TELLING_PREFIXES)}

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """A reply is stored verbatim or not at all, so one that repeats a credential is refused."""
        secrets = [secret.encode() for secret in self._spellings if len(secret) >= _SHORTEST]
        tail = b""
        for chunk in chunks:
            if secrets:
                window = tail + chunk
                if any(secret in window for secret in secrets):
                    raise FetchError("its reply repeats the credential, so it was not stored.", "Tell the publisher.")
                tail = window[-max(map(len, secrets)) :]
            yield chunk

    def require_private(self, scheme: str, host: str) -> None:
        """Raise InputError if a secret would leave this machine unencrypted."""
        if self._spellings and scheme != "https" and not is_loopback(host):
            raise InputError(f"A credential would go to {host} unencrypted.", "Use its https address.")


def _hidden_parameter(parameter: re.Match[str]) -> str:
    """`name=value`, without the value if the name is a secret's."""
    name = parameter[1]
    if SECRET_NAME.search(unquote(name)):
        return f"{name}={_HIDDEN}"
    return parameter[0]


def _hidden_member(member: re.Match[str]) -> str:
    """A JSON object's member, without its value if its name is a secret's."""
    name, colon = member.groups()
    if SECRET_NAME.search(name):
        return f'"{name}"{colon}"{_HIDDEN}"'
    return member[0]
