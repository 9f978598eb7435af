"""A run's files: what each pass sees, what a rerun starts with, and what happens when they are lost."""

import os
import shutil

import msgspec
import pytest
from msgspec.structs import replace

from batonflow.actors.runs import starts
from batonflow.actors.runs.specs import spec_for
from batonflow.engine.machine import tasks
from batonflow.storage.run_files import folder, history, pool, scanning
from tests.support.diagrams import END, START, chain, diagram, each, element, path, script, task
from tests.support.ftp_servers import SERVERS
from tests.support.mail_server import MailServer
from tests.support.stacks import cluster_only, embedded_only, states

CLIENTS = {"clients": ["ann", "bob", "cy"]}
SHOW = 'for f in $(find . -type f | sort); do echo "${f#./}=$(paste -sd, "$f")"; done'


@pytest.fixture
async def mail(stack):
    with MailServer() as server:
        await stack.put("connections/mail", msgspec.to_builtins(server.connection()))
        yield server


@pytest.fixture
async def remote(stack):
    with next(iter(SERVERS.values()))() as server:
        await stack.put("connections/files", msgspec.to_builtins(server.connection()))
        yield server.root


def look(id="look", then=""):
    return script(id, f"{SHOW}\n{then}", outputs={"seen": "${result.stdout}"})


def seen(run):
    assert run["status"] == "succeeded", run["error"]
    return dict(line.split("=", 1) for line in run["variables"]["seen"].split())


def loop(*nodes, sequential=False, id="loop", **options):
    ids = [node.split('id="', 1)[1].split('"', 1)[0] for node in nodes]
    body = element("startEvent", f"{id}_in"), *nodes, path(f"{id}_in", *ids)
    return element("subProcess", id, each("${clients}", sequential=sequential, **options), *body)


def fork(left, right, before=None, after=None):
    """The nodes are called a, b, first and last."""
    nodes = before or task("first"), left, right, after or look("last")
    gateways = element("parallelGateway", "fork"), element("parallelGateway", "join")
    flows = path("start", "first", "fork", "a", "join", "last", "end"), path("fork", "b", "join")
    return diagram(START, END, *nodes, *gateways, *flows)


def send(attachments):
    return task("send", "mail", {"to": "${item}@example.com", "attachments": attachments})


def download(source, local, **inputs):
    return task(
        "fetch", "ftp", {"connection": "files", "action": "download", "remote": source, "local": local, **inputs}
    )


def letters(mail):
    """Each recipient's name, with the last word of each file that they got."""
    got = sorted(
        (
            letter.message["To"].split("@")[0],
            [part.get_payload(decode=True).decode().split()[-1] for part in letter.message.iter_attachments()],
        )
        for letter in mail.received
    )
    mail.received.clear()
    return got


OWN = [("ann", ["ann"]), ("bob", ["bob"]), ("cy", ["cy"])]


def folder_of(stack, run):
    return stack.folder / "data" / "runs" / run["id"]


def contents(root):
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}


async def rerun(stack, run, node=None, status=200, **fields):
    return await stack.post(f"runs/{run['id']}/rerun", {"from": node, **fields}, wait=30, status=status)


async def test_a_rerun_sees_only_the_file_that_replaced_the_old_one(stack, remote):
    (remote / "trades_v1.csv").write_text("1")
    first = await stack.play(chain(script("setup", "echo 5 > rates.txt"), download("trades_*.csv", "in/"), look()))
    before = contents(folder_of(stack, first))
    (remote / "trades_v1.csv").rename(remote / "trades_v2.csv")
    assert seen(await rerun(stack, first, "fetch")) == {"rates.txt": "5", "in/trades_v2.csv": "1"}
    assert seen(await rerun(stack, first, "look")) == {"rates.txt": "5", "in/trades_v1.csv": "1"}
    assert contents(folder_of(stack, first)) == before


