"""What the server or the system will later run with no confinement, and scripts therefore must not change."""

import contextlib
import os
import site
import sys
from collections.abc import Iterator
from pathlib import Path

import batonflow

THIS_BUILD = Path(os.path.abspath(Path(batonflow.__file__).parents[1]))
_IN_A_PREFIX = ("bin", "sbin", "lib", "lib64", "libexec", "pyvenv.cfg")
_IN_THE_HOME = (".profile", ".bash_profile", ".bashrc", ".zshrc", ".ssh/authorized_keys", ".config/systemd")
_IN_THE_HOME_FOR_POSTGRESQL = (".postgresql", ".pg_service.conf")  # they may name the keys that the server reads
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
_OF_THE_SYSTEM = ("/etc", "/boot", "/var/spool/cron", "/var/spool/at", "/run/systemd", "/proc/sys", "/sys/kernel")


def read_only_paths() -> list[Path]:
    """Those that exist and that this user could change. None has a link in it, or lies in another."""
    if sys.platform != "linux":
        return []
    found = {Path(os.path.realpath(path)) for path in _candidates() if os.path.exists(path)}
    found = {path for path in found if os.access(path, os.W_OK) or path.stat().st_uid == os.geteuid()} - {Path("/")}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def _candidates() -> Iterator[str | Path]:
    is_root = os.geteuid() == 0
    yield THIS_BUILD
    yield from (sys.executable, *(_OF_THE_SYSTEM if is_root else ()))
    # The first is the launcher's folder or, with `python -m`, the current one, which may hold anything.
    yield from filter(os.path.isabs, sys.path[0 if sys.flags.safe_path else 1 :])
    if os.path.basename(sys.argv[0]) == "batonflow":
        yield sys.argv[0]
    for prefix in (sys.prefix, sys.base_prefix, *(_SYSTEM_PREFIXES if is_root else ())):
        yield from (Path(prefix, name) for name in _IN_A_PREFIX)
    yield from (os.path.expanduser(f"~/{name}") for name in (*_IN_THE_HOME, *_IN_THE_HOME_FOR_POSTGRESQL))
    if site.ENABLE_USER_SITE:
        with contextlib.suppress(OSError):
            os.makedirs(site.getusersitepackages(), exist_ok=True)  # or a script could make it
        yield site.getusersitepackages()
