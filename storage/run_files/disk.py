"""Work on the files of a run's folder and history, which follows no link at any part of a path.

Scripts can write there at any moment, and must not lead the executor to files that they cannot reach themselves.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from batonflow.connectors.held_paths import CAN_HOLD, held, location, no_follow, replaced_error


@contextlib.contextmanager
def entry(path: Path) -> Iterator[Path]:
    """For a call that does not follow the path's last part, such as a rename."""
    with held(path.parent, follow=True) as folder:
        if location(folder) != path.parent:
            raise replaced_error(path.parent)
        yield folder / path.name


@contextlib.contextmanager
def itself(path: Path) -> Iterator[Path]:
    """For a call that would follow the last part too, such as chmod."""
    with entry(path) as named, held(named) as fixed:
        yield fixed


def opener(path: str | Path, flags: int, mode: int = 0o666) -> int:
    with entry(Path(path)) as named:
        return no_follow(named, flags, mode)


def open_file(path: Path, mode: Literal["rb", "wb", "ab", "r+b"] = "rb", buffering: int = -1) -> BinaryIO:
    return open(path, mode, buffering, opener=opener)


def read(path: Path) -> bytes:
    with open_file(path, "rb", 0) as file:
        return file.read()


def write(path: Path, content: bytes) -> None:
    with open_file(path, "wb") as file:
        file.write(content)


def copy(source: Path, target: Path) -> None:
    """With its times and mode."""
    with itself(source) as original:
        os.close(opener(target, os.O_WRONLY | os.O_CREAT))
        with itself(target) as new:
            shutil.copy2(original, new)


def link_or_copy(source: Path, target: Path) -> None:
    try:
        with entry(source) as original, entry(target) as new:
            os.link(original, new, follow_symlinks=not CAN_HOLD)
    except FileExistsError:
        pass
    except OSError:  # some network disks have no hard links
        copy(source, target)


def set_times_and_mode(path: Path, modified: int, mode: int) -> None:
    with itself(path) as file:
        os.utime(file, ns=(modified, modified))
        file.chmod(mode)


def replace(source: Path, target: Path) -> None:
    with entry(source) as old, entry(target) as new:
        old.replace(new)


def unlink(path: Path) -> None:
    """It may be missing."""
    with contextlib.suppress(FileNotFoundError), entry(path) as named:
        named.unlink()


def remove_tree(path: Path, *, ignore_errors: bool = False) -> None:
    with contextlib.suppress(*[OSError] * ignore_errors), entry(path) as named:
        shutil.rmtree(named, ignore_errors)