@embedded_only
@pytest.mark.parametrize("watched", [False, True])
async def test_a_rerun_undoes_every_kind_of_change(stack, monkeypatch, watched):
    monkeypatch.setattr(scanning, "_WATCH_FROM_ENTRIES", 0 if watched else 100)
    make = script("make", "mkdir d empty; for f in a b c d/e f; do echo 1 > $f; done; chmod +x f; ln -s a link")
    change = """test -x f -a -d empty -a -L link
        echo 2 > a; echo 2 >> b; mv c c2; mv d d2; rm f link; rmdir empty; echo 2 > g"""
    run = await stack.play(
        chain(make, look(then=change), script("end_look", SHOW, outputs={"last": "${result.stdout}"}))
    )
    for _ in range(2):  # the second is a rerun of a rerun
        run = await rerun(stack, run, "look")
        assert seen(run) == dict.fromkeys(["a", "b", "c", "d/e", "f"], "1")
    assert (await rerun(stack, run, "end_look"))["variables"]["last"].split() == [
        "a=2",
        "b=1,2",
        "c2=1",
        "d2/e=1",
        "g=2",
    ]


@embedded_only
async def test_a_rerun_keeps_the_files_of_a_branch_that_ran_beside_the_repeated_one(stack):
    a, b = (script(id, f"echo $round > {id}$round; echo {id}$round >> log; sleep 0.1") for id in "ab")
    first = await stack.play(fork(a, b, script("first", "echo first > log")), {"round": 1})
    again = await rerun(stack, first, "a", variables={"round": 2})
    assert seen(again) in [{"a2": "2", "b1": "1", "log": log} for log in ("first,a2,b1", "first,b1,a2")]


@embedded_only
async def test_a_repeated_branch_sees_what_a_kept_one_did_only_if_it_saw_it_before(stack):
    gate = stack.folder / "gate"
    late = script("b", f"until [ -e {gate} ]; do sleep 0.01; done; rm input; echo 1 > late")
    run = await stack.play(fork(look("a", f"touch {gate}"), late, script("first", "echo 1 > input"), task("last")))
    for _ in range(2):
        assert seen(run := await rerun(stack, run, "a")) == {"input": "1"}
    inside = element("startEvent", "in"), element("userTask", "approve"), look(), path("in", "approve", "look")
    await stack.publish(fork(element("subProcess", "a", *inside), script("b", "echo 1 > report"), after=task("last")))
    run = await stack.reaches(await stack.start(), "b", "succeeded")
    await stack.act(run, "complete", "approve", wait=30)
    assert seen(await rerun(stack, run, "look")) == {"report": "1"}


@pytest.mark.parametrize("sequential", [False, True])
async def test_a_rerun_gives_each_pass_the_file_that_it_had(stack, mail, sequential):
    flow = chain(loop(script("get", "echo $item > statement.csv"), send("statement.csv"), sequential=sequential))
    run = await stack.play(flow, CLIENTS)
    for _ in range(2):
        assert letters(mail) == OWN
        run = await rerun(stack, run, "send")
    assert letters(mail) == OWN


@embedded_only
async def test_a_rerun_of_a_rerun_that_touched_no_files(stack):
    first = await stack.play(chain(script("make", "echo 1 > a"), look(then="rm a"), task("done")))
    assert seen(await rerun(stack, await rerun(stack, first, "done"), "look")) == {"a": "1"}


@embedded_only
async def test_a_full_path_in_a_variable_follows_the_file(stack):
    make = script("make", 'echo 1 > $item; echo "$PWD/$item"', outputs={"file": "${result.stdout}"})
    flow = chain(loop(make, script("add", "test -f $file; echo 2 >> $file")), look())
    first = await stack.play(flow, CLIENTS)
    assert seen(first) == seen(await rerun(stack, first, "add")) == dict.fromkeys(CLIENTS["clients"], "1,2")
    assert (folder_of(stack, first) / "ann").read_text() == "1\n2\n"


@embedded_only
async def test_a_child_rerun_alone_gets_the_files_that_it_was_called_with(stack):
    await stack.publish(chain(script("own", "echo $item > own"), look(then="echo $item >> ledger")), "child")
    call = element("callActivity", "call", each("${clients}", sequential=True), calledElement="child")
    parent = await stack.play(chain(script("open", "echo 0 > ledger"), call, script("close", "rm ledger")), CLIENTS)
    bob = {"id": parent["children"][1]}
    expected = {"ledger": "0,ann", "own": "bob"}
    assert seen(again := await rerun(stack, bob, "look")) == seen(await rerun(stack, bob)) == expected
    assert seen(await rerun(stack, again)) == expected
    children = (await rerun(stack, parent, "call"))["children"]
    assert seen(await stack.run({"id": children[1]})) == expected


