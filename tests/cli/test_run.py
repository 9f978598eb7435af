import contextlib
import os
import pty
import re
import signal
import socket
import subprocess
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from tests.cli.support import BATONFLOW
from tests.support.diagrams import (
    END,
    START,
    chain,
    diagram,
    element,
    on_message,
    path,
    script,
    task,
    timer,
    with_messages,
)


def calling(job):
    return element("callActivity", f"call_{job}", calledElement=job)


def test_progress_and_logs_are_plain_lines_and_nothing_is_left_behind(cli):
    out = cli("run", cli.write("job.bpmn", chain(script("greet", r"printf '\033[31mhello\033]0;x\a'")))).stdout
    assert re.search(r"greet \| hello\\x1b\]0;x\\x07\n.* greet: succeeded", out)
    assert not list((cli.folder / "tmp").iterdir())


def test_a_small_job_loads_no_library_that_it_does_not_use(cli):
    flow = cli.write("job.bpmn", chain(script("greet", "true")))
    imported = set(cli("run", flow, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split())
    unused = "argon2 asyncpg asyncssh cryptography holidays nats openpyxl prometheus_client rich sqlglot"
    assert "aiohttp" in imported and not imported & set(unused.split())


def test_json_is_alone_on_stdout_and_values_get_their_types(cli):
    flow = cli.write("job.bpmn", chain(script("greet", "echo hello")))
    run = cli.json("run", flow, "-p", "code=000001", "-p", "fee=1.10", "-p", 'markets=["SH"]')
    assert run["variables"] == {"code": "000001", "fee": Decimal("1.10"), "markets": ["SH"]}


def test_a_folder_gives_declared_types_and_its_triggers_stay_quiet(cli):
    cli.write("jobs/job.bpmn", chain(script("count", f"echo $BATONFLOW_RUN_ID >> {cli.folder}/runs; sleep 1.2")))
    cli.write(
        "jobs/job.yaml",
        "overlap: allow\n"
        "parameters: {code: {type: string, value: ''}, count: {type: integer, value: 0}}\n"
        "triggers: {often: {type: cron, expression: '* * * * * ?'}}\n",
    )
    run = cli.json("run", "jobs", "-p", "code=600519", "-p", "count=007")
    assert run["variables"] == {"code": "600519", "count": 7}
    assert (cli.folder / "runs").read_text().split() == [run["id"]]


def test_a_condition_on_another_job_is_explained_and_can_be_left_out(cli):
    cli.write("jobs/first.bpmn", chain(task("a"), job="first"))
    cli.write("jobs/second.bpmn", chain(task("a"), job="second"))
    cli.write("jobs/second.yaml", "conditions: {after: {type: job, job: first}}")
    assert "waits for job first" in cli("run", "jobs", "--job", "second", exits=1).stderr
    assert cli.json("run", "jobs", "--job", "second", "--no-conditions")["status"] == "succeeded"


def test_a_job_whose_name_is_computed_is_found_beside_its_caller(cli):
    cli.write("SH.bpmn", chain(task("a", outputs={"done": "SH"}), job="Process_1"))
    cli.write("SZ.bpmn", chain(task("a", outputs={"done": "SZ"}), job="Process_1"))
    cli.write("draft.bpmn", "<unfinished")
    flow = cli.write("job.bpmn", chain(element("callActivity", "call", calledElement="${market}")))
    assert cli.json("run", flow, "-p", "market=SZ")["variables"]["done"] == "SZ"


def test_a_failed_run_exits_with_1(cli):
    done = cli("run", cli.write("job.bpmn", chain(script("post", "exit 3"))), exits=1)
    assert "exit code 3" in done.stdout and done.stderr == ""


@pytest.mark.parametrize("redirection", ["| true", ">&-"])
def test_a_closed_output_does_not_cut_the_run_short(cli, redirection):
    cli.write("job.bpmn", chain(script("post", f"echo begun; sleep 0.3; touch {cli.folder}/posted")))
    command = ["bash", "-o", "pipefail", "-c", f'"$0" run job.bpmn {redirection}', BATONFLOW]
    done = subprocess.run(command, cwd=cli.folder, env=cli.environment, capture_output=True)
    assert (done.returncode, done.stderr, (cli.folder / "posted").exists()) == (0, b"", True)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (element("userTask", "stuck"), "stuck waits for a person"),
        (script("stuck", "x", "cobol"), "that has cobol"),
        (task("stuck", pool="night"), "pool night"),
    ],
)
def test_a_wait_that_cannot_end_is_explained(cli, node, reason):
    assert reason in cli("run", cli.write("job.bpmn", chain(node)), exits=1).stderr


def test_a_pool_and_an_interpreter_can_be_added(cli):
    flow = cli.write("job.bpmn", chain(script("a", "hello", "cobol", pool="night")))
    assert "a | hello" in cli("run", flow, "--pool", "night", "--interpreter", "cobol=cat").stdout


def test_a_script_file_gets_its_secret_and_the_log_hides_it(cli):
    cli.write("job.yaml", "parameters: {pin: {type: secret}}")
    cli.write("check.sh", 'test "$pin" = 00123456; echo "pin $pin"')
    flow = cli.write("job.bpmn", chain(script("a", "", inputs={"file": "check.sh", "secrets": "pin"})))
    out = cli("run", flow, "-p", "pin=00123456").stdout
    assert "a | pin" in out and "00123456" not in out


