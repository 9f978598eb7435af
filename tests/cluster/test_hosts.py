"""A run's folder follows its tasks to other hosts. Each executor here has a work folder of its own."""

import asyncio
import hashlib
import shutil
import sys
import types

import pytest

from batonflow.actors.executor import transfers
from batonflow.actors.retention import retention
from batonflow.storage.run_files import history
from tests.support.diagrams import END, START, call, chain, diagram, each, element, path, script, subprocess, task
from tests.support.servers import Process
from tests.support.stacks import add_host, cluster_only, eventually, visit_of

pytestmark = cluster_only


def at_home(stack, run):
    return stack.folder / "data" / "runs" / run["id"]


def texts(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*") if file.is_file()}


async def succeeds(stack, xml, variables=None):
    run = await stack.play(xml, variables)
    assert run["status"] == "succeeded", run
    return run


def forked(first, branches, last):
    ids = [f"b{number}" for number in range(len(branches))]
    flows = [path("start", "first", "fork"), *(path("fork", id, "join") for id in ids), path("join", "last", "end")]
    gateways = element("parallelGateway", "fork"), element("parallelGateway", "join")
    return diagram(START, first, *gateways, *branches, last, END, *flows)


@pytest.fixture
def sent(monkeypatch):
    """The size of each piece of content that any executor sends."""
    sizes, read = [], transfers._read

    def counting(find, pieces):
        sizes.extend(length for name, _, length in pieces if name != "lines")
        return read(find, pieces)

    monkeypatch.setattr(transfers, "_read", counting)
    return sizes


async def test_files_of_every_kind_follow_and_only_changes_travel(stack, sent, monkeypatch):
    monkeypatch.setattr(history, "MAX_KEPT_FILE_BYTES", 100_000)
    await add_host(stack, "b")
    await add_host(stack, "c")
    make = r"""mkdir -p d/e empty; echo one > d/e/log; : > nothing; echo old > old; ln -s d/e/log link
        printf '#!/bin/sh\necho ran' > tool; chmod +x tool; echo odd > $'\xff'; head -c 3000000 /dev/urandom > big
        cksum < big > sum; echo "where=$PWD/d/e/log" >> $BATONFLOW_OUTPUT"""
    change = """test -d empty -a -f nothing -a -L link && test "$(./tool)" = ran && test "$(cat $'\\xff')" = odd
        test "$(cksum < big)" = "$(cat sum)"; [[ $where == */b/* ]]; echo two >> "$where"; rm old $'\\xff'; mv big large
        echo "made=$PWD/sum" >> $BATONFLOW_OUTPUT"""
    run = await succeeds(
        stack,
        chain(
            script("make", make),
            script("change", "set -e\n" + change, pool="b"),
            script("add", 'set -e; test -f "$made"; echo three >> link'),
            script("again", 'set -e; test "$(cksum < large)" = "$(cat sum)"; echo four >> link', pool="b"),
            script("third", "set -e; test ! -e old; gzip large; rm large.gz; cp link seen", pool="c"),
        ),
    )

    found = texts(at_home(stack, run))
    assert found["seen"] == found["d/e/log"] == "one\ntwo\nthree\nfour\n"
    assert found.keys() == {"seen", "d/e/log", "link", "nothing", "tool", "sum"}
    assert run["variables"]["made"] == str(at_home(stack, run) / "sum")
    assert 6_000_000 < sum(sent) < 6_001_000  # the large file went once to each host, and never back


async def test_branches_on_two_hosts_merge_and_neither_version_of_a_contested_file_is_lost(stack):
    await add_host(stack, "b")
    branches = [
        script("b0", "echo a >> log; echo a > a; echo from-a > same"),
        script("b1", "echo b >> log; echo b > b; echo from-b > same", pool="b"),
    ]
    run = await stack.play(forked(script("first", "echo 0 > log"), branches, script("last", "cat same", pool="b")))

    home, error = at_home(stack, run), visit_of(run, "last")["error"]
    assert run["status"] == "failed" and "file_conflict" in str(error) + str(run)
    assert sorted((home / "log").read_text().split()) == ["0", "a", "b"] and {"a", "b"} < texts(home).keys()
    for content in (b"from-a\n", b"from-b\n"):
        name = hashlib.sha256(content).hexdigest()
        assert name in str(error) and (home.with_suffix(".history") / name).read_bytes() == content
    (home / "same").write_text("chosen")
    assert (await stack.act(run, "retry", "last", wait=30))["status"] == "succeeded"


async def test_passes_and_children_keep_their_own_files_across_hosts_and_in_a_rerun(stack):
    await add_host(stack, "b1", "b")
    await add_host(stack, "b2", "b")
    await stack.publish(chain(script("convert", "cat base own > out-$(cat own)", pool="b"), job="child"), "child")
    passes = subprocess(
        "clients", script("own", "echo $item > own"), call("call"), script("drop", "rm own"), loop=each("items")
    )
    flow = chain(script("first", "echo base > base"), passes, script("last", "cat out-* >> all; rm out-*", pool="b"))
    run = await succeeds(stack, flow, {"items": ["w", "x", "y", "z"]})
    expected = {"base": "base\n", "all": "base\nw\nbase\nx\nbase\ny\nbase\nz\n"}
    assert texts(at_home(stack, run)) == expected

    for node in ("last", "clients"):
        rerun = await stack.post(f"runs/{run['id']}/rerun", {"from": node}, wait=30)
        assert rerun["status"] == "succeeded" and texts(at_home(stack, rerun)) == expected


async def test_scripts_that_share_a_database_take_turns_across_hosts(stack):
    await add_host(stack, "b")
    tool = "import sqlite3\nwith sqlite3.connect('db') as db: db.execute('create table if not exists t (x)'); "
    tool += "db.execute('insert into t values (1)'); print(db.execute('select count(*) from t').fetchone()[0])"
    add = f"{sys.executable} add.py"
    branches = [script(f"b{number}", add, pool=pool) for number, pool in enumerate(["b", "default", "b", "default"])]
    first = script("first", f'echo "{tool}" > add.py; {add}')
    run = await succeeds(stack, forked(first, branches, script("last", f"{add} > count", pool="b")))
    assert (at_home(stack, run) / "count").read_text() == "6\n"


async def test_a_retry_finds_what_the_failed_attempt_left_and_a_copy_may_be_deleted_or_changed(stack):
    await add_host(stack, "b")
    again = script("again", "echo try >> tries; test $(wc -l < tries) = 3", pool="b")
    run = await stack.play(chain(script("first", "echo kept > kept"), again))
    copy = stack.folder / "b" / f"{run['id']}.copy"
    for folder in (copy, copy.with_suffix(".copy.history")):
        shutil.rmtree(folder)
    assert (await stack.act(run, "retry", "again", wait=30))["status"] == "failed"
    for name in ("tries", "stray"):
        (copy / name).write_text("not the home's\n" * 9)

    assert (await stack.act(run, "retry", "again", wait=30))["status"] == "succeeded"
    assert texts(at_home(stack, run)) == texts(copy) == {"kept": "kept\n", "tries": "try\n" * 3}


async def test_a_script_that_ends_while_the_home_is_away_keeps_its_changes(stack):
    home, gate = await add_host(stack, "a"), stack.folder / "gate"
    await add_host(stack, "b")
    wait = f"touch {gate}-reached; until test -e {gate}; do sleep 0.02; done; echo late >> log"
    await stack.publish(chain(script("first", "echo early > log", pool="a"), script("slow", wait, pool="b")))
    run = await stack.start()
    await eventually(gate.with_name("gate-reached").exists)
    await stack.stop_server(home)
    gate.touch()
    await eventually(lambda: list((stack.folder / "b").glob("*.history/record-*")))
    assert (await stack.run(run))["status"] == "running"

    await add_host(stack, "a")
    assert (await stack.run(run, wait=30))["status"] == "succeeded"
    assert texts(stack.folder / "a" / run["id"]) == {"log": "early\nlate\n"}


async def test_a_copy_is_begun_again_if_the_home_was_put_back_from_a_backup(stack):
    await add_host(stack, "b")
    run = await stack.play(
        chain(script("first", "echo kept > kept"), script("look", "test ! -e stray -a -e go", pool="b"))
    )
    journal = stack.folder / "b" / f"{run['id']}.copy.history" / "journal"
    with journal.open("a") as file:
        file.write('{"place": ["", []], "changes": [["stray", "folder"]]}\n')
    assert (await stack.act(run, "retry", "look", wait=30))["status"] == "failed"
    (at_home(stack, run) / "go").touch()
    assert (await stack.act(run, "retry", "look", wait=30))["status"] == "succeeded"


async def test_exports_follow_and_two_passes_on_another_host_cannot_share_a_full_path(stack):
    await add_host(stack, "b")
    await stack.put("connections/books", {"url": stack.database})

    def export(id, file):
        inputs = {"connection": "books", "sql": "select 7 as n", "file": file}
        return task(id, "sql", inputs, loop=each("items"), pool="b")

    nodes = export("own", "${item}.csv"), script("join", "cat *.csv > all"), export("same", stack.folder / "one.csv")
    run = await stack.play(chain(script("first", "true"), *nodes), {"items": ["x", "y"]})
    assert (at_home(stack, run) / "all").read_text().count("7") == 2
    assert run["status"] == "failed" and "one.csv too" in str(run)


async def test_lost_and_damaged_frames_are_sent_again(stack, monkeypatch):
    await add_host(stack, "b")
    send, calls = stack.server.router.send_stream, []

    def unreliably(server, stream, data):
        calls.append(stream)
        send(server, stream, {2: data[:-5], 3: bytes(len(data))}.get(len(calls), data))

    monkeypatch.setattr(stack.server.router, "send_stream", unreliably)
    make = script("make", "head -c 5000000 /dev/urandom > data; cksum data > sum")
    await succeeds(stack, chain(make, script("check", "cksum data | cmp - sum", pool="b")))
    assert len(calls) == 6  # the journal, three batches, and two of them again


async def test_a_flow_that_names_a_pool_which_its_tenant_may_not_use_is_refused(stack):
    await stack.put("tenants/other", {})
    flow, other = chain(script("a", "true", pool="b")), {"tenant": "other"}
    assert "may not run scripts or use local files on pool b" in str(await stack.publish(flow, status=422, **other))
    await stack.put("tenants/other", {"pools": ["b"]})
    await stack.publish(flow, **other)


@pytest.mark.parametrize("pool", ["default", "b"])
async def test_a_full_path_from_before_a_tenants_folder_moved_still_finds_the_file(stack, pool):
    await stack.put("tenants/other", {"pools": ["default", "b"]})
    await add_host(stack, "b")
    make = script("make", 'echo 7 > f; echo "file=$PWD/f" > "$BATONFLOW_OUTPUT"')
    use = script("use", 'echo "total=$(($(cat "$file") * 6))" > "$BATONFLOW_OUTPUT"', pool=pool)
    await stack.publish(chain(make, element("userTask", "wait"), use), tenant="other")
    run = await stack.post("jobs/job/runs", {}, tenant="other")

    async def made():
        return (await stack.get(f"runs/{run['id']}", tenant="other"))["variables"].get("file")

    file = await eventually(made)
    earlier = {"file": file.replace("/tenants/other/", "/")}
    assert earlier["file"] != file

    run = await stack.post(f"runs/{run['id']}/nodes/wait/complete", {"variables": earlier}, wait=30, tenant="other")

    assert run["variables"].get("total") == 42, run["error"]


async def test_another_tenants_copy_lies_in_its_own_folder_and_goes_with_its_run(stack):
    await stack.put("tenants/other", {"pools": ["default", "b"]})
    await add_host(stack, "b")
    await stack.publish(chain(script("a", "echo x > f"), script("b", "grep x f", pool="b")), tenant="other")
    run = await stack.post("jobs/job/runs", {}, wait=30, tenant="other")
    runs = stack.folder / "b" / "tenants" / "other"
    assert run["status"] == "succeeded" and texts(runs / f"{run['id']}.copy") == {"f": "x\n"}

    async def all_deleted(message):
        return message.run_ids

    await retention._remove_deleted_folders(runs, types.SimpleNamespace(ask=all_deleted))
    assert not list(runs.glob(f"{run['id']}*"))


@pytest.mark.parametrize("victim, other", ["ab", "ba"])
async def test_kill_9_of_either_side_on_the_way_out_and_back_loses_nothing(stack, environment, victim, other):
    def start():
        command = [sys.executable, "-m", "batonflow", "serve", "--roles", "executor", "--nats", stack.nats]
        command += ["--pool", victim, "--work-folder", stack.folder / victim, "--data", stack.folder / "victim"]
        return Process([*command, "--grace", "0"], stack.folder / "victim.log", env=environment)

    def is_receiving(host):
        return list((stack.folder / host).glob("*.history/partial"))

    # The other side runs in this test's event loop, so the transfer cannot end while the test kills.
    await add_host(stack, other)
    use = "set -e; echo once >> starts; cksum out | cmp - sum; echo more | cat - out > back; cksum back > sum"
    await stack.publish(
        chain(
            script("make", "head -c 60000000 /dev/urandom > out; cksum out > sum", pool="a"),
            script("use", use, pool="b"),
            script("check", "cksum back | cmp - sum", pool="a"),
        )
    )
    process = start()
    try:
        run = await stack.start()
        for receiver in "ba":
            async with asyncio.timeout(60):
                while not is_receiving(receiver):
                    await asyncio.sleep(0.001)
            process.kill(descendants=False)
            process = start()

        run = await stack.run(run, wait=60)
        assert run["status"] == "succeeded", run
        assert (stack.folder / "a" / run["id"] / "starts").read_text() == "once\n"
    finally:
        await asyncio.to_thread(process.stop)
        for folder in stack.folder.glob("[ab]/[0-9a-f]*"):
            shutil.rmtree(folder, ignore_errors=True)
