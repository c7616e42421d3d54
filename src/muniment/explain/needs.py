"""What needs a person, worst first and in words. `status` and the explorer's health page both say it from here."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from muniment.explain import words
from muniment.model import clock
from muniment.model.reports import Lapsed, SourceStatus, Status
from muniment.support.errors import counted

IF_WHOLE = "If it is whole as it is"
"""How the last resort for a file that looks cut short begins."""
ERASE_AGAIN = "Then run `muniment erase` again."
DISMISS = 'For a delivery that no longer matters, run `muniment dismiss RUN --reason "…"`.'
_COMMAND = re.compile(r"`(muniment [^`]+)`")
_SENTENCE = re.compile(r"(?:`[^`]*`|[^`]|`)+?(?:\.(?= [A-Z`])|\Z)", re.DOTALL)


class Need(NamedTuple):
    """One thing that a person must see to. Only `problems` and `advice` can quote a cell, a recipient or a reason."""

    label: str
    subject: str
    problems: list[str]
    advice: str | None


class AdviceStep(NamedTuple):
    """A sentence of advice, and the command that it leads up to, if any."""

    text: str
    commands: list[str]
    last_resort: bool


def needs(status: Status) -> list[Need]:
    """Worst first: what is owed to someone, then what readers are wrongly told or not told, then what may be wrong."""
    owed = [Need("owed", "An erasure", [erasure], ERASE_AGAIN) for erasure in status.owed]
    stuck = [of_source(one) for one in status.sources if one.state in ("held", "failed")]
    late = [of_source(one) for one in status.sources if one.state == "late"]
    skewed = [Need("clock", "The ledger is ahead of this machine", [warning], None) for warning in status.warnings]
    return [*owed, *stuck, *of_tables(status), *of_deliveries(status), *late, *of_reviews(status), *skewed]


def of_source(source: SourceStatus) -> Need:
    """A source that is held, failing or late."""
    return Need(source.state, source.name, source.problems, source.next_step)


def of_tables(status: Status) -> Iterator[Need]:
    """The published tables that could not be brought up to date."""
    for table in status.tables:
        problem = f"{table.target}: {table.problem} ({clock.in_words(table.time)}, by {table.actor})"
        advice = f"{table.next_step} {DISMISS.replace('RUN', str(table.delivery))}"
        yield Need(table.state, f"The table that run {table.delivery} published", [problem], advice)


def of_deliveries(status: Status) -> Iterator[Need]:
    """The deliveries that carried a value which has since been repaired."""
    for one, (problem, again) in zip(status.deliveries, repairs(status), strict=True):
        advice = f"{again} {DISMISS.replace('RUN', str(one.run))}"
        yield Need("repair", f"The delivery of run {one.run}", [problem], advice)


def repairs(status: Status) -> Iterator[tuple[str, str]]:
    """What is wrong with each such delivery, and what to do."""
    for one in status.deliveries:
        to = f" for {one.recipient}" if one.recipient else ""
        carried = counted(one.repaired or 0, "value")
        again = "Publish again." if one.kind == "publish" else f"Export its fields again{to}."
        yield f"run {one.run}, {one.kind} {one.target}{to}, has {carried} since repaired", again


def of_reviews(status: Status) -> Iterator[Need]:
    """What `review` lists, counted."""
    see = "see `muniment review`."
    if status.amended:
        yield Need("amended", counted(status.amended, "citation"), [], f"Read each in the new edition: {see}")
    if status.lapsed:
        yield Need("lapsed", counted(len(status.lapsed), "decision"), [], f"Make each afresh, or revert it: {see}")
    if status.unassigned:
        advice = f"Give each an entity with `muniment match`: {see}"
        yield Need("unassigned", counted(status.unassigned, "record"), [], advice)
    if status.doubts:
        subject = f"{counted(status.doubts, 'record')} may be counted twice, or after being deleted"
        yield Need("in doubt", subject, [], f"Decide about each: {see}")


def advice_on_lapse(lapse: Lapsed) -> str:
    """How to make one decision afresh, and how to revert it."""
    revert = f'If it is no longer wanted, run `muniment revert {lapse.decision.run} --reason "…"`'
    if not (lapse.entity and lapse.field and lapse.value):
        return f"If it still holds, make it afresh. {revert}."
    revert += ", which undoes every correction of that run."
    kind = ["--kind", lapse.decision.entity_kind] if lapse.decision.entity_kind else []
    arguments = [lapse.entity, lapse.field, lapse.value]
    if any("`" in text or not text.isprintable() or words.clipped(text) != text for text in arguments):
        return f"If it still holds, correct it afresh. {revert}"
    if any(text.startswith("-") for text in arguments):
        arguments.insert(0, "--")
    again = " ".join([shlex.join(["muniment", "correct", *kind]), '--reason "…"', shlex.join(arguments)])
    return f"If it still holds, run `{again}`. {revert}"


def choices_in(advice: str) -> list[AdviceStep]:
    """Advice, sentence by sentence."""
    choices = []
    for sentence in map(str.strip, _SENTENCE.findall(advice)):
        commands = _COMMAND.findall(sentence)
        choices.append(AdviceStep(sentence, commands[-1:], last_resort=sentence.startswith(IF_WHOLE)))
    return choices
