"""The sessions that `batonflow login` keeps, in the folder that scripts cannot see."""

import hashlib
import os
from pathlib import Path

from batonflow.state_folder import state_folder


def _file_of(url: str) -> Path:
    return state_folder() / "sessions" / hashlib.sha256(url.encode(errors="replace")).hexdigest()


def read_session(url: str) -> str | None:
    try:
        return _file_of(url).read_text("ascii")
    except (OSError, RuntimeError):  # a service account may have no home
        return None


def keep_session(url: str, cookie: str) -> None:
    _file_of(url).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(_file_of(url), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="ascii") as file:
        file.write(cookie)


def forget_session(url: str) -> None:
    _file_of(url).unlink(missing_ok=True)