@embedded_only
async def test_a_large_file_is_not_copied_and_a_rerun_that_needs_a_lost_version_is_refused(stack, monkeypatch):
    monkeypatch.setattr(history, "MAX_KEPT_FILE_BYTES", 3)
    make, move = script("make", "echo large > a"), script("move", "mv a b")
    first = await stack.play(chain(make, move, look()))
    assert seen(await rerun(stack, first, "move")) == {"b": "large"}
    first = await stack.play(chain(make, script("pack", "gzip a; gunzip -c a.gz > b; rm a.gz"), look()))
    assert seen(await rerun(stack, first, "look")) == {"b": "large"}
    assert "Rerun from the node that made it" in (await rerun(stack, first, "pack", 409))["detail"]
    first = await stack.play(chain(make, look(then="echo more >> a")))
    await stack.get(f"runs/{first['id']}/rerun", status=409, **{"from": "look"})


@embedded_only
async def test_a_scripts_retry_finds_what_it_left_and_a_correction_by_hand(stack):
    check = look(then="echo x >> tries; grep -q good data")
    run = await stack.play(chain(script("make", "echo bad > data; touch junk"), check))
    (folder_of(stack, run) / "data").write_text("good")
    (folder_of(stack, run) / "junk").unlink()
    assert seen(await stack.act(run, "resume", wait=30)) == {"data": "good", "tries": "x"}
    assert seen(await rerun(stack, run, "look")) == {"data": "good"}


@embedded_only
async def test_a_downloads_retry_starts_afresh(stack, remote):
    for name in ("a_v1.csv", "b.csv"):
        (remote / name).write_text("1")
    run = await stack.play(chain(script("block", "mkdir -p b.csv/x"), download("*.csv", "./"), look()))
    assert states(run, "fetch") == ["failed"] and (folder_of(stack, run) / "a_v1.csv").exists()
    (remote / "b.csv").unlink()
    (remote / "a_v1.csv").rename(remote / "a_v2.csv")
    assert seen(await stack.act(run, "resume", wait=30)) == {"a_v2.csv": "1"}


async def waiting_run(stack, source="echo 1 > a; echo 2 > b"):
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="look") + path("caught", "end")
    await stack.publish(chain(script("make", source), element("userTask", "wait"), look(), extra=caught))
    return await stack.reaches(await stack.start(), "wait", "waiting")


@pytest.mark.parametrize("lost", ["*", "{id}", "{id}.history", "{id}/*"])
@pytest.mark.parametrize("restart", [False, True])
@embedded_only
async def test_a_run_that_has_lost_its_files_fails_until_they_are_back(stack, lost, restart):
    run, work = await waiting_run(stack), stack.folder / "data" / "runs"
    shutil.copytree(work, stack.folder / "copy", copy_function=shutil.copy)
    for gone in list(work.glob(lost.format(**run))):
        shutil.rmtree(gone) if gone.is_dir() else gone.unlink()
    if restart:
        await stack.restart()
    for action, node in (("complete", "wait"), ("resume", None)):
        failed = await stack.act(run, action, node, wait=30)
        assert failed["error_code"] == "files_lost" and "Put back" in failed["error"]
    if lost != "{id}/*":
        assert "are gone" in (await rerun(stack, run, "look", 409))["detail"]
    shutil.copytree(stack.folder / "copy", work, dirs_exist_ok=True)
    assert seen(await stack.act(run, "resume", wait=30)) == {"a": "1", "b": "2"}


@embedded_only
async def test_one_lost_file_is_named_and_a_run_that_had_none_goes_on(stack):
    run = await waiting_run(stack)
    (folder_of(stack, run) / "b").unlink()
    assert "has lost b from" in (await stack.act(run, "complete", "wait", wait=30))["error"]
    run = await waiting_run(stack, "true")
    shutil.rmtree(stack.folder / "data" / "runs")
    assert seen(await stack.act(run, "complete", "wait", wait=30)) == {}


