"""Paths that keep leading to what was opened and checked, whatever link a script puts in their way afterwards.

Only Linux has such paths, under /proc. It is also the only system that confines scripts, so elsewhere a link would gain
them nothing, and the plain path is used.
"""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path

CAN_HOLD = sys.platform == "linux"
NOWHERE = Path("/proc/self/fd/none")  # stands for a missing file, and stays missing


@contextlib.contextmanager
def held(path: Path, *, follow: bool = False) -> Iterator[Path]:
    """A path to the file or folder that is there now. Unless `follow` is set, a link in its place is an OSError."""
    if sys.platform != "linux":
        yield path
        return
    descriptor = os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
    fixed = f"/proc/self/fd/{descriptor}"
    try:
        if not follow and stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise replaced_error(path)
        yield Path(fixed)
    except OSError as error:
        for field in ("filename", "filename2"):  # people know it by its own name
            if f"{(name := getattr(error, field))}/".startswith(f"{fixed}/"):
                setattr(error, field, str(path) + str(name).removeprefix(fixed))
        raise
    finally:
        os.close(descriptor)


def replaced_error(path: Path) -> OSError:
    return OSError(errno.ELOOP, "It has been moved or replaced with a link", str(path))


def location(fixed: Path) -> Path:
    """Where a held file or folder really lies."""
    return fixed.readlink() if CAN_HOLD else fixed


def open_checked(path: str, check: Callable[[Path], None]) -> BufferedReader:
    """For reading. `check` is told where the file that will be read really lies."""
    with held(Path(path), follow=True) as file:
        check(location(file))
        return file.open("rb")


def no_follow(path: str | Path, flags: int, mode: int = 0o666) -> int:
    """An opener that refuses a link in the file's place, and does not wait at a named pipe."""
    return os.open(path, flags | (os.O_NOFOLLOW | os.O_NONBLOCK if CAN_HOLD else 0), mode)


@contextlib.contextmanager
def held_destination(file: Path, check: Callable[[Path], None]) -> Iterator[Path]:
    """The path to a file in its held folder, which is made if it is missing. `check` is told where both really lie."""
    missing, folder = [file.name], file.parent
    while not os.path.lexists(folder) and folder != folder.parent:
        missing, folder = [folder.name, *missing], folder.parent
    with contextlib.ExitStack() as stack:
        for remaining, name in zip(reversed(range(len(missing))), missing, strict=True):
            fixed = stack.enter_context(held(folder, follow=True))
            check(real := location(fixed))
            check(real / name)
            folder = fixed / name
            if remaining:
                folder.mkdir(exist_ok=True)
        yield folder
