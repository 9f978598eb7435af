"""An executor's NATS login that is confined to its pools, with the permissions that the manual gives."""

import re
from pathlib import Path

import msgspec
import nats
import pytest

from batonflow.schemas.errors import Forbidden, NotFound
from batonflow.schemas.files import FileAccess, Place
from batonflow.schemas.messages.files import BorrowFiles, CheckBorrower, NoteFiles, SendPieces
from batonflow.schemas.messages.runs import Act, ReadRun
from batonflow.schemas.messages.servers import Drain, Presence, StopWork
from batonflow.schemas.messages.tasks import Claim, FindTasks, TaskResult
from batonflow.schemas.tasks import Holdings
from batonflow.storage.run_files.records import Change, FilesLost, Record, check_foreign
from tests.support.diagrams import chain, script, task
from tests.support.servers import HOST, Nats
from tests.support.stacks import eventually, serving, states
from tests.support.web import Service, give_tokens

DOCS = Path(__file__).parents[2] / "docs" / "nats.md"


@pytest.fixture
async def site(tmp_path, postgres_url):
    """A cluster with a login for the pool `night`, and another for `day` and `noon` together."""
    night = re.findall(r"```conf\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    day = night.replace("user: night", "user: day").replace(".night", ".day+noon")
    config = f'NIGHT_PASSWORD: "pw"\nauthorization {{ users = [\n{{ user: batonflow, password: pw }}\n{night}{day}] }}'
    with Nats(config) as server:
        async with serving(tmp_path, postgres_url, f"nats://batonflow:pw@{HOST}:{server.port}") as stack:
            yield stack


async def add_executor(site, user, *pools, confined=True):
    return await site.add_server(
        roles=("executor",),
        database=None,
        listen=None,
        nats=site.nats.replace("batonflow:", f"{user}:"),
        nats_confined=confined,
        pools=pools or (user,),
        work_folder=site.folder / user,
    )


async def test_confined_executors_run_their_pools_tasks_and_hand_files_on(site, caplog):
    await add_executor(site, "night")
    await add_executor(site, "day", "noon", "day")
    nodes = [script(pool, f"echo {pool} | tee -a seen", pool=pool) for pool in ("night", "noon", "default", "day")]
    run = await site.play(chain(*nodes))

    assert run["status"] == "succeeded" and "permissions violation" not in caplog.text.lower()
    assert (site.folder / "night" / run["id"] / "seen").read_text().split() == ["night", "noon", "default", "day"]

    await add_executor(site, "night", confined=False)
    await eventually(lambda: "needs --nats-confined" in caplog.text)


async def test_confined_executors_share_a_refresh_token_that_is_replaced(site):
    async with Service() as bank, Service() as issuer:
        await site.put("connections/bank", {"url": bank.url, "refresh_token": "first", **give_tokens(issuer)})
        await add_executor(site, "night")
        await add_executor(site, "day", "noon", "day")
        calls = [task(pool, "http", {"connection": "bank", "url": "/"}, pool=pool) for pool in ("night", "day")]
        assert (await site.play(chain(*calls)))["status"] == "succeeded"
    assert b"=first&" in issuer.requests[0].body and b"=refresh-token-1&" in issuer.requests[1].body


async def test_nats_keeps_the_login_from_other_subjects(site):
    errors = []

    async def note(error):
        errors.append(str(error).lower())

    engine = site.server.router.me.server
    unreadable = [">", "batonflow.sys.server.*", "batonflow.sys.pools.~.>", "batonflow.sys.pools.day+noon.>"]
    unreadable += ["batonflow.sys.pools.*.*.night", "batonflow.in.>", "batonflow.events.>", "_INBOX.>"]
    unwritable = ["batonflow.sys.presence", "batonflow.sys.presence.day+noon", f"batonflow.sys.server.{engine}"]
    unwritable += [f"batonflow.sys.pools.~.{engine}.{sender}" for sender in ("~", "day+noon")]
    unwritable += ["batonflow.in.default.start.job", "$JS.API.STREAM.DELETE.BATONFLOW_IN"]
    client = await nats.connect(site.nats.replace("batonflow:", "night:"), error_cb=note)
    for subject in unreadable:
        await client.subscribe(subject)
    for subject in unwritable:
        await client.publish(subject, b"{}")
    await eventually(lambda: len(errors) == len(unreadable + unwritable))
    await client.close()
    for subject, error in zip(unreadable + unwritable, errors, strict=True):
        assert "permissions violation" in error and f'"{subject.lower()}"' in error


async def test_servers_refuse_what_the_login_has_no_right_to_say(site):
    night, main = await add_executor(site, "night"), site.server.router
    router, me = night.router, night.executor.id
    await site.publish(chain(script("own", "echo private > file"), task("other", pool="elsewhere")))
    run = await site.until(await site.start(), lambda seen: "queued" in states(seen, "other"))
    id, (own, other) = run["id"], (each["visit"] for each in run["nodes"] if each["id"] in ("own", "other"))
    trusted, engine = site.server.executor.id, main.me.server
    await eventually(lambda: router.peers.owners)

    for message, server in [
        (ReadRun(id, "default"), None),
        (Act(id, "default", "request", "terminate"), None),
        (Claim(id, other, trusted, "claim", 1), None),
        (Claim(id, other, f"{main.me.host}/{router.me.server}", "claim", 1), None),
        (TaskResult(id, own, trusted, "claim", "failed"), None),
        (NoteFiles(id, 99), None),
        (NoteFiles(id, 99, router.me.host), None),
        (CheckBorrower(id, own, trusted, "claim", main.me.host), None),
        (FindTasks(engine, 1, Holdings(1)), engine),
        (StopWork("claim"), engine),
        (Drain(), engine),
    ]:
        with pytest.raises(Forbidden):
            await router.ask(message, server=server)
    for pool in (None, "elsewhere", "night"):
        assert await router.ask(Claim(id, other, me, "claim", 1, pool=pool)) is None
    borrow = BorrowFiles(id, own, me, "claim", FileAccess(Place(), 0, False), 1, True, (0, 0))
    assert "does not have this task" in (await router.ask(borrow, server=engine)).message
    with pytest.raises(NotFound):
        await router.ask(SendPieces(router.me.server, 1, "no ticket", [("lines", 0, 1)]), server=engine)
    assert states(await site.run(run), "other") == ["queued"]

    def announce(server, host):
        told = Presence(server, ["engine"], host, 0, [0, 1], pools=["night", "elsewhere"], took_over={trusted: []})
        router.bus.publish("batonflow.sys.presence.night", msgspec.json.encode(told))

    announce("0" * 12, router.me.host)
    announce("night~" + "1" * 12, main.me.host)
    announce("night~" + "2" * 12, router.me.host)
    believed = await eventually(lambda: main.peers.others.get("night~" + "2" * 12))
    assert (believed.roles, believed.partitions, believed.pools, believed.took_over) == (
        ["executor"],
        [],
        ["night"],
        {},
    )
    assert main.peers.others.keys() == {router.me.server, believed.server}


@pytest.mark.parametrize("path", ["../x", "/etc/x", "a/../../x", "", "."])
def test_another_hosts_record_cannot_name_a_path_outside_the_folder(path):
    with pytest.raises(FilesLost):
        check_foreign(Record(None, [Change(path, "folder")]))
