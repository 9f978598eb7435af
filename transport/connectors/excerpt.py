"""Short quotations of outside text for error messages."""

from collections.abc import Sequence


def excerpt(text: str, masked: Sequence[str] | None, *, from_end: bool = False, length: int = 2000) -> str:
    """Secrets are hidden before the cut, because half of one would no longer be recognised."""
    for secret in sorted(filter(None, masked or ()), key=len, reverse=True):
        text = text.replace(secret, "***")
    text = text.strip()
    if len(text) <= length:
        return text
    return f"...{text[-length:]}" if from_end else f"{text[:length]}..."
