"""Short quotations of outside text for error messages."""

from collections.abc import Sequence

from batonflow.engine.masking import Mask


def excerpt(text: str, masked: Sequence[str] | None, *, from_end: bool = False, length: int = 2000) -> str:
    """Secrets are hidden before the cut, because half of one would no longer be recognised."""
    text = (Mask(masked).text(text) if masked else text).strip()
    if len(text) <= length:
        return text
    return f"...{text[-length:]}" if from_end else f"{text[:length]}..."
