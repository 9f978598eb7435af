"""A hidden folder for an unfinished file. One that a killed process left is removed when the next is made beside it."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from batonflow.connectors.file_lock import FileLock
from batonflow.connectors.file_patterns import TEMPORARY_PREFIX
from batonflow.connectors.held_paths import held, no_follow

_PREFIX = f"{TEMPORARY_PREFIX}scratch-"
_LOCK = f"{TEMPORARY_PREFIX}lock"
_WAS_LOCKED = f"{TEMPORARY_PREFIX}locked"  # without it, a free lock may be one that is about to be taken


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """The folder is held, and is removed at the end with all that it has."""
    for other in parent.glob(f"{_PREFIX}*"):
        if _is_abandoned(other):
            shutil.rmtree(other, ignore_errors=True)
    with contextlib.ExitStack() as stack:
        path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        folder = stack.enter_context(held(path))
        with contextlib.suppress(OSError):  # some network disks have no locks
            if (lock := FileLock(folder / _LOCK, no_follow)).take():
                stack.callback(lock.release)
                (folder / _WAS_LOCKED).mkdir()
        yield folder


def _is_abandoned(path: Path) -> bool:
    with contextlib.suppress(OSError), held(path) as folder:
        if (folder / _WAS_LOCKED).exists() and (lock := FileLock(folder / _LOCK, no_follow)).take():
            lock.release()
            return True
    return False
