"""A private MariaDB for tests."""

import getpass
import itertools
import subprocess

from tests.support.programs import require
from tests.support.servers import HOST, Process, Server


class MariaDB(Server):
    """Its user `root` has no password."""

    def __init__(self):
        self._programs = {name: require(name) for name in ("mariadb-install-db", "mariadbd", "mariadb")}
        super().__init__(in_memory=self.for_tests)
        self._numbers = itertools.count(1)

    def start(self):
        data = self.folder / "data"
        options = ["--no-defaults", f"--datadir={data}", f"--user={getpass.getuser()}", "--innodb-log-file-size=8M"]
        options += ["--skip-name-resolve", f"--tmpdir={self.folder}", "--debug-no-sync"]
        if not data.exists():
            setup = ["--auth-root-authentication-method=normal", "--skip-test-db"]
            subprocess.run([self._programs["mariadb-install-db"], *options, *setup], check=True, capture_output=True)
        options += [f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        options += ["--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0"]
        self.process = Process([self._programs["mariadbd"], *options], self.folder / "log")
        self.process.wait_for_port(self.port)

    def sql(self, statement: str) -> str:
        """Run a statement; the result has one line a row, with tabs between columns."""
        client = [self._programs["mariadb"], "--no-defaults", "-NB", "-uroot", f"-h{HOST}", f"-P{self.port}"]
        return subprocess.run([*client, "-e", statement], check=True, capture_output=True, text=True).stdout.strip()

    def create_database(self) -> str:
        name = f"test_{next(self._numbers)}"
        self.sql(f"create database {name}")
        return f"mysql://root@{HOST}:{self.port}/{name}"