@embedded_only
async def test_work_done_again_after_a_restore_does_not_add_to_its_own_files(stack):
    await stack.publish(chain(script("make", "echo 1 > a"), element("userTask", "wait"), look(then="echo 2 >> a")))
    run, data = await stack.reaches(await stack.start(), "wait", "waiting"), stack.folder / "data"
    await stack.stop_server(stack.server)
    shutil.copytree(data, stack.folder / "backup", ignore=shutil.ignore_patterns("runs"))
    await stack.restart()
    await stack.act(run, "complete", "wait", wait=30)
    await stack.restart(data=stack.folder / "backup", work_folder=data / "runs")
    assert seen(await stack.act(run, "complete", "wait", wait=30)) == {"a": "1"}


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize("writer", ["script", "sql", "ftp"])
@pytest.mark.parametrize(("name", "attachments"), [("statement.csv", "statement.csv"), ("${item}.csv", "*.csv")])
@embedded_only
async def test_each_pass_mails_its_own_file(stack, mail, remote, writer, name, attachments, sequential):
    for client in CLIENTS["clients"]:
        (remote / client).write_text(client)
    await stack.put("connections/books", {"url": f"sqlite:///{stack.folder}/books.db"})
    (stack.folder / "books.db").touch()
    write = {
        "script": script("write", f"echo $item > {name}"),
        "sql": task("write", "sql", {"connection": "books", "sql": "select :item as who", "file": name}),
        "ftp": download("${item}", name),
    }[writer]
    run = await stack.play(chain(loop(write, send(attachments), sequential=sequential)), CLIENTS)
    assert run["status"] == "succeeded", run["error"]
    assert letters(mail) == OWN


async def test_each_child_mails_its_own_file(stack, mail):
    await stack.publish(chain(script("write", "echo $item > $item.csv; cat *.csv > out"), send("out")), "child")
    await stack.play(chain(element("callActivity", "call", each("${clients}"), calledElement="child")), CLIENTS)
    assert letters(mail) == OWN
    for who in ("ann", "bob"):
        letter = task("send", "mail", {"to": f"{who}@example.com", "attachments": "*.csv"})
        await stack.publish(chain(script("write", f"echo {who} | tee s.csv > {who}.csv"), letter), who)
    calls = [element("callActivity", id, calledElement=who) for id, who in (("a", "ann"), ("b", "bob"))]
    await stack.play(fork(*calls, after=task("last")))
    assert letters(mail) == [("ann", ["ann", "ann"]), ("bob", ["bob", "bob"])]


@embedded_only
async def test_a_sequential_pass_that_wrote_nothing_sends_nothing(stack, mail, remote):
    (remote / "ann").write_text("ann")
    flow = chain(loop(download("${item}", "s.csv", missing_ok="true"), send("s.csv"), sequential=True))
    assert "s.csv is another pass's" in (await stack.play(flow, CLIENTS))["error"]
    assert letters(mail) == OWN[:1]


@embedded_only
@pytest.mark.parametrize("width", [1, 3])
async def test_after_a_parallel_loop_its_files_are_merged(stack, width):
    work = """test "$(ls out)" = ""; mv in/$item out/
        echo x >> old.log; echo y >> new.log; echo same > same; echo $item > tmp"""
    passes = loop(script("work", work), script("tidy", "rm tmp"), width=width)
    setup = script("setup", "mkdir in out; for c in ann bob cy; do echo $c > in/$c; done; echo 0 > old.log")
    merged = {"old.log": "0,x,x,x", "new.log": "y,y,y", "same": "same"}
    run = await stack.play(chain(setup, passes, look()), CLIENTS)
    assert seen(run) == merged | {f"out/{client}": client for client in CLIENTS["clients"]}


@embedded_only
@pytest.mark.parametrize(
    "reader",
    [
        look(),
        script("look", "mv s.csv t"),
        script("look", "echo x >> s.csv"),
        task("look", "mail", {"to": "a@example.com", "attachments": "*.csv"}),
    ],
)
async def test_a_name_that_passes_fought_over_stops_whoever_would_read_it(stack, mail, reader):
    run = await stack.play(chain(loop(script("write", "echo $item > s.csv")), reader), CLIENTS)
    assert "s.csv" in run["error"] and "Put the item in the name" in run["error"] and not mail.received
    (folder_of(stack, run) / "s.csv").write_text("chosen")
    assert (await stack.act(run, "resume", wait=30))["status"] == "succeeded"


