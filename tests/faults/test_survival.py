"""Scripts outlive the server that started them."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import batonflow
from tests.faults.deployment import Deployment
from tests.support.diagrams import chain, each, script
from tests.support.embedded import Embedded
from tests.support.stacks import eventually, states, visit_of

SECRET = "hunter2-of-the-night"


@pytest.fixture
async def server(tmp_path):
    async with Embedded(tmp_path) as server:
        yield server


def until(file):
    return f"until [ -e {file} ]; do sleep 0.02; done"


def has_ended(server):
    return any(b'"ended"' in file.read_bytes() for file in server.data.glob("runs/.scripts/*/*/*.attempt"))


def contents_under(folder):
    """A supervisor whose last script has ended deletes its own files meanwhile."""
    for parent, _, names in os.walk(folder):
        for file in filter(Path.is_file, (Path(parent, name) for name in names)):
            with contextlib.suppress(FileNotFoundError):
                yield file.read_bytes()


def newer_build(folder):
    ignored = shutil.ignore_patterns("static", "*.pyc.*")  # another process may be writing bytecode
    shutil.copytree(Path(batonflow.__file__).parent, folder / "batonflow", ignore=ignored)
    return str(folder)


async def ends(server, run, status="succeeded"):
    run = await server.until(run, lambda seen: seen["status"] != "running" or seen["needs_decision"], 60)
    assert run["status"] == status, run["nodes"]
    return run


async def test_a_script_runs_through_sigterm_kill_and_an_upgrade_and_ends_with_no_server_up(server, tmp_path):
    source = f"""
    echo started >> {tmp_path}/starts; echo "the key is $key"; echo early > early.txt
    for stage in 1 2 3 4; do
      n=0; until [ -e {tmp_path}/go$stage ]; do
        echo "line $((++total))"; ((++n < 5)) || touch {tmp_path}/at$stage; sleep 0.01
      done
    done
    echo late > late.txt; echo "total=$total" >> "$BATONFLOW_OUTPUT"
    echo "amount=1234567891011.1213141" >> "$BATONFLOW_OUTPUT"
    """
    await server.put("jobs/job", {"parameters": {"key": {"type": "secret", "value": SECRET}}})
    after = script("after", 'echo "files=$(cat early.txt late.txt | xargs)" > "$BATONFLOW_OUTPUT"')
    await server.publish(chain(script("long", source, inputs={"secrets": "key"}), after))
    run = await server.start(variables={"NOT_EXPORTED": 1})

    await eventually((tmp_path / "at1").exists)
    for stage, end in enumerate((server.stop, server.kill, server.stop), 1):
        await end()
        (tmp_path / f"go{stage}").touch()
        await eventually((tmp_path / f"at{stage + 1}").exists)
        await server.launch(**{"PYTHONPATH": newer_build(tmp_path / "new")} if stage == 3 else {})
        assert states(await server.run(run), "long") == ["running"]
    await server.kill()
    (tmp_path / "go4").touch()
    await eventually(lambda: has_ended(server))
    assert not any(SECRET.encode() in content for content in contents_under(server.data))
    await server.launch()

    run = await ends(server, run)
    assert [attempt["state"] for attempt in visit_of(run, "long")["attempts"]] == ["succeeded"]
    assert (run["variables"]["files"], str(run["variables"]["amount"])) == ("early late", "1234567891011.1213141")
    assert (tmp_path / "starts").read_text() == "started\n"
    note, key, *lines, hidden = (await server.log_of(run, "long")).splitlines()
    assert note.startswith("Only in $BATONFLOW_INPUT") and key == "the key is ******" and "held a secret" in hidden
    assert lines == [f"line {number + 1}" for number in range(run["variables"]["total"])]
    await eventually(lambda: not list(server.data.glob("runs/.scripts/*/*/*.attempt")))


async def test_parallel_passes_keep_their_files_and_a_timeout_and_a_terminate_still_arrive(server, tmp_path):
    passes = f"echo $item >> all.txt; rm gone.$item; echo $item > own.$item; touch {tmp_path}/$item; "
    passes += until(tmp_path / "go")
    await server.publish(
        chain(
            script("before", "echo head > all.txt; touch gone.a gone.b kept"),
            script("each", passes, loop=each("${items}")),
            script("after", 'echo "seen=$(ls | xargs) $(sort all.txt | xargs)" > "$BATONFLOW_OUTPUT"'),
        )
    )
    for job, options in (("timed", {"timeout": "PT4S"}), ("ended", {})):
        source = f"trap 'echo bye' EXIT; echo $$ > {tmp_path}/{job}; sleep 100"
        await server.publish(chain(script("wait", source, **options), job=job), job)
    looped, ended = await server.start(variables={"items": ["a", "b"]}), await server.start("ended")
    await eventually(lambda: all((tmp_path / name).exists() for name in ("a", "b", "ended")))
    timed = await server.start("timed")
    await eventually((tmp_path / "timed").exists)

    await server.kill()
    await eventually(lambda: has_ended(server))  # the timeout needs no server
    await server.launch()
    await server.act(ended, "terminate")
    (tmp_path / "go").touch()

    assert (await ends(server, looped))["variables"]["seen"] == "all.txt kept own.a own.b a b head"
    assert "timed out after 4 s" in visit_of(await server.reaches(timed, "wait", "failed"), "wait")["error"]
    assert states(await ends(server, ended, "terminated"), "wait") != ["unknown"]
    assert "bye" in await server.log_of(ended, "wait")
    assert not any(psutil.pid_exists(int((tmp_path / job).read_text())) for job in ("timed", "ended"))


async def test_a_script_that_read_a_contested_file_while_no_server_watched_is_not_green(server, tmp_path):
    runs = {}
    for job, line in (("ignores", "true"), ("replaces", "echo new > out.txt"), ("reads", "cat *.txt")):
        passes = script("each", "echo $item > out.txt", loop=each("${items}"))
        after = script("after", f"touch {tmp_path}/{job}; {until(tmp_path / 'go')}; {line}")
        await server.publish(chain(passes, after, job=job), job)
        runs[job] = await server.start(job, {"items": ["a", "b"]})
    await eventually(lambda: all((tmp_path / job).exists() for job in runs))

    await server.kill()
    (tmp_path / "go").touch()
    await server.launch()

    await server.reaches(runs["reads"], "after", "unknown")
    await ends(server, runs["replaces"])
    if not os.statvfs(tmp_path).f_flag & os.ST_NOATIME:
        await ends(server, runs["ignores"])


@pytest.mark.parametrize("how", ["killed with it", "ended before a restart of the host"])
async def test_the_outcome_is_unknown_if_the_host_went_too(server, tmp_path, how):
    await server.publish(chain(script("long", f"touch {tmp_path}/began; {until(tmp_path / 'go')}", retries=2)))
    run = await server.start()
    await eventually((tmp_path / "began").exists)

    if how == "killed with it":
        server.process.kill()
    else:
        await server.kill()
        (tmp_path / "go").touch()
        await eventually(lambda: has_ended(server))
        [origin] = server.data.glob("runs/.scripts/*/executor")
        origin.write_text(json.dumps(json.loads(origin.read_text()) | {"boot": "an earlier one"}))
    await server.launch()

    await eventually(lambda: not list(server.data.glob("runs/.scripts/*/*/*.attempt")))
    run = await server.reaches(run, "long", "unknown")
    assert len(visit_of(run, "long")["attempts"]) == 1


async def test_a_script_that_was_claimed_and_never_started_is_simply_run(server, tmp_path):
    await server.publish(chain(script("late", f"echo started >> {tmp_path}/starts")))
    [supervisor] = psutil.Process(server.process.pid).children()
    supervisor.suspend()
    run = await server.start()
    await server.reaches(run, "late", "running")

    server.process.kill()
    await server.launch()

    run = await ends(server, run)
    assert [attempt["state"] for attempt in visit_of(run, "late")["attempts"]] == ["cancelled", "succeeded"]
    assert (tmp_path / "starts").read_text() == "started\n"


async def test_an_executor_that_is_away_past_its_claims_still_settles_them(tmp_path):
    async with Deployment("api,engine", "executor", claim_timeout=2) as deployment:
        api, executor = deployment.api, deployment.nodes[1]
        source = f"echo started >> {tmp_path}/starts; {until(tmp_path / 'go')}; echo n=7 > $BATONFLOW_OUTPUT"
        await api.publish(chain(script("long", source)))
        run = await api.start()
        await eventually((tmp_path / "starts").exists)

        await executor.kill(descendants=False)
        await api.reaches(run, "long", "unknown")
        await executor.start()
        (tmp_path / "go").touch()

        run = await api.until(run, lambda seen: seen["status"] == "succeeded", 60)
        assert (run["variables"]["n"], (tmp_path / "starts").read_text()) == (7, "started\n")


@pytest.mark.parametrize("by", ["id", "pid"])
async def test_a_drained_server_finishes_what_it_has_takes_nothing_new_and_exits(tmp_path, service, by):
    async with Embedded(tmp_path, "--grace", 0, "--stop-scripts") as server:
        await server.publish(chain(service.node("post"), script("next", "true")))
        await server.publish(chain(script("long", until(tmp_path / "go")), job="scripted"), "scripted")
        calling, scripted = await server.start(), await server.start("scripted")
        await service.received(1)
        await server.reaches(scripted, "long", "running")
        await server.post("cluster/servers/nobody/drain", status=404)

        [listed] = (await server.get("cluster"))["servers"]
        which = [listed["id"]] if by == "id" else ["--pid", str(server.process.pid)]
        command = [sys.executable, "-m", "batonflow", "drain", *which]
        with subprocess.Popen(command, env=server.environment) as drain:
            try:
                await eventually(lambda: "draining" in server.process.output())
                assert (await server.get("cluster"))["servers"][0]["draining"]
                service.finish.set()
                await server.reaches(calling, "next", "queued")
            finally:
                (tmp_path / "go").touch()
                service.finish.set()
            assert await asyncio.to_thread(server.process.popen.wait, 60) == 0
        assert drain.returncode == 0

        await server.launch()
        for run in (calling, scripted):
            await ends(server, run)
