"""Putting a finished file in its place so that it outlasts a power cut."""

import contextlib
import os
from pathlib import Path

from batonflow.connectors.held_paths import held


def replace_durably(temporary: Path, final: Path) -> None:
    """`temporary` must be synced already. A file that was private stays private."""
    with contextlib.suppress(OSError), held(temporary) as file:
        file.chmod(final.stat().st_mode & 0o777)
    temporary.replace(final)
    with contextlib.suppress(OSError):  # Windows and some network disks cannot sync a folder
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