@embedded_only
async def test_passes_borrow_large_files_and_may_change_only_their_own(stack, monkeypatch):
    monkeypatch.setattr(history, "MAX_KEPT_FILE_BYTES", 3)
    monkeypatch.setattr(pool, "_COPIED_FOR_ONE", 0)
    setup = script("setup", "for c in ann bob cy common; do echo large > $c; done")
    pack = script("pack", "test $(stat -c %h common) -gt 1; gzip $item; gunzip $item.gz; echo $item >> $item")
    run = await stack.play(chain(setup, loop(pack), look(then="gzip common")), CLIENTS)
    assert seen(run) == {"common": "large"} | {client: f"large,{client}" for client in CLIENTS["clients"]}
    run = await stack.play(chain(setup, loop(script("spoil", "echo $item > common"))), {"clients": ["ann"]})
    assert "common was changed in place" in run["error"]


@embedded_only
async def test_a_long_loop_does_not_look_at_every_file_in_every_pass(stack, monkeypatch):
    looks, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda *given, **more: looks.append(1) or lstat(*given, **more))
    passes = script("write", "echo $item > $item.out", loop=each("${clients}", sequential=True))
    run = await stack.play(chain(script("fill", "seq 1000 | xargs touch"), passes), {"clients": list(range(50))})
    assert len(list(folder_of(stack, run).iterdir())) == 1050
    assert len(looks) < 10_000


@cluster_only
async def test_executors_that_share_a_disk_keep_one_history(stack):
    await stack.restart(roles=("api", "engine"))
    for _ in range(2):
        shared = {"work_folder": stack.folder / "nas", "shared_storage": "nas"}
        await stack.add_server(roles=("executor",), database=None, slots=1, **shared)
    work = script("work", "echo $item > own; echo x >> log; sleep 0.05")
    flow = chain(script("setup", "echo 0 > log"), loop(work, script("keep", "mv own $item")), look())
    run = await stack.play(flow, {"clients": list("abcdef")})
    assert len({visit["attempts"][0]["executor"] for visit in run["nodes"] if visit["attempts"]}) == 2
    expected = {"log": "0" + ",x" * 6} | {name: name for name in "abcdef"}
    assert seen(run) == seen(await rerun(stack, run, "keep")) == expected


@embedded_only
@pytest.mark.parametrize("writer", ["sql", "ftp"])
async def test_passes_do_not_mix_up_a_file_outside_the_runs_folder(stack, mail, remote, writer):
    for client in CLIENTS["clients"]:
        (remote / client).write_text(client)
    await stack.put("connections/books", {"url": f"sqlite:///{stack.folder}/books.db"})
    (stack.folder / "books.db").touch()

    async def play(name, attachments, sequential=False):
        file, inputs = f"{stack.folder}/out/{name}", {"connection": "books", "sql": "select :item as who"}
        write = task("write", "sql", inputs | {"file": file}) if writer == "sql" else download("${item}", file)
        passes = loop(write, send(f"{stack.folder}/out/{attachments}"), sequential=sequential)
        return await stack.play(chain(passes), CLIENTS)

    await play("own/${item}.csv", "own/*.csv")
    assert letters(mail) == OWN
    assert "Put the item in the name" in (await play("s.csv", "s.csv"))["error"]
    [letter] = letters(mail)
    assert letter in OWN
    run = await play("s.csv", "s.csv", sequential=True)
    assert letters(mail) == OWN
    assert "each pass wrote over" in (await rerun(stack, run, "send", 409))["detail"]


@embedded_only
async def test_a_history_stops_growing_at_its_limit(stack, monkeypatch):
    monkeypatch.setattr(folder, "MAX_HISTORY_BYTES", 250_000)
    write = script("write", "head -c 100000 /dev/urandom > new; mv new big")
    for sequential in (True, False):
        passes = loop(write, script("use", "rm big"), sequential=sequential, width=1)
        run = await stack.play(chain(passes), {"clients": list(range(12))})
        kept = contents(folder_of(stack, run).with_suffix(".history"))
        assert run["status"] == "succeeded" and sum(map(len, kept.values())) < 700_000
        assert "too large to keep" in (await rerun(stack, run, "use", 409))["detail"]


