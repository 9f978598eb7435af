"""Where this user's servers and commands keep what they share."""

import os
from pathlib import Path


def state_folder() -> Path:
    """It holds the admin token of each server that this user runs."""
    base = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".local" / "state"
    return Path(base) / "batonflow"
