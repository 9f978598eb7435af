"""Streaming and stopping."""

import asyncio
import contextlib
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, TaskFailed
from batonflow.schemas.nodes.script import ScriptInputs
from tests.support.programs import require
from tests.support.stacks import eventually
from tests.support.tasks import RecordedTask, logged, make_task

# A plain child; one in a session of its own; an orphan in one; an orphan and a child that dropped the environment.
FAMILY = """
sleep 60 & echo $! >> pids
setsid sleep 60 & echo $! >> pids
(setsid sleep 60 >/dev/null 2>&1 & echo $! >> pids)
(env -i sleep 60 >/dev/null 2>&1 & echo $! >> pids)
env -i setsid sleep 60 >/dev/null 2>&1 & echo $! >> pids
echo $$ >> pids
echo ready
sleep 60
"""


class Scripts:
    def __init__(self, folder):
        self.folder = folder
        self.connector = load_connector("script", ConnectorSettings(folder))

    def start(self, source, language="bash"):
        self.task = make_task(ScriptInputs(language=language, source=source), self.folder)
        return asyncio.create_task(self.connector.run(self.task))

    async def printed(self, text):
        async with asyncio.timeout(30):
            while text not in logged(self.task):
                await asyncio.sleep(0.01)


@pytest.fixture
async def scripts(tmp_path):
    scripts = Scripts(tmp_path)
    yield scripts
    await scripts.connector.close()


def survivors(folder):
    alive = []
    for pid in map(int, (folder / "run-1" / "pids").read_text().split()):
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                alive.append(pid)
    return alive


async def stop(running):
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()


@pytest.mark.parametrize("preamble", ["", "trap '' TERM"])
async def test_s1_the_whole_tree_is_gone_before_a_cancellation_passes(scripts, preamble):
    running = scripts.start(preamble + FAMILY)
    await scripts.printed("ready")
    assert len(survivors(scripts.folder)) == 6
    assert scripts.task.in_doubt
    await stop(running)
    assert survivors(scripts.folder) == []
    assert not scripts.task.in_doubt


async def test_a_stopped_script_may_clean_up_and_its_neighbour_runs_on(scripts):
    neighbour = scripts.start("until [ -e cleaned ]; do sleep 0.02; done; echo spared")
    running = scripts.start("trap 'echo bye; : > cleaned' EXIT; echo ready; sleep 60")
    await scripts.printed("ready")
    await stop(running)
    assert "bye" in logged(scripts.task)
    assert (await neighbour)["stdout"] == "spared\n"


@pytest.mark.parametrize("turns", [1, 2, 4])
async def test_a_cancellation_during_the_start_leaves_nothing(scripts, turns):
    await scripts.start("true")
    running = scripts.start("sleep 60; sleep 60")
    for _ in range(turns):
        await asyncio.sleep(0)
    await stop(running)
    folder = str(scripts.folder / "run-1")
    assert [found for found in psutil.process_iter(["cwd"]) if found.info["cwd"] == folder] == []
    assert not scripts.task.in_doubt


async def test_a_leftover_that_holds_the_output_is_stopped(scripts):
    result = await scripts.start("setsid sleep 60 & echo $! > pids; echo done")
    assert result["stdout"] == "done\n"
    assert survivors(scripts.folder) == []


async def test_a_failed_script_leaves_nothing_to_run_beside_its_retry(scripts):
    with pytest.raises(TaskFailed):
        await scripts.start("setsid sleep 60 >/dev/null 2>&1 & echo $! > pids; exit 1")
    assert survivors(scripts.folder) == []


async def test_a_stop_that_cannot_be_confirmed_stays_in_doubt(scripts):
    running = scripts.start("(env -i setsid sh -c 'echo $$ > pids; echo ready; exec sleep 60' &); echo on; sleep 60")
    await scripts.printed("ready")
    await scripts.printed("on")
    await stop(running)
    [untraceable] = survivors(scripts.folder)
    psutil.Process(untraceable).kill()
    assert scripts.task.in_doubt


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("python", "import time; print('ready'); time.sleep(60)"),
        ("perl", 'print "ready\\n"; sleep 60'),
        ("ruby", "puts 'ready'; sleep 60"),
    ],
)
async def test_the_log_streams_while_the_script_runs(scripts, language, source):
    require("python3" if language == "python" else language)
    running = scripts.start(source, language)
    await scripts.printed("ready")
    assert not running.done()
    await stop(running)


async def test_a_slow_log_loses_nothing(scripts, monkeypatch):
    running = scripts.start("head -c 8000000 /dev/zero; touch finished")
    caught_up, record = asyncio.Event(), RecordedTask.log

    async def slow_log(task, text):
        await caught_up.wait()
        await record(task, text)

    monkeypatch.setattr(RecordedTask, "log", slow_log)
    await eventually((scripts.folder / "run-1" / "finished").exists)
    caught_up.set()
    await running
    assert logged(scripts.task).count("\0") == 8_000_000


EXECUTOR = """
import asyncio, pathlib, sys
from batonflow.schemas.nodes.script import ScriptInputs
from tests.support.tasks import make_task
from batonflow.connectors import ConnectorSettings
from batonflow.connectors import load_connector

async def show(task, text):
    print(text, end="", flush=True)

folder = pathlib.Path(sys.argv[1])
task = make_task(ScriptInputs(language="bash", source=sys.argv[2]), folder)
type(task).log = show
asyncio.run(load_connector("script", ConnectorSettings(folder)).run(task))
"""


def test_scripts_that_are_to_stop_with_their_executor_do_so_when_it_is_killed(tmp_path):
    command = [sys.executable, "-c", EXECUTOR, tmp_path, FAMILY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as executor:
        assert executor.stdout.readline() == b"ready\n"
        executor.kill()
    deadline = time.monotonic() + 30
    while list(tmp_path.glob(".scripts-*")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert survivors(tmp_path) == []
    assert not list(tmp_path.glob(".scripts-*"))
