import re

import pytest
from cryptography.fernet import InvalidToken

from batonflow import key_rotation, server
from batonflow.key_rotation import rotate_key
from batonflow.schemas.errors import BadInput
from batonflow.storage.catalog.kinds import PROJECT
from batonflow.storage.vault import Vault
from tests.support.diagrams import chain, element, script
from tests.support.stacks import SECRET_KEY, Stack, eventually

NEW_KEY = "another key, also long enough for the tests"


@pytest.fixture(autouse=True)
def servers_follow_quickly(monkeypatch):
    monkeypatch.setattr(server, "FOLLOW_SECONDS", 0.02)
    monkeypatch.setattr(key_rotation, "_CATCH_UP_SECONDS", 0)


async def followed(vault, old):
    """A secret that the running server has sealed, once `old` can no longer read such ones."""

    def unreadable():
        try:
            old.unseal(sealed := vault.seal("later"))
        except InvalidToken:
            return sealed

    return await eventually(unreadable)


async def refuses_to_start(stack, **settings):
    with pytest.RaisesGroup(pytest.RaisesExc(BadInput, match="secret key"), flatten_subgroups=True):
        await stack.restart(**settings)


async def test_secrets_of_live_runs_survive_a_rotation(stack):
    check = script("check", 'test "$1" = hunter2', inputs={"args": "${pin}"})
    await stack.publish(chain(element("userTask", "approve"), check))
    await stack.put("jobs/job", {"parameters": {"pin": {"type": "secret"}}})
    run = await stack.reaches(await stack.start(variables={"pin": "hunter2"}), "approve", "waiting")
    place = stack.folder / "data", stack.database
    with pytest.raises(BadInput, match="not the one"):
        await rotate_key(*place, "a guess", NEW_KEY, finish=False)

    await rotate_key(*place, SECRET_KEY, NEW_KEY, finish=False)
    sealed_meanwhile = stack.server.app.vault.seal("written by a server with the old key")
    await stack.restart()
    await stack.restart(secret_key=NEW_KEY)
    await rotate_key(*place, NEW_KEY, None, finish=True)
    await refuses_to_start(stack)
    await stack.restart(secret_key=NEW_KEY)

    assert stack.server.app.vault.unseal(sealed_meanwhile) == "written by a server with the old key"
    assert (await stack.act(run, "complete", "approve", wait=30))["status"] == "succeeded"
    assert len((await stack.get("audit", action="rotate_key"))["items"]) == 2


async def test_a_dropped_key_and_its_backup_open_nothing_saved_later(stack):
    place = stack.folder / "data", stack.database
    await rotate_key(*place, SECRET_KEY, NEW_KEY, finish=False)
    with_old_key = await Vault.open(stack.server.app.database, SECRET_KEY)
    await stack.restart(secret_key=NEW_KEY)
    running = stack.server.app.vault
    assert with_old_key.unseal(running.seal("between the steps")) == "between the steps"
    yet_to_hear = await Vault.open(stack.server.app.database, NEW_KEY)

    await rotate_key(*place, SECRET_KEY, NEW_KEY, finish=False)  # repeating a step changes nothing
    await rotate_key(*place, NEW_KEY, None, finish=True)
    later = await followed(running, with_old_key)
    assert yet_to_hear.unseal(later) == "later" and running.unseal(with_old_key.seal("earlier")) == "earlier"
    with pytest.raises(BadInput, match="Start this server again"):
        await with_old_key.follow_rotation(stack.server.app.database, lambda: None)


async def test_finishing_with_the_old_key_is_refused_rather_than_stop_every_server(stack):
    place = stack.folder / "data", stack.database
    await rotate_key(*place, SECRET_KEY, NEW_KEY, finish=False)
    await stack.restart(secret_key=NEW_KEY)
    with pytest.raises(BadInput, match="is the old key"):
        await rotate_key(*place, SECRET_KEY, None, finish=True)
    await stack.restart(secret_key=NEW_KEY)