@embedded_only
async def test_a_run_from_before_folders_had_histories(stack, monkeypatch):
    async def old_run(*nodes):
        with monkeypatch.context() as patch:
            patch.setattr(tasks, "access_for", lambda *_: None)
            patch.setattr(starts, "spec_for", lambda *given: replace(spec_for(*given), file_history=False))
            await stack.publish(chain(script("make", "echo 1 > a; sleep 0.02"), *nodes))
            return await stack.until(await stack.start(), lambda run: run["ended_at"] or states(run, "wait"))

    assert seen(await rerun(stack, await old_run(look()), "look")) == {"a": "1"}
    changed = await old_run(look(then="sleep 0.02; echo 2 >> a"))
    assert "kept no record" in (await rerun(stack, changed, "look", 409))["detail"]
    assert seen(await rerun(stack, changed, "make")) == {"a": "1"}
    waiting, moved = await old_run(element("userTask", "wait"), look()), stack.folder / "moved"
    folder_of(stack, waiting).rename(moved)
    assert (await stack.act(waiting, "complete", "wait", wait=30))["error_code"] == "files_lost"
    moved.rename(folder_of(stack, waiting))
    assert seen(await stack.act(waiting, "resume", wait=30)) == {"a": "1"}


@embedded_only
@pytest.mark.parametrize("watched", [False, True])
async def test_a_link_to_a_folder_elsewhere_is_never_followed(stack, monkeypatch, watched):
    monkeypatch.setattr(scanning, "_WATCH_FROM_ENTRIES", 0 if watched else 100)
    (archive := stack.folder / "archive").mkdir()
    (archive / "e").write_text("safe")
    swap = script("swap", f"rm -r d; ln -s {archive} d")
    run = await stack.play(chain(script("make", "mkdir d; echo 1 > d/e"), swap, look(then="grep -q safe d/e")))
    assert seen(run) == seen(await rerun(stack, run, "look")) == {}
    assert contents(archive) == {"e": b"safe"}


@embedded_only
async def test_passes_may_share_the_name_of_a_scratch_file(stack):
    work = "mkdir -p out; echo $item > tmp; cat tmp >> out/$item"
    again = loop(script("again", work), id="second")
    run = await stack.play(chain(loop(script("work", work)), again, script("tidy", "rm tmp"), look()), CLIENTS)
    assert seen(run) == {f"out/{client}": f"{client},{client}" for client in CLIENTS["clients"]}


@embedded_only
async def test_what_a_script_made_from_a_contested_file_is_undone(stack):
    flow = chain(loop(script("write", "echo $item > s")), script("add", "cat s >> all"), look())
    run = await stack.play(flow, CLIENTS)
    assert run["error_code"] == "file_conflict"
    (folder_of(stack, run) / "s").write_text("chosen")
    assert seen(await stack.act(run, "resume", wait=30)) == {"all": "chosen", "s": "chosen"}


def database(id, sql, **options):
    code = f"import os, sqlite3; d = sqlite3.connect('w.db'); d.executescript('''{sql}'''.format(**os.environ)); "
    return script(id, f"python3 -c \"{code}print(*sorted(c for c, in d.execute('select c from t')))\"", **options)


@pytest.mark.parametrize("made_before", [False, True])
async def test_parallel_passes_share_a_database(stack, made_before):
    make = database("make", "create table t(c)") if made_before else task("make")
    setup = "" if made_before else "create table if not exists t(c);"
    add = database("add", f'{setup} insert into t values(\\"{{item}}\\");')
    run = await stack.play(chain(make, loop(add), database("read", "", outputs={"all": "${result.stdout}"})), CLIENTS)
    for each_run in (run, await rerun(stack, run, "add"), await rerun(stack, run, "read")):
        assert each_run["variables"]["all"].split() == CLIENTS["clients"]


@embedded_only
async def test_parallel_passes_lose_no_locked_change_and_no_line(stack):
    count = script("count", "exec 9> lock; flock 9; n=$(cat n); echo $((n + 1)) > n")
    note = script("note", 'f=done_$BATONFLOW_JOB.log; echo ok | tee -a "$f"')
    flow = chain(script("zero", "echo 0 > n"), loop(count, note), script("tidy", "mv done_* done"), look())
    assert seen(await stack.play(flow, CLIENTS)) == {"n": "3", "lock": "", "done": "ok,ok,ok"}


