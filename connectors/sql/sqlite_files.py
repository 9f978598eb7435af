"""Checks each file that SQLite opens or deletes for a connection, in the folder where it then does so.

SQLite goes by names, also for journals and long after it connects, and a script could put a link in their way at any
moment. Its unix layer lets a program supply the system calls, which is the only place where no moment is left.
"""

import _sqlite3
import atexit
import ctypes
import errno
import functools
import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from batonflow.connectors.base import PathCheck, TaskFailed
from batonflow.connectors.held_paths import CAN_HOLD, held, location, no_follow

log = logging.getLogger(__name__)

_TEXT, _INT, _POINTER = ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p


class _Vfs(ctypes.Structure):
    """sqlite3_vfs, as far as it is needed."""

    _fields_ = (
        ("numbers", _INT * 3),
        ("pointers", _POINTER * 16),
        ("set_system_call", ctypes.CFUNCTYPE(_INT, _POINTER, _TEXT, _POINTER)),
    )


class _Guard(threading.local):
    check: PathCheck | None = None  # None in the threads of the server's own database
    refusal: TaskFailed | None = None


_guard = _Guard()
_callbacks: list[Any] = []  # SQLite holds only their addresses


def guard_this_thread(check: PathCheck) -> None:
    _guard.check = check
    if CAN_HOLD:
        _install()


def take_refusal() -> TaskFailed | None:
    """Why this thread was last kept from a file. SQLite itself says only that it could not open one."""
    refusal, _guard.refusal = _guard.refusal, None
    return refusal


def _call(name: bytes, plain: Callable[[Path], int | None], checked: Callable[[Path], int | None]) -> int:
    path = Path(os.fsdecode(name))
    try:
        if _guard.check is None:
            return plain(path) or 0
        with held(path.parent, follow=True) as folder:
            _guard.check(location(folder) / path.name)
            return checked(folder / path.name) or 0
    except TaskFailed as refusal:
        _guard.refusal = refusal
        ctypes.set_errno(errno.EACCES)
    except BaseException as error:  # ctypes would make up a result
        ctypes.set_errno(getattr(error, "errno", None) or errno.EIO)
    return -1


def _open(name: bytes, flags: int, mode: int) -> int:
    return _call(name, lambda path: os.open(path, flags, mode), lambda path: no_follow(path, flags, mode))


def _unlink(name: bytes) -> int:
    return _call(name, os.unlink, os.unlink)


@functools.cache
def _install() -> None:
    try:
        find = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_vfs_find
    except AttributeError:
        log.warning("this Python hides its SQLite library, so a SQLite connection's files are checked only by name")
        return
    find.restype = ctypes.POINTER(_Vfs)
    vfs = find(b"unix")
    for name, function, *arguments in ((b"open", _open, _TEXT, _INT, _INT), (b"unlink", _unlink, _TEXT)):
        _callbacks.append(callback := ctypes.CFUNCTYPE(_INT, *arguments, use_errno=True)(function))
        vfs.contents.set_system_call(vfs, name, callback)
    atexit.register(vfs.contents.set_system_call, vfs, None, None)  # a database may be closed after Python has ended
