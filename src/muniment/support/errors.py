"""Every error says what happened, where, and what to do next. They are grouped by the exit status they earn."""

import re
from collections.abc import Iterable, Sequence

_PASSWORD = re.compile(
    r"(\bpostgres[\w+]*:/+[^:/@\s]*:).*(?=@)|(\bpassword\s*=\s*)(?:'(?:[^'\\]|\\.)*'|[^\s&]+)", re.IGNORECASE
)


def without_passwords(text: str) -> str:
    """Hide the password of any connection string, which a misplaced argument can bring into a message."""
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}[hidden]", text)


class MunimentError(Exception):
    """Base of every error that Muniment raises on purpose."""

    exit_status = 2

    def __init__(self, problem: str, advice: str = "") -> None:
        problem, advice = without_passwords(problem), without_passwords(advice)
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}".strip()

    def at(self, place: str) -> "MunimentError":
        """Say where it happened, for callers that know more of the place than the raiser did."""
        self.problem = f"{place}: {self.problem}"
        return self


class InputError(MunimentError):
    """A project file, an argument or a rule is wrong."""


class UnreadableError(InputError):
    """A publication is not the table that it should be."""


class FetchError(MunimentError):
    """A service did not give what was asked for."""

    exit_status = 3


class StoreError(MunimentError):
    """The store cannot be opened or written."""


class OutOfMemoryError(StoreError):
    """The work needs more memory than it is allowed, or than the machine has."""

    @classmethod
    def of_machine(cls) -> "OutOfMemoryError":
        return cls(
            "This machine ran out of memory.",
            "Close other programs, or give the machine or container more. Or do less at once: fewer fields, or one "
            "jurisdiction. A lower $MUNIMENT_MEMORY, such as 1GB, makes queries use the disk sooner.",
        )


class DatabaseError(MunimentError):
    """PostgreSQL cannot be reached, or refused a statement."""


class LockedError(DatabaseError):
    """Another transaction held a lock for too long."""

    exit_status = 3


class UnapprovedError(MunimentError):
    """It waits for a person's approval."""

    exit_status = 3


class BehindError(MunimentError):
    """The project file is behind the store, so a build would undo someone's run."""

    exit_status = 3


class ProtectedError(MunimentError):
    """Evidence may not be destroyed yet."""

    exit_status = 3


class NotFoundError(MunimentError):
    """The store holds no such entity, token, capture or run."""

    exit_status = 1


class PurgedError(NotFoundError):
    """What was asked about rested on evidence that has been destroyed."""


class ErasedError(PurgedError):
    """What was asked about rested on cells or typed text that have been erased."""


class SuppressedError(NotFoundError):
    """What was asked for is withheld, because someone is suppressed."""


class DamageError(MunimentError):
    """An object of the store is missing, or is not what its address says."""

    exit_status = 1


class StaleError(MunimentError):
    """A correction expects a value that the store no longer has."""

    exit_status = 1


class UncheckedError(MunimentError):
    """A check could not be made, which is never a pass."""

    exit_status = 3


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that a mistyped one most resembles."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    swapped = [name for name in folded if sorted(name) == sorted(word.casefold())]
    close = swapped or get_close_matches(word.casefold(), folded, n=1, cutoff=0.6)
    return folded[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Advice for a mistyped name: the nearest known one, or else the choices."""
    names = list(known)
    close = nearest(word, names)
    if close:
        return f'Did you mean "{close}"?'
    return choices(names)


def choices(known: Iterable[str]) -> str:
    """Advice that lists the known names."""
    names = list(known)
    if not names:
        return "There are none yet."
    return f"The choices are: {listed(names, quote='')}."


def some(texts: Sequence[str], most: int, separator: str) -> str:
    """The first few, and then "and 12 more"."""
    shown = separator.join(texts[:most])
    if len(texts) > most:
        return f"{shown} and {len(texts) - most:,} more"
    return shown


def listed(names: Sequence[str], *, most: int = 100, quote: str = '"') -> str:
    """Names for a message. A list that is cut says by how many."""
    return some([f"{quote}{name[:200]}{quote}" for name in names], most, ", ")


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "1,200 rows"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"