@embedded_only
async def test_a_sequential_passes_script_does_not_take_an_earlier_download_for_its_own(stack, remote):
    for client in ("ann", "cy"):
        (remote / client).write_text(client)
    before, use = (script(id, f"echo $item:$(cat s.csv || true) >> {id}") for id in ("before", "use"))
    flow = chain(loop(before, download("${item}", "s.csv", missing_ok="true"), use, sequential=True), look())
    run = await stack.play(flow, CLIENTS)
    expected = {"before": "ann:,bob:ann,cy:ann", "use": "ann:ann,bob:,cy:cy", "s.csv": "cy"}
    assert seen(run) == seen(await rerun(stack, run, "use")) == expected


@embedded_only
@pytest.mark.parametrize(("attachments", "sent"), [("*.csv", ["ann"]), ("bob.csv", ["bob"])])
async def test_a_pattern_on_a_branch_leaves_out_another_branches_files(stack, mail, attachments, sent):
    nodes = script("write", "echo ann > ann.csv"), element("userTask", "approve"), send(attachments)
    inside = element("subProcess", "a", element("startEvent", "in"), *nodes, path("in", "write", "approve", "send"))
    await stack.publish(
        fork(inside, script("b", "echo bob > bob.csv"), script("first", "echo item=ann > $BATONFLOW_OUTPUT"))
    )
    run = await stack.reaches(await stack.reaches(await stack.start(), "b", "succeeded"), "approve", "waiting")
    await stack.act(run, "complete", "approve", wait=30)
    assert letters(mail) == [("ann", sent)]


@embedded_only
async def test_a_sequential_pass_reads_a_counter_and_a_cache_but_not_what_was_left_over(stack):
    keep = script("keep", "test -f cache || echo $item > cache; echo $(($(cat n || echo 0) + 1)) > n")
    run = await stack.play(chain(loop(keep, look(), sequential=True)), CLIENTS)
    assert seen(run) == {"cache": "ann", "n": "3"}
    export = script("export", "test $item = bob || echo $item > raw.csv")
    run = await stack.play(chain(loop(export, look(), sequential=True)), CLIENTS)
    assert "read raw.csv, which an earlier pass wrote" in run["error"]
    assert states(run, "look") == ["succeeded", "failed"]


@embedded_only
async def test_a_pass_that_empties_a_database_keeps_its_own(stack):
    add = database(
        "add", 'drop table if exists t; create table if not exists t(c); insert into t values(\\"{item}\\");'
    )
    own = database("read", "", outputs={"own": "${result.stdout}"}), script("check", "test $own = $item")
    assert (await stack.play(chain(loop(add, *own)), CLIENTS))["status"] == "succeeded"


@embedded_only
async def test_a_rerun_that_cannot_take_its_rows_out_of_a_shared_database_is_refused(stack):
    one, two = (database(id, 'insert into t values(\\"{item}\\");') for id in ("one", "two"))
    run = await stack.play(chain(database("make", "create table t(c)"), loop(one, two, width=1)), CLIENTS)
    assert "took turns to change w.db" in (await rerun(stack, run, "two", 409))["detail"]


@embedded_only
async def test_a_script_that_takes_no_turn_does_not_write_over_a_shared_change(stack):
    began, gate = stack.folder / "began", stack.folder / "gate"
    late = script("a", f"touch {began}; until [ -e {gate} ]; do sleep 0.01; done; echo a > n")
    locked = script("b", f"until [ -e {began} ]; do sleep 0.01; done; flock n sh -c 'echo b > n'")
    await stack.publish(fork(late, locked, script("first", "echo 0 > n")))
    run = await stack.reaches(await stack.start(), "b", "succeeded")
    gate.touch()
    assert (await stack.until(run, lambda run: run["status"] != "running"))["error_code"] == "file_conflict"


@embedded_only
async def test_a_lock_in_a_script_file_counts(stack):
    (tool := stack.folder / "count.sh").write_text("exec 9> lock; flock 9; n=$(cat n); echo $((n + 1)) > n")
    run = await stack.play(chain(script("zero", "echo 0 > n"), loop(script("count", f"bash {tool}")), look()), CLIENTS)
    assert seen(run)["n"] == "3"
