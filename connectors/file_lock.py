"""A lock between the executors that share a disk. It ends with the process that holds it."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _set(file: int, locked: bool) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(file: int, locked: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)


_PAUSE_SECONDS = 0.002


class FileLock:
    """An exclusive lock on a file. As a context manager, it waits for its turn."""

    def __init__(self, path: Path, opener: Callable[[Path, int, int], int] = os.open) -> None:
        self._path = path
        self._opener = opener
        self._file: int | None = None

    @property
    def is_held(self) -> bool:
        return self._file is not None

    def take(self) -> bool:
        """False if it is taken already, here or elsewhere."""
        file = self._opener(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            _set(file, True)
        except OSError as error:
            os.close(file)
            if isinstance(error, BlockingIOError | PermissionError):
                return False
            raise
        self._file = file
        return True

    def release(self) -> None:
        file, self._file = self._file, None
        assert file is not None
        try:
            _set(file, False)
        finally:
            os.close(file)

    def __enter__(self) -> None:
        while not self.take():
            time.sleep(_PAUSE_SECONDS)

    def __exit__(self, *_: object) -> None:
        self.release()