async def test_a_running_server_follows_its_key_file(tmp_path):
    stack, data, sealed = Stack(tmp_path), tmp_path / "data", []
    try:
        await stack.restart(secret_key=None)
        for _ in range(2):
            app = stack.server.app
            with_old_key = await Vault.open(app.database, (data / "secret-key").read_text().strip())
            await rotate_key(data, None, None, None, finish=False)
            sealed.append(await followed(app.vault, with_old_key))
        await stack.restart(secret_key=None)
        assert list(map(stack.server.app.vault.unseal, sealed)) == ["later", "later"]
    finally:
        await stack.close()


@pytest.mark.parametrize("cut_short", [None, "before the file", "after the file"])
async def test_a_generated_key_is_replaced_in_one_step(tmp_path, monkeypatch, cut_short):
    stack, key_file, replace = Stack(tmp_path), tmp_path / "data/secret-key", key_rotation._replace_durably

    def fail(*arguments):
        if cut_short == "after the file":
            replace(*arguments)
        raise OSError("no power")

    try:
        await stack.restart(secret_key=None)
        old, sealed = key_file.read_text().strip(), stack.server.app.vault.seal("kept")
        if cut_short:
            monkeypatch.setattr(key_rotation, "_replace_durably", fail)
            with pytest.raises(OSError, match="no power"):
                await rotate_key(key_file.parent, None, None, None, finish=False)
        else:
            await rotate_key(key_file.parent, None, None, None, finish=False)
            assert key_file.stat().st_mode & 0o777 == 0o600
            await refuses_to_start(stack, secret_key=old)
        await stack.restart(secret_key=None)
        assert stack.server.app.vault.unseal(sealed) == "kept"
    finally:
        await stack.close()


async def test_a_rotation_encrypts_every_definitions_secrets_again(stack):
    data, key, generated = stack.folder / "data", SECRET_KEY, not stack.database
    if generated:
        (data / "secret-key").write_text(key)
        await stack.restart(secret_key=None)
    await stack.put("tenants/east", {})
    await stack.put("connections/books", {"url": "postgresql://me@db/a", "password": "one"}, tenant="east")
    await stack.put("projects/root", {"signing_key": "two"})
    await stack.put("parameters/shared", {"type": "secret", "value": "three"})
    await stack.put("channels/ops", {"type": "webhook", "url": "http://127.0.0.1:1/four", "kinds": ["late"]})
    await stack.put("jobs/job", {"parameters": {"pin": {"type": "secret", "value": "five"}, "n": {"type": "secret"}}})
    await stack.publish(chain(script("check", 'test "$1" = five', inputs={"args": "${pin}"})))
    exported, with_old_key = await stack.get("export"), await Vault.open(stack.server.app.database, key)

    if generated:
        await rotate_key(data, None, None, None, finish=False)
    else:
        await rotate_key(data, stack.database, key, NEW_KEY, finish=False)
        await stack.restart(secret_key=NEW_KEY)
        await rotate_key(data, stack.database, NEW_KEY, None, finish=True)

    app = stack.server.app
    stored = b" ".join(row[0] or b"" for row in await app.database.fetch("SELECT body FROM definition"))
    sealed = re.findall(r"gAAAA[\w=-]+", stored.decode())
    await followed(app.vault, with_old_key)
    await app.catalog.refresh()
    assert set(map(app.vault.unseal, sealed)) == {"one", "two", "three", "http://127.0.0.1:1/four", "five"}
    for each in sealed:
        with pytest.raises(InvalidToken):
            with_old_key.unseal(each)
    assert app.catalog.need(PROJECT, "default", "root").signing_key in sealed
    assert await stack.get("export") == exported and (await stack.start(wait=30))["status"] == "succeeded"


async def test_a_database_of_another_version_is_refused_before_any_key_changes(stack):
    await stack.server.app.database.fetch("INSERT INTO migration VALUES (9999)")
    with pytest.raises(BadInput, match="another version"):
        await rotate_key(stack.folder / "data", stack.database, SECRET_KEY, NEW_KEY, finish=False)
    await stack.server.app.database.fetch("DELETE FROM migration WHERE number = 9999")
    await refuses_to_start(stack, secret_key=NEW_KEY)
