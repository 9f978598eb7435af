"""A link that takes a path's place after the path was checked leads nowhere."""

import os
import sqlite3
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import asyncpg
import pytest

from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.held_paths import held_destination, open_checked
from batonflow.connectors.protection import Protection
from batonflow.connectors.script.references import names_read
from batonflow.connectors.sql.export import Export
from batonflow.connectors.sql.pool import Pool
from batonflow.engine.sql.dialects import SQLITE
from batonflow.engine.sql.statements import split_statements
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.history import History
from batonflow.storage.run_files.workspace import Workspace
from tests.support.databases import Database

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines scripts")


class Ground:
    """A run's folder, and a protected folder that has a file of the same name."""

    def __init__(self, folder):
        self.root, self.out, self.vault = folder, folder / "run/out", folder / "vault"
        self.out.mkdir(parents=True)
        self.vault.mkdir()
        (self.vault / "a.csv").write_text("secret")
        self.before = self.protected()

    def protected(self):
        return {
            each.name: (each.read_text(), each.stat().st_mode, each.stat().st_ctime_ns) for each in self.vault.iterdir()
        }

    def check(self, path):
        if os.path.realpath(path).startswith(str(self.vault)):
            raise TaskFailed("forbidden")

    def swap(self, path):
        path.rename(self.root / "moved")
        path.symlink_to(self.vault if path == self.out else self.vault / "a.csv")


@pytest.fixture
def ground(tmp_path):
    ground = Ground(tmp_path)
    yield ground
    assert ground.protected() == ground.before


class Rows:
    """Calls `meanwhile` when the export has opened its file. The last row makes a CSV file be written again."""

    columns = ("name",)

    def __init__(self, meanwhile):
        self._meanwhile, self._batches = meanwhile, [[], [("é",)], [("a",)]]

    async def next_batch(self):
        if len(self._batches) == 3:
            self._meanwhile()
        return self._batches.pop()


def export_to(ground, name):
    inputs = SqlInputs(connection="books", sql="select 1", file=name)
    return Export(ground.out / name, inputs, ground.check, ground.root / "private")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.xlsx"])
async def test_an_export_stays_in_the_folder_that_was_checked(ground, name):
    export = export_to(ground, name)
    await export.write(Rows(lambda: ground.swap(ground.out)))
    export.publish()
    export.close()
    assert os.listdir(ground.root / "moved") == [name] and not list(ground.root.glob("private/*"))


async def test_an_export_does_not_read_back_a_link_in_place_of_its_file(ground):
    export = export_to(ground, "a.csv")
    with pytest.raises(BadInput, match="cannot write"):
        await export.write(Rows(lambda: ground.swap(next(ground.out.glob(".batonflow-scratch-*/a.csv")))))
    await export.discard()
    export.close()
    assert not os.listdir(ground.out)


@pytest.mark.parametrize("name", ["a.csv", "new/deep/a.csv"])
def test_a_destination_is_checked_as_opened_and_then_held(ground, name):
    with held_destination(ground.out / name, ground.check) as file:
        ground.swap(ground.out)
        file.write_text("mine")
    assert (ground.root / "moved" / name).read_text() == "mine"
    with pytest.raises(TaskFailed), held_destination(ground.out / name, ground.check):
        pass


