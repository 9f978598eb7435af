"""What no task may reach: the server's own files, and other tenants' run folders."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from batonflow.schemas.names import DEFAULT_TENANT

SPOOL_FOLDER = ".scripts"  # in the work folder: the logs and outcomes of scripts
TENANTS_FOLDER = "tenants"  # in the work folder: a folder for the runs of each tenant but `default`
TLS_FILE_OPTIONS = ("sslkey", "sslcert", "sslrootcert", "sslcrl")  # of a PostgreSQL URL

_SERVERS_OWN = re.compile(r"batonflow\.db.*|secret-key.*|token|lock", re.IGNORECASE)
_OF_A_PROCESS = re.compile(r"/proc/(\d+|kcore)(/|$)")


class Cover(NamedTuple):
    """A file or folder that scripts cannot see, apart from the `shown` paths in it."""

    path: Path
    shown: tuple[Path, ...] = ()


def runs_folder(work_folder: Path, tenant: str) -> Path:
    return work_folder if tenant == DEFAULT_TENANT else work_folder / TENANTS_FOLDER / tenant


def every_runs_folder(work_folder: Path) -> list[Path]:
    return [work_folder, *work_folder.glob(f"{TENANTS_FOLDER}/*")]


def files_of_url(url: str, *, secret_only: bool = False) -> list[Path]:
    """The local files that a database's driver would open for this URL."""
    parts = urlsplit(url)
    if parts.scheme in ("sqlite", "file"):
        return [Path(re.sub(r"^/+(?=/|[A-Za-z]:)", "", unquote(parts.path)))]
    names = ("passfile", "sslkey") if secret_only else ("passfile", *TLS_FILE_OPTIONS)
    return [Path(value) for name, value in parse_qsl(parts.query) if name in names]


def is_within(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(folder.rstrip(os.sep) + os.sep))


def _first_below(path: str, folder: str) -> str:
    return path[len(folder) :].lstrip(os.sep).partition(os.sep)[0] if is_within(path, folder) else ""


@dataclass(frozen=True)
class Protection:
    """One server's secrets, and how its scripts are kept from them. No path here has a link in it."""

    data_folder: Path | None = None
    secret_paths: tuple[Path, ...] = ()
    holds_keys: bool = False
    run_as: str | None = None
    unconfined_scripts: bool = False

    def forbids(self, path: str | Path, work_folder: Path, tenant: str) -> bool:
        """For the work that the server's own process does. It works on text, as a pattern may match a million files."""
        real, work = os.path.realpath(path), str(work_folder)
        if _OF_A_PROCESS.match(real) or any(is_within(real, str(secret)) for secret in self.secret_paths):
            return True
        if self.data_folder and _SERVERS_OWN.fullmatch(_first_below(real, str(self.data_folder))):
            return True
        if tenant == DEFAULT_TENANT:
            return _first_below(real, work).lower() in (SPOOL_FOLDER, TENANTS_FOLDER)
        return is_within(real, work) and not is_within(real, os.path.join(work, TENANTS_FOLDER, tenant))

    def covers(self, work_folder: Path, tenant: str) -> list[Cover]:
        """The same for a script, as things are now."""
        try:
            names = frozenset(os.listdir(self.data_folder) if self.data_folder else ())
        except FileNotFoundError:
            names = frozenset()
        return _covers(work_folder, tenant, tuple(filter(os.path.exists, self.secret_paths)), self.data_folder, names)


@functools.lru_cache(256)  # every script asks
def _covers(
    work_folder: Path, tenant: str, secrets: tuple[Path, ...], data: Path | None, in_data: frozenset[str]
) -> list[Cover]:
    covers = [Cover(work_folder / SPOOL_FOLDER), *map(Cover, secrets)]
    if tenant == DEFAULT_TENANT:
        covers.append(Cover(work_folder / TENANTS_FOLDER))
    else:
        covers.append(Cover(work_folder, (runs_folder(work_folder, tenant),)))
    if data and any(map(_SERVERS_OWN.fullmatch, in_data)):
        # Its files come and go, as in a key rotation, so the folder is covered and the rest is shown again.
        covers.append(Cover(data, tuple(data / name for name in sorted(in_data) if not _SERVERS_OWN.fullmatch(name))))
    return covers
