"""Works out from a server's settings what its tasks must not reach."""

import contextlib
import ctypes
import os
import re
import sys
from pathlib import Path

from batonflow.connectors.protection import Protection, files_of_url
from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings
from batonflow.state_folder import state_folder

# What lies beside a key, as people, certbot and Kubernetes arrange it.
_OF_CERTIFICATES = re.compile(r".*\.(pem|crt|cer|key|csr|pfx|p12|srl|cnf)([.~-].*)?|README|\.\..+", re.IGNORECASE)


def _holding_key(key: Path, settings: Settings) -> list[Path]:
    """A renewal puts a new file in the key's place, and only a hidden folder keeps that from a running script."""
    if not os.path.exists(key):  # whoever needs it says so
        return [key]
    folders = {key.parent.resolve(), key.resolve().parent}
    for folder in sorted(folders):
        if not any(folder.is_relative_to(hidden.resolve()) for hidden in settings.hide) and (cause := _sharing(folder)):
            raise BadInput(
                f"scripts could read a renewed {key}, because {folder} {cause}. Move the key to a folder that holds "
                f"only certificates and keys, or keep all of that folder from scripts with --hide {folder}"
            )
    return [folder for folder in folders if folder.parent not in folders]


def _sharing(folder: Path) -> str | None:
    """Why hiding the whole folder might take something from scripts that they need."""
    try:
        others = sorted(name for name in os.listdir(folder) if not _OF_CERTIFICATES.fullmatch(name))
    except OSError:
        return "cannot be listed"
    return f"also holds {others[0]}" if others else None


def protection_of(settings: Settings, work_folder: Path) -> Protection:
    paths = [*settings.hide, *filter(None, (settings.nats_credentials, settings.nats_key))]
    if key := settings.tls_key or settings.tls_certificate:
        paths += _holding_key(key, settings)
    paths += files_of_url(settings.database or "", secret_only=True)
    with contextlib.suppress(OSError, RuntimeError):  # a service account may have no home
        paths.append(state_folder())
        state_folder().mkdir(0o700, parents=True, exist_ok=True)  # only what exists can be covered
    secret_paths, data = tuple(dict.fromkeys(path.resolve() for path in paths)), settings.data.resolve()
    for path in settings.hide:
        if not os.path.exists(path):
            raise BadInput(f"--hide {path}: there is no such file or folder")
    for path in filter(work_folder.is_relative_to, secret_paths):
        raise BadInput(f"{path} is hidden from scripts, so it cannot hold the work folder")
    if settings.embedded and data == work_folder:
        raise BadInput("--work-folder cannot be the data folder itself. Give a folder inside it, or elsewhere")
    if settings.run_as:
        _let_in(settings.run_as, work_folder, data)
    holds_keys = settings.roles != ("executor",)
    return Protection(data, secret_paths, holds_keys, settings.run_as, settings.unconfined_scripts)


def _let_in(user: str, work_folder: Path, data: Path) -> None:
    """That user may pass through our folders, to those of its runs. Our own files are private."""
    if sys.platform == "win32" or os.geteuid() != 0:
        raise BadInput("--run-as needs a server that runs as root")
    import pwd

    try:
        pwd.getpwnam(user)
    except KeyError:
        raise BadInput(f"--run-as: there is no user named {user}") from None
    for folder in (work_folder, *(parent for parent in work_folder.parents if parent.is_relative_to(data))):
        folder.chmod(folder.stat().st_mode | 0o011)


def hide_secrets_in_command_line(settings: Settings) -> None:
    """Any process can read another's arguments, which Linux takes from that process's memory."""
    given = (
        settings.token,
        settings.metrics_token,
        settings.secret_key,
        settings.ldap_bind_password,
        settings.oidc_client_secret,
    )
    logins = re.findall(r"[^/\s,]+(?=@)|(?<=password=)[^&]+", f"{settings.database} {settings.nats}")
    if sys.platform != "linux":
        return
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    arguments = ctypes.string_at(start, end - start)
    for secret in map(os.fsencode, filter(None, (*given, *logins))):
        arguments = re.sub(rb"(?<![\w.-])" + re.escape(secret) + rb"(?![\w.-])", b"*" * len(secret), arguments)
    ctypes.memmove(start, arguments, len(arguments))