def test_an_unknown_outcome_exits_with_1(cli):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        inputs = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/", "method": "POST"}
        flow = cli.write("job.bpmn", chain(task("post", "http", inputs, timeout="PT0.3S")))
        assert "post may or may not have done its work" in cli("run", flow, exits=1).stderr


@pytest.mark.parametrize(("after", "exits"), [("PT0.5S", 0), ("P1D", 1)])
def test_a_user_task_is_waited_out_only_if_it_times_out_soon(cli, after, exits):
    late = element("boundaryEvent", "late", timer(after), attachedToRef="approve")
    flow = chain(element("userTask", "approve"), extra=late + path("late", "end"))
    assert cli.json("run", cli.write("job.bpmn", flow), exits=exits)["status"] == ("succeeded", "running")[exits]


def test_a_message_is_waited_for_only_if_the_run_may_send_it(cli):
    wait = element("intermediateCatchEvent", "wait", on_message("paid"))
    alone = cli.write("job.bpmn", with_messages(chain(wait), paid="7"))
    assert "wait waits for the message paid with the key 7" in cli("run", alone, exits=1).stderr
    sending = cli.write(
        "job.bpmn", with_messages(chain(element("sendTask", "tell", messageRef="m_paid"), wait), paid="7")
    )
    assert cli.json("run", sending)["status"] == "succeeded"


def test_other_branches_finish_before_a_stuck_called_job_is_reported(cli):
    cli.write("child.bpmn", chain(element("userTask", "approve"), job="child"))
    branches = path("start", "call_child", "end") + path("start", "slow", "end")
    flow = diagram(START, calling("child"), script("slow", "sleep 0.5"), END, branches)
    done = cli("run", cli.write("job.bpmn", flow), exits=1)
    assert "slow: succeeded" in done.stdout and "call_child/approve waits" in done.stderr


def test_called_jobs_are_found_in_the_file_and_beside_it(cli):
    second = re.search(b"<process.*</process>", chain(calling("leaf"), job="middle"))[0]
    second = re.sub(rb'(id|Ref)="(start|end)', rb'\1="m_\2', second)
    cli.write("flows/any-name.bpmn", chain(script("work", "echo deep; echo n=7 > $BATONFLOW_OUTPUT"), job="leaf"))
    cli.write("flows/draft.bpmn", "<unfinished")
    flow = cli.write("flows/two.bpmn", chain(calling("middle")).replace(b"<process", second + b"<process"))
    assert cli.json("run", flow)["variables"] == {"n": 7}
    assert "call_leaf/work | deep" in cli("run", flow, "--job", "middle").stdout


def test_a_script_file_lies_beside_the_diagram_and_written_files_are_kept(cli):
    cli.write("flows/bin/report.py", "import words\nopen('report.txt', 'w').write(words.TOTAL)")
    cli.write("flows/bin/words.py", "TOTAL = '42'")
    flow = cli.write("flows/job.bpmn", chain(script("report", "", "python", {"file": "bin/report.py"})))
    folder = re.search("are in (.*)", cli("run", flow).stderr)[1]
    assert Path(folder, "report.txt").read_text() == "42"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_terminates_the_run_and_its_scripts(cli, number):
    with cli.spawn("run", cli.write("job.bpmn", chain(script("nap", "sleep 50 & echo pid $!; wait")))) as process:
        sleeper = psutil.Process(int(next(line for line in process.stdout if "| pid" in line).split()[-1]))
        process.send_signal(number)
        out, err = process.communicate()
    assert (process.returncode, err) == (1, "") and "terminated" in out
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE


def test_a_terminal_gets_the_live_view_and_text_stays_text(cli):
    source = r"printf '[bold]log[/x] \033]0;title\a\n'; sleep 0.5"
    flow = chain(script("work", source)).replace(b'id="work"', b'id="work" name="[red]Fees[/b] :smile:"')
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "COLUMNS": "100"}
    with cli.spawn("run", cli.write("job.bpmn", flow), stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        written = b""
        with contextlib.suppress(OSError), open(ours, "rb", 0) as terminal:
            while block := terminal.read(4096):
                written += block
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", written.decode())
    assert process.returncode == 0 and "\x1b" not in text and "[bold]log[/x]" in text
    assert re.search(r"work \[red\]Fees\[/b\] :smile: +running", text) and "✓ work" in text
    assert written.rindex(b"\x1b[?25h") > written.rindex(b"\x1b[?25l")  # the cursor is back


def test_an_ascii_locale_loses_nothing(cli):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flow = cli.write("结算.bpmn", chain(script("结", "echo $market"), job="结算"))
    assert "结 | 上海" in cli("run", flow, "-p", "market=上海", env=env).stdout


def test_bad_input_exits_with_2(cli):
    assert "absent.bpmn" in cli("run", "absent.bpmn", exits=2).stderr
    assert "broken.bpmn:1" in cli("run", cli.write("broken.bpmn", "<a"), exits=2).stderr
    cli.write("two/a.bpmn", chain(task("t"), job="a"))
    cli.write("two/b.bpmn", chain(task("t"), job="b"))
    assert "--job" in cli("run", "two", exits=2).stderr
    assert "a, b" in cli("run", "two", "--job", "c", exits=2).stderr
    assert cli.json("run", "two", "--job", "b")["job"] == "b"
