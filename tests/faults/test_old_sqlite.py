"""RHEL 9 has SQLite 3.34, and Python uses the system's library."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from batonflow.storage.databases.schema import SQLITE_TYPES, read_migrations, statements_of
from tests.support.diagrams import chain, task
from tests.support.programs import unpacked

ROOT = Path(__file__).parents[2]
NEWER = re.compile(
    r"\bRETURNING\b(?! 1\s*$)|DROP COLUMN|MATERIALIZED|\b(RIGHT|FULL)( OUTER)? JOIN|DISTINCT FROM|\) STRICT| ->>? '"
    r"|ON CONFLICT DO UPDATE|\b(?i:unixepoch|octet_length|concat|concat_ws|string_agg|floor|ceil|power|unhex)\("
)
# It prints each statement that the library cannot compile.
COMPILE = """
import json, re, sqlite3, sys
from batonflow.storage.databases.sqlite_connection import Connection
schema, statements = json.load(sys.stdin)
connection = Connection(":memory:", int)
connection.raw.executescript(";".join(schema))
for sql in statements:
    try:
        connection.fetch(f"EXPLAIN {sql}", [None] * max(map(int, re.findall(r"\\$(\\d+)", sql)), default=0))
    except sqlite3.Error:
        print(repr(sql))
"""


def written_statements():
    """Every text in `storage` that begins as a statement, with the parts of those that are put together."""
    for file in (ROOT / "storage").rglob("*.py"):
        if not file.name.startswith("postgres"):
            texts = [node.value for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Constant)]
            yield from (text for text in texts if isinstance(text, str) and re.search(r"\b[A-Z]{4,} ", text))


def named_statements():
    modules = [module for name, module in sys.modules.items() if name.startswith("batonflow.storage.")]
    texts = [text for module in modules for text in vars(module).values() if isinstance(text, str)]
    return [text for text in texts if re.match(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b", text)]


def schema():
    return [sql for _, text in sorted(read_migrations().items()) for sql in statements_of(text, SQLITE_TYPES)]


@pytest.fixture
def old_sqlite():
    """The environment of a Python that uses it. The system's library comes second, for functions that we never call."""
    usual = next(each.path for each in psutil.Process().memory_maps() if "/libsqlite3" in each.path)
    environment = os.environ | {"LD_PRELOAD": f"{unpacked('old-sqlite', 'usr/lib/*/libsqlite3.so.0')} {usual}"}
    assert python(environment, "-c", "import sqlite3; print(sqlite3.sqlite_version)").startswith("3.34.")
    return environment


def python(environment, *arguments, given=""):
    done = subprocess.run([sys.executable, *arguments], env=environment, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_no_statement_uses_syntax_that_is_known_to_be_newer():
    statements = [text for text in (*written_statements(), *schema()) if not re.match(r"[A-Z][a-z]", text)]

    assert len(statements) > 100
    assert [sql for sql in statements if NEWER.search(sql)] == []


def test_it_compiles_every_statement_that_a_current_one_does(old_sqlite):
    statements = named_statements()
    given = json.dumps([schema(), statements])

    refused = python(os.environ, "-c", COMPILE, given=given)

    assert python(old_sqlite, "-c", COMPILE, given=given) == refused
    assert len(refused.splitlines()) < len(statements) / 4  # those for PostgreSQL alone, and templates


def test_a_flow_runs_on_it(old_sqlite, tmp_path):
    (tmp_path / "job.bpmn").write_bytes(chain(task("a"), task("b")))

    assert "succeeded" in python(old_sqlite, "-m", "batonflow", "run", str(tmp_path / "job.bpmn"))
