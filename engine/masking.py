"""Hiding secrets in what a task prints and returns."""

import base64
import bisect
import contextlib
import functools
import html
import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlsplit

MASK = "******"
HIDDEN_IN_RESULT = "the result held a secret, which is hidden there"
SHORTEST_PART = 4  # of a secret, that is worth hiding
_SHORTEST_TOKEN = 8
_SHORTEST_PLAIN_TOKEN = 16  # of letters alone or digits alone, as words and account numbers are
_PIECE = re.compile(r"[\w.+-]+")  # which no escaping changes
_QUOTED = re.compile(rf"""(?<=(['"]))[^'"\n]{{{SHORTEST_PART},}}(?=\1)""")
_APOSTROPHES = ("#x27", "#39", "apos")
URL_PUNCTUATION = "%/?:@!$&'()*+,;="


class Mask:
    """For logs and errors. A part of one of the `named` secrets is hidden too, where a message quotes it."""

    def __init__(self, secrets: Iterable[str], named: Iterable[str] | None = None) -> None:
        self._spellings, self._pattern = _sought_in_text(frozenset(secrets))
        self._longest = max(map(len, self._spellings), default=0)
        self._named = [secret.lower() for secret in named or ()]
        self._held_back = ""

    def text(self, text: str, mask: str = MASK) -> str:
        """With nothing to hide it returns `text` itself, so a sentence keeps its code and values only then."""
        shown = self._pattern.sub(mask, text)
        if named := self._named:
            shown = _QUOTED.sub(lambda part: mask if any(part[0].lower() in each for each in named) else part[0], shown)
        return text if shown == text else shown

    def stream(self, text: str) -> str:
        """Mask the next piece of a log, holding back an ending that could be the start of a secret."""
        text = self._held_back + text
        cut = len(text)
        for start in range(max(0, len(text) - self._longest + 1), len(text)):
            ending = text[start:]
            at = bisect.bisect_left(self._spellings, ending)
            if at < len(self._spellings) and self._spellings[at].startswith(ending):
                cut = start
                break
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                cut = match.start()
        self._held_back = text[cut:]
        return self.text(text[:cut])

    def end_of_stream(self) -> str:
        text, self._held_back = self._held_back, ""
        return self.text(text)


class DataMask:
    """For results, which must arrive whole: a secret that data could hold by chance is hidden only as a whole text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._whole = frozenset(secret.strip() for secret in secrets) - {""}
        self._tokens, self._pattern = _sought_in_data(self._whole)
        self._login = _sought_in_urls(self._whole)
        self.has_hidden = False

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._pattern.sub(MASK, key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            shown = MASK if value.strip() in self._whole else self._pattern.sub(MASK, value)
            if self._login and "://" in shown:
                shown = self._login.sub(rf"\1{MASK}", shown)
        else:
            shown = MASK if str(value) in self._tokens else value
        self.has_hidden |= shown != value
        return shown


@functools.lru_cache(256)
def _sought_in_text(secrets: frozenset[str]) -> tuple[list[str], re.Pattern[str]]:
    forms = {form for secret in secrets for form in (secret, secret.strip(), *_parts(secret)) if form.strip()}
    return _sought(forms, _outside_numbers)


@functools.lru_cache(256)
def _sought_in_data(secrets: frozenset[str]) -> tuple[list[str], re.Pattern[str]]:
    return _sought(filter(is_token, secrets), _outside_words)


@functools.lru_cache(256)
def _sought_in_urls(secrets: frozenset[str]) -> re.Pattern[str] | None:
    """As a URL's password, even a short secret is not there by chance."""
    if not (short := [secret for secret in secrets if not is_token(secret)]):
        return None
    return re.compile(rf"(://[^\s/:]*:)(?:{_sought(short, re.escape)[1].pattern})(?=@)")


def _sought(forms: Iterable[str], pattern_of: Callable[[str], str]) -> tuple[list[str], re.Pattern[str]]:
    """Every spelling, in order, and a pattern that finds the longest."""
    spellings = sorted({spelling for form in forms for spelling in _spellings(form)})
    longest_first = sorted(spellings, key=len, reverse=True)
    return spellings, re.compile("|".join(map(pattern_of, longest_first)) or "(?!)")


def is_token(text: str) -> bool:
    """Whether it is unlikely to turn up in data by chance."""
    return len(text) >= (_SHORTEST_PLAIN_TOKEN if text.isdigit() or text.isalpha() else _SHORTEST_TOKEN)


def _parts(secret: str) -> Iterator[str]:
    """What is left of a secret once a shell has split it, or a client has taken its URL apart."""
    yield " ".join(secret.split())
    yield from filter(is_token, _PIECE.findall(secret))
    yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_PART)
    if "://" not in secret and not secret.startswith("/"):
        return
    with contextlib.suppress(ValueError):
        url = urlsplit(secret.strip())
        path, host = url.path.rstrip("/"), url.netloc.rpartition("@")[2]
        places = [f"{url.scheme}://{host}{path}" if host else path, path, url.query, url.password or ""]
        words = [*path.split("/"), *(pair.partition("=")[2] for pair in url.query.split("&"))]
        for least, parts in ((SHORTEST_PART, places), (_SHORTEST_TOKEN, words)):
            for part in parts:
                if len(part) >= least:
                    yield from (part, unquote(part), quote(part, safe=URL_PUNCTUATION))


def _spellings(text: str) -> Iterator[str]:
    """As URLs, JSON, Python, shells, SQL and XML write it."""
    yield from (text, quote(text, safe=""), quote(text), quote_plus(text), repr(text)[1:-1])
    for in_json in (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]):
        yield from (in_json, in_json.replace("/", r"\/"))
    yield from (text.replace("'", each) for each in (r"'\''", "'\"'\"'", r"\'", "''"))
    # A shell drops the empty quotes that this leaves at either end.
    yield shlex.quote(text).replace("'\"'\"'", r"'\''").removeprefix("''").removesuffix("''")
    yield re.sub(r"[^\w@%+=:./-]", r"\\\g<0>", text)
    yield "".join(chr(byte) if byte < 128 else f"\\{byte:o}" for byte in text.encode())  # Bash, in the C locale
    yield from (html.escape(text, quote=False), *(html.escape(text).replace("#x27", each) for each in _APOSTROPHES))
    if len(text) >= SHORTEST_PART:
        yield base64.b64encode(text.encode()).decode().rstrip("=")


def _outside_numbers(spelling: str) -> str:
    """Stars in the middle of an account number would spoil it, and give the secret away to whoever knows it."""
    if not spelling.isdigit() or is_token(spelling):
        return re.escape(spelling)
    return rf"(?:(?<!\d)|(?<=%\d\d)){spelling}(?!\d)"


def _outside_words(spelling: str) -> str:
    """The password admin123 is no part of the user admin1234."""
    if not spelling.isalnum() or len(spelling) >= _SHORTEST_PLAIN_TOKEN:
        return re.escape(spelling)
    return rf"(?:(?<![A-Za-z0-9])|(?<=%\w\w)|(?<=\\[nrt])){spelling}(?![A-Za-z0-9])"
