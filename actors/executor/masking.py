"""Hiding secrets in what a task prints and returns."""

import json
import re
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "******"


class Mask:
    def __init__(self, secrets: list[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if secret
            for spelling in (secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1])
        }
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._spellings)) or "(?!)")
        self._held_back = ""

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._pattern.sub(MASK, value)
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return MASK if value is not None and str(value) in self._spellings else value

    def stream(self, text: str) -> str:
        """Mask the next piece of a log, holding back an ending that could be the start of a secret."""
        text = self._held_back + text
        longest = len(self._spellings[0]) if self._spellings else 0
        cut = len(text)
        for start in range(max(0, len(text) - longest + 1), len(text)):
            ending = text[start:]
            if any(spelling.startswith(ending) for spelling in self._spellings):
                cut = start
                break
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                cut = match.start()
        self._held_back = text[cut:]
        return self._pattern.sub(MASK, text[:cut])

    def end_of_stream(self) -> str:
        return self._pattern.sub(MASK, self._held_back)
