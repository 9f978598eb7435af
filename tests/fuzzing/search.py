"""Mutates texts, and keeps those that take a new path through the target's package."""

import importlib
import random
import re
import signal
import sys
import traceback
from pathlib import Path

from tests.fuzzing.targets import REFUSALS, ROOT

SECONDS_PER_INPUT = 5  # of CPU; a template may spend its whole budget of steps, twice
_TRACED_SECONDS = 0.1  # tracing is slow, so a longer input is finished without it
_LONGEST_INPUT = 100_000
_LONGEST_KEPT = 8000
_TOKEN = re.compile(r"\w+|\s+|.", re.DOTALL)
_PHRASE = re.compile(r"""<[^<>]*>|\s[\w:]+="[^"]*"|\([^()]*\)|\?\w+|'[^']*'|"[^"<>]*"|(?<=>)[^<>]+|\$\{[^{}]*\}""")
_NUMBERS = ["0", "-1", "1", "7", "31", "60", "0.5", "9999", "2147483648", "1e400", "1e-400", "1e99999999999999999999"]
_ODDITIES = [*"\0\t\r\n \\'\"²①１٣İßſ\u00a0\u3000\ufeff\u2028😀", r"\ud800", r"\xd800", "&#10;", "9" * 5000, "''", '""']
_DATES = ["'0001-01-01'", "'9999-12-31'", "'9999-12-31T23:59:59-12:00'", "P999999Y", "PT0S", "NaN", "'Infinity'"]


class TooSlow(BaseException):
    """Not an Exception, which the code under test might catch."""


def _interrupt(signal_number, frame):
    sys.settrace(None)
    raise TooSlow


class Search:
    def __init__(self, target, seed):
        self._target, self._random = target, random.Random(seed)
        self._words = target.words()
        self._package = importlib.import_module(f"batonflow.{target.package}".replace("/", ".")).__path__[0]
        self._edges = set()
        self.kept = []

    @property
    def edges(self):
        return len(self._edges)

    def attempt(self, text):
        """Returns None, or the kind of fault and its traceback."""
        known = self.edges
        try:
            try:
                self._check(text, _TRACED_SECONDS, self._enter)
            except TooSlow:
                known = None
                self._check(text, SECONDS_PER_INPUT, None)
        except (Exception, TooSlow) as error:
            ours = [
                frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(ROOT))
            ]
            place = [frame for frame in ours if frame.filename != __file__ and ".venv" not in frame.filename][-1:]
            kind = "-".join([type(error).__name__, *(f"{Path(at.filename).stem}-{at.lineno}" for at in place)])
            return kind, traceback.format_exc(-12)[-4000:]
        if known is not None and self.edges > known and len(text) <= _LONGEST_KEPT:
            self.kept.append(text)
        return None

    def _check(self, text, seconds, tracer):
        handler, earlier_tracer = signal.signal(signal.SIGPROF, _interrupt), sys.gettrace()
        signal.setitimer(signal.ITIMER_PROF, seconds, 0.1)  # repeats, as a finaliser may swallow the first
        try:
            sys.settrace(tracer)
            self._target.check(text)
        except REFUSALS as refusal:
            assert str(refusal).encode(), "a refusal names its cause"
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.settrace(earlier_tracer)
            signal.signal(signal.SIGPROF, handler)

    def _enter(self, frame, event, argument):
        file, previous = frame.f_code.co_filename, 0
        if not file.startswith(self._package):
            return None

        def step(frame, event, argument):
            nonlocal previous
            self._edges.add((file, previous, frame.f_lineno))
            previous = frame.f_lineno
            return step

        return step

    def next_input(self):
        text = self._random.choice(self.kept)
        for _ in range(self._random.choice((1, 1, 1, 2, 2, 4))):
            text = self._mutated(text)[:_LONGEST_INPUT]
        return text

    def _span(self, text):
        """A token, a phrase such as a tag or an argument list, or a few of either in a row."""
        pattern = self._random.choice((_TOKEN, _TOKEN, _PHRASE))
        spans = [match.span() for match in pattern.finditer(text, 0, _LONGEST_KEPT)] or [(0, len(text))]
        first = self._random.randrange(len(spans))
        last = min(first + self._random.choice((0, 0, 0, 0, 1, 2, 5)), len(spans) - 1)
        return spans[first][0], spans[last][1]

    def _mutated(self, text):
        choice = self._random.choice
        start, end = self._span(text)
        before, old, after = text[:start], text[start:end], text[end:]
        if self._random.random() < 0.02:  # finds recursion, and work that grows faster than the input
            cut, resume = self._span(after)
            closing = after[cut:resume]
            times = min(choice((50, 1200, 20_000)), _LONGEST_INPUT // 3 // max(1, len(old), len(closing)))
            return before + old * times + after[:cut] + closing * choice((1, times)) + after[resume:]
        other = choice(self.kept)
        borrowed = other[slice(*self._span(other))]
        new = choice(
            (
                choice(self._words),
                choice(self._words),
                choice(_NUMBERS),
                choice(_ODDITIES + _DATES),
                "",
                *[borrowed] * 3,
            )
        )
        return before + choice((new, new, new, old + new, new + old)) + after
