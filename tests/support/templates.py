"""Databases as a first start leaves them, with the schema and the key. Copying one costs far less than making it."""

from batonflow.storage.databases.postgres import Postgres
from batonflow.storage.databases.schema import migrate
from batonflow.storage.databases.sqlite import Sqlite
from batonflow.storage.vault import Vault
from tests.support.servers import run_apart
from tests.support.stacks import SECRET_KEY


def sqlite_template(file):
    async def make():
        await _set_up(Sqlite(file))

    file.touch(0o600)
    run_apart(make())
    return file


def postgres_template(server):
    async def make():
        await _set_up(await Postgres.open(url))

    url = server.create_database()
    run_apart(make())
    return url


async def _set_up(database):
    await migrate(database)
    await Vault.open(database, SECRET_KEY)
    await database.close()
