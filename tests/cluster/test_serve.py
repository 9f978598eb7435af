import dataclasses
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from batonflow.checks import check_settings
from batonflow.cli.commands.serve import command
from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings
from tests.support.diagrams import chain, script
from tests.support.servers import HOST, Nats, Process, free_port
from tests.support.stacks import Api, cluster_only, embedded_only, eventually


def settings_from(*arguments):
    return Settings(**command.make_context("serve", list(arguments)).params)


def test_every_setting_is_a_flag_a_variable_and_in_the_docs():
    assert {option.name for option in command.params} == {field.name for field in dataclasses.fields(Settings)}
    assert settings_from() == Settings(data=Path("batonflow-data"))
    docs = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    for option in command.params:
        assert option.envvar == "BATONFLOW_" + option.opts[0][2:].upper().replace("-", "_")
        assert re.search(f"`{option.opts[0]}[ `]", docs)


def test_variables_hold_lists(monkeypatch):
    monkeypatch.setenv("BATONFLOW_POOL", "a, b 夜间")
    monkeypatch.setenv("BATONFLOW_INTERPRETER", 'node="/opt/my node/node" --x=1; r=Rscript;')
    monkeypatch.setenv("BATONFLOW_TOKEN", "from a file\r\n")
    monkeypatch.setenv("BATONFLOW_DATABASE", "")
    settings = settings_from("--roles", "executor, api")
    assert (settings.pools, settings.roles) == (("a", "b", "夜间"), ("api", "executor"))
    assert settings.interpreters == {"node": ["/opt/my node/node", "--x=1"], "r": ["Rscript"]}
    assert (settings.token, settings.database) == ("from a file", None)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--timezone Shanghai", "not a time zone"),
        ("--partitions 257", "from 1 to 256"),
        ("--grace nan", "--grace must be"),
        ("--retention-days 0", "--retention-days must be"),
        ("--pool a.b", "not a valid pool name"),
        ("--shared-storage /mnt/nfs", "shared storage name"),
        ("--interpreter x=no-such-program", "no program"),
        ("--listen 5210", "HOST:PORT"),
        ("--public-url example.com", "--public-url must"),
        ("--nats nats://a --database mysql://u:hunter2@h/d", "--database must"),
        ("--nats http://u:hunter2@a --roles executor", "--nats must"),
        ("--nats nats://a", "together"),
    ],
)
def test_a_bad_setting_is_named(arguments, problem):
    with pytest.raises(BadInput, match=problem) as raised:
        check_settings(settings_from(*arguments.split()))
    assert "hunter2" not in str(raised.value)


def test_an_unusable_work_folder_is_refused(batonflow, tmp_path):
    (tmp_path / "file").touch()
    assert "as the work folder" in batonflow("serve", "--work-folder", "file", "--listen", f"{HOST}:0", code=2)


@cluster_only
async def test_a_cluster_has_one_timezone(stack):
    await stack.restart(timezone="Asia/Tokyo")
    assert (await stack.add_server(roles=("executor", "api"))).settings.timezone == "Asia/Tokyo"
    with pytest.raises(ExceptionGroup) as raised:
        await stack.add_server(timezone="Europe/London")
    assert raised.group_contains(BadInput, match="runs in Asia/Tokyo")


@embedded_only
async def test_a_folder_keeps_its_timezone(stack):
    await stack.restart(timezone="Asia/Tokyo")
    await stack.restart(timezone="")
    assert stack.server.settings.timezone == "Asia/Tokyo"


def serving(tmp_path, environment, *arguments):
    command = [sys.executable, "-m", "batonflow", "serve", "--listen", f"{HOST}:0", *arguments]
    return Process(command, tmp_path / "log", cwd=tmp_path, env=environment)


async def test_a_plain_server_from_start_to_a_second_interrupt(tmp_path, environment, batonflow):
    variables = {"TZ": "Asia/Shanghai", "BATONFLOW_TOKEN": "hunter2", "BATONFLOW_INTERPRETER": "plain=sh -e"}
    with serving(tmp_path, environment | variables) as server:
        server.wait_until(lambda: "first admin" in server.output())
        assert "The timezone is Asia/Shanghai" in batonflow("cluster")
        api = Api(re.search(r"serving as .* on (\S+)", server.output())[1], "hunter2")
        async with api.session:
            await api.publish(chain(script("a", f"env > {tmp_path}/seen; sleep 60", "plain")))
            await api.start()
        await eventually(lambda: (tmp_path / "seen").exists() and "RUN_ID" in (tmp_path / "seen").read_text())
        assert not re.search("hunter2|INTERPRETER", (tmp_path / "seen").read_text())
        scripts = psutil.Process(server.pid).children(recursive=True)
        server.popen.send_signal(signal.SIGINT)
        server.wait_until(lambda: "Ctrl-C again" in server.output())
        server.popen.send_signal(signal.SIGINT)
        assert server.popen.wait(10) == 130
        await eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in scripts))


def test_a_server_waits_for_nats_and_says_that_no_one_can_log_in(tmp_path, environment, postgres_url):
    with Nats() as nats:
        nats.stop()
        with serving(tmp_path, environment, "--nats", nats.url, "--database", postgres_url) as server:
            server.wait_until(lambda: "Trying again" in server.output())
            nats.start()
            server.wait_until(lambda: "first admin" in server.output())
            assert "no one can log in yet" in server.output() and server.stop() == 0


def test_a_database_that_is_away_or_wrong_is_a_clear_failure(batonflow, nats_url, postgres_url):
    serve = ("serve", "--listen", f"{HOST}:0", "--nats", nats_url, "--database")
    away = batonflow(*serve, f"postgresql://u:hunter2@{HOST}:{free_port()}/d", "--startup-wait", 0.6, code=2)
    assert "Trying again" in away and "batonflow: cannot connect to PostgreSQL" in away and "hunter2" not in away
    wrong = batonflow(*serve, postgres_url + "_typo", code=2)
    assert "does not exist" in wrong and "Trying again" not in wrong
