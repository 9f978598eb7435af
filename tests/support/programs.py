"""Finds the system programs that tests run."""

import os
import shutil
from pathlib import Path

import pytest

# Only programs whose Debian package has another name.
DEBIAN_PACKAGES = {
    "chromedriver": "chromium-driver",
    "initdb": "postgresql",
    "java": "default-jre-headless",
    "mariadb": "mariadb-server",
    "mariadb-install-db": "mariadb-server",
    "mariadbd": "mariadb-server",
    "node": "nodejs",
    "pg_dump": "postgresql",
    "pg_restore": "postgresql",
    "postgres": "postgresql",
    "psql": "postgresql",
    "setpriv": "util-linux",
    "ssh-keygen": "openssh-server",
    "sshd": "openssh-server",
}


def unpacked(target: str, pattern: str) -> Path:
    """A file that `make test` has unpacked from another Debian release. Without it the test is skipped."""
    found = next((Path(__file__).parents[2] / "build" / target).glob(pattern), None)
    return found or pytest.skip(f"this needs `make build/{target}`")


def require(program: str, package: str | None = None) -> str:
    """The program's path. Without it the test is skipped, except in CI, where a skip would hide a gap."""
    newest_postgres_first = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [*os.get_exec_path(), "/usr/sbin", *map(str, newest_postgres_first)]
    if found := shutil.which(program, path=os.pathsep.join(folders)):
        return found
    reason = f"{program} is not installed (Debian package: {package or DEBIAN_PACKAGES.get(program, program)})"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
