"""A run that is driven by JSON Lines, for workers in other languages. docs/stamp-protocol.md is the specification.

Each request is passed on to the objects that a Python worker uses, so both get the same guarantees.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from muniment.model import tokens
from muniment.model.reports import Stamped
from muniment.stamp.page import WorkerPage
from muniment.stamp.requests import (
    CaptureCall,
    CommitCall,
    CompleteCall,
    FieldLine,
    RecordCall,
    Request,
    RuleCall,
    SourceCall,
    StampLine,
    parse_request,
)
from muniment.stamp.run import WorkerRun, WorkerSource
from muniment.stamp.terms import Field, Rule
from muniment.support.errors import InputError, MunimentError, suggest

_CHUNK = 1 << 18
_BEFORE_LOOKING_AHEAD = 6
"""How many of the lines at hand are answered first, since they may name the source and its checked fields."""
_encode = msgspec.json.Encoder().encode


class UncommittedError(InputError):
    """The client went away without committing."""

    def __init__(self) -> None:
        super().__init__("The client stopped before `commit`, so nothing was recorded.", "See the client's own log.")


def serve(run: WorkerRun, requests: BufferedIOBase, replies: BufferedIOBase) -> Stamped:
    """Answer requests until one commits. Raises what the commit does, or InputError if none comes."""
    conversation = _Conversation(run, replies)
    try:
        with run:
            conversation.follow(requests)
    except MunimentError as error:
        if conversation.commits:
            conversation.say_last(conversation.refusal(error))
        raise
    assert run.result
    conversation.say_last(run.result)
    return run.result


def _lines_at_hand(requests: BufferedIOBase) -> Iterator[list[bytes]]:
    """The whole lines that have come so far, each time that there are some. It never waits for more than one."""
    pieces: list[bytes] = []
    while chunk := requests.read1(_CHUNK):
        pieces.append(chunk)
        if b"\n" in chunk:
            *lines, rest = b"".join(pieces).split(b"\n")
            pieces = [rest]
            yield lines
    yield [b"".join(pieces)]


class _Conversation:
    def __init__(self, run: WorkerRun, replies: BufferedIOBase) -> None:
        self._run, self._replies = run, replies
        self._sources: dict[str, WorkerSource] = {}
        self._rules: dict[str | None, Rule | None] = {None: None}
        self._pages: list[WorkerPage] = []
        self._line = 0
        self.commits = False

    def follow(self, requests: BufferedIOBase) -> None:
        """Answer every request before `commit`. Raises UncommittedError if the client goes away first."""
        for lines in _lines_at_hand(requests):
            answers = list(self._answers(lines))
            try:
                self._say(answers)
            except ConnectionError:
                raise UncommittedError from None
            if self.commits:
                return
        raise UncommittedError

    def say_last(self, reply: object) -> None:
        """The run has ended, whether or not anyone is left to hear of it."""
        with suppress(ConnectionError):
            self._say([_encode(reply)])

    def refusal(self, error: MunimentError) -> object:
        """The reply for an error. It may repeat text of the request that UTF-8 cannot hold."""
        problem, advice = (text.encode(errors="replace").decode() for text in (error.problem, error.advice))
        return {"error": problem, "advice": advice, "line": self._line}

    def _say(self, answers: list[bytes]) -> None:
        if answers:
            self._replies.write(b"\n".join(answers) + b"\n")
            self._replies.flush()

    def _answers(self, lines: list[bytes]) -> Iterator[bytes]:
        for number, line in enumerate(lines):
            if number == _BEFORE_LOOKING_AHEAD:
                self._foresee(lines[number:])
            self._line += 1
            if not line or line.isspace():
                continue
            try:
                reply = self._answer(parse_request(line))
            except InputError as error:
                reply = self.refusal(error)
            if self.commits:
                return
            yield _encode(reply)

    def _foresee(self, lines: list[bytes]) -> None:
        """Run each slow check once for all of these lines. What is wrong with a line is said when its turn comes."""
        checked = [(one.pending, field) for one in self._sources.values() for field in one.pending.slowly_checked]
        if not checked:
            return
        values = defaultdict(list)
        for line in lines:
            with suppress(InputError):
                request = parse_request(line)
                for stamp in request.stamps if isinstance(request, RecordCall) else ():
                    values[stamp.field].append(stamp.value)
        for pending, field in checked:
            pending.foresee(field, None, values[field])

    def _answer(self, request: Request) -> object:
        match request:
            case RecordCall():
                return self._record(request)
            case CaptureCall():
                return self._capture(request)
            case SourceCall():
                self._register(request)
            case RuleCall():
                self._define(request)
            case CompleteCall():
                self._source(request.source).complete()
            case CommitCall():
                self.commits = True
        return {}

    def _register(self, request: SourceCall) -> None:
        options = asdict(request)
        if request.fields:
            options["fields"] = {
                name: Field(**asdict(line)) if isinstance(line, FieldLine) else line
                for name, line in request.fields.items()
            }
        self._sources[request.name] = self._run.source(**options)

    def _source(self, name: str) -> WorkerSource:
        if name not in self._sources:
            advice = f"Send a `source` call first. {suggest(name, self._sources) if self._sources else ''}"
            raise InputError(f'This run has no source "{name}".', advice.strip())
        return self._sources[name]

    def _define(self, request: RuleCall) -> None:
        rule = Rule(request.name, request.code or (), request.tables or ())
        if request.text:
            rule.files.insert(0, (f"{request.name}.txt", request.text.encode()))
        self._rules[request.name] = rule

    def _capture(self, request: CaptureCall) -> object:
        options = asdict(request)
        source, path = self._source(options.pop("source")), options.pop("path")
        contents = [path and Path(path), options.pop("base64"), options.pop("data")]
        given = [content for content in contents if content is not None]
        if len(given) != 1:
            raise InputError("A capture needs its content, once.", "Give one of path, base64 and data.")
        page = source.capture(given[0], **options)
        self._pages.append(page)
        return {"page": len(self._pages), "address": page.address}

    def _record(self, request: RecordCall) -> object:
        if not 0 < request.page <= len(self._pages):
            raise InputError(f"This run has no page {request.page}.", "Give the number that `capture` replied with.")
        page, rules = self._pages[request.page - 1], self._rules
        # Whatever could be refused is refused before the record begins, so that the line can be sent again.
        for index, stamp in enumerate(request.stamps):
            if stamp.inputs or stamp.rule not in rules or not page.raws.get(stamp.field):
                self._prepare(page, stamp, index)

        record = page.record(
            request.entity,
            request.raw,
            line=request.line,
            row=request.row,
            feature=request.feature,
            place=request.place,
            key=request.key,
            effective=request.effective,
        )
        made: list[str | None] = []
        for stamp in request.stamps:
            token = None
            if stamp.refuse is not None:
                record.refuse(stamp.field, stamp.refuse, rules[stamp.rule])
            elif stamp.inputs:
                inputs = [made[one] if isinstance(one, int) else one for one in stamp.inputs]
                token = record.stamp(stamp.field, stamp.value, rules[stamp.rule], inputs)
            else:
                token = record.stamp(stamp.field, stamp.value, rules[stamp.rule])
            made.append(token)
        return {
            "values": record.values,
            "provenance": record.provenance,
            "quarantined": record.quarantined if None in made else {},
            "rejected": record.rejected,
        }

    def _prepare(self, page: WorkerPage, stamp: StampLine, index: int) -> None:
        """Raise InputError for a stamp that `WorkerRecord.stamp` would refuse. A rule that is new is only a name."""
        if stamp.field not in page.raws:
            problem = f'{page.source_key} has no field "{stamp.field}" in its map.'
            raise InputError(problem, suggest(stamp.field, page.raws))
        if stamp.rule not in self._rules:
            self._rules[stamp.rule] = Rule(stamp.rule) if stamp.rule else None
        for one in stamp.inputs or ():
            if isinstance(one, int) and not 0 <= one < index:
                raise InputError(f"The input {one} of {stamp.field} is no earlier stamp.", "Count them from 0.")
            if isinstance(one, str) and not tokens.is_token(one):
                raise InputError(f"The input {one[:100]!r} is not a token.", "Give one from a `provenance`.")
        if not (page.raws[stamp.field] or stamp.inputs or stamp.value is None or stamp.refuse is not None):
            advice = "Give what it was made from as `inputs`, or its attribute in the field map."
            raise InputError(f"{page.source_key}: {stamp.field} would rest on no evidence.", advice)