async def test_the_database_that_sqlite_opened_is_checked(tmp_path, monkeypatch):
    hidden, file = tmp_path / "hidden.db", tmp_path / "books.db"
    for each in (hidden, file):
        each.touch()
    connect = sqlite3.connect

    def swap_and_connect(*arguments, **options):
        file.unlink()
        file.symlink_to(hidden)
        return connect(*arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", swap_and_connect)
    db = Database(f"sqlite://{file}", tmp_path)
    task = db.task("create table mine (n)")
    task.settings = ConnectorSettings(tmp_path, protection=Protection(secret_paths=(hidden,)))
    with pytest.raises(TaskFailed, match="belongs to the server"):
        await db.connector.run(task)
    await db.connector.close()
    assert not hidden.read_bytes()


@pytest.mark.parametrize("sql", ["vacuum into '{}/copy.db'", "attach '{}/copy.db' as copy; create table copy.t (n)"])
async def test_a_link_that_comes_after_the_check_of_its_name_leads_sqlite_nowhere(tmp_path, sql):
    hidden, mine = tmp_path / "hidden", tmp_path / "mine"
    for folder in (hidden, mine):
        folder.mkdir()

    class Swapping(ConnectorSettings):
        def check_path(self, path, tenant):
            super().check_path(path, tenant)
            if str(path) == f"{mine}/copy.db" and not mine.is_symlink():
                mine.rmdir()
                mine.symlink_to(hidden)

    db = Database(f"sqlite://{tmp_path}/books.db?mode=rwc", tmp_path)
    task = db.task(sql.format(mine), autocommit=True)
    task.settings = Swapping(tmp_path, protection=Protection(secret_paths=(hidden,)))
    with pytest.raises((TaskFailed, OutcomeLost), match="belongs to the server"):
        await db.connector.run(task)
    assert mine.is_symlink() and not os.listdir(hidden)


async def test_a_link_that_comes_once_sqlite_has_connected_does_not_lead_its_journal_away(tmp_path):
    hidden, mine = tmp_path / "hidden", tmp_path / "mine"
    for folder in (hidden, mine):
        folder.mkdir()
    settings = ConnectorSettings(tmp_path, protection=Protection(secret_paths=(hidden,)))
    pool = Pool(Connection(url=f"sqlite://{mine}/books.db?mode=rwc"), lambda path: settings.check_path(path, "default"))
    session = await pool.begin("autocommit")
    mine.rename(tmp_path / "moved")
    mine.symlink_to(hidden)
    (hidden / "books.db-journal").write_text("the server's")
    with pytest.raises(BadInput, match="belongs to the server"):
        await session.execute(split_statements("create table t (n)", SQLITE, True)[0], "create table t (n)", [])
    pool.release(session, healthy=False)
    assert [file.read_text() for file in hidden.iterdir()] == ["the server's"]


async def test_the_certificate_that_was_checked_is_the_one_that_postgresql_is_given(ground, monkeypatch):
    (file := ground.out / "a.csv").write_text("mine")

    async def read_key(url, **arguments):
        raise BadInput(Path(dict(parse_qsl(urlsplit(url).query))["sslkey"]).read_text())

    monkeypatch.setattr(asyncpg, "connect", read_key)
    connection = Connection(url=f"postgresql://127.0.0.1/books?sslkey={file}")
    with pytest.raises(BadInput, match=r"^mine$"):
        await Pool(connection, lambda _: ground.swap(file)).begin("read")
    with pytest.raises(TaskFailed):
        await Pool(connection, ground.check).begin("read")


def test_the_search_for_variables_reads_no_protected_script(ground):
    (file := ground.out / "a.sh").write_text("echo $ids")

    def search():
        return names_read(". a.sh", ".sh", [ground.out], ["ids"], False, ground.check)

    assert search() == ["ids"]
    file.symlink_to(file.rename(ground.vault / "a.sh"))
    ground.before = ground.protected()
    assert search() == []


def test_the_file_that_was_checked_is_the_one_read(ground):
    (file := ground.out / "a.csv").write_text("mine")
    with open_checked(str(file), lambda _: ground.swap(file)) as opened:
        assert opened.read() == b"mine"
    with pytest.raises(TaskFailed):
        open_checked(str(file), ground.check)


@pytest.mark.parametrize("swapped", ["out", "out/a.csv"])
def test_a_link_that_comes_after_the_scan_is_not_recorded_as_the_file(ground, swapped):
    history = History(ground.root, "run")
    history.path.mkdir()
    workspace = Workspace(history.folder, history)
    (ground.out / "a.csv").write_text("mine")
    states = workspace.scanner.changes()["out/a.csv"]
    ground.swap(history.folder / swapped)
    with pytest.raises(OSError, match="run/out"):
        workspace.describe("out/a.csv", *states, None)
    assert not os.listdir(history.path)


@pytest.mark.parametrize("swapped", ["out", "out/a.csv"])
@pytest.mark.parametrize(
    "work",
    [
        lambda file, other: disk.write(file, b"mine"),
        lambda file, other: disk.copy(file, other),
        lambda file, other: disk.copy(other, file),
        lambda file, other: disk.set_times_and_mode(file, 0, 0o777),
    ],
)
def test_no_work_on_a_runs_files_follows_a_link(ground, swapped, work):
    file, other = ground.out / "a.csv", ground.root / "run/b.csv"
    for each in (file, other):
        each.write_text("mine")
    ground.swap(ground.root / "run" / swapped)
    with pytest.raises(OSError, match="link"):
        work(file, other)
    assert other.read_text() == "mine"
