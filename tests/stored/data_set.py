"""Where the data sets are kept, and how a store's real tables are dumped and loaded."""

import contextlib
import gzip
import re
import sqlite3
import subprocess
from pathlib import Path

from batonflow.data_folder import DATABASE_FILE
from tests.support.programs import require

FOLDER = Path(__file__).parent
PRESENT = FOLDER / "format-2"  # the one that is not released yet
STORES = ("sqlite", "postgresql")

# The data sets hold these, so they never change.
SETTINGS = {"secret_key": "the key of the stored data sets", "shared_storage": "stored"}
SECRET = "stored-密码-7"
USER = {"name": "ann", "password": "stored password"}
WRITTEN_AT = 1_759_217_400_000  # 2025-09-30 15:30 in Shanghai

# Settings and commands that only some versions of PostgreSQL know.
_PARTICULAR = re.compile(rb"^(?:SET \w+_timeout = 0;|\\(?:un)?restrict \w+|--.*)?\n", re.MULTILINE)


def dump(stack, file):
    if stack.database:
        command = [Path(require("initdb")).resolve().with_name("pg_dump"), "--no-owner", "--no-acl", stack.database]
        sql = _PARTICULAR.sub(b"", subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    else:
        with _sqlite(stack) as database:
            sql = "\n".join(database.iterdump()).encode()
    file.write_bytes(gzip.compress(sql, mtime=0))


def load(stack, file):
    sql = gzip.decompress(file.read_bytes())
    if stack.database:
        command = [
            Path(require("initdb")).resolve().with_name("psql"),
            "-Xq1v",
            "ON_ERROR_STOP=1",
            "-f-",
            stack.database,
        ]
        subprocess.run(command, input=sql, stdout=subprocess.DEVNULL, check=True)
    else:
        (stack.folder / "data").mkdir()
        with _sqlite(stack) as database:
            database.executescript(sql.decode())


def _sqlite(stack):
    return contextlib.closing(sqlite3.connect(stack.folder / "data" / DATABASE_FILE))
