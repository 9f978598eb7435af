import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, TypeVar

from batonflow.engine.expressions.faults import Fault, excerpt
from batonflow.schemas.sentences import say

MAX_TOKENS = 10_000

T = TypeVar("T")


class TokenReader(ABC):
    """Reading one token ahead, for the parsers of expressions and of templates."""

    # Its groups name the kinds of token. The last, `stray`, takes any other character and the source's end.
    pattern: ClassVar[re.Pattern[str]]

    def __init__(self, source: str, start: int) -> None:
        self.source = source
        self.kind = self.text = ""  # of the next token; a symbol is its own kind
        self.start = self.end = start  # of the next token
        self.passed = start  # where the one before it ends
        self.tokens = self.nesting = 0
        self.advance()

    @abstractmethod
    def classify(self) -> None:
        """Decide the kind of the token just matched."""

    @abstractmethod
    def cause_of_stray(self) -> str | None:
        """The language's own words for a stray character, or for the source's end, where the text is empty."""

    def advance(self) -> str:
        """Move on, and return the text of the token that was passed."""
        passed, self.passed = self.text, self.end
        match = self.pattern.match(self.source, self.end)
        assert match and match.lastgroup
        self.kind, self.text = match.lastgroup, match[match.lastgroup]
        self.start, self.end = match.span(match.lastgroup)
        self.tokens += 1
        if self.tokens > MAX_TOKENS:
            raise Fault(say("the expression has more than {most} words and symbols", most=format(MAX_TOKENS, ",")))
        if self.kind == "stray":
            if self.text in ("'", '"'):
                raise Fault(say("a quote is not closed"))
            raise Fault(self.cause_of_stray() or say("the character {text} is not allowed here", text=repr(self.text)))
        self.classify()
        return passed

    def accept(self, kind: str) -> bool:
        if self.kind != kind:
            return False
        self.advance()
        return True

    def require(self, kind: str) -> None:
        if self.kind != kind:
            raise self.unexpected({"end": say("the end of the tag"), "name": say("a name")}.get(kind, f"'{kind}'"))

    def expect(self, kind: str) -> str:
        self.require(kind)
        return self.advance()

    def unexpected(self, wanted: str) -> Fault:
        return Fault(say("expected {wanted} but found '{text}'", wanted=say(wanted), text=excerpt(self.text)))

    def enclosed(self, closing: str, read: Callable[[], T]) -> T:
        item = read()
        self.expect(closing)
        return item

    def listed(self, closing: str, read: Callable[[], T]) -> list[T]:
        items = [] if self.kind == closing else [read()]
        while self.accept(","):
            items.append(read())
        self.expect(closing)
        return items
