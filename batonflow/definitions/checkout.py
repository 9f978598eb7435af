"""What git knows of a folder: a name for it that is the same in every clone, and the commit that it is at."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

from batonflow.schemas.definitions import Source

_REMOTE = re.compile(r"(?:[\w+]+://)?(?:.*@)?([^/:]*)(?::\d+(?=/))?[:/]*(.*?)(?:\.git)?/*")


def source_of(path: Path) -> Source:
    folder = (path if path.is_dir() else path.parent).resolve()
    here = Source(f"{socket.gethostname()}:{folder.as_posix()}")
    if not (_git(folder, "ls-files", "--cached", "--others", "--exclude-standard", "--directory")):
        return here
    commit = _git(folder, "rev-parse", "--verify", "--quiet", "HEAD")
    if commit and _git(folder, "status", "--porcelain", "--untracked-files=normal", "."):
        commit += "-dirty"
    remote = _REMOTE.fullmatch(_git(folder, "config", "--get", "remote.origin.url"))
    if not (remote and remote[0]):
        return Source(here.folder, commit=commit)
    # Without the login, which in CI is often a token.
    name = f"{remote[1].lower()}/{remote[2]}/{_git(folder, 'rev-parse', '--show-prefix')}"
    return Source(name.rstrip("/"), commit=commit)


def _git(folder: Path, *arguments: str) -> str:
    """Empty if the folder is in no repository."""
    if not shutil.which("git"):
        return ""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", stdin=subprocess.DEVNULL, check=False
    )
    return done.stdout.strip() if done.returncode == 0 else ""
