"""Follows the audit log's chain, in the database or in an export, and says where it does not hold."""

from batonflow.schemas.audit_chain import Link, next_digest
from batonflow.schemas.errors import Problem
from batonflow.schemas.sentences import say

MOST_PROBLEMS = 100


class Walk:
    def __init__(self, checkpoint: str | None = None) -> None:
        """`checkpoint` is a link from earlier, which the chain must pass through."""
        self._last = Link()
        self._awaited = None if checkpoint == str(self._last) else checkpoint
        self.entries = 0
        self.problems: list[Problem] = []

    def report(self, cause: str) -> None:
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(Problem(cause))

    def step(self, number: int, digest: str, entry: bytes, is_sound: bool = True) -> None:
        self.entries += 1
        if number <= self._last.number:
            self.report(say("entry {number} comes twice, or out of order", number=number))
            return
        follows = self._goes_on_to(number)
        if not is_sound or (follows and digest != next_digest(self._last.digest, entry)):
            self.report(say("entry {number} was altered", number=number))
        self._last = Link(number, digest)
        if self._awaited == str(self._last):
            self._awaited = None

    def finish(self, end: str) -> None:
        """`end` is the link at which the chain should end."""
        if self._goes_on_to(int(end.partition(":")[0]) + 1) and end != str(self._last):
            self.report(say("the chain ends in another digest than was sealed, so entries were rewritten"))
        if self._awaited:
            self.report(say("the log does not hold the checkpoint {checkpoint}", checkpoint=self._awaited))

    def _goes_on_to(self, number: int) -> bool:
        first, last = self._last.number + 1, number - 1
        if first == last:
            self.report(say("entry {number} was removed", number=first))
        elif first < last:
            self.report(say("entries {first} to {last} were removed", first=first, last=last))
        return first > last
