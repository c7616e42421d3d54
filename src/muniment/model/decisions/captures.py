"""Decisions on which of a source's captures speak."""

from muniment.model.decisions.base import Decision, StoreFacts
from muniment.support.errors import InputError


class CaptureDecision(Decision, frozen=True, kw_only=True):
    """A decision on some captures of one source."""

    source: str
    captures: tuple[int, ...] = ()
    """By number. A withdrawal that has none is of the whole source."""

    def source_named(self) -> str:
        return self.source

    def _subject_in_words(self, store: StoreFacts) -> str:
        if not self.captures:
            return self.source
        every = store.source(self.source).captures
        names = (f"{every[number].name} ({every[number].date}) of {self.source}" for number in self.captures)
        return ", ".join(dict.fromkeys(names))  # a repair has the name and date of what it repairs


class AcceptDecision(CaptureDecision, frozen=True, kw_only=True, tag="accept"):
    """Lets a held capture in."""

    captures: tuple[int]
    partial: bool = False
    """The capture is only a part of its source, so it ends no claims."""

    def check(self, store: StoreFacts) -> None:
        capture = store.source(self.source).captures[self.captures[0]]
        if not capture.hold:
            return
        if not capture.hold.readable:
            raise InputError(
                f"{capture.name} cannot be accepted: {'; '.join(store.why_held(capture.hold))}.",
                "Supply a sound file, or set this one aside with "
                f"`muniment withdraw {self.source}#{capture.number + 1}`.",
            )
        if self.partial and capture.hold.cut:
            raise InputError(
                f"If {capture.name} is only a part, then its last row may have lost its end, and give a wrong value.",
                "Get the file again. Or remove that row, build, and accept the rest.",
            )

    def describe(self, store: StoreFacts) -> str:
        words = f"accepted {self._subject_in_words(store)}"
        if self.partial:
            return f"{words} as partial"
        return words

    def ending_reason(self, *, published: bool) -> str | None:
        # A published claim is ended by what the capture says, not by the decision to let it in.
        return None if published else "decision"


class WithdrawDecision(CaptureDecision, frozen=True, kw_only=True, tag="withdraw"):
    """Stops a capture or a whole source from contributing. Its evidence stays."""

    def check_revert(self, store: StoreFacts) -> None:
        every = store.source(self.source).captures
        withdrawn = [every[number] for number in self.captures] or every
        if withdrawn and all(capture.is_gone for capture in withdrawn):
            raise InputError(f"What run {self.run} withdrew has been purged.", "Add it again as a new publication.")

    def describe(self, store: StoreFacts) -> str:
        words = f"withdrew {self._subject_in_words(store)}"
        if not self.captures:
            return words
        # A plan has no run, and the store is still as it was before it.
        before = store.earlier(self.run - 1) if self.run else store
        brought_back = before.source(self.source).replaced_by(self.captures[0])
        if brought_back:
            return f"{words}, which brought back {brought_back.name} (#{brought_back.number + 1})"
        return words

    def ending_reason(self, *, published: bool) -> str:
        return "withdrawn"
