"""What a replay has found so far. "Could not check" is kept apart from both success and failure."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from muniment.model.reports import Problem, Replayed
from muniment.model.rules import Code
from muniment.model.source_traits import Basis
from muniment.model.state import Source
from muniment.read import versions

Trust = Callable[[Code], bool]
"""Whether stored Python may run."""


@dataclass
class Findings:
    """The counts of the claims that passed, by what they rest on, and what failed or could not be checked."""

    reproduced: int = 0
    attested: int = 0
    declared: int = 0
    failures: list[Problem] = field(default_factory=list)
    unchecked: list[Problem] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)

    def note(self, text: str) -> None:
        """Add a note for the reader. Each is given once."""
        self.notes[text] = None

    def count(self, basis: Basis, claims: int) -> None:
        """Note so many claims that passed, by what they rest on."""
        if basis == "replayable":
            self.reproduced += claims
        elif basis == "declared":
            self.declared += claims
        else:
            self.attested += claims

    def add(self, other: "Findings") -> None:
        """Count another replay's findings among these."""
        self.reproduced += other.reproduced
        self.attested += other.attested
        self.declared += other.declared
        self.failures += other.failures
        self.unchecked += [problem for problem in other.unchecked if problem not in self.unchecked]
        self.notes |= other.notes

    def untrusted(self, source: Source, trust: Trust, fields: list[str]) -> set[str]:
        """The fields that rest on Python that may not run, which are noted as unchecked."""
        definition, blocked = source.definition, set()
        for name in fields:
            codes = [definition.fields[used].rule.code for used in definition.closure(name)]
            for code in codes:
                if not code or trust(code):
                    continue
                blocked.add(name)
                stranger = f"The stored {code.file} ({code.files[code.file]}) is not the project's."
                advice = "Read it with `muniment evidence`, then pass --trust."
                problem = Problem(f"{source.name}.{name}", f"{stranger} {advice}")
                if problem not in self.unchecked:
                    self.unchecked.append(problem)
        return blocked

    def note_retired(self, source: Source, t: int) -> None:
        """Note it if a table was made by an earlier version of its reader than the one that replays it."""
        reader = source.tables[t].reader
        if reader != versions.current(reader):
            self.note(f"Reader {reader} is retired, so {versions.current(reader)} was used.")

    def report(self, token: str | None = None, value: str | None = None) -> Replayed:
        """The answer of `replay`. A replay of one claim gives its token and value."""
        result = self._result()
        return Replayed(
            result=result,
            ok=result == "reproduced",
            reproduced=self.reproduced,
            declared=self.declared,
            attested=self.attested,
            failures=self.failures,
            unchecked=self.unchecked,
            notes=list(self.notes),
            token=token,
            value=value,
        )

    def _result(self) -> Literal["failed", "unchecked", "reproduced", "declared", "attested", "nothing to replay"]:
        if self.failures:
            return "failed"
        if self.unchecked:
            return "unchecked"
        if self.reproduced:
            return "reproduced"
        if self.declared:
            return "declared"
        if self.attested:
            return "attested"
        return "nothing to replay"
