"""Script nodes, through a whole server."""

import psutil
import pytest

from tests.support.diagrams import END, START, chain, diagram, element, path, script, task, timer
from tests.support.programs import require
from tests.support.stacks import cluster_only, embedded_only, eventually, states, visit_of


def with_grandchild(pid_file):
    return f"(setsid sleep 300 & echo $! > {pid_file}.tmp; mv {pid_file}.tmp {pid_file}; wait) & wait"


def is_alive(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_scripts_pass_values_and_files_on_and_keep_logs(stack):
    first = script("first", 'echo "hello $who"; echo data > made.txt; echo "n=7" > "$BATONFLOW_OUTPUT"')
    second = script(
        "second",
        "import os\nprint(open('made.txt').read().strip(), os.environ['n'])",
        "python",
        None,
        {"seen": "${result.stdout}"},
    )
    run = await stack.play(chain(first, second), {"who": "清算"})
    assert (run["variables"]["n"], run["variables"]["seen"].strip()) == (7, "data 7")
    assert await stack.get(f"runs/{run['id']}/logs", node="first") == "hello 清算\n"
    assert (
        await stack.get(f"runs/{run['id']}/logs")
        == "== first, attempt 1 ==\nhello 清算\n== second, attempt 1 ==\ndata 7\n"
    )


async def test_a_log_can_be_read_while_its_script_runs(stack):
    await stack.publish(chain(script("work", "echo started; sleep 300")))
    run = await stack.start()
    assert await eventually(lambda: stack.get(f"runs/{run['id']}/logs", node="work")) == "started\n"


@pytest.mark.parametrize("how", ["terminate", "timeout", "boundary"])
async def test_the_whole_process_tree_is_gone_before_the_node_ends(stack, tmp_path, how):
    pid_file = tmp_path / "pid"
    late = element("boundaryEvent", "late", timer("PT1H"), attachedToRef="work")
    after = script("after", f"! grep -qsE '^State:.[RSD]' /proc/$(cat {pid_file})/status")
    work = script("work", with_grandchild(pid_file), **({"timeout": "PT2S"} if how == "timeout" else {}))
    await stack.publish(chain(work, extra=late + after + path("late", "after")))
    run = await stack.start()
    await eventually(pid_file.exists)
    if how != "timeout":
        await (stack.act(run, "terminate") if how == "terminate" else stack.act(run, "fire", "late"))

    run = await stack.run(run, wait=30)
    assert not is_alive(pid_file)
    expected = {
        "terminate": ("terminated", "cancelled"),
        "timeout": ("failed", "failed"),
        "boundary": ("succeeded", "cancelled"),
    }
    assert (run["status"], *states(run, "work")) == expected[how]


async def test_megabytes_on_stderr_and_bad_bytes_are_logged(stack):
    source = "import sys\nsys.stderr.buffer.write('对账'.encode('gbk') + b'\\xff\\0\\n' + b'x' * 5_000_000)"
    run = await stack.play(chain(script("work", source, "python", {"encoding": "gbk"})))
    log = await stack.get(f"runs/{run['id']}/logs", node="work")
    assert (run["status"], log[:2], log.count("x")) == ("succeeded", "对账", 5_000_000)


@embedded_only
async def test_a_value_is_never_executed(stack):
    value = 'a b "c"; echo x $(echo y) ${z}'
    work = script(
        "work",
        'printf "%s|%s|%s" "$value" "$1" "$#"',
        inputs={"args": '["${value}"]'},
        outputs={"got": "${result.stdout}"},
    )
    assert (await stack.play(chain(work), {"value": value}))["variables"]["got"] == f"{value}|{value}|1"


@embedded_only
async def test_a_failing_line_fails_the_script_and_crlf_does_not(stack):
    run = await stack.play(chain(script("work", "echo one\nfalse\necho three")))
    assert run["status"] == "failed" and "three" not in await stack.get(f"runs/{run['id']}/logs")
    pasted = chain(script("work", "if true; then@echo fine@fi@")).replace(b"@", b"&#13;\n")
    assert (await stack.play(pasted))["status"] == "succeeded"


@cluster_only
async def test_an_executor_with_only_nats_runs_its_pools_tasks(stack, tmp_path):
    await stack.publish(chain(script("work", 'echo far; echo "n=1" > "$BATONFLOW_OUTPUT"', pool="far")))
    run = await stack.start()
    assert "pool far" in visit_of(run, "work")["waiting_for"]
    await stack.add_server(roles=("executor",), pools=("far",), database=None, data=tmp_path / "far")
    run = await stack.run(run, wait=20)
    assert (run["variables"], await stack.get(f"runs/{run['id']}/logs", node="work")) == ({"n": 1}, "far\n")


@embedded_only
async def test_python_may_be_indented_with_its_diagram(stack):
    source = "\n      if True:\n          print('in')\n    "
    run = await stack.play(chain(script("py", source, "python", outputs={"said": "${result.stdout}"})))
    assert run["variables"] == {"said": "in\n"}


async def test_what_a_script_sets_keeps_the_declared_type(stack):
    types = {"code": "string", "note": "string", "n": "integer", "ok": "boolean", "day": "date", "key": "secret"}
    await stack.put("jobs/job", {"parameters": {name: {"type": kind} for name, kind in types.items()}})
    await stack.publish(chain(script("work", 'printf %b "$lines" > "$BATONFLOW_OUTPUT"')))

    async def play(lines):
        return await stack.start(variables={"lines": lines}, wait=30)

    found = (await play(r"code=600519\nnote=[1, 2]\nn=007\nok=yes\nday=20270104\nother=600519"))["variables"]
    del found["lines"]
    assert found == {"code": "600519", "note": "[1, 2]", "n": 7, "ok": True, "day": "2027-01-04", "other": 600519}
    assert (await play('{"code": 600519}'))["variables"]["code"] == "600519"
    for lines, cause in [("n=1,250", "parameter n:"), ("key=x", "key is a secret")]:
        run = await play(lines)
        assert run["status"] == "failed" and cause in str(visit_of(run, "work")["error"])


@embedded_only
@pytest.mark.parametrize(
    ("source", "cause"), [(r"printf '\xc7\xe5'", "not utf-8 text"), ("seq 200000", "over 1,048,576 characters")]
)
async def test_a_flow_never_reads_damaged_stdout(stack, source, cause):
    run = await stack.play(chain(script("work", source, outputs={"said": "${result.stdout}"})))
    assert run["status"] == "failed" and cause in str(visit_of(run, "work")["error"])
    assert (await stack.play(chain(script("work", source))))["status"] == "succeeded"


async def test_a_groovy_local_goes_with_its_token_and_leaves_the_variable_alone(stack):
    require("groovy")
    source = "execution.with { setVariableLocal('fee', 2); setVariablesLocal(go: true); setVariable('fee', 3) }"
    work = script("work", source, "groovy", outputs={"total": "${fee * 10}"})
    after = task("after", outputs={"seen": "${fee}"})
    flows = path("start", "work") + path("work", "after", "end", when="${go}")
    run = await stack.play(diagram(START, work, after, END, flows), {"fee": 1})
    assert (run["status"], run["variables"]) == ("succeeded", {"fee": 1, "total": 30, "seen": 3})
