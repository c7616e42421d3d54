"""The ways in which a request fails, sorted by what is worth doing next."""

import re

from muniment.support.errors import FetchError

_AGAIN = "Nothing is lost: run the same command again."
_TOLD_TO_WAIT = re.compile(r"retry after (\d{1,9}) ?s", re.IGNORECASE)
_SERVERS_WORDS = re.compile(r"(the server answered -?\d+): .*", re.DOTALL)


class BusyError(FetchError):
    """A failure that may pass. It is worth another try, and perhaps a smaller request."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem, _AGAIN)


class NotYetError(FetchError):
    """The service will answer later. `wait` is how many seconds it asked for, or 0."""

    def __init__(self, problem: str, wait: float) -> None:
        super().__init__(problem, "Nothing is lost: run the same command later.")
        self.wait = wait


class RefusalError(FetchError):
    """The service understood, and will not answer this request."""


def fit_to_keep(problem: str) -> str:
    """A failure without the server's own words, which may quote a record. Only who ran the fetch sees those."""
    return _SERVERS_WORDS.sub(r"\1", problem)


def failure(code: int, message: str, wait: float = 0) -> FetchError:
    """The error for an HTTP status, or for the code of an error that came with status 200."""
    # ArcGIS Online names the wait in its message, and not in a header.
    if told := _TOLD_TO_WAIT.search(message):
        wait = max(wait, int(told[1]))
    words = "".join(filter(str.isprintable, " ".join(message.split())[:200]))
    problem = f"the server answered {code}: {words.rstrip('.')}."
    if code in (202, 429) or (code == 503 and wait > 0):
        return NotYetError(problem, wait)
    if code == 408 or 500 <= code < 600:
        return BusyError(problem)
    if code == 407:
        return FetchError(problem, "Put the proxy's user name and password in its address, in HTTP_PROXY.")
    if code in (401, 403, 498, 499):
        return FetchError(problem, "Put a valid token in an environment variable, and name that with `token_env`.")
    return RefusalError(problem, "Check the address and any `filter`.")
